//! The `api` back end's loop: tools, structured answers, accounting and grants.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{COUNT, Rig, result};
use crate::support::model::{INPUT_TOKENS, KEY, Model, OUTPUT_TOKENS, Reply};

const FORMATS: [&str; 3] = ["openai/mock", "anthropic/mock", "openai-responses/mock"];

#[test]
fn an_agent_reads_a_file_gives_a_structured_answer_and_the_run_replays() {
    for model in FORMATS {
        let read = Reply::tool("Read", json!({"file_path": "a.txt"}));
        let rig = Rig::new([read, Reply::tool("StructuredOutput", json!({"n": 7}))]);
        rig.project.write("a.txt", "seven\n");
        let output = rig.exec(&format!("return await agent('count', {{schema: {COUNT}}})"), &["--model", model]);
        let summary = output.exits(0).says(&format!("agent api; model {model}; grants read")).json();
        assert_eq!(summary["result"], json!({"n": 7}));
        assert_eq!(summary["usage"]["input_tokens"], 2 * INPUT_TOKENS);
        assert_eq!(summary["usage"]["output_tokens"], 2 * OUTPUT_TOKENS);
        assert_eq!(rig.model.last().results(), ["1\tseven\n"]);
        assert_eq!(rig.model.last().tools(), ["Read", "Grep", "Glob", "Bash", "RequestGrant", "StructuredOutput"]);
        assert!(rig.model.last().head.contains(KEY));
        rig.project.wfx(&["replay", "latest"]).exits(0);
    }
}

#[test]
fn a_call_with_no_tools_sends_the_prompt_alone() {
    let rig = Rig::new([Reply::text("hi")]);
    assert_eq!(result(rig.exec("return await agent('hello', {allowedTools: []})", &[])), "hi");
    assert_eq!(rig.model.last().body["messages"], json!([{"role": "user", "content": "hello"}]));
    assert!(rig.model.last().body.get("tools").is_none());
}

