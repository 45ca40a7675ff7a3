//! Keeps the credentials in wfx's environment out of answers, messages and errors.

use std::sync::LazyLock;

use parking_lot::RwLock;
use wfx_core::{Json, Message};

static SECRETS: LazyLock<RwLock<Vec<String>>> = LazyLock::new(|| {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let secrets = variables.filter(|(name, value)| is_secret(name, value.trim()));
    let mut secrets: Vec<_> = secrets.map(|(_, value)| value.trim().to_owned()).collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    RwLock::new(secrets)
});

/// Placeholders such as `ollama` or `postgres` are left alone: replacing a common word would corrupt answers.
fn is_secret(name: &str, value: &str) -> bool {
    let endings = ["API_KEY", "ACCESS_KEY", "SECRET_KEY", "_TOKEN", "_SECRET", "PASSWORD"];
    let is_word = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_login = matches!(name, "WFX_STORE" | "DATABASE_URL") && (value.contains('@') || value.contains("password="));
    is_login || endings.iter().any(|ending| name.ends_with(ending)) && value.len() >= 8 && !is_word
}

/// Adds a provider's key, whatever its variable is called.
pub fn add(key: String) {
    let mut secrets = SECRETS.write();
    if is_secret("API_KEY", &key) && !secrets.contains(&key) {
        secrets.insert(0, key);
    }
}

pub fn scrub(text: &mut String) {
    for secret in SECRETS.read().iter() {
        if text.contains(secret) {
            *text = text.replace(secret, "[redacted]");
        }
    }
}

pub fn scrubbed(mut text: String) -> String {
    scrub(&mut text);
    text
}

pub fn scrub_message(message: &mut Message) {
    let scrub_json =
        |json: &mut Json| *json = Json::parse(&scrubbed(json.to_string())).unwrap_or_else(|_| Json::null());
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
