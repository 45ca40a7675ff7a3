//! `wfx rpc`, from the host's side.

use serde_json::{Value, json};

use super::{Peer, statuses};
use crate::support::Project;

const CHAIN: &str = "return [await agent('a'), await agent('b'), await agent('c')]";

fn ok(output: impl Into<Value>) -> Value {
    json!({ "result": { "kind": "ok", "output": output.into(), "usage": { "outputTokens": 3 } } })
}

fn echo(call: &Value) -> Value {
    ok(call["prompt"].clone())
}

fn start(project: &Project, script: &str, more: Value) -> Peer {
    let mut host = Peer::new(project, &["rpc", "--build-id", "b1"]);
    let mut params = json!({ "runId": "../theirs", "cwd": project.dir(), "script": script, "budgetTotal": null });
    params.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    let reply = host.request("workflow/start", params);
    assert_eq!(reply["result"], json!({ "ok": true, "protocolVersion": 1, "buildId": "b1" }));
    assert_eq!(host.heard.len(), 1);
    host
}

impl Peer {
    fn call(&mut self) -> Value {
        self.until(|frame| frame["method"] == "agent/run")
    }

    fn answer(&mut self, request: &Value, mut reply: Value) {
        (reply["jsonrpc"], reply["id"]) = (json!("2.0"), request["id"].clone());
        self.send(reply);
    }

    /// Answers every call, and returns the params of `workflow/done`.
    fn serve(&mut self, mut agent: impl FnMut(&Value) -> Value) -> Value {
        loop {
            let frame = self.until(|frame| frame["method"] == "agent/run" || frame["method"] == "workflow/done");
            if frame["method"] == "workflow/done" {
                return frame["params"].clone();
            }
            self.answer(&frame, agent(&frame["params"]));
        }
    }

    fn prompts(&self) -> Vec<Value> {
        self.all("agent/run").iter().map(|call| call["prompt"].clone()).collect()
    }

    fn entries(&self) -> Vec<Value> {
        self.all("journal/append").iter().map(|append| append["entry"].clone()).collect()
    }
}

#[test]
fn a_run_is_told_frame_by_frame_and_can_be_audited() {
    let project = Project::new();
    let script = "export const meta = { name: 'demo', whenToUse: 'always' }
        phase('One'); log(args.word)
        const answer = await agent('hello', { label: 'greet' })
        phase('Two'); return [answer, budget.spent()]";
    let mut host = start(&project, script, json!({ "args": { "word": "hi" } }));
    let done = host.serve(echo);
    assert_eq!(done, json!({ "runId": "../theirs", "status": "completed", "returnValue": ["hello", 3] }));
    assert_eq!((host.next(), host.leave()), (None, 0));

    let result = &ok("hello")["result"];
    let mut events = host.all("progress/event");
    events
        .iter_mut()
        .for_each(|event| assert_eq!(event.as_object_mut().unwrap().remove("runId").unwrap(), "../theirs"));
    let expected = json!([
        { "type": "run_started", "workflowName": "demo", "meta": { "name": "demo", "whenToUse": "always" } },
        { "type": "phase_started", "phase": "One" },
        { "type": "log", "message": "hi" },
        { "type": "agent_started", "agentId": 0, "label": "greet", "phase": "One" },
        { "type": "agent_done", "agentId": 0, "label": "greet", "phase": "One", "result": result },
        { "type": "phase_done", "phase": "One" },
        { "type": "phase_started", "phase": "Two" },
        { "type": "phase_done", "phase": "Two" },
        { "type": "run_done", "status": "completed", "returnValue": ["hello", 3] },
    ]);
    assert_eq!(json!(events), expected);
    let key = "732aa3f9206bc716340affbd9159280f1492bb04bd6d910a1939d51a751dccd1";
    assert_eq!(host.entries(), [json!({ "key": key, "seq": 0, "result": result })]);
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn every_option_reaches_the_host_and_none_stands_in_for_the_envelope() {
    let project = Project::new();
    let options = "{ tools: ['Read'], disallowedTools: ['Bash'], maxTokens: 7.5, model: null, agentType: 'theirs',
        isolation: 'worktree', schema: { type: 'string' }, agentId: 9, runId: 'other' }";
    let call = start(&project, &format!("await agent('p', {options})"), json!({})).call();
    let expected = json!({
        "runId": "../theirs", "agentId": 0, "prompt": "p", "allowedTools": ["Read"], "disallowedTools": ["Bash"],
        "maxTokens": 7, "agentType": "theirs", "isolation": "worktree", "schema": { "type": "string" },
    });
    assert_eq!(call["params"], expected);
}

