//! A history as one model is shown it: each tool call with its result, and the model's own replies as they came.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use wfx_core::{Json, Media, Message, ToolCall};

use super::offer::{OUTPUT_TOOL, Offer};

const UNKNOWN: &str = "Interrupted: this call may or may not have taken effect.";

pub struct Transcript<'a> {
    pub turns: Vec<Turn<'a>>,
    /// A digest of the system prompt, the tools and the turns.
    prefix: Sha256,
}

pub enum Turn<'a> {
    User(&'a str),
    Assistant(Exchange<'a>),
}

/// A reply of a model's, and what its tool calls gave.
pub struct Exchange<'a> {
    pub text: &'a str,
    pub calls: Vec<Call<'a>>,
    /// One for each call.
    pub results: Vec<ToolResult<'a>>,
    /// The reply in the provider's own form, if the model that reads it wrote it.
    pub original: Option<Value>,
    /// Whether the original, and all before it, is as it was when it was written. Anthropic signs reasoning for that.
    pub is_intact: bool,
}

pub struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: &'a str,
    pub arguments: Value,
}

pub struct ToolResult<'a> {
    pub output: &'a str,
    pub failed: bool,
    pub media: &'a [Media],
}

/// What the journal keeps in a message's `private`.
#[derive(Serialize, Deserialize)]
struct Sealed {
    original: Value,
    digest: String,
}

impl<'a> Transcript<'a> {
    /// `reader` is the model, as `provider/model`.
    pub fn new(messages: &'a [Arc<Message>], reader: &str, offer: &Offer) -> Self {
        let mut transcript = Self { turns: Vec::new(), prefix: Sha256::new() };
        transcript.digest(&offer.system);
        for tool in &offer.tools {
            transcript.digest(&tool.to_json().to_string());
        }
        for (at, message) in messages.iter().enumerate() {
            match &**message {
                Message::User { text } => {
                    transcript.digest(text);
                    transcript.turns.push(Turn::User(text));
                }
                Message::Assistant { text, tool_calls, model, private } => {
                    let mut calls = calls(tool_calls);
                    let mut sealed: Option<Sealed> = None;
                    if model == reader {
                        sealed = private.as_ref().and_then(|private| private.decode().ok());
                    } else {
                        // Providers differ on what an id may look like. All take nine letters and digits.
                        calls
                            .iter_mut()
                            .enumerate()
                            .for_each(|(n, call)| call.id = Cow::Owned(format!("c{at:05}{n:03}")));
                    }
                    let results = results_of(&calls, &messages[at + 1..]);
                    let is_intact = sealed.as_ref().is_some_and(|it| it.digest == transcript.digest_with(&it.original));
                    let original = sealed.map(|sealed| sealed.original);
                    let text = if text.trim().is_empty() && calls.is_empty() { "(no text)" } else { text };
                    transcript.push(Exchange { text, calls, results, original, is_intact });
                }
                Message::Tool { .. } | Message::External { .. } => {}
            }
        }
        transcript
    }

    /// What to keep of a reply to this transcript, so that it can go back as it came.
    pub fn seal(&self, original: Value) -> Json {
        Json::of(&Sealed { digest: self.digest_with(&original), original })
    }

    fn push(&mut self, exchange: Exchange<'a>) {
        self.digest(&format!("{} {}", exchange.is_intact, exchange.text));
        for (call, result) in exchange.calls.iter().zip(&exchange.results) {
            self.digest(&format!("{} {} {} {}", call.id, call.name, call.arguments, result.media.len()));
            self.digest(result.output);
        }
        self.turns.push(Turn::Assistant(exchange));
    }

    fn digest(&mut self, text: &str) {
        self.prefix.update((text.len() as u64).to_le_bytes());
        self.prefix.update(text);
    }

    fn digest_with(&self, original: &Value) -> String {
        let digest = self.prefix.clone().chain_update(original.to_string()).finalize();
        base64::engine::general_purpose::STANDARD.encode(&digest[..15])
    }
}

pub fn calls(tool_calls: &[ToolCall]) -> Vec<Call<'_>> {
    let mut calls = Vec::new();
    for ToolCall { id, name, arguments } in tool_calls {
        calls.push(Call { id: id.into(), name, arguments: object(arguments) });
    }
    calls
}

/// Providers reject a history with malformed arguments in it, even their own.
pub fn object(arguments: &Json) -> Value {
    arguments.decode().ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// Providers want a result for every call, also for one that a crash left without.
fn results_of<'a>(calls: &[Call], later: &'a [Arc<Message>]) -> Vec<ToolResult<'a>> {
    let mut saved = later.iter().map_while(|message| match &**message {
        Message::Tool { output, failed, media, .. } => Some(ToolResult { output, failed: *failed, media }),
        _ => None,
    });
    let mut results: Vec<_> = saved.by_ref().take(calls.len()).collect();
    for call in &calls[results.len()..] {
        let failed = call.name != OUTPUT_TOOL;
        results.push(ToolResult { output: if failed { UNKNOWN } else { "Received." }, failed, media: &[] });
    }
    results
}

impl<'a> Exchange<'a> {
    pub fn answered_calls(&self) -> impl Iterator<Item = (&Call<'a>, &ToolResult<'a>)> {
        self.calls.iter().zip(&self.results)
    }

    /// Only some providers take a picture inside a tool's result, and all take one from the user.
    pub fn media(&self) -> impl Iterator<Item = &'a Media> {
        self.results.iter().flat_map(|result| result.media)
    }
}
