//! Writes messages as the conventions' JSON, cut short so that the spans in the exporter's queue stay small.

use serde_json::{Value, json};
use wfx_core::Message;

/// The most bytes of content in one attribute.
const MOST_BYTES: usize = 8 << 10;
/// What a part's field names and punctuation are counted as.
const BYTES_PER_PART: usize = 100;

pub fn text(text: &str) -> String {
    Room(MOST_BYTES).take(text).to_owned()
}

pub fn prompt(text: &str) -> String {
    json!([{"role": "user", "parts": [Room(MOST_BYTES).text_part(text)]}]).to_string()
}

pub fn answer(text: &str) -> String {
    json!([{"role": "assistant", "parts": [Room(MOST_BYTES).text_part(text)], "finish_reason": "stop"}]).to_string()
}

/// A list of messages that takes no more once it is full.
pub struct Messages {
    list: Vec<Value>,
    room: Room,
}

impl Default for Messages {
    fn default() -> Self {
        Self { list: Vec::new(), room: Room(MOST_BYTES) }
    }
}

impl Messages {
    pub fn push(&mut self, message: &Message) {
        let room = &mut self.room;
        if !room.take_part() {
            return;
        }
        self.list.push(match message {
            Message::User { text } => json!({"role": "user", "parts": [room.text_part(text)]}),
            Message::Tool { call_id, output, .. } => {
                let part =
                    json!({"type": "tool_call_response", "id": room.take(call_id), "response": room.take(output)});
                json!({"role": "tool", "parts": [part]})
            }
            Message::Assistant { text, tool_calls, .. } => {
                let mut parts = Vec::new();
                if !text.is_empty() {
                    parts.push(room.text_part(text));
                }
                for call in tool_calls {
                    if !room.take_part() {
                        break;
                    }
                    let (id, name) = (room.take(&call.id), room.take(&call.name));
                    // Arguments that were cut short are no longer JSON, and go as a string.
                    let arguments = room.take(call.arguments.as_str());
                    let arguments = serde_json::from_str(arguments).unwrap_or_else(|_| Value::from(arguments));
                    parts.push(json!({"type": "tool_call", "id": id, "name": name, "arguments": arguments}));
                }
                let reason = if tool_calls.is_empty() { "stop" } else { "tool_call" };
                json!({"role": "assistant", "parts": parts, "finish_reason": reason})
            }
            Message::External { .. } => return,
        });
    }

    pub fn into_json(self) -> String {
        Value::from(self.list).to_string()
    }
}

/// The bytes that an attribute has left.
struct Room(usize);

impl Room {
    /// Returns the start of `text` that fits, counted as JSON spells it.
    fn take<'a>(&mut self, text: &'a str) -> &'a str {
        for (at, character) in text.char_indices() {
            let bytes = match character {
                '"' | '\\' | '\n' | '\r' | '\t' => 2,
                '\0'..' ' => 6,
                _ => character.len_utf8(),
            };
            let Some(left) = self.0.checked_sub(bytes) else { return &text[..at] };
            self.0 = left;
        }
        text
    }

    fn take_part(&mut self) -> bool {
        self.0 = self.0.saturating_sub(BYTES_PER_PART);
        self.0 > 0
    }

    fn text_part(&mut self, text: &str) -> Value {
        json!({"type": "text", "content": self.take(text)})
    }
}
