//! Keeps the credentials in wfx's environment out of what goes to a model, a journal or a report.
//!
//! Nothing here is applied to a prompt, or to what an agent runs or writes.

use std::sync::LazyLock;

use parking_lot::RwLock;
use serde_json::Value;
use wfx_core::{Fault, Json, Message};

pub const MARK: &str = "[redacted]";

/// The variable that gives the key that signs runs. No program that a run starts inherits it.
pub const SIGNING_KEY: &str = "WFX_SIGNING_KEY";

/// A shorter secret may be part of some other word or number by chance, so it counts only where it stands alone.
const DISTINCTIVE_LENGTH: usize = 20;

/// The variables that hold the login to an OpenTelemetry collector. No command that wfx starts for an agent inherits them.
pub const COLLECTOR_HEADERS: [&str; 4] = [
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    "OTEL_EXPORTER_OTLP_LOGS_HEADERS",
];

/// The known credentials. The longest come first, because one may contain another.
static SECRETS: LazyLock<RwLock<Vec<String>>> = LazyLock::new(|| {
    let mut secrets = Vec::new();
    for (name, value) in std::env::vars_os() {
        if let Some((name, value)) = name.to_str().zip(value.to_str()) {
            add_if_secret(&mut secrets, name, value.trim());
            if COLLECTOR_HEADERS.contains(&name) {
                add_collector_keys(&mut secrets, value);
            }
        }
    }
    RwLock::new(secrets)
});

