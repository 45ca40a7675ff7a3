//! Anthropic's Messages API. A reply's content is its array of blocks.

use serde_json::{Value, json};
use wfx_core::ToolCall;

use super::{Call, Exchange, Reply, Request, Turn, WireFormat, append, array, items, object, text, tool_call};
use crate::backends::prices::price::reported_dollars;
use crate::backends::provider_error::ErrorKind;

const MIN_THINKING_TOKENS: u32 = 1024;

pub struct Anthropic;

impl WireFormat for Anthropic {
    fn path(&self, _: &str) -> String {
        "messages".into()
    }

    fn body(&self, request: &Request) -> Value {
        let default_limit: u32 = if generation(request.model) >= (4, 8) { 128_000 } else { 64_000 };
        let max_tokens = request.max_tokens.unwrap_or(default_limit >> request.workarounds.halvings);
        let mut body = json!({"model": request.model, "max_tokens": max_tokens, "stream": true});
        // The system prompt is cached because calls share it, and the history because the next turn repeats it. Caching
        // costs extra, so the history is not cached when no request can follow.
        if !request.system.is_empty() {
            body["system"] = json!([{"type": "text", "text": request.system}]);
            request.mark(&mut body["system"][0]);
        }
        let mut messages = self.messages(request);
        let last_block = messages.last_mut().and_then(|message| array(&mut message["content"]).last_mut());
        if let Some(block) = last_block
            && request.may_continue
        {
            request.mark(block);
        }
        body["messages"] = messages.into();
        for tool in request.tools {
            let tool = json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema});
            array(&mut body["tools"]).push(tool);
        }
        if let Some(effort) = request.effort {
            set_effort(&mut body, request.model, effort, max_tokens);
        }
        // A model that thinks within a budget cannot be made to call a tool.
        if request.must_call_tool && body.pointer("/thinking/budget_tokens").is_none() {
            body["tool_choice"] = json!({"type": "any"});
        }
        body
    }

    fn add_event(&self, event: Value, reply: &mut Reply) {
        let blocks = array(&mut reply.content);
        let delta = &event["delta"];
        match text(&event["type"]) {
            "message_start" => {
                reply.model = event["message"]["model"].as_str().map(String::from);
                count(&event["message"]["usage"], reply);
                // At this point the output count covers only the first token or two.
                reply.output_tokens = None;
            }
            "content_block_start" if event["content_block"].is_object() => blocks.push(event["content_block"].clone()),
            "content_block_delta" => {
                let at =
                    event["index"].as_u64().map_or(usize::MAX, |at| at as usize).min(blocks.len().saturating_sub(1));
                let Some(block) = blocks.get_mut(at) else { return };
                for field in ["text", "thinking", "partial_json"] {
                    if let Some(piece) = delta[field].as_str() {
                        reply.bytes += append(&mut block[field], piece);
                    }
                }
                if let Some(piece) = delta["signature"].as_str() {
                    append(&mut block["signature"], piece);
                }
                if let Some(citation) = delta.get("citation") {
                    array(&mut block["citations"]).push(citation.clone());
                }
            }
            "message_delta" => {
                count(&event["usage"], reply);
                if let Some(reason) = delta["stop_reason"].as_str() {
                    end(reason, reply);
                }
            }
            "message_stop" => reply.is_over = true,
            // Some servers ignore `stream`, and send the whole message.
            "message" => {
                blocks.extend(items(&event["content"]).iter().filter(|block| block.is_object()).cloned());
                reply.bytes += event["content"].to_string().len();
                count(&event["usage"], reply);
                end(event["stop_reason"].as_str().unwrap_or("no stop_reason"), reply);
                reply.is_over = true;
            }
            _ => {}
        }
    }

    fn finish(&self, mut content: Value) -> (String, Vec<ToolCall>, Value) {
        let mut answer = String::new();
        let mut calls = Vec::new();
        for block in array(&mut content) {
            answer += text(&block["text"]);
            let streamed = block.as_object_mut().and_then(|block| block.shift_remove("partial_json"));
            if block["type"] == "tool_use" {
                let arguments = streamed.as_ref().filter(|streamed| *streamed != "").unwrap_or(&block["input"]);
                let call = tool_call(&block["id"], &block["name"], arguments);
                block["id"] = call.id.as_str().into();
                block["input"] = object(&call.arguments);
                calls.push(call);
            }
        }
        // The server sometimes writes a blank text block, but rejects a history that holds one.
        array(&mut content).retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
        (answer, calls, content)
    }

    fn is_signed(&self, original: &Value) -> bool {
        items(original).iter().any(is_thinking)
    }

    fn rebuild(&self, _: &str, text: &str, calls: &[Call]) -> Value {
        let mut blocks = Vec::new();
        if !text.trim().is_empty() {
            blocks.push(json!({"type": "text", "text": text}));
        }
        for call in calls {
            blocks.push(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}));
        }
        blocks.into()
    }
}

