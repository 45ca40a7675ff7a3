//! OpenAI's Chat Completions, which most other providers speak too. A reply's content is its message.

use serde_json::{Map, Value, json};
use wfx_core::{Media, ToolCall};

use super::chat_calls::add_fragment;
use super::{
    Call, Exchange, Reply, Request, Turn, WireFormat, append, array, data_url, function, items, repair_arguments, text,
    tool_call, without_thinking,
};
use crate::backends::api::workarounds::{TURN_WITHOUT_REASONING, USER_AFTER_TOOL};
use crate::backends::prices::price::reported_dollars;
use crate::backends::provider_error::{ErrorKind, ProviderError};

pub struct Chat;

impl WireFormat for Chat {
    fn path(&self, _: &str) -> String {
        "chat/completions".into()
    }

    fn body(&self, request: &Request) -> Value {
        let allows = |part| request.workarounds.allows(part);
        let mut body = json!({"model": request.model, "messages": self.messages(request), "stream": true});
        if allows("stream_options") {
            body["stream_options"] = json!({"include_usage": true});
        }
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(function).collect();
        }
        if request.must_call_tool {
            body["tool_choice"] = "required".into();
        }
        if let Some(limit) = request.max_tokens {
            let reasons = ["gpt-5", "gpt-6", "o1", "o3", "o4"].iter().any(|start| request.model.starts_with(start));
            body[if reasons || !allows("max_tokens") { "max_completion_tokens" } else { "max_tokens" }] = limit.into();
        }
        if let Some(effort) = request.effort {
            body["reasoning_effort"] = effort.into();
        }
        if let Some(key) = request.cache_key.as_deref()
            && allows("prompt_cache_key")
        {
            body["prompt_cache_key"] = key.into();
        }
        body
    }

    fn add_event(&self, event: Value, reply: &mut Reply) {
        if event == "[DONE]" {
            reply.is_over = true;
            if reply.ending.is_none() {
                reply.end(Some(ErrorKind::BadReply), "no finish_reason");
            }
            return;
        }
        let usage = &event["usage"];
        let choice = &event["choices"][0];
        reply.input_tokens = usage["prompt_tokens"].as_u64().or(reply.input_tokens);
        reply.output_tokens = usage["completion_tokens"].as_u64().or(reply.output_tokens);
        let cached =
            usage["prompt_tokens_details"]["cached_tokens"].as_u64().or(usage["prompt_cache_hit_tokens"].as_u64());
        reply.cached_tokens = cached.unwrap_or(reply.cached_tokens);
        let written = usage["prompt_tokens_details"]["cache_write_tokens"]
            .as_u64()
            .or(usage["cache_creation_input_tokens"].as_u64());
        reply.cache_write_tokens = written.unwrap_or(reply.cache_write_tokens);
        reply.dollars = reported_dollars(usage).or(reply.dollars);
        if reply.model.is_none() {
            reply.model = event["model"].as_str().map(String::from);
        }
        if let Some(delta) = choice["delta"].as_object().or(choice["message"].as_object()) {
            add_delta(delta, reply);
        }
        if choice["error"].is_object() {
            reply.ending = Some(Err(ProviderError::in_stream(choice)));
        }
        // OpenRouter reports some of Gemini's failures as `stop`, with the real reason beside it.
        let native = choice["native_finish_reason"]
            .as_str()
            .filter(|reason| reason.starts_with("MALFORMED") || reason.starts_with("UNEXPECTED"));
        let reason = native.unwrap_or(text(&choice["finish_reason"]));
        let problem = match reason.to_lowercase().as_str() {
            "" => return,
            "tool_calls" | "function_call" if !has_calls(&reply.content) => Some(ErrorKind::BadReply),
            "stop" | "tool_calls" | "function_call" | "end_turn" | "eos" | "eos_token" | "stop_sequence" => None,
            "length" | "max_tokens" => Some(ErrorKind::TokenLimit),
            "model_length" | "model_context_window_exceeded" => Some(ErrorKind::Overflow),
            "content_filter" | "refusal" => Some(ErrorKind::Refused),
            "error" | "insufficient_system_resource" => Some(ErrorKind::Outage),
            _ => Some(ErrorKind::BadReply),
        };
        reply.end(problem, reason);
    }

    fn finish(&self, mut message: Value) -> (String, Vec<ToolCall>, Value) {
        // `function_call` is the older form of a tool call. Some servers send one call in both forms.
        let legacy = message.as_object_mut().and_then(|fields| fields.shift_remove("function_call"));
        if let Some(legacy) = legacy
            && has_named_call(&legacy)
            && items(&message["tool_calls"]).is_empty()
        {
            message["tool_calls"] = legacy;
        }
        let mut calls = Vec::new();
        for sent in message.get_mut("tool_calls").map(array).into_iter().flatten() {
            let call = tool_call(&sent["id"], &sent["function"]["name"], &sent["function"]["arguments"]);
            repair_arguments(&mut sent["function"]["arguments"], &call);
            sent["id"] = call.id.as_str().into();
            sent["type"] = "function".into();
            if let Some(fields) = sent.as_object_mut() {
                fields.shift_remove("index");
            }
            calls.push(call);
        }
        message["role"] = "assistant".into();
        // Indexing adds the field as null, which is how a message with only tool calls has it.
        let answer = match &mut message["content"] {
            Value::Array(chunks) => chunks.iter().map(|chunk| text(&chunk["text"])).collect(),
            content => without_thinking(text(content)).to_owned(),
        };
        (answer, calls, message)
    }

    /// OpenRouter passes on Anthropic's signed reasoning.
    fn is_signed(&self, original: &Value) -> bool {
        items(&original["reasoning_details"]).iter().any(|detail| text(&detail["format"]).starts_with("anthropic"))
    }

    fn rebuild(&self, _: &str, text: &str, calls: &[Call]) -> Value {
        let mut message = json!({"role": "assistant", "content": (!text.is_empty()).then_some(text)});
        for Call { id, name, arguments } in calls {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            array(&mut message["tool_calls"]).push(json!({"id": id, "type": "function", "function": function}));
        }
        message
    }
}

