//! OpenAI's Responses API, with nothing stored on the server. A reply's content is its array of output items.

use serde_json::{Value, json};
use wfx_core::{Media, ToolCall};

use super::{
    Call, Exchange, Reply, Request, Turn, WireFormat, array, data_url, items, repair_arguments, text, tool_call,
    without_thinking,
};
use crate::backends::prices::price::reported_dollars;
use crate::backends::provider_error::{ErrorKind, ProviderError};

pub struct Responses;

impl WireFormat for Responses {
    fn path(&self, _: &str) -> String {
        "responses".into()
    }

    fn body(&self, request: &Request) -> Value {
        let allows = |part| request.workarounds.allows(part);
        let mut input = Vec::new();
        for turn in request.turns {
            match turn {
                Turn::User(text) => input.push(json!({"role": "user", "content": text})),
                Turn::Assistant(exchange) => self.add_exchange(&mut input, request.model, exchange),
            }
        }
        let mut body = json!({"model": request.model, "input": input, "stream": true, "store": false});
        if !request.system.is_empty() {
            body["instructions"] = request.system.into();
        }
        for tool in request.tools {
            // The default is strict, under which every optional field must be given a value.
            array(&mut body["tools"]).push(json!({
                "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema,
                "strict": false,
            }));
        }
        if request.must_call_tool {
            body["tool_choice"] = "required".into();
        }
        if let Some(limit) = request.max_tokens {
            body["max_output_tokens"] = limit.into();
        }
        let reasons = !["gpt-3", "gpt-4", "chatgpt-"].iter().any(|start| request.model.starts_with(start));
        if reasons && request.may_continue && allows("include") {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(effort) = request.effort
            && reasons
        {
            body["reasoning"] = json!({"effort": effort});
        }
        if let Some(key) = request.cache_key.as_deref()
            && allows("prompt_cache_key")
        {
            body["prompt_cache_key"] = key.into();
        }
        body
    }

    fn add_event(&self, event: Value, reply: &mut Reply) {
        reply.bytes += text(&event["delta"]).len();
        match text(&event["type"]) {
            "response.output_item.done" if event["item"].is_object() => {
                array(&mut reply.content).push(event["item"].clone())
            }
            "response.refusal.done" => reply.end(Some(ErrorKind::Refused), "a refusal"),
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                finish_response(kind, &event["response"], reply);
            }
            // Some servers ignore `stream`, and send the whole response.
            "" if event["output"].is_array() => {
                reply.bytes += event["output"].to_string().len();
                match event["status"].as_str() {
                    None | Some("completed" | "incomplete" | "failed") => {
                        finish_response("response.completed", &event, reply)
                    }
                    Some(status) => reply.end(Some(ErrorKind::BadReply), status),
                }
            }
            _ => {}
        }
    }

    fn finish(&self, mut content: Value) -> (String, Vec<ToolCall>, Value) {
        let mut calls = Vec::new();
        for item in array(&mut content).iter_mut().filter(|item| item["type"] == "function_call") {
            let call = tool_call(&item["call_id"], &item["name"], &item["arguments"]);
            repair_arguments(&mut item["arguments"], &call);
            item["call_id"] = call.id.as_str().into();
            calls.push(call);
        }
        let messages = || items(&content).iter().filter(|item| item["type"] == "message");
        let has_final_answer = messages().any(|message| message["phase"] == "final_answer");
        let counts = |message: &&Value| match text(&message["phase"]) {
            "final_answer" => true,
            "commentary" => !calls.is_empty(),
            _ => !has_final_answer,
        };
        let parts = messages().filter(counts).flat_map(|message| items(&message["content"]));
        let answer: String = parts.map(|part| text(&part["text"])).collect();
        (without_thinking(&answer).to_owned(), calls, content)
    }

    fn rebuild(&self, _: &str, text: &str, calls: &[Call]) -> Value {
        let mut output = Vec::new();
        if !text.is_empty() {
            output.push(json!({"role": "assistant", "content": text}));
        }
        for Call { id, name, arguments } in calls {
            let arguments = arguments.to_string();
            output.push(json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}));
        }
        output.into()
    }
}

impl Responses {
    fn add_exchange(&self, input: &mut Vec<Value>, model: &str, exchange: &Exchange) {
        let mut reply = items(&self.replay(model, exchange)).to_vec();
        // A reasoning item with no content would make the server look in its store, where nothing was saved. So would
        // the id of an item that followed such reasoning.
        let is_bare = |item: &Value| {
            item["type"] == "reasoning" && item["encrypted_content"].is_null() && items(&item["content"]).is_empty()
        };
        if reply.iter().any(is_bare) {
            reply.retain(|item| !is_bare(item));
            for item in reply.iter_mut().filter_map(Value::as_object_mut) {
                item.shift_remove("id");
            }
        }
        input.extend(reply);
        for (call, result) in exchange.answered_calls() {
            input.push(json!({"type": "function_call_output", "call_id": call.id, "output": result.output}));
        }
        if exchange.media().next().is_some() {
            input.push(json!({"role": "user", "content": exchange.media().map(attachment).collect::<Value>()}));
        }
    }
}

fn finish_response(kind: &str, response: &Value, reply: &mut Reply) {
    let usage = &response["usage"];
    reply.is_over = true;
    reply.input_tokens = usage["input_tokens"].as_u64();
    reply.output_tokens = usage["output_tokens"].as_u64();
    reply.cached_tokens = usage["input_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
    reply.cache_write_tokens = usage["input_tokens_details"]["cache_write_tokens"].as_u64().unwrap_or(0);
    reply.dollars = reported_dollars(usage);
    reply.model = response["model"].as_str().map(String::from);
    if items(&reply.content).is_empty() {
        reply.content = items(&response["output"]).iter().filter(|item| item.is_object()).cloned().collect();
    }
    let mut parts = items(&reply.content).iter().flat_map(|item| items(&item["content"]));
    let reason = text(&response["incomplete_details"]["reason"]);
    if let Some(part) = parts.find(|part| part["type"] == "refusal") {
        reply.refusal = text(&part["refusal"]).to_owned();
        reply.end(Some(ErrorKind::Refused), "a refusal");
    } else if kind == "response.failed" || response["status"] == "failed" {
        reply.ending = Some(Err(ProviderError::in_stream(&response["error"])));
    } else if kind == "response.incomplete" || response["status"] == "incomplete" {
        let problem = match reason {
            "max_output_tokens" | "max_tokens" => ErrorKind::TokenLimit,
            "content_filter" => ErrorKind::Refused,
            _ => ErrorKind::BadReply,
        };
        reply.end(Some(problem), reason);
    } else {
        reply.end(None, kind);
    }
}

fn attachment(media: &Media) -> Value {
    if media.is_picture() {
        json!({"type": "input_image", "image_url": data_url(media), "detail": "auto"})
    } else {
        json!({"type": "input_file", "filename": "attachment.pdf", "file_data": data_url(media)})
    }
}
