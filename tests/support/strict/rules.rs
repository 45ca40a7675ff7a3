//! What each provider rejects with HTTP 400.

use serde_json::Value;

use super::{THOUGHT, model_signature, prefix_signature};
use crate::support::model::Request;

type Verdict = Result<(), String>;

pub fn check(provider: &str, request: &Request) -> Verdict {
    match provider {
        "anthropic" => anthropic(request),
        "responses" => responses(request),
        "gemini" => gemini(request),
        "ollama" => ollama(request),
        _ => chat(provider, request),
    }
}

fn require(holds: bool, why: &str) -> Verdict {
    if holds { Ok(()) } else { Err(why.into()) }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn only_fields(value: &Value, known: &str) -> Verdict {
    match value.as_object().unwrap().keys().find(|field| !known.split(' ').any(|it| it == *field)) {
        Some(field) => Err(format!("{field}: Extra inputs are not permitted")),
        None => Ok(()),
    }
}

/// The values of `field` in the items of this type.
fn ids<'a>(list: &'a [Value], kind: &str, field: &str) -> Vec<&'a Value> {
    list.iter().filter(|item| item["type"] == kind).map(|item| &item[field]).collect()
}

fn anthropic(request: &Request) -> Verdict {
    let (body, messages) = (&request.body, items(&request.body["messages"]));
    only_fields(body, "model max_tokens stream system messages tools tool_choice thinking output_config")?;
    require(request.head.contains("anthropic-version: "), "anthropic-version: header is required")?;
    require(body["max_tokens"].is_u64(), "max_tokens: Field required")?;
    require(body.to_string().matches("cache_control").count() <= 4, "At most 4 blocks may be cached")?;
    require(
        messages[0]["role"] == "user" && messages[messages.len() - 1]["role"] == "user",
        "must end with a user message",
    )?;
    if let Some(budget) = body["thinking"]["budget_tokens"].as_u64() {
        require(
            (1024..body["max_tokens"].as_u64().unwrap()).contains(&budget),
            "thinking.budget_tokens is out of range",
        )?;
        require(body["tool_choice"].is_null(), "Thinking may not be enabled when tool_choice forces tool use")?;
    }
    for (at, message) in messages.iter().enumerate() {
        let blocks = items(&message["content"]);
        require(!blocks.is_empty(), "all messages must have non-empty content")?;
        for block in blocks {
            let signature = block.get("signature").or(block.get("data"));
            let is_signed = signature.is_none_or(|signature| *signature == prefix_signature(request, at));
            require(
                is_signed,
                "Invalid `signature` in `thinking` block. The block is bound to a different conversation",
            )?;
            require(block["type"] != "thinking" || block["thinking"] == THOUGHT.concat(), "blocks cannot be modified")?;
            require(
                block["text"].as_str().is_none_or(|text| !text.trim().is_empty()),
                "text blocks must be non-empty",
            )?;
            require(block["type"] != "tool_use" || block["input"].is_object(), "input should be a dictionary")?;
            only_fields(
                block,
                "type text thinking signature data id name input tool_use_id content is_error source cache_control",
            )?;
        }
        let calls = ids(blocks, "tool_use", "id");
        let next = messages.get(at + 1).map_or(&[][..], |next| items(&next["content"]));
        require(
            calls == ids(next, "tool_result", "tool_use_id"),
            "`tool_use` ids were found without `tool_result` blocks",
        )?;
        require(calls.is_empty() || next[0]["type"] == "tool_result", "`tool_result` blocks must come first")?;
    }
    Ok(())
}

fn responses(request: &Request) -> Verdict {
    let (body, input) = (&request.body, items(&request.body["input"]));
    only_fields(body, "model input instructions stream store tools tool_choice max_output_tokens include reasoning")?;
    if body["model"] == "gpt-4.1" {
        require(body["include"].is_null(), "Encrypted content is not supported with this model.")?;
        require(body["reasoning"].is_null(), "Unsupported parameter: 'reasoning.effort'")?;
    }
    require(body["reasoning"]["summary"].is_null(), "Your organization must be verified to generate summaries")?;
    for (at, item) in input.iter().enumerate() {
        if item["type"] == "reasoning" {
            require(item["encrypted_content"].is_string(), "Item with id 'rs_1' not found")?;
            require(
                item["encrypted_content"] == model_signature(request),
                "The encrypted content could not be verified",
            )?;
        } else if item["id"].is_string() {
            let reply = input[..at].iter().rev().take_while(|earlier| earlier["id"].is_string());
            require(
                reply.last().is_some_and(|first| first["type"] == "reasoning"),
                "Item was provided without its required item",
            )?;
        }
    }
    let is_paired = ids(input, "function_call", "call_id") == ids(input, "function_call_output", "call_id");
    require(is_paired, "No tool output found for function call")
}

