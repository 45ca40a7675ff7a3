//! A history prepared for one model. Each tool call is paired with its result, and the model's own replies are kept as
//! they came.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use wfx_core::{Json, Media, Message, ToolCall, is_default};

use super::call_prompt::{CallPrompt, OUTPUT_TOOL};

const UNKNOWN: &str = "Interrupted: this call may or may not have taken effect.";

pub struct Transcript<'a> {
    pub turns: Vec<Turn<'a>>,
    /// The bytes at the start of the first turn that are sent as a block of their own.
    pub head: usize,
    prompt: &'a CallPrompt<'a>,
    /// The hash of the system prompt, the tools and the turns, if a signed reply among them called for it.
    hash: Option<Sha256>,
}

pub enum Turn<'a> {
    User(&'a str),
    Assistant(Exchange<'a>),
}

/// One reply of a model, with the results of its tool calls.
pub struct Exchange<'a> {
    pub text: &'a str,
    pub calls: Vec<Call<'a>>,
    /// There is one result for each call.
    pub results: Vec<ToolResult<'a>>,
    /// The reply in the provider's own form, if the model that reads it wrote it.
    pub original: Option<Value>,
    /// The digest that was saved with the original.
    digest: Option<String>,
    /// For a signed original, whether it and everything before it are as they were when it was written.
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
struct SavedReply {
    original: Value,
    /// A digest of the original and the history before it. It is empty if the original is not signed.
    digest: String,
    /// The head that the request had.
    #[serde(default, skip_serializing_if = "is_default")]
    head: usize,
}

impl<'a> Transcript<'a> {
    /// `reader` is the model, as `provider/model`. `is_signed` says whether an original reply holds only after an
    /// unchanged history. The history is hashed only if there is such a reply. Its signature also covers where the
    /// first turn was split, so that split then wins over `head`.
    pub fn new(
        messages: &'a [Arc<Message>],
        reader: &str,
        prompt: &'a CallPrompt<'a>,
        mut head: usize,
        is_signed: impl Fn(&Value) -> bool,
    ) -> Self {
        let mut turns = Vec::new();
        let mut has_signed_reply = false;
        for (at, message) in messages.iter().enumerate() {
            match &**message {
                Message::User { text } => turns.push(Turn::User(text)),
                Message::Assistant { text, tool_calls, model, private } => {
                    let mut calls = calls(tool_calls);
                    let mut saved: Option<SavedReply> = None;
                    if model == reader {
                        saved = private.as_ref().and_then(|private| private.decode().ok());
                    } else {
                        // Providers differ on what an id may look like. All take nine letters and digits.
                        for (n, call) in calls.iter_mut().enumerate() {
                            call.id = Cow::Owned(format!("c{at:05}{n:03}"));
                        }
                    }
                    let results = results_of(&calls, &messages[at + 1..]);
                    if let Some(saved) = saved.as_ref().filter(|saved| is_signed(&saved.original)) {
                        has_signed_reply = true;
                        head = saved.head;
                    }
                    let (original, digest) = saved.map(|saved| (saved.original, saved.digest)).unzip();
                    let text = if text.trim().is_empty() && calls.is_empty() { "(no text)" } else { text };
                    turns.push(Turn::Assistant(Exchange { text, calls, results, original, digest, is_intact: false }));
                }
                Message::Tool { .. } | Message::External { .. } => {}
            }
        }
        let mut transcript = Self { turns, head, prompt, hash: None };
        if has_signed_reply {
            let (hash, intact) = transcript.hash_history();
            for (turn, is_intact) in transcript.turns.iter_mut().zip(intact) {
                if let Turn::Assistant(exchange) = turn {
                    exchange.is_intact = is_intact;
                }
            }
            transcript.hash = Some(hash);
        }
        transcript
    }

    /// Returns what the journal keeps of a reply to this transcript, so that it can later be sent back unchanged.
    pub fn to_saved(&self, is_signed: bool, original: Value) -> Json {
        let digest = match &self.hash {
            _ if !is_signed => String::new(),
            Some(hash) => digest_of(hash, &original),
            None => digest_of(&self.hash_history().0, &original),
        };
        Json::of(&SavedReply { original, digest, head: self.head })
    }

    /// Hashes the system prompt, the tools and the turns, and says of each turn whether its saved digest still holds.
    fn hash_history(&self) -> (Sha256, Vec<bool>) {
        let mut hash = Sha256::new();
        add_text(&mut hash, &self.prompt.system);
        for tool in &self.prompt.tools {
            add_text(&mut hash, &tool.to_json().to_string());
        }
        let mut intact = Vec::new();
        for turn in &self.turns {
            match turn {
                Turn::User(text) => {
                    intact.push(true);
                    add_text(&mut hash, text);
                }
                Turn::Assistant(exchange) => {
                    let is_intact = match (&exchange.original, &exchange.digest) {
                        (Some(original), Some(digest)) => *digest == digest_of(&hash, original),
                        _ => false,
                    };
                    intact.push(is_intact);
                    add_text(&mut hash, &format!("{is_intact} {}", exchange.text));
                    for (call, result) in exchange.answered_calls() {
                        add_text(
                            &mut hash,
                            &format!("{} {} {} {}", call.id, call.name, call.arguments, result.media.len()),
                        );
                        add_text(&mut hash, result.output);
                    }
                }
            }
        }
        (hash, intact)
    }
}

fn add_text(hash: &mut Sha256, text: &str) {
    hash.update((text.len() as u64).to_le_bytes());
    hash.update(text);
}

fn digest_of(history: &Sha256, original: &Value) -> String {
    let digest = history.clone().chain_update(original.to_string()).finalize();
    base64::engine::general_purpose::STANDARD.encode(&digest[..15])
}

pub fn calls(tool_calls: &[ToolCall]) -> Vec<Call<'_>> {
    let mut calls = Vec::new();
    for ToolCall { id, name, arguments } in tool_calls {
        calls.push(Call { id: id.into(), name, arguments: object(arguments) });
    }
    calls
}

/// The arguments if they are an object, and otherwise an empty one. Providers reject a history with malformed
/// arguments, even if their own model wrote them.
pub fn object(arguments: &Json) -> Value {
    arguments.decode().ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// Finds the result of each call. Providers require one, so a call that a crash left without gets a placeholder.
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

    /// The pictures and PDFs among the results. They are sent as a user's message, because only some providers accept
    /// them in a tool's result.
    pub fn media(&self) -> impl Iterator<Item = &'a Media> {
        self.results.iter().flat_map(|result| result.media)
    }
}
