//! Keeps the credentials in wfx's environment out of answers, messages and errors.

use std::sync::LazyLock;

static SECRETS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let variables = std::env::vars_os().filter_map(|(name, value)| Some((name, value.into_string().ok()?)));
    let secrets = variables.filter(|(name, value)| is_secret(&name.to_string_lossy(), value.trim()));
    let mut secrets: Vec<_> = secrets.map(|(_, value)| value.trim().to_owned()).collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets
});

/// Placeholders such as `ollama` or `postgres` are left alone: replacing a common word would corrupt answers.
fn is_secret(name: &str, value: &str) -> bool {
    let endings = ["API_KEY", "ACCESS_KEY", "SECRET_KEY", "_TOKEN", "_SECRET", "PASSWORD"];
    let is_word = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_alphabetic());
    endings.iter().any(|ending| name.ends_with(ending)) && value.len() >= 8 && !is_word
}

pub fn scrub(text: &mut String) {
    for secret in SECRETS.iter() {
        if text.contains(secret) {
            *text = text.replace(secret, "[redacted]");
        }
    }
}
