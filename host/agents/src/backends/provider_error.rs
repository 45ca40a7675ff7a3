//! Says what kind of error a provider gave, whether it reached wfx directly, inside a stream or through a CLI.
//!
//! The status and the error's own codes decide. Words count only where providers have no code for a case.

use std::fmt;
use std::num::NonZeroU64;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::reset_time;
use crate::secrets;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The server failed, or its reply broke off.
    Outage,
    Unreachable,
    RateLimit,
    /// The server worked, but what the model wrote cannot be used.
    BadReply,
    /// The history does not fit the model's context.
    Overflow,
    /// The request is not one that the server takes.
    Rejected,
    /// The model or a filter declined this one prompt.
    Refused,
    /// The reply reached its limit of tokens.
    TokenLimit,
    NoQuota,
    BadCredential,
    UnknownModel,
    /// A CLI failed, and did not say that its provider had.
    Other,
}

#[derive(Debug)]
pub struct ProviderError {
    pub kind: ErrorKind,
    pub status: Option<u16>,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// When a used-up quota comes back, in milliseconds since 1970.
    pub resets_at: Option<u64>,
    /// All that the provider said, in lower case.
    detail: String,
}

const STATUS_OF_CODE: [(u16, &[&str]); 8] = [
    (
        402,
        &[
            "insufficient_quota",
            "billing_error",
            "billing_hard_limit_reached",
            "usage_limit_reached",
            "exceeded_current_quota_error",
        ],
    ),
    (401, &["authentication_error", "authentication_failed", "invalid_api_key", "unauthenticated"]),
    (403, &["permission_error", "permission_denied"]),
    (404, &["not_found_error", "model_not_found", "not_found"]),
    (413, &["context_length_exceeded", "exceed_context_size_error", "request_too_large"]),
    (429, &["rate_limit_error", "rate_limit_exceeded", "rate_limit", "resource_exhausted", "slow_down"]),
    (500, &["api_error", "server_error", "overloaded_error", "server_is_overloaded", "internal", "unavailable"]),
    (400, &["invalid_request_error", "invalid_request", "invalid_argument", "invalid_prompt"]),
];

const NO_QUOTA: [&str; 10] = [
    "insufficient balance",
    "per-day",
    "insufficient credits",
    "credit balance",
    "quota exceeded. check",
    "usage limit",
    "spend limit",
    "hit your",
    "out of extra usage",
    "perday",
];
const BAD_CREDENTIAL: [&str; 9] = [
    "invalid api key",
    "api key not valid",
    "api_key_invalid",
    "not logged in",
    "run /login",
    "incorrect api key",
    "api key expired",
    "location is not supported",
    "sign in again",
];
const UNKNOWN_MODEL: [&str; 3] = ["unknown model", "invalid model", "not a valid model"];
const MODERATION: [&str; 6] =
    ["moderation", "flagged", "guardrail", "content_policy", "content_filter", "cyber_policy"];
const OVERFLOW: [&str; 12] = [
    "maximum prompt length",
    "model token limit",
    "reduce the length of the messages",
    "context_length",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "input token count",
    "request too large",
];
const RATE_LIMIT: [&str; 2] = ["rate limit", "temporarily limiting"];
const UNREACHABLE: [&str; 4] =
    ["error sending request", "connection failed", "connection refused", "unable to connect"];
const OUTAGE: [&str; 7] =
    ["overloaded", "at capacity", "high demand", "high load", "stream disconnected", "connection error", "timed out"];

