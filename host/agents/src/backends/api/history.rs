//! A session's messages as one model is shown them.

use std::sync::Arc;

use genai::chat::{self, ChatMessage, ContentPart, MessageContent, ToolResponse};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wfx_core::{Message, ToolCall};

use super::offer::OUTPUT_TOOL;

const UNKNOWN: &str = "Interrupted: this call may or may not have taken effect.";
const LEFT_OUT: &str = "\n[the rest was left out to fit the context]";

/// What a model needs back from its own earlier reply, and what no other model may be sent.
#[derive(Default, Serialize, Deserialize)]
pub struct Private {
    pub reasoning: Vec<ContentPart>,
    /// For each tool call.
    pub signatures: Vec<Option<Vec<String>>>,
}

/// Shortening changes only this view. The journal keeps every message whole.
pub struct History {
    messages: Vec<Arc<Message>>,
    /// Where the present call's prompt is, or will be.
    prompt: usize,
}

impl History {
    /// The last `own` of the messages are the present call's.
    pub fn new(messages: Vec<Arc<Message>>, own: usize) -> Self {
        Self { prompt: messages.len() - own, messages }
    }

    pub fn push(&mut self, message: Arc<Message>) {
        self.messages.push(message);
    }

    pub fn has_prompt(&self) -> bool {
        self.messages.len() > self.prompt
    }

    pub fn has_replies(&self) -> bool {
        self.messages[self.prompt..].iter().any(|message| matches!(**message, Message::Assistant { .. }))
    }

    pub fn size(&self) -> usize {
        self.messages.iter().map(|message| size(message)).sum()
    }

    /// Takes the pictures and PDFs out, for a model that cannot take them. Returns whether there were any.
    pub fn leave_out_media(&mut self) -> bool {
        let mut found = false;
        for message in &mut self.messages {
            if matches!(&**message, Message::Tool { media, .. } if !media.is_empty())
                && let Message::Tool { output, media, .. } = Arc::make_mut(message)
            {
                media.clear();
                output.push_str(" It could not be shown to you.");
                found = true;
            }
        }
        found
    }

    /// Frees about half of the room: old tool output first, then old exchanges, then the latest output. The call's
    /// prompt always stays. Returns whether anything was freed.
    pub fn shorten(&mut self) -> bool {
        if self.leave_out_media() {
            return true;
        }
        let before = self.size();
        let mut excess = before / 2;
        let latest = self.messages.iter().rposition(|message| !matches!(**message, Message::Tool { .. })).unwrap_or(0);
        let mut recent = self.messages.split_off(latest);
        self.messages.iter_mut().for_each(|message| cut_output(message, &mut excess));
        let recent_output: usize = recent.iter().skip(1).map(|message| size(message)).sum();
        if recent_output < excess {
            self.drop_oldest(&mut excess);
        }
        recent.iter_mut().for_each(|message| cut_output(message, &mut excess));
        self.messages.append(&mut recent);
        self.size() < before
    }

    fn drop_oldest(&mut self, excess: &mut usize) {
        let mut drop = |messages: &mut Vec<Arc<Message>>, from: usize, to: usize, opens: fn(&Message) -> bool| {
            let mut end = from;
            while end < to && (*excess > 0 || (end > from && !opens(&messages[end]))) {
                *excess = excess.saturating_sub(size(&messages[end]));
                end += 1;
            }
            messages.drain(from..end).len()
        };
        // What is left must open with a user's message, and keep each tool call with its result.
        self.prompt -= drop(&mut self.messages, 0, self.prompt, |next| matches!(next, Message::User { .. }));
        let end = self.messages.len();
        drop(&mut self.messages, (self.prompt + 1).min(end), end, |next| !matches!(next, Message::Tool { .. }));
    }