#[test]
fn a_dead_call_is_tried_twice_and_a_skipped_one_once() {
    let project = Project::new();
    let script =
        "return await pipeline(['dead', 'error', 'garbled', 'skipped', 'flaky'], (p) => agent(p), (it) => [it])";
    let mut host = start(&project, script, json!({ "maxConcurrency": 1 }));
    let mut flaked = false;
    let done = host.serve(|call| match call["prompt"].as_str().unwrap() {
        "error" => json!({ "error": { "code": -32603, "message": "broke" } }),
        "garbled" => json!({ "result": 7 }),
        "skipped" => json!({ "result": { "kind": "skipped" } }),
        "flaky" if std::mem::replace(&mut flaked, true) => echo(call),
        _ => json!({ "result": { "kind": "dead", "reason": "no-output" } }),
    });
    assert_eq!(done["returnValue"], json!([[null], [null], [null], [null], ["flaky"]]));
    assert_eq!(host.prompts(), ["dead", "dead", "error", "error", "garbled", "garbled", "skipped", "flaky", "flaky"]);
    let kinds: Vec<_> = host.entries().iter().map(|entry| entry["result"]["kind"].clone()).collect();
    assert_eq!(kinds, ["dead", "dead", "dead", "skipped", "ok"]);
}

#[test]
fn resume_reuses_entries_up_to_the_first_miss() {
    let project = Project::new();
    let mut first = start(&project, CHAIN, json!({}));
    first.serve(|call| if call["prompt"] == "b" { json!({ "result": { "kind": "dead" } }) } else { ok("old") });
    let resume: Vec<_> = first.entries().into_iter().rev().collect();

    let mut same = start(&project, CHAIN, json!({ "resume": resume }));
    assert_eq!(same.serve(echo)["returnValue"], json!(["old", null, "old"]));
    assert_eq!((same.prompts(), same.entries()), (vec![], first.entries()));

    let mut edited = start(&project, &CHAIN.replace("'b'", "'B'"), json!({ "resume": resume }));
    assert_eq!(edited.serve(echo)["returnValue"], json!(["old", "B", "c"]));
}

#[test]
fn a_kill_an_abort_or_a_vanished_host_stops_the_run_and_keeps_its_answers() {
    for ending in ["kill", "abort", "vanish"] {
        let project = Project::new();
        let mut host = start(&project, &format!("try {{ {CHAIN} }} catch {{ return 'caught' }}"), json!({}));
        let a = host.call();
        host.answer(&a, ok("paid for"));
        let b = host.call();
        match ending {
            "kill" => assert_eq!(host.request("workflow/kill", json!({}))["result"], json!({ "ok": true })),
            "abort" => host.send(format!(r#"{{"id":{},"error":{{"code":-32000,"message":"cut \ud83d"}}}}"#, b["id"])),
            _ => host.stdin = None,
        }
        assert_eq!(host.serve(echo), json!({ "runId": "../theirs", "status": "killed" }), "{ending}");
        assert_eq!((host.leave(), statuses(&project)), (0, vec![json!("stopped")]));
        let resumed = project.resume(&["--agent", "command:cat", "--retry-interrupted"]).exits(0).json();
        assert_eq!(resumed["result"], json!(["paid for", "b", "c"]));
    }
}

#[test]
fn a_script_that_does_not_parse_sends_only_the_ending() {
    let project = Project::new();
    let mut host = start(&project, "return (", json!({}));
    let done = host.next().unwrap();
    assert_eq!((&done["method"], &done["params"]["status"]), (&json!("workflow/done"), &json!("failed")));
    assert!(done["params"]["error"].as_str().unwrap().contains("workflow.js:"));
    assert_eq!((host.next(), host.leave()), (None, 1));
}

#[test]
fn a_throw_or_a_spent_budget_fails_the_run() {
    for (script, error) in [("throw new Error('oops')", "oops"), (CHAIN, "the budget is spent")] {
        let project = Project::new();
        let mut host = start(&project, script, json!({ "budgetTotal": 5 }));
        let done = host.serve(echo);
        assert!(done["status"] == "failed" && done["error"].as_str().unwrap().contains(error), "{done}");
        assert_eq!(host.leave(), 0);
    }
}

#[test]
fn bad_frames_get_the_protocols_errors() {
    let project = Project::new();
    let mut host = Peer::new(&project, &["rpc"]);
    for junk in ["{", "[1,2,3,4,5]", "{}", "\"text\""] {
        host.send(junk);
        let reply = host.next().unwrap();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&Value::Null, &json!(-32700)), "{junk}");
    }
    let mut code = |method, params| host.request(method, params)["error"]["code"].clone();
    let start = |cwd: &str, script: &str| json!({ "runId": "r", "cwd": cwd, "script": script });
    assert_eq!(code("workflow/dance", json!({})), -32601);
    assert_eq!(code("workflow/start", json!({ "runId": "r" })), -32602);
    assert_eq!(code("workflow/start", start("no/such/folder", CHAIN)), -32602);
    assert_eq!(code("workflow/start", start(".", &" ".repeat(4 << 20))), -32602);

    let good = json!({ "jsonrpc": "2.0", "id": 1, "method": "workflow/start", "params": start(".", CHAIN) });
    host.send(format!("\u{feff}{good}\r\n"));
    let a = host.call();
    assert_eq!(host.request("workflow/start", start(".", CHAIN))["error"]["code"], -32603);
    host.send("junk");
    host.answer(&json!({ "id": 99 }), ok("stray"));
    host.answer(&a, ok("a"));
    assert_eq!(host.serve(echo)["returnValue"], json!(["a", "b", "c"]));
}