fn add_if_secret(secrets: &mut Vec<String>, name: &str, value: &str) {
    if is_secret(name, value) && !secrets.iter().any(|known| known == value) {
        // Inside JSON, a quote, a backslash or a line break is spelled otherwise.
        let quoted = Json::of(&value).to_string();
        secrets.extend([value, &quoted[1..quoted.len() - 1]].map(String::from));
        secrets.dedup();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Vendors give the header of a key any name, so a long value counts as one too.
fn add_collector_keys(secrets: &mut Vec<String>, headers: &str) {
    for (name, value) in headers.split(',').filter_map(|header| header.split_once('=')) {
        let value = value.replace("%20", " ");
        let key = value.trim().rsplit(' ').next().unwrap_or_default();
        if is_credential_header(name) || key.len() >= DISTINCTIVE_LENGTH {
            add_if_secret(secrets, "API_KEY", key);
        }
    }
}

fn is_credential_header(name: &str) -> bool {
    ["auth", "key", "token"].iter().any(|word| name.to_lowercase().contains(word))
}

/// Placeholders such as `ollama` or `postgres` are left alone: replacing a common word would corrupt answers.
fn is_secret(name: &str, value: &str) -> bool {
    let endings = ["API_KEY", "APIKEY", "ACCESS_KEY", "SECRET_KEY", "PRIVATE_KEY", "_TOKEN", "_SECRET", "PASSWORD"];
    let is_word = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_login = matches!(name, "WFX_STORE" | "DATABASE_URL") && (value.contains('@') || value.contains("password="));
    let is_signing_key = name == SIGNING_KEY && value.len() >= 8;
    is_login || is_signing_key || endings.iter().any(|ending| name.ends_with(ending)) && value.len() >= 8 && !is_word
}

/// Adds a provider's key, whatever its variable is called.
pub fn add(key: String) {
    add_if_secret(&mut SECRETS.write(), "API_KEY", &key);
}

/// Adds a variable that wfx sets for another program, if its name says that it is a credential.
pub fn add_variable(name: &str, value: &str) {
    add_if_secret(&mut SECRETS.write(), name, value.trim());
}

/// Adds the value of an HTTP header, if its name says that it is a credential.
pub fn add_header(name: &str, value: &str) {
    if is_credential_header(name) {
        add(value.rsplit(' ').next().unwrap_or_default().into());
    }
}

/// Adds what a command line spells out as a credential: `API_KEY=…`, `--token …`, `Bearer …` or `sk-…`.
pub fn add_from_command(line: &str) {
    let words: Vec<_> =
        line.split(|c: char| c.is_whitespace() || "=:'\";&?".contains(c)).filter(|it| !it.is_empty()).collect();
    for pair in words.windows(2) {
        let name = format!("_{}", pair[0].to_uppercase().replace('-', "_"));
        let value = pair[1];
        if value.starts_with(['$', '`', '-', '/', '~', '.']) {
            continue;
        }
        if name.ends_with("_BEARER") || name.ends_with("_KEY") || value.starts_with("sk-") {
            add(value.into());
        } else {
            add_variable(&name, value);
        }
    }
}

/// Returns whether anything was replaced.
pub fn scrub(text: &mut String) -> bool {
    let mut is_changed = false;
    for secret in SECRETS.read().iter() {
        is_changed |= replace(text, secret);
        if secret.contains('\n') {
            is_changed |= replace_lines(text, secret);
        }
    }
    is_changed
}

fn replace(text: &mut String, secret: &str) -> bool {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut result = String::new();
    let mut copied = 0;
    for (at, _) in text.match_indices(secret) {
        let before = &text[..at];
        let after = &text[at + secret.len()..];
        let goes_back = before.ends_with(in_word) && secret.starts_with(in_word) && !ends_with_escape(before);
        let goes_on = after.starts_with(in_word) && secret.ends_with(in_word);
        if secret.len() >= DISTINCTIVE_LENGTH || !(goes_back || goes_on) {
            result.extend([&text[copied..at], MARK]);
            copied = at + secret.len();
        }
    }
    if copied > 0 {
        *text = result + &text[copied..];
    }
    copied > 0
}

/// Whether the text ends with an escape such as `\n`, `%3D` or a terminal's colour, so that its last letter is not part
/// of a word.
fn ends_with_escape(text: &str) -> bool {
    let is_parameter = |c: char| c.is_ascii_digit() || c == ';';
    let is_colour = text.strip_suffix('m').is_some_and(|rest| rest.trim_end_matches(is_parameter).ends_with('['));
    is_colour || matches!(text.as_bytes(), [.., b'\\', b'n' | b't' | b'r'] | [.., b'%', _, _])
}

/// Takes a text that was cut short, and removes the start of a credential from its end.
pub fn before_cut(text: &str) -> &str {
    let secrets = SECRETS.read();
    let starts = secrets.iter().flat_map(|secret| secret.char_indices().skip(4).map(|(end, _)| &secret[..end]));
    starts.filter_map(|start| text.strip_suffix(start)).min_by_key(|rest| rest.len()).unwrap_or(text)
}

/// Takes the text that follows a cut, and removes the end of a credential from its start.
pub fn after_cut(text: &str) -> &str {
    let secrets = SECRETS.read();
    let ends = secrets.iter().flat_map(|secret| secret.char_indices().skip(1).map(|(start, _)| &secret[start..]));
    let rests = ends.filter(|end| end.len() >= 4).filter_map(|end| text.strip_prefix(end));
    rests.min_by_key(|rest| rest.len()).unwrap_or(text)
}

/// Redacts a credential of several lines one line at a time. Tools put numbers between its lines, and may show only
/// some of them.
fn replace_lines(text: &mut String, secret: &str) -> bool {
    let lines: Vec<_> = secret.lines().map(str::trim).filter(|line| line.len() >= 4).collect();
    let has_all = lines.iter().all(|line| text.contains(line));
    let mut is_changed = false;
    for line in lines {
        // The heading of a key, and a field of its JSON, are the same in every other key.
        let longest_word = line.split(' ').map(str::len).max().unwrap_or(0);
        let is_plain_address = line.contains("://") && !line.contains('@');
        if has_all || (longest_word >= DISTINCTIVE_LENGTH && !is_plain_address) {
            is_changed |= replace(text, line);
        }
    }
    is_changed
}

pub fn scrubbed(mut text: String) -> String {
    scrub(&mut text);
    text
}

/// Scrubs a text that may be JSON, in which case it stays JSON. Returns whether anything was replaced.
pub fn scrub_text_or_json(text: &mut String) -> bool {
    if text.starts_with(['{', '[', '"'])
        && let Ok(mut json) = Json::parse(text)
    {
        let is_changed = scrub_json(&mut json);
        if is_changed {
            *text = json.to_string();
        }
        return is_changed;
    }
    scrub(text)
}

/// Replaces within strings only, so that the JSON stays whole. Returns whether anything was replaced.
fn scrub_json(json: &mut Json) -> bool {
    // Nearly all JSON holds no credential, and searching its text is far cheaper than decoding it.
    if !scrub(&mut json.as_str().to_owned()) {
        return false;
    }
    // JSON that is too deep to decode is kept as a string.
    let mut value = json.decode().unwrap_or_else(|_| Value::from(json.as_str()));
    let is_changed = scrub_value(&mut value);
    if is_changed {
        *json = Json::of(&value);
    }
    is_changed
}

fn scrub_value(value: &mut Value) -> bool {
    let mut is_changed = false;
    match value {
        Value::String(text) => is_changed = scrub(text),
        Value::Array(items) => {
            for item in items {
                is_changed |= scrub_value(item);
            }
        }
        Value::Object(fields) => {
            for (mut name, mut field) in std::mem::take(fields) {
                is_changed |= scrub(&mut name) | scrub_value(&mut field);
                fields.insert(name, field);
            }
        }
        _ => {}
    }
    is_changed
}

pub fn scrub_fault(fault: &mut Fault) {
    scrub(&mut fault.message);
    if let Some(error) = &mut fault.tool_error {
        scrub(&mut error.message);
        if let Some(details) = &mut error.details {
            scrub_json(details);
        }
    }
}

/// Scrubs what a model or a tool said. Returns whether anything was replaced.
pub fn scrub_message(message: &mut Message) -> bool {
    match message {
        Message::Tool { output, .. } => scrub(output),
        Message::Assistant { text, tool_calls, private, .. } => {
            let mut is_changed = scrub(text);
            for json in tool_calls.iter_mut().map(|call| &mut call.arguments).chain(private) {
                is_changed |= scrub_json(json);
            }
            is_changed
        }
        Message::User { .. } | Message::External { .. } => false,
    }
}

/// A URL without the name, password and query that it may hold.
pub fn without_login(url: &str) -> String {
    let bare = |url: reqwest::Url| url.origin().ascii_serialization() + url.path();
    url.parse().map_or_else(|_| "an invalid URL".into(), bare)
}
