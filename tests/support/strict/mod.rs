//! Mock providers that think, sign their reasoning, and reject what their docs say that they reject.
//!
//! One server plays them all. Each is a provider in the settings, whose URL starts with its name.

mod rules;
mod streams;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use serde_json::{Value, json};

pub use self::streams::{events, stream};
use super::model::{Model, Reply, Request};

/// Each provider, with its format.
pub const PROVIDERS: [(&str, &str); 9] = [
    ("anthropic", "anthropic"),
    ("chat", "openai"),
    ("responses", "openai-responses"),
    ("gemini", "gemini"),
    ("ollama", "ollama"),
    ("openrouter", "openai"),
    ("deepseek", "openai"),
    ("cerebras", "openai"),
    ("mistral", "openai"),
];

/// What every model thinks before it speaks, in the two pieces in which it is streamed.
pub const THOUGHT: [&str; 2] = ["Let me ", "think."];

#[derive(Clone)]
pub enum Step {
    Text(String),
    Call(&'static str, Value),
    /// The provider's own way to say that the history is too long.
    Overflow,
    Raw(Reply),
}

impl Step {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }
}

pub fn settings(address: &str) -> String {
    let entry =
        |(name, format)| format!("[providers.{name}]\nformat = '{format}'\nbase_url = 'http://{address}/{name}'\n");
    PROVIDERS.map(entry).concat()
}

/// Takes the next step for each request that it accepts.
pub fn script(steps: impl Into<Vec<Step>>) -> Model {
    let steps = Mutex::new(steps.into().into_iter());
    Model::start(move |request| answer(request, || steps.lock().unwrap().next().expect("the script has ended")))
}

pub fn answer(request: &Request, step: impl FnOnce() -> Step) -> Reply {
    if let Some(why) = objection(request) {
        return error(request, 400, &why);
    }
    match step() {
        Step::Raw(reply) => reply,
        Step::Overflow => overflow(request),
        step => stream(request, &events(request, &step)),
    }
}

/// Why the provider rejects the request.
pub fn objection(request: &Request) -> Option<String> {
    rules::check(provider(request), request).err()
}

pub fn provider(request: &Request) -> &str {
    request.path.split('/').nth(1).unwrap()
}

pub fn error_body(request: &Request, status: u16, message: &str) -> Value {
    let of_status = |names: [&'static str; 3]| names[usize::from(status >= 429) + usize::from(status >= 500)];
    match provider(request) {
        "anthropic" => {
            let kind = of_status(["invalid_request_error", "rate_limit_error", "overloaded_error"]);
            json!({"type": "error", "error": {"type": kind, "message": message}})
        }
        "gemini" => {
            let kind = of_status(["INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "UNAVAILABLE"]);
            json!({"error": {"code": status, "message": message, "status": kind}})
        }
        "ollama" => json!({"error": message}),
        "openrouter" => json!({"error": {"code": status, "message": message}}),
        _ => {
            json!({"error": {"code": of_status(["invalid_value", "rate_limit_exceeded", "server_error"]), "message": message}})
        }
    }
}

pub fn error(request: &Request, status: u16, message: &str) -> Reply {
    Reply::Http(status, String::new(), error_body(request, status, message).to_string())
}

fn overflow(request: &Request) -> Reply {
    let message = match provider(request) {
        "anthropic" => {
            let end = json!({"type": "message_delta", "delta": {"stop_reason": "model_context_window_exceeded"}});
            return stream(request, &[end, json!({"type": "message_stop"})]);
        }
        "responses" => {
            let error = json!({"code": "context_length_exceeded", "message": "Too much."});
            return stream(request, &[json!({"type": "response.failed", "response": {"error": error}})]);
        }
        "gemini" => "The input token count (9) exceeds the maximum number of tokens allowed (8).",
        "ollama" => "the input length exceeds the context length",
        _ => "This model's maximum context length is 8 tokens.",
    };
    error(request, 400, message)
}

/// A signature that only this model takes back.
fn model_signature(request: &Request) -> String {
    signature(&format!("{} {}", request.path, request.body["model"]))
}

/// A signature that holds only after the same system prompt, the same tools and the same first `count` messages.
fn prefix_signature(request: &Request, count: usize) -> String {
    let body = &request.body;
    let messages = &body["messages"].as_array().unwrap()[..count];
    let prefix = json!([body["model"], body["system"], body["tools"], messages]).to_string();
    signature(&prefix.replace(r#","cache_control":{"type":"ephemeral"}"#, ""))
}

fn signature(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("SIGNED{:x}", hasher.finish())
}