impl Anthropic {
    fn messages(&self, request: &Request) -> Vec<Value> {
        let mut messages: Vec<Value> = Vec::new();
        let mut add = |role: &str, blocks: Vec<Value>| match messages.last_mut() {
            _ if blocks.is_empty() => {}
            Some(last) if last["role"] == role => array(&mut last["content"]).extend(blocks),
            _ => messages.push(json!({"role": role, "content": blocks})),
        };
        for (at, turn) in request.turns.iter().enumerate() {
            match turn {
                Turn::User(text) if at == 0 => add("user", request.opening_blocks(text)),
                Turn::User(text) => add("user", vec![json!({"type": "text", "text": text})]),
                Turn::Assistant(exchange) => {
                    let mut blocks = items(&self.replay(request.model, exchange)).to_vec();
                    blocks.retain(|block| exchange.is_intact || !is_thinking(block));
                    add("assistant", blocks);
                    add("user", results(exchange));
                }
            }
        }
        messages
    }
}

fn end(reason: &str, reply: &mut Reply) {
    let problem = match reason {
        "tool_use" if !items(&reply.content).iter().any(|block| block["type"] == "tool_use") => {
            Some(ErrorKind::BadReply)
        }
        "end_turn" | "tool_use" | "stop_sequence" => None,
        "max_tokens" => Some(ErrorKind::TokenLimit),
        "model_context_window_exceeded" => Some(ErrorKind::Overflow),
        "refusal" => Some(ErrorKind::Refused),
        _ => Some(ErrorKind::BadReply),
    };
    reply.end(problem, reason);
}

fn is_thinking(block: &Value) -> bool {
    text(&block["type"]).ends_with("thinking")
}

fn results(exchange: &Exchange) -> Vec<Value> {
    let mut blocks = Vec::new();
    for (call, result) in exchange.answered_calls() {
        let mut block = json!({"type": "tool_result", "tool_use_id": call.id, "content": result.output});
        if result.failed {
            block["is_error"] = true.into();
        }
        blocks.push(block);
    }
    for media in exchange.media() {
        let source = json!({"type": "base64", "media_type": media.media_type, "data": media.base64});
        blocks.push(json!({"type": if media.is_picture() { "image" } else { "document" }, "source": source}));
    }
    blocks
}

/// The version in a name such as `claude-opus-4-6` or `claude-3-7-sonnet-20250219`. It is 0.0 for any other name.
fn generation(model: &str) -> (u32, u32) {
    let name = model.split_once("claude-").unwrap_or_default().1;
    let mut numbers = name.split(['-', '.', '@']).filter(|part| part.len() <= 2).filter_map(|part| part.parse().ok());
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

fn set_effort(body: &mut Value, model: &str, effort: &str, max_tokens: u32) {
    let always_thinks = model.contains("fable") || model.contains("mythos");
    if effort == "none" && !always_thinks {
        body["thinking"] = json!({"type": "disabled"});
    } else if always_thinks || generation(model) >= (4, 6) {
        body["thinking"] = json!({"type": "adaptive"});
        body["output_config"] = json!({"effort": if matches!(effort, "none" | "minimal") { "low" } else { effort }});
    } else if max_tokens > MIN_THINKING_TOKENS {
        let wanted: u32 = match effort {
            "minimal" | "low" => MIN_THINKING_TOKENS,
            "medium" => 8000,
            _ => 24_000,
        };
        // The budget is part of the reply's limit, and the answer needs some.
        let budget = wanted.min(max_tokens / 2).max(MIN_THINKING_TOKENS);
        body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
    }
}

fn count(usage: &Value, reply: &mut Reply) {
    let parts = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    let input = parts.iter().filter_map(|part| usage[part].as_u64()).reduce(u64::saturating_add);
    reply.input_tokens = reply.input_tokens.max(input);
    reply.cached_tokens = reply.cached_tokens.max(usage["cache_read_input_tokens"].as_u64().unwrap_or(0));
    let written = usage["cache_creation_input_tokens"].as_u64().unwrap_or(0);
    reply.cache_write_tokens = reply.cache_write_tokens.max(written);
    reply.dollars = reported_dollars(usage).or(reply.dollars);
    reply.output_tokens = usage["output_tokens"].as_u64().or(reply.output_tokens);
}
