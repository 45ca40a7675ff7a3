//! Odd but valid replies, and what particular providers and models need in a request.

use serde_json::{Value, json};

use super::{COUNT, Rig, result};
use crate::support::Running;
use crate::support::model::{KEY, Model, Reply};
use crate::support::strict::{self, Step};

const ONE: &str = "return await agent('x')";

fn chat_stream(choices: &[Value]) -> Reply {
    let events = choices.iter().map(|choice| format!("data: {}\n\n", json!({"choices": [choice]})));
    Reply::Http(200, String::new(), events.collect())
}

#[test]
fn tool_calls_that_share_an_index_or_have_no_id_all_run() {
    for ids in [[json!("a"), json!("b")], [Value::Null, Value::Null]] {
        let call = |id: &Value, path: &str| {
            let function = json!({"name": "Read", "arguments": json!({"file_path": path}).to_string()});
            json!({"delta": {"tool_calls": [{"index": 0, "id": id, "function": function}]}})
        };
        let both = chat_stream(&[call(&ids[0], "a"), call(&ids[1], "b"), json!({"finish_reason": "tool_calls"})]);
        let rig = Rig::strict(strict::script([Step::Raw(both), Step::text("ok")]));
        rig.project.write("a", "A").write("b", "B");
        assert_eq!(result(rig.exec(ONE, &["--model", "chat/mock"])), "ok");
        assert_eq!(rig.model.last().results(), ["1\tA\n", "1\tB\n"]);
    }
}

#[test]
fn a_whole_reply_is_an_answer_however_it_is_framed() {
    let whole = json!({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]});
    let pretty = format!("{whole:#}");
    let several_lines = pretty.lines().map(|line| format!("data: {line}\n")).collect();
    for body in [format!("data: {whole}\n\n"), format!("\u{feff}data:{whole}"), pretty, several_lines] {
        let rig = Rig::new([Reply::Http(200, String::new(), body)]);
        assert_eq!(result(rig.exec(ONE, &[])), "ok");
    }
}