impl Chat {
    fn messages(&self, request: &Request) -> Vec<Value> {
        let mut messages = Vec::new();
        if !request.system.is_empty() {
            messages.push(json!({"role": "system", "content": request.system}));
        }
        let add_user = |messages: &mut Vec<Value>, content: Value| {
            if !request.workarounds.allows(USER_AFTER_TOOL) && messages.last().is_some_and(|it| it["role"] == "tool") {
                messages.push(json!({"role": "assistant", "content": "I have the result."}));
            }
            messages.push(json!({"role": "user", "content": content}));
        };
        for turn in request.turns {
            match turn {
                Turn::User(text) => add_user(&mut messages, json!(text)),
                Turn::Assistant(exchange) => {
                    messages.push(self.assistant(request, exchange));
                    for (call, result) in exchange.answered_calls() {
                        messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": result.output}));
                    }
                    if exchange.media().next().is_some() {
                        add_user(&mut messages, exchange.media().map(attachment).collect());
                    }
                }
            }
        }
        // Other makers' models cache without being asked.
        if request.model.contains("claude") && request.workarounds.allows("cache_control") {
            mark_for_cache(request, &mut messages);
        }
        messages
    }

    fn assistant(&self, request: &Request, exchange: &Exchange) -> Value {
        let mut message = self.replay(request.model, exchange);
        let has_stale_signature = !exchange.is_intact && self.is_signed(&message);
        let Some(fields) = message.as_object_mut() else { return message };
        if has_stale_signature {
            fields.retain(|name, _| !name.starts_with("reasoning"));
        }
        fields.retain(|name, _| request.workarounds.allows(name));
        if !request.workarounds.allows(TURN_WITHOUT_REASONING) {
            fields.entry("reasoning_content").or_insert("".into());
        }
        message
    }
}

