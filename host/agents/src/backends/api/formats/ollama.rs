//! Ollama's own chat API. A reply's content is its message.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use wfx_core::ToolCall;

use super::{
    Call, Exchange, Reply, Request, Turn, WireFormat, append, array, function, items, text, tool_call, without_thinking,
};
use crate::backends::provider_error::ErrorKind;
use crate::tools::spec::ToolSpec;

/// The tokens to reserve for a reply that has no limit of its own, and for each picture.
const REPLY_TOKENS: usize = 4096;
const PICTURE_TOKENS: usize = 2048;
const BYTES_PER_TOKEN: usize = 3;

/// The largest context asked for so far. Ollama loads the model again for each new size, so it never shrinks.
static CONTEXT: AtomicUsize = AtomicUsize::new(8192);

pub struct Ollama;

impl WireFormat for Ollama {
    fn path(&self, _: &str) -> String {
        "api/chat".into()
    }

    fn body(&self, request: &Request) -> Value {
        let mut messages = Vec::new();
        if !request.system.is_empty() {
            messages.push(json!({"role": "system", "content": request.system}));
        }
        for turn in request.turns {
            match turn {
                Turn::User(text) => messages.push(json!({"role": "user", "content": text})),
                Turn::Assistant(exchange) => self.add_exchange(&mut messages, request.model, exchange),
            }
        }
        // Otherwise the server would drop what does not fit, and not say so.
        let mut body =
            json!({"model": request.model, "messages": messages, "stream": true, "truncate": false, "shift": false});
        // Ollama cannot make a model call a tool, but it can hold its text to a schema.
        if let Some(schema) = &request.only_answer {
            body["format"] = schema.clone();
        } else if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(function).collect();
            if request.must_call_tool {
                body["format"] = json!({"anyOf": request.tools.iter().map(schema_of_call).collect::<Value>()});
            }
        }
        body["options"]["num_ctx"] = context(&body, request).into();
        if let Some(limit) = request.max_tokens {
            body["options"]["num_predict"] = limit.into();
        }
        if let Some(effort) = request.effort {
            body["think"] = match effort {
                // gpt-oss ignores `false`.
                "none" if !request.model.contains("gpt-oss") => false.into(),
                "none" | "minimal" => "low".into(),
                "xhigh" | "max" => "high".into(),
                level => level.into(),
            };
        }
        body
    }

    fn add_event(&self, event: Value, reply: &mut Reply) {
        for field in ["content", "thinking"] {
            if let Some(piece) = event["message"][field].as_str() {
                reply.bytes += append(&mut reply.content[field], piece);
            }
        }
        for call in items(&event["message"]["tool_calls"]) {
            reply.bytes += call.to_string().len();
            array(&mut reply.content["tool_calls"]).push(call.clone());
        }
        if event["done"] == true {
            reply.is_over = true;
            reply.input_tokens = event["prompt_eval_count"].as_u64();
            reply.output_tokens = event["eval_count"].as_u64();
            let reason = event["done_reason"].as_str().unwrap_or("stop");
            let problem = match reason {
                "stop" => None,
                "length" => Some(ErrorKind::TokenLimit),
                _ => Some(ErrorKind::BadReply),
            };
            reply.end(problem, reason);
        }
    }

    fn finish(&self, mut message: Value) -> (String, Vec<ToolCall>, Value) {
        message["role"] = "assistant".into();
        let call = |it: &Value| tool_call(&it["id"], &it["function"]["name"], &it["function"]["arguments"]);
        let calls = items(&message["tool_calls"]).iter().map(call).collect();
        (without_thinking(text(&message["content"])).to_owned(), calls, message)
    }

    fn rebuild(&self, _: &str, text: &str, calls: &[Call]) -> Value {
        let mut message = json!({"role": "assistant", "content": text});
        for Call { name, arguments, .. } in calls {
            array(&mut message["tool_calls"]).push(json!({"function": {"name": name, "arguments": arguments}}));
        }
        message
    }
}

impl Ollama {
    fn add_exchange(&self, messages: &mut Vec<Value>, model: &str, exchange: &Exchange) {
        let reply = self.replay(model, exchange);
        let calls = items(&reply["tool_calls"]).to_vec();
        messages.push(reply);
        for (call, result) in calls.iter().zip(&exchange.results) {
            let mut message = json!({"role": "tool", "tool_name": call["function"]["name"], "content": result.output});
            if let Some(id) = call.get("id") {
                message["tool_call_id"] = id.clone();
            }
            messages.push(message);
        }
        let images: Vec<_> = exchange.media().map(|media| &media.base64).collect();
        if !images.is_empty() {
            messages.push(json!({"role": "user", "content": "", "images": images}));
        }
    }
}

fn schema_of_call(tool: &ToolSpec) -> Value {
    // A `$ref` would point at the wrong place once this schema is nested in another.
    let has_references = tool.schema.to_string().contains("$ref");
    let arguments = if has_references { json!({"type": "object"}) } else { tool.schema.clone() };
    let properties = json!({"name": {"const": tool.name}, "arguments": arguments});
    json!({"type": "object", "properties": properties, "required": ["name", "arguments"]})
}

/// A context that holds the request and its reply. The server lowers it to what the model has.
fn context(body: &Value, request: &Request) -> usize {
    let images: Vec<_> = items(&body["messages"]).iter().flat_map(|message| items(&message["images"])).collect();
    let text_bytes = body.to_string().len() - images.iter().map(|image| text(image).len()).sum::<usize>();
    let reply = request.max_tokens.map_or(REPLY_TOKENS, |limit| limit as usize);
    let tokens = text_bytes / BYTES_PER_TOKEN + images.len() * PICTURE_TOKENS + reply;
    let needed = tokens.next_power_of_two() << request.workarounds.doublings;
    CONTEXT.fetch_max(needed, Ordering::Relaxed).max(needed)
}