#[test]
fn a_wrong_type_gets_a_repair_request_with_its_path() {
    let answer = |n| Reply::tool("StructuredOutput", json!({"n": n}));
    let rig = Rig::new([answer(json!("1")), answer(json!(1))]);
    assert_eq!(result(rig.exec(&format!("return await agent('count', {{schema: {COUNT}}})"), &[])), json!({"n": 1}));
    assert!(rig.model.last().has(r#"/n: \"1\" is not of type \"integer\""#));
    assert_eq!(rig.model.last().results(), ["Received."]);
}

#[test]
fn a_model_that_always_omits_a_field_gets_five_tries_whose_answers_are_kept() {
    let rig =
        Rig::of(Model::start(|request| Reply::tool("StructuredOutput", json!({format!("try{}", request.number): 0}))));
    let output = rig.exec(&format!("return await agent('count', {{schema: {COUNT}}})"), &[]).exits(3);
    assert_eq!(output.json()["result"], json!(null));
    assert_eq!(output.json()["usage"]["output_tokens"], 5 * OUTPUT_TOKENS);
    let journal = rig.project.read(rig.project.runs()[0].join("journal.jsonl"));
    assert!((0..5).all(|n| journal.contains(&format!(r#""raw":"{{\"try{n}\":0}}""#))), "{journal}");
}

#[test]
fn a_model_that_answers_in_prose_must_call_a_tool_and_then_has_only_the_output_tool() {
    let rig =
        Rig::new([Reply::text("I would read it."), Reply::text("It is two."), Reply::text("```json\n{\"n\": 2}\n```")]);
    assert_eq!(result(rig.exec(&format!("return await agent('count', {{schema: {COUNT}}})"), &[])), json!({"n": 2}));
    let requests = rig.model.requests();
    assert!(requests[1].tools().contains(&"Read") && requests[1].has("Do not guess"));
    assert_eq!(requests[2].tools(), ["StructuredOutput"]);
    assert!(requests[1..].iter().all(|request| request.body["tool_choice"] == "required"));
}

#[test]
fn an_answer_that_is_not_an_object_travels_in_one() {
    let rig = Rig::new([Reply::tool("StructuredOutput", json!({"value": ["a"]}))]);
    let schema = "{type: 'array', items: {$ref: '#/$defs/s'}, $defs: {s: {type: 'string'}}}";
    assert_eq!(result(rig.exec(&format!("return await agent('list', {{schema: {schema}}})"), &[])), json!(["a"]));
    assert!(rig.model.last().has("#/properties/value/$defs/s"));
}

#[test]
fn mistakes_in_the_options_reject_before_any_request() {
    let rig = Rig::new([Reply::text("never")]);
    for (options, cause) in [
        ("schema: {type: 'strng'}", "invalid schema"),
        ("agentType: 'nobody'", "unknown agentType 'nobody'"),
        ("isolation: 'vm'", "unknown isolation"),
        ("model: 'a/../b'", "cannot be the name of a model"),
    ] {
        rig.exec(&format!("return await agent('x', {{{options}}})"), &[]).exits(1).says(cause);
    }
    assert!(rig.model.requests().is_empty());
}

#[test]
fn effort_a_token_cap_and_cache_marks_reach_the_provider() {
    let rig = Rig::new([Reply::text("ok")]);
    let script = "return await agent('x', {effort: 'high', maxTokens: 30000})";
    rig.exec(script, &[]).exits(0);
    assert_eq!(rig.model.last().body["reasoning_effort"], "high");
    assert_eq!(rig.model.last().body["max_tokens"], 30000);
    rig.exec(script, &["--model", "anthropic/mock"]).exits(0);
    let body = rig.model.last().body;
    assert_eq!(body["thinking"]["type"], "enabled");
    assert_eq!(body["system"][0]["cache_control"]["type"], "ephemeral");
    assert_eq!(body["messages"][0]["content"][0]["cache_control"]["type"], "ephemeral");
}

#[test]
fn a_definition_sets_the_prompt_tools_model_and_turns() {
    let rig = Rig::new([Reply::tool("Grep", json!({"pattern": "x"}))]);
    let definition = "---\nname: critic\ntools: Read, Write\nmodel: openai/other\nmaxTurns: 2\n---\nBe harsh.";
    rig.project.write(".claude/agents/deep/file.md", definition);
    rig.project.write(rig.project.home().join(".claude/agents/critic.md"), "---\nname: critic\n---\nBe kind.");
    rig.exec("return await agent('x', {agentType: 'plugin:critic'})", &[]).exits(3).says("within 2 turns");
    let request = rig.model.last();
    assert_eq!((request.number, request.tools()), (1, vec!["Read", "RequestGrant"]));
    assert!(request.has("Be harsh.") && !request.has("Be kind.") && request.body["model"] == "other");
    assert_eq!(request.results(), ["Error: this task has no tool named Grep"]);
}

#[test]
fn only_the_home_folder_can_link_to_a_definition_outside_the_workspace() {
    let rig = Rig::new([Reply::text("ok")]);
    let (notes, agents) = (rig.project.home().join("notes"), rig.project.dir().join(".claude/agents"));
    rig.project.write(notes.join("diary.md"), "---\nmodel: ''\n---\nOUTSIDE").write("docs/near.md", "---\n---\nINSIDE");
    rig.project.write(agents.join("README.md"), "Not a definition.");
    symlink(&notes, agents.join("notes")).unwrap();
    symlink(notes.join("diary.md"), agents.join("diary.md")).unwrap();
    symlink("../../docs", agents.join("docs")).unwrap();
    let script = "await agent('x', {agentType: 'near'}); await agent('x', {agentType: 'diary'})";
    rig.exec(script, &[]).exits(1).says("use one of Explore, Plan, general-purpose, near");
    assert!(rig.model.last().has("INSIDE"));

    rig.project.write(rig.project.home().join(".claude/agents/.keep"), "");
    symlink(&notes, rig.project.home().join(".claude/agents/notes")).unwrap();
    rig.exec(script, &[]).exits(0);
    assert!(rig.model.last().has("OUTSIDE") && rig.model.last().body["model"] == "mock");
}

#[test]
fn asking_by_name_for_an_ungranted_tool_suspends_before_any_request() {
    let rig = Rig::new([Reply::text("never")]);
    rig.exec("return await agent('x', {allowedTools: ['Write']})", &[]).exits(4).says("--allow write");
    assert!(rig.model.requests().is_empty());
}

#[test]
fn an_agent_that_needs_a_grant_suspends_the_run_and_goes_on_once_it_has_it() {
    let write = Reply::tool("Write", json!({"file_path": "out.txt", "content": "written"}));
    let ask = Reply::tool("RequestGrant", json!({"grant": "write", "reason": "to mend it"}));
    for first in [ask, write.clone()] {
        let rig = Rig::new([first, write.clone(), Reply::text("mended")]);
        rig.exec("return await agent('mend')", &[]).exits(4).says("--allow write");
        assert_eq!(rig.project.read("out.txt"), "");
        assert_eq!(result(rig.resume(&["--allow", "write"])), "mended");
        assert_eq!(rig.project.read("out.txt"), "written");
        assert!(rig.model.last().results()[0].contains("paused"));
    }
}

#[test]
fn a_call_cap_and_a_budget_each_stop_requests_until_they_are_raised() {
    let script = "return (await parallel(Array.from({length: 540}, (_, i) => () => agent(`n${i}`)))).length";
    for (flag, cap, raised) in [("--max-calls", "20", "540"), ("--budget", "100", "10000")] {
        let rig = Rig::new([Reply::text("ok")]);
        rig.exec(script, &[flag, cap, "--concurrency", "1"]).exits(4);
        assert_eq!(rig.model.requests().len(), 20);
        assert_eq!(result(rig.resume(&[flag, raised, "--concurrency", "32"])), 540);
        assert_eq!(rig.model.requests().len(), 540);
    }
}

#[test]
fn no_credential_reaches_the_run_folder_the_output_or_the_model() {
    let echo = Reply::error(401, "authentication_error", &format!("bad key {KEY}"));
    let rig = Rig::new([Reply::tool("Read", json!({"file_path": "notes"})), Reply::text(KEY), echo]);
    rig.project.write("notes", format!("KEY={KEY}"));
    let output = rig.exec("log(await agent('a')); await agent('b')", &[]).exits(4).says("bad key [redacted]");
    assert_eq!(rig.model.requests()[1].results(), ["1\tKEY=[redacted]\n"]);
    let files = ["journal.jsonl", "state.json"].map(|name| rig.project.read(rig.project.runs()[0].join(name)));
    assert!(files.iter().chain([&output.stdout, &output.stderr]).all(|text| !text.is_empty() && !text.contains(KEY)));
}