/// Marks the same places as Anthropic's own format does. Gateways pass the marks on.
fn mark_for_cache(request: &Request, messages: &mut [Value]) {
    let mark_end = |message: &mut Value| {
        let content = &mut message["content"];
        if !text(content).trim().is_empty() {
            *content = json!([{"type": "text", "text": content.take()}]);
        }
        if let Some(block) = content.as_array_mut().and_then(|blocks| blocks.last_mut()) {
            request.mark(block);
        }
    };
    let has_system = !request.system.is_empty();
    if has_system {
        mark_end(&mut messages[0]);
    }
    if let Some(Turn::User(opening)) = request.turns.first() {
        messages[usize::from(has_system)]["content"] = request.opening_blocks(opening).into();
    }
    if let Some(last) = messages.last_mut()
        && request.may_continue
    {
        mark_end(last);
    }
}

fn has_calls(message: &Value) -> bool {
    !items(&message["tool_calls"]).is_empty() || has_named_call(&message["function_call"])
}

/// Some servers put a `function_call` with an empty name in every reply.
fn has_named_call(calls: &Value) -> bool {
    items(calls).iter().any(|call| call["function"]["name"] != "")
}

fn attachment(media: &Media) -> Value {
    if media.is_picture() {
        json!({"type": "image_url", "image_url": {"url": data_url(media)}})
    } else {
        json!({"type": "file", "file": {"filename": "attachment.pdf", "file_data": data_url(media)}})
    }
}

fn add_delta(delta: &Map<String, Value>, reply: &mut Reply) {
    for (field, value) in delta {
        let message = &mut reply.content;
        match (field.as_str(), value) {
            ("content" | "refusal", Value::String(piece)) if piece.is_empty() => {}
            ("refusal", Value::String(piece)) => {
                reply.refusal += piece;
                reply.end(Some(ErrorKind::Refused), "a refusal");
            }
            ("content", Value::String(piece)) if message["content"].is_array() => {
                reply.bytes += add_chunk(array(&mut message["content"]), &json!({"type": "text", "text": piece}));
            }
            ("content" | "reasoning" | "reasoning_content", Value::String(piece)) => {
                reply.bytes += append(&mut message[field], piece);
            }
            ("content" | "reasoning_details", Value::Array(chunks)) => {
                if let Value::String(earlier) = &message[field] {
                    message[field] = json!([{"type": "text", "text": earlier}]);
                }
                for chunk in chunks.iter().filter(|chunk| chunk.is_object()) {
                    reply.bytes += add_chunk(array(&mut message[field]), chunk);
                }
            }
            ("tool_calls", Value::Array(pieces)) => {
                for piece in pieces {
                    reply.bytes += add_fragment(array(&mut message[field]), piece);
                }
            }
            ("function_call", Value::Object(_)) => {
                reply.bytes += add_fragment(array(&mut message[field]), &json!({"function": value}));
            }
            ("extra_content", Value::Object(_)) => message[field] = value.clone(),
            _ => {}
        }
    }
}

/// Joins the pieces of OpenRouter's `reasoning_details` and of Mistral's content. A piece goes on the last chunk if it
/// has the same type and that chunk is not yet signed. Returns the length of its text.
fn add_chunk(chunks: &mut Vec<Value>, piece: &Value) -> usize {
    let length = text(&piece["text"]).len() + text(&piece["summary"]).len();
    let goes_on = |last: &&mut Value| {
        let is_same = last["type"] == piece["type"] && (piece["index"].is_null() || last["index"] == piece["index"]);
        is_same && last.is_object() && text(&last["signature"]).is_empty() && last["data"].is_null()
    };
    let Some(last) = chunks.last_mut().filter(goes_on) else {
        chunks.push(piece.clone());
        return length;
    };
    for (field, value) in piece.as_object().into_iter().flatten() {
        match (field.as_str(), value) {
            (_, Value::Null) => {}
            ("text" | "summary", Value::String(more)) => {
                append(&mut last[field], more);
            }
            ("thinking", Value::Array(inner)) => {
                for piece in inner.iter().filter(|piece| piece.is_object()) {
                    add_chunk(array(&mut last[field]), piece);
                }
            }
            _ => last[field] = value.clone(),
        }
    }
    length
}