impl ProviderError {
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self {
            kind,
            status: None,
            message: message.to_string(),
            retry_after: None,
            resets_at: None,
            detail: String::new(),
        }
    }

    pub fn of_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let error = Self::parse(Some(status), body);
        Self { retry_after: retry_after(headers).or(error.retry_after), ..error }
    }

    /// When the provider said that it will answer again, in milliseconds since 1970.
    pub fn resumes_at(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(self.resets_at.or(self.retry_after.map(reset_time::after))?)
    }

    /// An error that a server sent in the place of an event.
    pub fn in_stream(event: &Value) -> Self {
        let mut error = Self::parse(None, &event.to_string());
        if error.kind == ErrorKind::Other {
            error.kind = ErrorKind::Outage;
        }
        error
    }

    /// `text` is an error's JSON or its words.
    pub fn parse(status: Option<u16>, text: &str) -> Self {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let message = error["message"].as_str().or(error.as_str()).unwrap_or(text);
        // Scrubbed before it is cut, since half a key would no longer be recognised.
        let message: String = secrets::scrubbed(message.trim().to_owned()).chars().take(600).collect();
        let delays = error["details"].as_array().into_iter().flatten().filter_map(|it| it["retryDelay"].as_str());
        let retry_after = delays.filter_map(|delay| seconds(delay.trim_end_matches('s'), 1.0)).next();
        // Groq quotes what the model wrote, which could hold any words.
        if error.get("failed_generation").is_some() {
            return Self { status, ..Self::new(ErrorKind::BadReply, message) };
        }
        let resets_at = reset_time::in_fields(error).or_else(|| reset_time::in_words(&message));
        let mut parsed =
            Self { kind: ErrorKind::Other, status, message, retry_after, resets_at, detail: text.to_lowercase() };
        parsed.kind = parsed.classify(effective_status(status, error));
        parsed
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.detail.contains(phrase))
    }

    fn classify(&self, status: Option<u16>) -> ErrorKind {
        match status {
            Some(401) => ErrorKind::BadCredential,
            Some(402) => ErrorKind::NoQuota,
            Some(413) => ErrorKind::Overflow,
            Some(400) if self.mentions(&["max_tokens' is too large"]) => ErrorKind::Rejected,
            // Local servers answer an overflow with 500, and OpenAI one past the rate limit with 429.
            _ if self.mentions(&OVERFLOW) => ErrorKind::Overflow,
            Some(408 | 409 | 425 | 499..) => ErrorKind::Outage,
            _ if self.mentions(&["not your usage limit", "hit your rate limit"]) => ErrorKind::RateLimit,
            _ if self.mentions(&NO_QUOTA) => ErrorKind::NoQuota,
            Some(429) => ErrorKind::RateLimit,
            Some(300..400 | 404 | 405 | 410) => ErrorKind::UnknownModel,
            _ if self.mentions(&MODERATION) => ErrorKind::Refused,
            Some(403 | 407) => ErrorKind::BadCredential,
            _ if self.mentions(&BAD_CREDENTIAL) => ErrorKind::BadCredential,
            _ if self.mentions(&UNKNOWN_MODEL) => ErrorKind::UnknownModel,
            Some(400..) => ErrorKind::Rejected,
            _ if self.mentions(&RATE_LIMIT) => ErrorKind::RateLimit,
            _ if self.mentions(&UNREACHABLE) => ErrorKind::Unreachable,
            _ if self.mentions(&OUTAGE) => ErrorKind::Outage,
            _ => ErrorKind::Other,
        }
    }
}

/// The HTTP status that best describes the error. A code in the body is used if the status is missing or less specific.
fn effective_status(status: Option<u16>, error: &Value) -> Option<u16> {
    let of_code = |code: &str| {
        let code = code.to_lowercase();
        STATUS_OF_CODE.iter().find(|(_, codes)| codes.contains(&code.as_str())).map(|&(status, _)| status)
    };
    let named = ["code", "type", "status"].iter().find_map(|field| of_code(error[field].as_str()?));
    if matches!(named, Some(402 | 404 | 413)) {
        return named;
    }
    let numbered = ["code", "status", "status_code"].iter().find_map(|field| match &error[field] {
        Value::String(code) => code.parse().ok(),
        code => code.as_u64(),
    });
    status.or(numbered.filter(|code| (400..600).contains(code)).map(|code| code as u16)).or(named)
}

fn seconds(number: &str, unit: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * unit).ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let in_units = |name, unit| seconds(header(name)?, unit);
    let at_date = || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    in_units("retry-after-ms", 0.001).or_else(|| in_units("retry-after", 1.0)).or_else(at_date)
}

impl fmt::Display for ProviderError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "HTTP {status}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ErrorKind::*;
    use super::*;

    #[test]
    fn codes_decide_before_words() {
        for (status, text, kind) in [
            (Some(503), "<a href=/login>usage limit</a>", Outage),
            (Some(500), r#"{"error": "the input length exceeds the context length"}"#, Overflow),
            (Some(429), r#"{"error": {"code": "insufficient_quota"}}"#, NoQuota),
            (Some(429), r#"{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}}"#, NoQuota),
            (Some(429), r#"[{"error": {"message": "You exceeded your current quota"}}]"#, RateLimit),
            (Some(400), r#"{"error": {"type": "invalid_request_error", "code": "model_not_found"}}"#, UnknownModel),
            (Some(400), r#"{"error": {"message": "the tool's rate limit field timed out"}}"#, Rejected),
            (Some(403), r#"{"error": {"metadata": {"reasons": ["x"], "flagged_input": "y"}}}"#, Refused),
            (Some(400), r#"{"error": {"message": "no", "failed_generation": "run /login"}}"#, BadReply),
            (Some(400), "Incorrect API key provided", BadCredential),
            (Some(400), "This model's maximum prompt length is 9", Overflow),
            (Some(400), "'max_tokens' is too large: 9. This model's maximum context length is 8", Rejected),
            (Some(429), "Rate limit exceeded: free-models-per-day", NoQuota),
            (Some(403), "Forbidden", BadCredential),
            (None, r#"{"error": {"code": 429, "message": "later"}}"#, RateLimit),
            (None, r#"{"type": "error", "error": {"type": "overloaded_error"}}"#, Outage),
            (Some(429), "You've hit your weekly limit · resets Monday", NoQuota),
            (None, "You've hit your 5-hour limit", NoQuota),
            (None, "Server is temporarily limiting requests (not your usage limit)", RateLimit),
            (None, "Selected model is at capacity. Please try a different model.", Outage),
            (None, "codex exited with code 1", Other),
        ] {
            assert_eq!(ProviderError::parse(status, text).kind, kind, "{text}");
        }
    }
}