#[test]
fn fields_of_odd_types_and_sizes_do_no_harm() {
    let thinking =
        |inner: Value| json!({"choices": [{"delta": {"content": [{"type": "thinking", "thinking": [inner]}]}}]});
    let end = json!({"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}], "error": "", "usage": {"completion_tokens": u64::MAX}});
    let body = format!(
        "data: ping\n\ndata: {}\n\ndata: {}\n\ndata: {end}\n\n",
        thinking(json!(7)),
        thinking(json!({"text": "a"}))
    );
    let summary = Rig::new([Reply::Http(200, String::new(), body)]).exec(ONE, &[]).exits(0).json();
    assert_eq!((&summary["result"], &summary["usage"]["output_tokens"]), (&json!("ok"), &json!(1)));
}

#[test]
fn reasoning_in_the_text_is_no_part_of_the_answer() {
    for text in ["<think>not {\"n\": 1}</think>\n{\"n\": 3}", "hmm ```1```</think>```json\n{\"n\": 3}\n```"] {
        let rig = Rig::new([Reply::text(text)]);
        assert_eq!(result(rig.exec(&format!("return await agent('x', {{schema: {COUNT}}})"), &[])), json!({"n": 3}));
    }
    for (text, answer) in [
        ("<think>hmm</think>\n\nyes", "yes"),
        ("hmm\n</think>\n\nyes", "yes"),
        ("```\n</think>\n```", "```\n</think>\n```"),
        ("Use <think>a</think>", "Use <think>a</think>"),
    ] {
        assert_eq!(result(Rig::new([Reply::text(text)]).exec(ONE, &[])), answer);
    }
}

#[test]
fn responses_is_asked_for_nothing_that_it_need_not_give_and_names_are_sent_as_given() {
    for model in ["gpt-4.1", "gpt-5.1-codex-max", "gpt-5.5-high"] {
        let rig = Rig::strict(strict::script([Step::Call("Glob", json!({"pattern": "*"})), Step::text("ok")]));
        let script = "return await agent('x', {effort: 'low'})";
        assert_eq!(result(rig.exec(script, &["--model", &format!("responses/{model}")])), "ok");
        let last = rig.model.last();
        assert_eq!((last.number, &last.body["model"]), (1, &json!(model)));
        assert!(last.body["tools"].as_array().unwrap().iter().all(|tool| tool["strict"] == false));
    }
}

#[test]
fn ollama_is_asked_for_a_context_that_holds_the_history() {
    let rig = Rig::strict(strict::script([Step::text("ok")]));
    assert_eq!(result(rig.exec("return await agent('word '.repeat(30000))", &["--model", "ollama/mock"])), "ok");
    let last = rig.model.last();
    assert_eq!((last.number, &last.body["options"]["num_ctx"]), (0, &json!(65536)));
}

#[test]
fn a_model_on_ollama_that_answered_in_prose_is_held_to_spelling_a_call() {
    let spelled = |name, arguments| Step::Text(json!({"name": name, "arguments": arguments}).to_string());
    let steps = [
        Step::text("I would read it."),
        spelled("Read", json!({"file_path": "a"})),
        spelled("StructuredOutput", json!({"n": 7})),
    ];
    let rig = Rig::strict(strict::script(steps));
    rig.project.write("a", "seven boats");
    let script = format!("return await agent('count', {{schema: {COUNT}}})");
    assert_eq!(result(rig.exec(&script, &["--model", "ollama/mock"])), json!({"n": 7}));
    assert!(rig.model.last().has("seven boats") && rig.model.last().has(r#"{"const":"Read"}"#));
}

#[test]
fn no_effort_on_a_model_that_always_thinks_is_the_lowest_that_it_takes() {
    for (model, field, lowest) in [
        ("anthropic/claude-fable-5-1", "/output_config/effort", "low"),
        ("anthropic/claude-sonnet-5-6", "/output_config/effort", "low"),
        ("responses/gpt-5", "/reasoning/effort", "minimal"),
        ("chat/o3", "/reasoning_effort", "low"),
        ("gemini/gemini-3-pro", "/generationConfig/thinkingConfig/thinkingLevel", "LOW"),
        ("ollama/gpt-oss", "/think", "low"),
    ] {
        let rig = Rig::strict(Model::start(move |request| {
            strict::answer(request, || match request.body.pointer(field) {
                Some(effort) if effort == lowest => Step::text("ok"),
                _ => Step::Raw(strict::error(request, 400, "This model does not support that level of thinking.")),
            })
        }));
        assert_eq!(result(rig.exec("return await agent('x', {effort: 'none'})", &["--model", model])), "ok");
    }
}

#[test]
fn a_model_with_a_low_limit_on_its_replies_is_asked_for_less() {
    let rig = Rig::of(Model::start(|request| match request.body["max_tokens"].as_u64() {
        Some(..=8192) => Reply::text("ok"),
        _ => Reply::error(400, "invalid_request_error", "max_tokens: above the 8192 that this model allows"),
    }));
    assert_eq!(result(rig.exec(ONE, &["--model", "anthropic/mock"])), "ok");
}

#[test]
fn tokens_queries_and_headers_reach_the_server() {
    let rig = Rig::strict(Model::start(|request| strict::answer(request, || Step::text("ok"))));
    let url = |path: &str| format!("http://{}/{path}", rig.model.address);
    rig.project.write("flow.js", ONE).settings(&format!(
        "[providers.azure]\nbase_url = '{}'\nheaders = {{ api-key = '${{AZURE}}', x-team = 'blue' }}",
        url("chat/v1/?api-version=7")
    ));
    let head_for = |model: &str| {
        let mut command = rig.project.command(&["exec", "flow.js", "--agent", "api", "--model", model]);
        command.envs(["AZURE", "ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY"].map(|name| (name, KEY)));
        command.env("ANTHROPIC_BASE_URL", url("anthropic")).env("OLLAMA_HOST", url("ollama"));
        Running::of(command.env("ANTHROPIC_CUSTOM_HEADERS", "X-One: 1\nX-Two: 2")).finish().exits(0);
        rig.model.last().head
    };
    let bearer = format!("authorization: Bearer {KEY}");
    let head = head_for("azure/mock");
    assert!(head.starts_with("POST /chat/v1/chat/completions?api-version=7 "), "{head}");
    assert!(head.contains(&format!("api-key: {KEY}")) && head.contains("x-team: blue") && !head.contains(&bearer));
    let head = head_for("anthropic/mock");
    assert!(head.contains(&bearer) && head.contains("x-two: 2") && !head.contains("x-api-key"), "{head}");
    assert!(head_for("ollama/mock").contains(&bearer));
}

#[test]
fn a_body_that_is_not_streamed_is_an_answer_in_every_format() {
    let anthropic = |block: Value, reason| json!({"type": "message", "content": [block], "stop_reason": reason});
    let responses = |item: Value| json!({"object": "response", "status": "completed", "error": null, "output": [item]});
    let gemini = |part: Value| json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]});
    let arguments = json!({"file_path": "a"});
    for (model, call, answer) in [
        (
            "anthropic/mock",
            anthropic(json!({"type": "tool_use", "id": "c", "name": "Read", "input": arguments}), "tool_use"),
            anthropic(json!({"type": "text", "text": "ok"}), "end_turn"),
        ),
        (
            "responses/mock",
            responses(
                json!({"type": "function_call", "call_id": "c", "name": "Read", "arguments": arguments.to_string()}),
            ),
            responses(json!({"type": "message", "content": [{"type": "output_text", "text": "ok"}]})),
        ),
        (
            "gemini/mock",
            gemini(json!({"functionCall": {"name": "Read", "args": arguments}})),
            json!([{"candidates": [{"content": {"parts": [{"text": "o"}]}}]}, gemini(json!({"text": "k"}))]),
        ),
    ] {
        let bodies = [call.to_string(), format!("{answer:#}")];
        let rig = Rig::strict(Model::script(bodies.map(|body| Reply::Http(200, String::new(), body))));
        rig.project.write("a", "seven boats");
        assert_eq!(result(rig.exec(ONE, &["--model", model])), "ok");
        assert!(rig.model.last().has("seven boats") && rig.model.requests().len() == 2, "{model}");
    }
}

#[test]
fn a_character_that_is_split_between_two_events_is_joined() {
    let event = |text| format!("data: {{\"choices\": [{{\"delta\": {{\"content\": \"{text}\"}}}}]}}\n\n");
    let pieces = [r"a\ud83d", r"\ude00\ud83d\ude01\uD83D", r"\uDE02 \\ud83d \ude00"].map(event).concat();
    let body = format!("{pieces}data: {}\n\n", json!({"choices": [{"finish_reason": "stop"}]}));
    let rig = Rig::new([Reply::Http(200, String::new(), body)]);
    assert_eq!(result(rig.exec(ONE, &[])), "a😀😁😂 \\ud83d \u{fffd}");
}

/// Streams these deltas, and returns what the tool calls in them gave. The files `a` and `b` exist.
fn results_of_deltas(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> Vec<String> {
    let mut choices: Vec<_> = deltas.into_iter().map(|delta| json!({"delta": delta})).collect();
    choices.push(json!({"finish_reason": finish_reason}));
    let rig = Rig::strict(strict::script([Step::Raw(chat_stream(&choices)), Step::text("ok")]));
    rig.project.write("a", "A").write("b", "B");
    assert_eq!(result(rig.exec(ONE, &["--model", "chat/mock"])), "ok");
    rig.model.last().results()
}

fn fragment(id: &str, name: &str, arguments: &str) -> Value {
    json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": arguments}}]})
}

#[test]
fn tool_calls_with_no_ids_that_each_send_their_name_first_stay_apart() {
    let fragments = [
        fragment("", "Read", ""),
        fragment("", "", r#"{"file_path": "a"}"#),
        fragment("", "Read", ""),
        fragment("", "", r#"{"file_path": "#),
        fragment("", "", r#""b"}"#),
        fragment("", "Glob", ""),
        fragment("", "", r#"{"pattern": "a"}"#),
        fragment("", "Glob", ""),
    ];
    assert_eq!(results_of_deltas(fragments, "tool_calls"), ["1\tA\n", "1\tB\n", "a\n"]);
}

#[test]
fn a_new_id_on_each_fragment_does_not_split_a_tool_call() {
    for repeated_name in ["", "Read"] {
        let fragments = [
            fragment("1", "Read", ""),
            fragment("2", repeated_name, r#"{"file_path": "#),
            fragment("3", repeated_name, r#""a"}"#),
            fragment("4", "Read", ""),
            fragment("5", repeated_name, r#"{"file_path": "b"}"#),
        ];
        assert_eq!(results_of_deltas(fragments, "tool_calls"), ["1\tA\n", "1\tB\n"]);
    }
}

#[test]
fn a_legacy_function_call_runs_once() {
    let arguments = r#"{"file_path": "a"}"#;
    let legacy = [json!({"function_call": {"name": "Read"}}), json!({"function_call": {"arguments": arguments}})];
    assert_eq!(results_of_deltas(legacy.clone(), "function_call"), ["1\tA\n"]);
    let in_both_forms = legacy.into_iter().chain([fragment("1", "Read", arguments)]);
    assert_eq!(results_of_deltas(in_both_forms, "tool_calls"), ["1\tA\n"]);
}

#[test]
fn what_a_rejection_teaches_lasts_for_the_run_and_holds_for_that_model_alone() {
    let rig = Rig::of(Model::start(|request| {
        let rejected = |why| Reply::error(400, "invalid_request_error", why);
        match &request.body {
            body if body["model"] == "other" => Reply::text("ok"),
            body if body.get("stream_options").is_some() => rejected("unknown field stream_options"),
            body if body["reasoning_effort"] == "xhigh" => rejected("this effort is not supported"),
            _ => Reply::text("ok"),
        }
    }));
    let script = "for (const effort of ['xhigh', 'xhigh', 'low']) await agent('x', {effort})
        return await agent('x', {effort: 'xhigh', model: 'openai/other'})";
    assert_eq!(result(rig.exec(script, &[])), "ok");
    let efforts: Vec<_> = rig.model.requests().into_iter().map(|mut it| it.body["reasoning_effort"].take()).collect();
    assert_eq!(efforts, ["xhigh", "xhigh", "high", "high", "low", "xhigh"]);
    assert!(rig.model.last().has("stream_options"));
}
