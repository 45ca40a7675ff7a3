//! Keeps the credentials in wfx's environment out of answers, messages and errors.

use std::sync::LazyLock;

use parking_lot::RwLock;
use wfx_core::{Fault, Json, Message};

pub const MARK: &str = "[redacted]";

/// The longest first, since one may hold another.
static SECRETS: LazyLock<RwLock<Vec<String>>> = LazyLock::new(|| {
    let mut secrets = Vec::new();
    for (name, value) in std::env::vars_os() {
        if let Some((name, value)) = name.to_str().zip(value.to_str()) {
            learn(&mut secrets, name, value.trim());
        }
    }
    RwLock::new(secrets)
});

fn learn(secrets: &mut Vec<String>, name: &str, value: &str) {
    if is_secret(name, value) && !secrets.iter().any(|known| known == value) {
        // Inside JSON, a quote, a backslash or a line break is spelled otherwise.
        let quoted = Json::of(&value).to_string();
        secrets.extend([value, &quoted[1..quoted.len() - 1]].map(String::from));
        secrets.dedup();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Placeholders such as `ollama` or `postgres` are left alone: replacing a common word would corrupt answers.
fn is_secret(name: &str, value: &str) -> bool {
    let endings = ["API_KEY", "ACCESS_KEY", "SECRET_KEY", "_TOKEN", "_SECRET", "PASSWORD"];
    let is_word = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_login = matches!(name, "WFX_STORE" | "DATABASE_URL") && (value.contains('@') || value.contains("password="));
    is_login || endings.iter().any(|ending| name.ends_with(ending)) && value.len() >= 8 && !is_word
}

/// Adds a provider's key, whatever its variable is called.
pub fn add(key: String) {
    learn(&mut SECRETS.write(), "API_KEY", &key);
}

/// Adds a variable that wfx sets for another program, if its name says that it is a credential.
pub fn add_variable(name: &str, value: &str) {
    learn(&mut SECRETS.write(), name, value.trim());
}

pub fn any_in(text: &str) -> bool {
    SECRETS.read().iter().any(|secret| text.contains(secret))
}

pub fn scrub(text: &mut String) {
    for secret in SECRETS.read().iter() {
        if text.contains(secret) {
            *text = text.replace(secret, MARK);
        }
    }
}

pub fn scrubbed(mut text: String) -> String {
    scrub(&mut text);
    text
}

fn scrub_json(json: &mut Json) {
    *json = Json::parse(&scrubbed(json.to_string())).unwrap_or_else(|_| Json::null());
}

pub fn scrub_fault(fault: &mut Fault) {
    scrub(&mut fault.message);
    if let Some(error) = &mut fault.tool_error {
        scrub(&mut error.message);
        error.details.iter_mut().for_each(scrub_json);
    }
}

pub fn scrub_message(message: &mut Message) {
    match message {
        Message::User { text } | Message::Tool { output: text, .. } => scrub(text),
        Message::Assistant { text, tool_calls, private, .. } => {
            scrub(text);
            tool_calls.iter_mut().map(|call| &mut call.arguments).chain(private).for_each(scrub_json);
        }
        Message::External { .. } => {}
    }
}

/// A URL without the name, password and query that it may hold.
pub fn without_login(url: &str) -> String {
    let bare = |url: reqwest::Url| url.origin().ascii_serialization() + url.path();
    url.parse().map_or_else(|_| "an invalid URL".into(), bare)
}
