//! The events in which each provider streams a reply.

use serde_json::{Value, json};

use super::{Step, THOUGHT, model_signature, prefix_signature, provider};
use crate::support::model::{INPUT_TOKENS, OUTPUT_TOKENS, Reply, Request};

pub fn stream(request: &Request, events: &[Value]) -> Reply {
    let framed = |event: &Value| match (provider(request), event.as_str()) {
        ("ollama", _) => format!("{event}\n"),
        (_, Some(word)) => format!("data: {word}\n\n"),
        ("anthropic" | "responses", _) => {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or("error"))
        }
        ("openrouter", _) => format!(": PROCESSING\n\ndata: {event}\n\n"),
        _ => format!("data: {event}\r\n\r\n"),
    };
    Reply::Http(200, "content-type: text/event-stream\r\n".into(), events.iter().map(framed).collect())
}

/// A tool call comes after a remark, which is no part of any answer.
pub fn events(request: &Request, step: &Step) -> Vec<Value> {
    let (text, call) = match step {
        Step::Text(text) => (text.as_str(), None),
        Step::Call(name, arguments) => ("I will look.", Some((*name, arguments))),
        Step::Overflow | Step::Raw(_) => unreachable!(),
    };
    let said = Said { request, id: format!("id{:07}", request.number), text: halves(text), call };
    match provider(request) {
        "anthropic" => said.anthropic(),
        "responses" => said.responses(),
        "gemini" => said.gemini(),
        "ollama" => said.ollama(),
        _ => said.chat(),
    }
}

fn halves(text: &str) -> [String; 2] {
    let (start, end) = text.split_at(text.len() / 2);
    [start.into(), end.into()]
}

struct Said<'a> {
    request: &'a Request,
    id: String,
    text: [String; 2],
    call: Option<(&'a str, &'a Value)>,
}

impl Said<'_> {
    fn prefix_signature(&self) -> String {
        prefix_signature(self.request, self.request.body["messages"].as_array().unwrap().len())
    }

    fn anthropic(&self) -> Vec<Value> {
        let mut thinking = THOUGHT.map(|piece| json!({"type": "thinking_delta", "thinking": piece})).to_vec();
        thinking.push(json!({"type": "signature_delta", "signature": self.prefix_signature()}));
        let text = self.text.iter().map(|piece| json!({"type": "text_delta", "text": piece})).collect();
        let mut blocks = vec![
            (json!({"type": "thinking", "thinking": "", "signature": ""}), thinking),
            (json!({"type": "text", "text": ""}), text),
            (json!({"type": "redacted_thinking", "data": self.prefix_signature()}), Vec::new()),
        ];
        if let Some((name, arguments)) = self.call {
            let input =
                halves(&arguments.to_string()).map(|it| json!({"type": "input_json_delta", "partial_json": it}));
            blocks.push((json!({"type": "tool_use", "id": self.id, "name": name, "input": {}}), input.to_vec()));
        }
        let mut events = vec![json!({"type": "message_start", "message": {"usage": {"input_tokens": INPUT_TOKENS}}})];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(deltas.iter().map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})));
            events.extend([json!({"type": "ping"}), json!({"type": "content_block_stop", "index": index})]);
        }
        let end = json!({"stop_reason": if self.call.is_some() { "tool_use" } else { "end_turn" }});
        events.push(json!({"type": "message_delta", "delta": end, "usage": {"output_tokens": OUTPUT_TOKENS}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn responses(&self) -> Vec<Value> {
        let message = |phase, text: &str| {
            let content = [json!({"type": "output_text", "text": text, "annotations": []})];
            json!({"type": "message", "id": format!("msg_{phase}"), "role": "assistant", "phase": phase, "content": content})
        };
        let mut reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": []});
        if self.request.body["include"].is_array() {
            reasoning["encrypted_content"] = model_signature(self.request).into();
        }
        let last = match self.call {
            Some((name, arguments)) => json!({
                "type": "function_call", "id": "fc_1", "call_id": self.id, "name": name, "arguments": arguments.to_string(),
            }),
            None => message("final_answer", &self.text.concat()),
        };
        let items = [reasoning, message("commentary", "I will look."), last];
        let mut events = items.map(|item| json!({"type": "response.output_item.done", "item": item})).to_vec();
        let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS});
        events.push(json!({"type": "response.completed", "response": {"status": "completed", "usage": usage}}));
        events
    }

    fn gemini(&self) -> Vec<Value> {
        let mut last = match self.call {
            Some((name, arguments)) => json!({"functionCall": {"id": self.id, "name": name, "args": arguments}}),
            None => json!({"text": ""}),
        };
        last["thoughtSignature"] = model_signature(self.request).into();
        let parts = self.text.iter().map(|piece| json!({"text": piece})).chain([last]);
        let mut events: Vec<_> =
            parts.map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]})).collect();
        let usage = json!({"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS - 1, "thoughtsTokenCount": 1});
        events.push(json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}));
        events
    }

    fn ollama(&self) -> Vec<Value> {
        let mut pieces = THOUGHT.map(|piece| json!({"content": "", "thinking": piece})).to_vec();
        pieces.extend(self.text.iter().map(|piece| json!({"content": piece})));
        if let Some((name, arguments)) = self.call {
            pieces.push(json!({"tool_calls": [{"id": self.id, "function": {"name": name, "arguments": arguments}}]}));
        }
        let end = json!({"done": true, "done_reason": "stop", "prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS});
        pieces.iter().map(|message| json!({"message": message, "done": false})).chain([end]).collect()
    }

    fn chat(&self) -> Vec<Value> {
        let provider = provider(self.request);
        let detail = |field: &str, value: &str| json!([{"type": "reasoning.text", field: value, "format": "anthropic-claude-v1", "index": 0}]);
        let thought = |piece| match provider {
            "openrouter" => json!({"reasoning": piece, "reasoning_details": detail("text", piece)}),
            "deepseek" => json!({"content": null, "reasoning_content": piece}),
            "cerebras" => json!({"reasoning": piece}),
            "mistral" => json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": piece}]}]}),
            _ => json!({"role": "assistant", "content": "", "refusal": null}),
        };
        let mut deltas = THOUGHT.map(thought).to_vec();
        if provider == "openrouter" {
            deltas.push(json!({"reasoning_details": detail("signature", &self.prefix_signature())}));
        }
        deltas.extend(self.text.iter().map(|piece| json!({"content": piece})));
        if let Some((name, arguments)) = self.call {
            let [start, end] = halves(&arguments.to_string());
            deltas.push(
                json!({"tool_calls": [{"index": 0, "id": self.id, "function": {"name": name, "arguments": start}}]}),
            );
            deltas.push(json!({"tool_calls": [{"index": 0, "function": {"arguments": end}}]}));
        }
        let mut events: Vec<_> = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).collect();
        let reason = if self.call.is_some() { "tool_calls" } else { "stop" };
        let usage = json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS});
        events.extend([json!({"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage}), json!("[DONE]")]);
        events
    }
}
