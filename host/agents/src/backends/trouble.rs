//! Sorts a provider's errors by what to do about them, whether they reach wfx directly or through a CLI.

use wfx_core::Fault;

use crate::job::{failed, fatal, unavailable};

#[derive(Debug, PartialEq, Eq)]
pub enum Trouble {
    RateLimit,
    /// The history does not fit the model's context.
    Overflow,
    Fault(Fault),
}

const NO_QUOTA: [&str; 9] = [
    "insufficient_quota",
    "insufficient credits",
    "credit balance",
    "quota exceeded. check",
    "usage limit",
    "spend limit",
    "hit your limit",
    "billing_",
    "perday",
];
const BAD_CREDENTIAL: [&str; 6] =
    ["authentication_", "invalid api key", "api key not valid", "not logged in", "/login", "sign in again"];
const UNKNOWN_MODEL: [&str; 4] = ["model_not_found", "unknown model", "invalid model", "not a valid model"];
const OVERFLOW: [&str; 8] = [
    "context_length",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input token count",
    "request too large",
];
const RATE_LIMIT: [&str; 3] = ["rate_limit", "rate limit", "overloaded"];

impl Trouble {
    /// `who` names the provider or CLI, and `text` is all that it said.
    pub fn of(who: &str, status: Option<u16>, text: &str) -> Self {
        let lower = text.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let is = |codes: &[u16]| status.is_some_and(|status| codes.contains(&status));
        let cause = format!("{}{}", status.map(|status| format!("HTTP {status}: ")).unwrap_or_default(), gist(text));
        Self::Fault(if is(&[402]) || says(&NO_QUOTA) {
            unavailable(format!("the quota at {who} is used up ({cause})"))
        } else if is(&[401, 403]) || says(&BAD_CREDENTIAL) {
            unavailable(format!("{who} refused the credential; check the key or the login ({cause})"))
        } else if is(&[404]) || says(&UNKNOWN_MODEL) {
            unavailable(format!(
                "{who} does not know the model, or its URL is wrong; choose one with --model ({cause})"
            ))
        } else if is(&[413]) || says(&OVERFLOW) {
            return Self::Overflow;
        } else if is(&[429, 529]) || says(&RATE_LIMIT) {
            return Self::RateLimit;
        } else if is(&[400, 422]) {
            fatal(format!("{who} rejected the request ({cause})"))
        } else {
            failed(format!("{who} failed ({cause})"))
        })
    }
}

/// The message inside an error's JSON, or else the start of its text.
pub fn gist(text: &str) -> String {
    let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let inside = ["/error/message", "/message", "/error"].iter().find_map(|path| json.pointer(path)?.as_str());
    // Scrubbed before it is cut, since half a key would no longer be recognised.
    crate::secrets::scrubbed(inside.unwrap_or(text).trim().to_owned()).chars().take(600).collect()
}