#[test]
fn what_does_not_fit_a_frame_fails_alone() {
    let project = Project::new();
    let script = "return [await agent('x'.repeat(5e6)), await agent('big'), await agent('small')]";
    let mut host = start(&project, script, json!({}));
    let done = host.serve(|call| if call["prompt"] == "big" { ok("x".repeat(5 << 20)) } else { echo(call) });
    assert_eq!(
        (&done["returnValue"], host.prompts()),
        (&json!([null, null, "small"]), vec!["big".into(), "small".into()])
    );

    let done = start(&project, "return 'x'.repeat(5e6)", json!({})).serve(echo);
    assert!(done["status"] == "failed" && done["error"].as_str().unwrap().contains("wfx status"), "{done}");
    assert_eq!(project.wfx(&["status", "--json"]).json()["result"].as_str().unwrap().len(), 5_000_000);
}

#[test]
fn a_wide_fan_out_is_answered_in_any_order() {
    let project = Project::new();
    let script = "return await parallel(Array.from({ length: 1000 }, (_, i) => () => agent(`${i}`)))";
    let mut host = start(&project, script, json!({ "maxConcurrency": 1000 }));
    let calls: Vec<_> = (0..1000).map(|_| host.call()).collect();
    calls.iter().rev().for_each(|call| host.answer(call, echo(&call["params"])));
    assert_eq!(host.serve(echo)["returnValue"], json!((0..1000).map(|i| i.to_string()).collect::<Vec<_>>()));
}

#[test]
fn output_reaches_the_script_as_given() {
    let project = Project::new();
    let script =
        "const schema = { type: 'integer' }; return [await agent('a', { schema }), await agent('b', { schema })]";
    let mut outputs = [json!({ "n": 1 }), json!("{\"n\":1}")].into_iter();
    let done = start(&project, script, json!({})).serve(|_| ok(outputs.next().unwrap()));
    assert_eq!(done["returnValue"], json!([{ "n": 1 }, "{\"n\":1}"]));
}

#[test]
fn the_host_carries_out_each_step_and_a_resume_list_answers_them() {
    let project = Project::new();
    let script = "const caught = (step) => step.catch(({ code, details }) => [code, details])
        return [await tool('Read', { file_path: 'a' }), await tool('Count'), await caught(tool('Fail')),
                await caught(tool('Unknown')), await caught(tool('Odd')), await agent('last')]";
    let replies = [
        json!({ "result": { "kind": "ok", "content": "text" } }),
        json!({ "result": { "kind": "ok", "content": "2", "structuredContent": { "n": 2 } } }),
        json!({ "result": { "kind": "error", "code": "policy_denied", "message": "no", "details": 7 } }),
        json!({ "error": { "code": -32601, "message": "no such method" } }),
        json!({ "result": "neither" }),
    ];
    let mut host = start(&project, script, json!({}));
    for reply in replies {
        let task = host.until(|frame| frame["method"] == "tool/task");
        host.answer(&task, reply);
    }
    let errors = [json!(["policy_denied", 7]), json!(["tool_unavailable", null]), json!(["protocol_error", null])];
    let expected = json!(["text", { "n": 2 }, errors[0], errors[1], errors[2], "last"]);
    assert_eq!(host.serve(echo)["returnValue"], expected);
    let first = json!({ "runId": "../theirs", "taskId": 0, "toolName": "Read", "arguments": { "file_path": "a" } });
    assert_eq!(host.all("tool/task")[0], first);

    let mut again = start(&project, script, json!({ "resume": host.entries() }));
    assert_eq!(again.serve(echo)["returnValue"], expected);
    assert!(again.all("tool/task").is_empty() && again.prompts().is_empty());
    project.wfx(&["replay", "--all"]).exits(0);
}
