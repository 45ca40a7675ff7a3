//! Gemini's generateContent API. A reply's content is its array of parts.

use serde_json::{Value, json};
use wfx_core::ToolCall;

use super::{Call, Exchange, Reply, Request, Turn, WireFormat, append, array, items, text, tool_call};
use crate::backends::provider_error::ErrorKind;

/// What Google's docs say to put in the place of a signature, on a call that this model did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct Gemini;

impl WireFormat for Gemini {
    fn path(&self, model: &str) -> String {
        format!("models/{}:streamGenerateContent?alt=sse", model.trim_start_matches("models/"))
    }

    fn body(&self, request: &Request) -> Value {
        let mut contents = Vec::new();
        for turn in request.turns {
            match turn {
                Turn::User(text) => contents.push(json!({"role": "user", "parts": [{"text": text}]})),
                Turn::Assistant(exchange) => self.add_exchange(&mut contents, request.model, exchange),
            }
        }
        let mut body = json!({"contents": contents});
        if !request.system.is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": request.system}]});
        }
        if !request.tools.is_empty() {
            let declarations = request.tools.iter().map(
                |tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}),
            );
            body["tools"] = json!([{"functionDeclarations": declarations.collect::<Value>()}]);
        }
        if request.must_call_tool {
            body["toolConfig"] = json!({"functionCallingConfig": {"mode": "ANY"}});
        }
        if let Some(limit) = request.max_tokens {
            body["generationConfig"]["maxOutputTokens"] = limit.into();
        }
        if let Some(effort) = request.effort {
            body["generationConfig"]["thinkingConfig"] = thinking(request.model, effort);
        }
        body
    }

    fn add_event(&self, event: Value, reply: &mut Reply) {
        let usage = &event["usageMetadata"];
        let candidate = &event["candidates"][0];
        let output = ["candidatesTokenCount", "thoughtsTokenCount"].iter().filter_map(|part| usage[part].as_u64());
        reply.output_tokens = output.reduce(u64::saturating_add).or(reply.output_tokens);
        reply.input_tokens = usage["promptTokenCount"].as_u64().or(reply.input_tokens);
        reply.cached_tokens = usage["cachedContentTokenCount"].as_u64().unwrap_or(reply.cached_tokens);
        let is_only_text = |part: &Value| part["text"].is_string() && part.as_object().is_some_and(|it| it.len() == 1);
        for part in items(&candidate["content"]["parts"]).iter().filter(|part| part.is_object()) {
            let parts = array(&mut reply.content);
            reply.bytes += part.get("functionCall").map_or(text(&part["text"]).len(), |call| call.to_string().len());
            // A part with a signature must stay as it is.
            match parts.last_mut() {
                Some(last) if is_only_text(last) && is_only_text(part) => {
                    append(&mut last["text"], text(&part["text"]));
                }
                _ if is_only_text(part) && part["text"] == "" => {}
                _ => parts.push(part.clone()),
            }
        }
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            reply.end(Some(ErrorKind::Refused), reason);
        }
        if let Some(reason) = candidate["finishReason"].as_str() {
            let problem = match reason {
                "STOP" | "FUNCTION_CALL" => None,
                "MAX_TOKENS" => Some(ErrorKind::TokenLimit),
                "SAFETY" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "IMAGE_SAFETY" | "LANGUAGE" | "RECITATION" => {
                    Some(ErrorKind::Refused)
                }
                _ => Some(ErrorKind::BadReply),
            };
            reply.end(problem, reason);
        }
    }

    fn finish(&self, content: Value) -> (String, Vec<ToolCall>, Value) {
        let answer = items(&content).iter().filter(|part| part["thought"] != true).map(|part| text(&part["text"]));
        let calls = function_calls(&content).map(|call| tool_call(&call["id"], &call["name"], &call["args"]));
        (answer.collect(), calls.collect(), content)
    }

    fn rebuild(&self, model: &str, text: &str, calls: &[Call]) -> Value {
        let mut parts: Vec<_> =
            calls.iter().map(|it| json!({"functionCall": {"name": it.name, "args": it.arguments}})).collect();
        if let Some(first) = parts.first_mut()
            && !is_before_gemini_3(model)
        {
            first["thoughtSignature"] = NO_SIGNATURE.into();
        }
        if !text.is_empty() {
            parts.insert(0, json!({"text": text}));
        }
        parts.into()
    }
}

impl Gemini {
    fn add_exchange(&self, contents: &mut Vec<Value>, model: &str, exchange: &Exchange) {
        let reply = self.replay(model, exchange);
        let mut responses = Vec::new();
        for (call, result) in function_calls(&reply).zip(&exchange.results) {
            let field = if result.failed { "error" } else { "output" };
            let mut response = json!({"name": call["name"], "response": {field: result.output}});
            if let Some(id) = call.get("id") {
                response["id"] = id.clone();
            }
            responses.push(json!({"functionResponse": response}));
        }
        let media = exchange.media().map(|it| json!({"inlineData": {"mimeType": it.media_type, "data": it.base64}}));
        contents.push(json!({"role": "model", "parts": reply}));
        for parts in [responses, media.collect()] {
            if !parts.is_empty() {
                contents.push(json!({"role": "user", "parts": parts}));
            }
        }
    }
}

fn function_calls(parts: &Value) -> impl Iterator<Item = &Value> {
    items(parts).iter().filter_map(|part| part.get("functionCall"))
}

fn is_before_gemini_3(model: &str) -> bool {
    model.contains("gemini-1") || model.contains("gemini-2")
}

fn thinking(model: &str, effort: &str) -> Value {
    let (level, budget) = match effort {
        "none" => ("MINIMAL", 0),
        "minimal" => ("MINIMAL", 512),
        "low" => ("LOW", 1024),
        "medium" => ("MEDIUM", 8000),
        _ => ("HIGH", 24_000),
    };
    if is_before_gemini_3(model) { json!({"thinkingBudget": budget}) } else { json!({"thinkingLevel": level}) }
}