fn gemini(request: &Request) -> Verdict {
    let contents = items(&request.body["contents"]);
    only_fields(&request.body, "contents systemInstruction tools toolConfig generationConfig")?;
    for declaration in items(&request.body["tools"][0]["functionDeclarations"]) {
        only_fields(declaration, "name description parametersJsonSchema")?;
    }
    let named = |content: &Value, field| -> Vec<_> {
        items(&content["parts"])
            .iter()
            .filter_map(|part| part.get(field))
            .map(|it| (it["name"].clone(), it["id"].clone()))
            .collect()
    };
    for (at, content) in contents.iter().enumerate() {
        let parts = items(&content["parts"]);
        require(!parts.is_empty(), "contents.parts must not be empty")?;
        let first_call = parts.iter().find(|part| part["functionCall"].is_object());
        require(
            first_call.is_none_or(|it| it["thoughtSignature"].is_string()),
            "Function call is missing a thought_signature",
        )?;
        let known = [model_signature(request), "skip_thought_signature_validator".into()];
        let mut signatures = parts.iter().filter_map(|part| part["thoughtSignature"].as_str());
        require(signatures.all(|it| known.contains(&it.into())), "Corrupted thought signature")?;
        let responses = named(contents.get(at + 1).unwrap_or(&Value::Null), "functionResponse");
        require(named(content, "functionCall") == responses, "function response parts must match function call parts")?;
    }
    Ok(())
}

fn ollama(request: &Request) -> Verdict {
    let body = &request.body;
    // The real server would drop part of the history, and say nothing.
    require(body["truncate"] == false, "the history would be truncated")?;
    let fits = body["options"]["num_ctx"].as_u64().unwrap_or(4096) as usize > body.to_string().len() / 4;
    require(fits, "the input length exceeds the context length")?;
    for message in items(&body["messages"]) {
        require(message["content"].is_string(), "cannot unmarshal into Message.content of type string")?;
        let has_objects = items(&message["tool_calls"]).iter().all(|call| call["function"]["arguments"].is_object());
        require(has_objects, "cannot unmarshal string into ToolCallFunction.arguments")?;
    }
    Ok(())
}

fn chat(provider: &str, request: &Request) -> Verdict {
    let (body, messages) = (&request.body, items(&request.body["messages"]));
    require(
        provider != "mistral" || body["stream_options"].is_null(),
        "stream_options: Extra inputs are not permitted",
    )?;
    require(
        provider != "deepseek" || body["tool_choice"].is_null(),
        "Thinking mode does not support this tool_choice",
    )?;
    for (at, message) in messages.iter().enumerate().filter(|(_, message)| message["role"] == "assistant") {
        let calls = items(&message["tool_calls"]);
        let results: Vec<_> = messages[at + 1..].iter().take_while(|next| next["role"] == "tool").collect();
        let is_paired = calls.iter().map(|call| &call["id"]).eq(results.iter().map(|result| &result["tool_call_id"]));
        require(is_paired, "A message with 'tool_calls' must be followed by tool messages")?;
        for call in calls {
            only_fields(call, "id type function")?;
            let arguments = serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap_or_default());
            require(call["type"] == "function" && arguments.is_ok(), "invalid tool call")?;
        }
        match provider {
            "deepseek" => require(
                body["tools"].is_null() || message["reasoning_content"].is_string(),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )?,
            "openrouter" => {
                for detail in items(&message["reasoning_details"]) {
                    let is_signed =
                        detail["text"] == THOUGHT.concat() && detail["signature"] == prefix_signature(request, at);
                    require(is_signed, "Invalid `signature` in `thinking` block")?;
                }
            }
            "cerebras" => only_fields(message, "role content tool_calls reasoning")?,
            _ => only_fields(message, "role content tool_calls")?,
        }
        if provider == "mistral" {
            require(
                calls.iter().all(|call| call["id"].as_str().unwrap().len() == 9),
                "Tool call id must have a length of 9",
            )?;
            let next = messages.get(at + 1 + results.len());
            require(
                results.is_empty() || next.is_none_or(|it| it["role"] != "user"),
                "Unexpected role 'user' after role 'tool'",
            )?;
        }
    }
    Ok(())
}