    pub fn for_model(&self, reader: &str) -> Vec<ChatMessage> {
        let mut wire = Vec::with_capacity(self.messages.len());
        for (at, message) in self.messages.iter().enumerate() {
            match &**message {
                Message::User { text } => wire.push(ChatMessage::user(text)),
                Message::Assistant { text, tool_calls, model, private } => {
                    let native = model == reader;
                    // Signed reasoning is bound to the system prompt and tools, which each call sets anew.
                    let private = private.as_ref().filter(|_| native && at >= self.prompt);
                    let Private { reasoning: mut parts, signatures } =
                        private.and_then(|private| private.decode().ok()).unwrap_or_default();
                    if !text.trim().is_empty() || tool_calls.is_empty() {
                        parts.push(if text.trim().is_empty() { "(no text)" } else { text }.into());
                    }
                    let mut results: Vec<ContentPart> = Vec::new();
                    let mut outputs = self.messages[at + 1..].iter().map_while(|next| match &**next {
                        Message::Tool { output, .. } => Some(output.as_str()),
                        _ => None,
                    });
                    for (n, call) in tool_calls.iter().enumerate() {
                        // Providers differ on what an id may look like.
                        let id = if native { call.id.clone() } else { format!("c{at:05}{n:03}") };
                        let call = wire_call(call, id, signatures.get(n).cloned().flatten());
                        let absent = if call.fn_name == OUTPUT_TOOL { "Received." } else { UNKNOWN };
                        results.push(ToolResponse::from_tool_call(&call, outputs.next().unwrap_or(absent)).into());
                        parts.push(call.into());
                    }
                    wire.push(ChatMessage::assistant(MessageContent::from_parts(parts)));
                    if !results.is_empty() {
                        wire.push(ChatMessage::tool(MessageContent::from_parts(results)));
                    }
                    // Only some providers take a picture inside a tool's result, and all take one from the user.
                    let media = self.messages[at + 1..].iter().map_while(|next| match &**next {
                        Message::Tool { media, .. } => Some(media),
                        _ => None,
                    });
                    let attached = |item: &wfx_core::Media| {
                        ContentPart::from_binary_base64(
                            &item.media_type,
                            item.base64.as_str(),
                            Some("attachment".into()),
                        )
                    };
                    let attachments: Vec<_> = media.flatten().map(attached).collect();
                    if !attachments.is_empty() {
                        wire.push(ChatMessage::user(MessageContent::from_parts(attachments)));
                    }
                }
                Message::Tool { .. } | Message::External { .. } => {}
            }
        }
        wire
    }
}

/// Providers reject a history with malformed arguments in it, even their own.
fn wire_call(call: &ToolCall, call_id: String, thought_signatures: Option<Vec<String>>) -> chat::ToolCall {
    let fn_arguments = call.arguments.decode().ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
    chat::ToolCall { call_id, fn_name: call.name.clone(), fn_arguments, thought_signatures }
}

fn size(message: &Message) -> usize {
    match message {
        Message::User { text } | Message::Tool { output: text, .. } => text.len(),
        Message::Assistant { text, tool_calls, .. } => {
            text.len() + tool_calls.iter().map(|call| call.arguments.as_str().len()).sum::<usize>()
        }
        Message::External { .. } => 0,
    }
}

fn cut_output(message: &mut Arc<Message>, excess: &mut usize) {
    if *excess > 0
        && size(message) > 400
        && let Message::Tool { output, .. } = Arc::make_mut(message)
    {
        let before = output.len();
        output.truncate(output.floor_char_boundary(before.saturating_sub(*excess + LEFT_OUT.len()).max(200)));
        output.push_str(LEFT_OUT);
        *excess = excess.saturating_sub(before - output.len());
    }
}

#[cfg(test)]
mod tests {
    use wfx_core::Json;

    use super::*;

    #[test]
    fn shortening_ends_and_keeps_the_prompt_and_every_call_with_its_result() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut messages, mut prompt) = (Vec::new(), 0);
            for stage in 0..rng.usize(1..4) {
                prompt = messages.len();
                messages.push(Message::User { text: format!("prompt {stage}") });
                for _ in 0..rng.usize(0..5) {
                    let call = ToolCall { id: "a".into(), name: "Read".into(), arguments: Json::null() };
                    let text = "t".repeat(rng.usize(..900));
                    messages.push(Message::Assistant {
                        text,
                        tool_calls: vec![call],
                        model: "m".into(),
                        private: None,
                    });
                    let output = "é".repeat(rng.usize(..3000));
                    messages.push(Message::Tool { call_id: "a".into(), output, failed: false, media: Vec::new() });
                }
            }
            let expected = messages[prompt].clone();
            let own = messages.len() - prompt;
            let mut history = History::new(messages.into_iter().map(Arc::new).collect(), own);
            while history.shorten() {
                assert_eq!(*history.messages[history.prompt], expected);
                assert!(matches!(*history.messages[0], Message::User { .. }));
                for pair in history.messages.windows(2) {
                    assert_eq!(pair[0].tool_calls().len() == 1, matches!(*pair[1], Message::Tool { .. }));
                }
            }
            assert!(history.size() < 1500, "seed {seed}: {}", history.size());
        }
    }
}
