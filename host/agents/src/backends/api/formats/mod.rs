//! The wire formats: how each family of providers spells a request and a reply.
//!
//! A reply is kept as the JSON that came, so that fields which wfx does not know go back with it.

mod anthropic;
mod chat;
mod chat_calls;
mod gemini;
mod ollama;
mod responses;

use serde_json::{Value, json};
use wfx_core::{Json, Media, ToolCall};

use super::transcript::{Call, Exchange, Turn, object};
use super::workarounds::Workarounds;
use crate::backends::provider::Format;
use crate::backends::provider_error::{ErrorKind, ProviderError};
use crate::backends::shared_head;
use crate::tools::spec::ToolSpec;

pub fn of(format: Format) -> &'static dyn WireFormat {
    match format {
        Format::Anthropic => &anthropic::Anthropic,
        Format::Openai => &chat::Chat,
        Format::OpenaiResponses => &responses::Responses,
        Format::Gemini => &gemini::Gemini,
        Format::Ollama => &ollama::Ollama,
    }
}

pub trait WireFormat: Sync {
    /// Where requests go, below the provider's URL.
    fn path(&self, model: &str) -> String;

    fn body(&self, request: &Request) -> Value;

    /// Adds an event of the stream to the reply.
    fn add_event(&self, event: Value, reply: &mut Reply);

    /// Returns the text and the tool calls of a complete reply, and its content in the form in which it is sent back in
    /// later requests.
    fn finish(&self, content: Value) -> (String, Vec<ToolCall>, Value);

    /// Builds a reply in this format from its text and tool calls, for when the original was not saved or came from
    /// another model.
    fn rebuild(&self, model: &str, text: &str, calls: &[Call]) -> Value;

    /// Whether this reply has reasoning that is signed for the whole history before it.
    fn is_signed(&self, _original: &Value) -> bool {
        false
    }

    fn replay(&self, model: &str, exchange: &Exchange) -> Value {
        exchange.original.clone().unwrap_or_else(|| self.rebuild(model, exchange.text, &exchange.calls))
    }
}

pub struct Request<'a> {
    /// The model's name, without its provider.
    pub model: &'a str,
    pub system: &'a str,
    pub turns: &'a [Turn<'a>],
    pub tools: &'a [ToolSpec],
    pub must_call_tool: bool,
    /// The schema of the answer, if the model has nothing else left to do.
    pub only_answer: Option<Value>,
    pub max_tokens: Option<u32>,
    pub effort: Option<&'static str>,
    /// Whether another request can follow that begins with this one.
    pub may_continue: bool,
    /// The bytes at the start of the first turn that other calls share.
    pub head: usize,
    pub cache_key: Option<String>,
    pub workarounds: &'a Workarounds,
}

/// A reply that is being assembled from the events of a stream.
#[derive(Default)]
pub struct Reply {
    /// What the model has written, as this format's JSON.
    pub content: Value,
    /// `None` until the server has said why the model stopped.
    pub ending: Option<Result<(), ProviderError>>,
    /// What the model wrote in place of an answer, in a format that keeps that apart from the content.
    pub refusal: String,
    /// Whether the stream's last event has come.
    pub is_over: bool,
    /// How many bytes the model has written.
    pub bytes: usize,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    /// The cost, if the server gave one.
    pub dollars: Option<f64>,
    /// The model that the server says answered, which behind an alias or a router is not the one that was asked.
    pub model: Option<String>,
}

impl Request<'_> {
    /// Marks a block for the cache, if the server takes such marks.
    fn mark(&self, block: &mut Value) {
        if self.workarounds.allows("cache_control") {
            shared_head::mark(block);
        }
    }

    /// The text blocks of the first turn.
    fn opening_blocks(&self, text: &str) -> Vec<Value> {
        shared_head::blocks(text, if self.workarounds.allows("cache_control") { self.head } else { 0 })
    }
}

impl Reply {
    /// Records why the model stopped. A bad ending is never replaced by a good one.
    fn end(&mut self, problem: Option<ErrorKind>, reason: &str) {
        if !matches!(self.ending, Some(Err(_))) {
            self.ending = Some(match problem {
                Some(kind) => Err(ProviderError::new(kind, format!("the reply ended with {reason:.100}"))),
                None => Ok(()),
            });
        }
    }
}

/// Returns the tool call that `text` holds as JSON, if it is nothing but a call of one of these tools.
pub fn call_in_text(text: &str, tools: &[ToolSpec]) -> Option<ToolCall> {
    let call: Value = serde_json::from_str(text).ok()?;
    let is_call = call["arguments"].is_object() && tools.iter().any(|tool| call["name"] == tool.name);
    is_call.then(|| tool_call(&Value::Null, &call["name"], &call["arguments"]))
}

/// `arguments` may be JSON inside a string. What is not JSON is kept as a string, and the model is told.
fn tool_call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let arguments = match arguments {
        Value::String(text) if !text.trim().is_empty() => Json::parse(text).unwrap_or_else(|_| Json::of(text)),
        Value::String(_) | Value::Null => Json::of(&json!({})),
        value => Json::of(value),
    };
    let id = match text(id) {
        "" => std::iter::repeat_with(fastrand::alphanumeric).take(9).collect(),
        id => id.to_owned(),
    };
    ToolCall { id, name: text(name).to_owned(), arguments }
}

/// Replaces arguments that are sent as a string, if the server would reject them in a later request.
fn repair_arguments(sent: &mut Value, call: &ToolCall) {
    if !serde_json::from_str(text(sent)).is_ok_and(|arguments: Value| arguments.is_object()) {
        *sent = object(&call.arguments).to_string().into();
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The array in `value`, which becomes one if it is anything else.
fn array(value: &mut Value) -> &mut Vec<Value> {
    match value {
        Value::Array(items) => items,
        _ => {
            *value = json!([]);
            array(value)
        }
    }
}

/// Adds a piece to a string, and returns the length of the piece.
fn append(whole: &mut Value, piece: &str) -> usize {
    match whole {
        Value::String(whole) => whole.push_str(piece),
        _ => *whole = piece.into(),
    }
    piece.len()
}

fn data_url(media: &Media) -> String {
    format!("data:{};base64,{}", media.media_type, media.base64)
}

/// A tool as Chat Completions and Ollama take it.
fn function(tool: &ToolSpec) -> Value {
    let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
    json!({"type": "function", "function": function})
}

/// Some servers leave a model's reasoning at the start of its text.
fn without_thinking(text: &str) -> &str {
    for (opening, closing) in [("<think>", "</think>"), ("<thought>", "</thought>")] {
        if let Some(rest) = text.trim_start().strip_prefix(opening) {
            return rest.split_once(closing).map_or("", |(_, answer)| answer.trim_start());
        }
    }
    // Some templates put the opening tag in the prompt. A tag that an answer quotes has its opening, or is in a fence.
    match text.split_once("\n</think>\n") {
        Some((before, answer)) if !before.contains("<think>") && !before.contains("```") => answer.trim_start(),
        _ => text,
    }
}
