//! `wfx mcp`, from a client's side.

use serde_json::{Value, json};

use super::{BOOKKEEPING, GATED, Peer, statuses};
use crate::support::{Project, wait_for};

const FAST_THEN_SLOW: &str = "phase('Work'); return [await agent('fast'), await agent('slow', { retrySafe: true })]";
const WRITES: &str = "return await agent('edit', { allowedTools: ['Write'] })";

fn connect(project: &Project, flags: &[&str]) -> Peer {
    let mut client = Peer::new(project, &[&["mcp"], flags].concat());
    let info = json!({ "name": "test", "version": "1" });
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info });
    assert_eq!(client.request("initialize", hello)["result"]["serverInfo"]["name"], "wfx");
    client.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    client
}

impl Peer {
    #[track_caller]
    fn tool(&mut self, name: &str, arguments: Value) -> Value {
        let reply = self.request("tools/call", json!({ "name": name, "arguments": arguments }));
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    #[track_caller]
    fn refuses(&mut self, name: &str, arguments: Value, why: &str) {
        let reply = self.request("tools/call", json!({ "name": name, "arguments": arguments }));
        assert!(reply["result"]["isError"] == true || reply["error"].is_object(), "{reply}");
        assert!(reply.to_string().contains(why), "{reply}");
    }

    #[track_caller]
    fn finish(&mut self, name: &str, mut arguments: Value) -> Value {
        arguments["waitSeconds"] = json!(100);
        self.tool(name, arguments)
    }
}

fn wait_for_slow(project: &Project) {
    wait_for("the slow call", || project.read("calls").contains("slow"));
}

#[test]
fn a_run_returns_at_once_and_outlives_its_client() {
    let project = Project::new();
    let mut client = connect(&project, &["--agent", GATED]);
    let run = client.tool("run", json!({ "script": FAST_THEN_SLOW }));
    assert_eq!(run["status"], "running");
    wait_for_slow(&project);
    drop(client);

    let mut next = connect(&project, &["--agent", GATED]);
    assert_eq!(next.tool("list", json!({}))["runs"], json!([]));
    assert_eq!(next.tool("list", json!({ "all": true }))["runs"][0]["runId"], run["runId"]);
    assert_eq!(next.tool("wait", json!({ "runId": run["runId"], "waitSeconds": 0.01 }))["status"], "running");
    project.write("go", "");
    assert_eq!(next.finish("wait", json!({ "runId": run["runId"] }))["result"], json!(["fast", "slow"]));
    assert_eq!(next.leave(), 0);
}

#[test]
fn a_client_hears_of_progress_and_of_the_end() {
    let project = Project::new();
    let mut client = connect(&project, &["--agent", GATED]);
    let id = client.tool("run", json!({ "script": FAST_THEN_SLOW }))["runId"].clone();
    let params = json!({ "name": "wait", "arguments": { "runId": id }, "_meta": { "progressToken": "t" } });
    client.send(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }));
    let progress = client.until(|frame| frame["params"]["progress"] == 1.0)["params"].take();
    assert_eq!((&progress["progressToken"], &progress["message"]), (&json!("t"), &json!("Work: 1 of 2 calls done")));

    project.write("go", "");
    while client.all("notifications/message").is_empty() || !client.heard.iter().any(|frame| frame["id"] == 1) {
        client.next().unwrap();
    }
    let end = &client.all("notifications/message")[0]["data"];
    assert_eq!((&end["runId"], &end["status"]), (&id, &json!("completed")));
}

#[test]
fn a_stopped_run_resumes_without_paying_twice() {
    let project = Project::new();
    project.ignore(BOOKKEEPING);
    let mut client = connect(&project, &["--agent", GATED, "--model", "m"]);
    let run = json!({ "runId": client.tool("run", json!({ "script": FAST_THEN_SLOW }))["runId"] });
    wait_for_slow(&project);
    client.refuses("resume", run.clone(), "is running");
    assert_eq!(client.tool("stop", run.clone())["status"], "stopped");
    project.write("go", "");
    let resumed = client.finish("resume", run.clone());
    assert_eq!((&resumed["runId"], &resumed["result"]), (&run["runId"], &json!(["fast", "slow"])));
    assert_eq!(project.read("calls"), "fast\nslow\nslow\n");
}

#[test]
fn a_client_is_asked_about_a_changed_workspace_and_can_run_incrementally() {
    let project = Project::new();
    let mut client = connect(&project, &["--agent", "command:cat"]);
    let script = "return [await agent('once'), await tool('Read', { file_path: 'note' })]";
    project.write("note", "old");
    let id = client.finish("run", json!({ "script": script }))["runId"].clone();
    assert_eq!(client.finish("run", json!({ "script": script, "incremental": true }))["calls"]["reused"], 1);

    project.write("note", "new");
    let question = client.finish("resume", json!({ "runId": id }));
    assert_eq!(json!([question["status"], question["reason"]]), json!(["suspended", "workspace_changed"]));
    assert!(question["error"].as_str().unwrap().contains("note changed"), "{question}");
    assert!(question["next"].as_str().unwrap().contains("keepStale"), "{question}");
    assert_eq!(client.finish("resume", json!({ "runId": id, "refresh": true }))["result"], json!(["once", "new"]));
}

#[test]
fn a_revision_stops_the_run_and_says_what_it_could_not_reuse() {
    let project = Project::new();
    let mut client = connect(&project, &["--agent", GATED]);
    let old = client.tool("run", json!({ "script": FAST_THEN_SLOW }))["runId"].clone();
    wait_for_slow(&project);
    let script = FAST_THEN_SLOW.replace("'slow'", "'other'");
    client.refuses("revise", json!({ "runId": old, "script": "return (" }), "workflow.js:");
    let dry = client.tool("revise", json!({ "runId": old, "script": script, "dryRun": true }));
    assert_eq!((&dry["reuse"]["reused"], statuses(&project)), (&json!(1), vec![json!("running")]));

    let new = client.finish("revise", json!({ "runId": old, "script": script }));
    assert_eq!((&new["forkedFrom"], &new["result"]), (&old, &json!(["fast", "other"])));
    assert_eq!(new["reuse"]["runNext"]["calls"], json!([{ "call": "other", "why": "it is new or edited" }]));
    let left_out = json!([{ "call": "slow", "why": "it had not finished", "mayHaveChangedFiles": true }]);
    assert_eq!(new["reuse"]["notReused"]["calls"], left_out);
    assert_eq!(statuses(&project), ["completed", "stopped"]);
}

#[test]
fn a_client_cannot_exceed_the_servers_grants_or_caps() {
    let project = Project::new();
    let mut client = connect(&project, &["--agent", "simulate", "--concurrency", "2", "--budget", "900"]);
    client.refuses("run", json!({ "script": WRITES, "allow": "write" }), "allow");
    client.refuses("run", json!({ "script": WRITES, "agent": "command:cat" }), "agent");
    assert_eq!(client.tool("check", json!({ "script": WRITES }))["simulation"]["needs"], json!(["write"]));
    let run = client.finish("run", json!({ "script": WRITES, "maxConcurrency": 50, "budgetTotal": 5000 }));
    assert!(run["status"] == "suspended" && run["error"].as_str().unwrap().contains("--allow write"), "{run}");
    assert_eq!(run["notes"].as_array().unwrap().len(), 2);
    assert_eq!([&project.records("opened")[0]["concurrency"], &project.records("run")[0]["budget"]], [2, 900]);
}

#[test]
fn a_clients_model_must_be_a_listed_one_and_picks_no_back_end() {
    let project = Project::new();
    let mut client = connect(project.settings("models = ['small']"), &["--agent", "command:cat"]);
    client.refuses("run", json!({ "script": "return 1", "model": "large" }), "only these models: small");
    assert_eq!(client.finish("run", json!({ "script": "return 1", "model": "small" }))["result"], 1);

    // This provider needs no key, so to name it would be enough for `auto`.
    let mut client = connect(project.settings(""), &[]);
    client.refuses("run", json!({ "script": "return 1", "model": "ollama/any" }), "nothing can answer");
    project.exec("return 1", "auto", &["--model", "ollama/any"]).exits(0);
}

#[test]
fn a_run_that_began_with_more_goes_on_with_the_servers_back_end_and_grants() {
    let project = Project::new();
    let script = format!("await agent('ask', {{ agentType: 'human' }}); {WRITES}");
    let flags = ["--allow", "write", "--concurrency", "9", "--max-calls", "5000"];
    project.exec(&script, "command:touch wide", &flags).exits(4);
    project.wfx(&["answer", "latest", "0", "yes"]).exits(0);

    let mut client = connect(&project, &["--agent", "command:cat", "--concurrency", "2"]);
    assert_eq!(client.finish("resume", json!({ "runId": "latest" }))["status"], "suspended");
    let setup = project.records("opened").pop().unwrap();
    assert_eq!((&setup["backend"], &setup["grants"]), (&json!("command:cat"), &Value::Null));
    assert_eq!([&setup["concurrency"], &setup["max_calls"]], [2, 1000]);
    assert!(!project.dir().join("wide").exists());
}

#[test]
fn a_run_of_another_workspace_is_out_of_reach() {
    let project = Project::new();
    project.write("other/.keep", "");
    project.exec(WRITES, "command:cat", &["--workspace", "other", "--runs-dir", "runs"]).exits(4);
    let mut client = connect(&project, &["--agent", "command:cat", "--allow", "write", "--runs-dir", "runs"]);
    for tool in ["resume", "status", "wait", "stop"] {
        client.refuses(tool, json!({ "runId": "latest" }), "another workspace");
    }
    let own = client.finish("run", json!({ "script": "return 1" }));
    let listed = client.tool("list", json!({ "all": true }))["runs"].take();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["runId"]), (1, &own["runId"]));
}

#[test]
fn a_json_workflow_keeps_its_own_concurrency_within_the_servers_cap() {
    let script = json!({ "id": "g", "concurrency": 4, "nodes": [{ "id": "a", "prompt": "p" }] }).to_string();
    for (settings, flags, at_once) in [("concurrency = 2", &[][..], 2), ("", &["--concurrency", "12"], 4)] {
        let project = Project::new();
        let mut client = connect(project.settings(settings), &[&["--agent", "simulate"], flags].concat());
        assert_eq!(client.tool("check", json!({ "script": script }))["ok"], true);
        client.finish("run", json!({ "script": script }));
        assert_eq!(project.records("opened")[0]["concurrency"], at_once);
    }
}

#[test]
fn only_a_person_answers_for_a_person() {
    let project = Project::new();
    let mut client = connect(&project, &["--agent", "command:cat"]);
    let run = client.finish("run", json!({ "script": "return await agent('Ship it?', { agentType: 'human' })" }));
    assert!(run["next"].as_str().unwrap().contains("for a person"), "{run}");
    let id = &run["runId"];
    client.refuses("answer", json!({ "runId": id, "call": "0", "value": "yes" }), "not found");
    client.refuses("resume", json!({ "runId": id, "retryInterrupted": true }), "retryInterrupted");
    client.refuses("resume", json!({ "runId": id, "redo": [0] }), "has not ended");
    assert_eq!(client.finish("resume", json!({ "runId": id }))["status"], "suspended");
    project.wfx(&["answer", "latest", "0", "yes"]).exits(0);
    assert_eq!(client.finish("resume", json!({ "runId": id }))["result"], "yes");
}

#[test]
fn workflows_come_from_the_workspace_or_by_name() {
    let project = Project::new();
    project.write(".claude/workflows/greet.js", "return await agent(args.to)").write("../outside.js", "return 1");
    project.write("graph.json", r#"{ "id": "g", "nodes": [{ "id": "a", "prompt": "node" }] }"#);
    let mut client = connect(&project, &["--agent", "command:cat"]);
    assert_eq!(client.tool("list", json!({}))["saved"][0]["name"], "greet");
    let first = client.finish("run", json!({ "name": "greet", "args": { "to": "you" } }));
    let again = client.finish("run", json!({ "resumeFromRunId": first["runId"] }));
    assert_eq!((&again["result"], &again["calls"]["live"]), (&json!("you"), &json!(0)));
    let redone = client.finish("resume", json!({ "runId": first["runId"], "redo": [0], "maxConcurrency": 500 }));
    assert_eq!([&redone["calls"]["live"], &project.records("opened")[0]["concurrency"]], [1, 16]);
    assert_eq!(client.finish("run", json!({ "name": "greet", "args": r#"{"to": "them"}"# }))["result"], "them");
    assert_eq!(client.finish("run", json!({ "script": "return args", "args": "[draft] 7" }))["result"], "[draft] 7");
    assert_eq!(client.finish("run", json!({ "scriptPath": "graph.json" }))["result"], json!({ "a": "node" }));

    client.refuses("run", json!({ "scriptPath": "../outside.js" }), "outside the workspace");
    client.refuses("run", json!({ "name": "../outside.js" }), "saved: greet");
    client.refuses("run", json!({ "script": "return 1", "name": "greet" }), "only one");
    client.refuses("run", json!({}), "give the workflow");
    client.refuses("status", json!({ "runId": "../.." }), "there is no run");
}

#[test]
fn check_finds_errors_without_making_a_run() {
    let project = Project::new();
    let mut client = connect(&project, &["--agent", "command:touch ran"]);
    let mut check = |script: &str| client.tool("check", json!({ "script": script, "args": ["a", "b"] }));
    let good = check(
        "phase('P'); await new Promise((go) => setTimeout(go, 1e9)); await parallel(args.map((a) => () => agent(a)))",
    );
    assert_eq!((&good["ok"], &good["simulation"]["phases"]), (&json!(true), &json!([{ "title": "P", "calls": 2 }])));
    for (script, error) in [
        ("return (", "workflow.js:1"),
        ("await parallel([agent('a')])", "() => agent"),
        ("await pipeline(args, () => nope)", "nope"),
        ("while (true) await agent('again')", "cap of 1000"),
        ("while (true) {}", "fuel"),
    ] {
        let bad = check(script);
        assert!(bad["ok"] == false && bad["simulation"]["errors"][0].as_str().unwrap().contains(error), "{bad}");
    }
    let noisy = check("for (let i = 0; i < 500; i++) agent('a', { ['o' + i]: 1 }); throw 'x'.repeat(1e5)");
    assert!(noisy["ok"] == false && noisy.to_string().len() < 20_000);
    assert!(project.runs().is_empty() && !project.dir().join("ran").exists());
}

#[test]
fn a_long_result_comes_in_pages_that_add_up() {
    let project = Project::new();
    let mut client = connect(&project, &["--agent", "simulate"]);
    let mut reply = client.finish("run", json!({ "script": "return ['é🚀'.repeat(12000)]" }));
    let mut pages = vec![reply["page"]["text"].as_str().unwrap().to_owned()];
    while let Some(offset) = reply["page"].get("nextOffset") {
        reply = client.tool("status", json!({ "runId": reply["runId"], "offset": offset }));
        pages.push(reply["page"]["text"].as_str().unwrap().into());
    }
    assert_eq!((pages.len(), pages.concat()), (4, json!(["é🚀".repeat(12000)]).to_string()));
    assert_eq!(client.tool("status", json!({ "runId": "latest", "offset": u64::MAX }))["page"]["text"], "");
}

#[test]
fn bad_frames_get_errors_and_a_vanished_client_a_clean_stop() {
    let project = Project::new();
    let mut client = connect(&project, &["--agent", GATED]);
    let id = client.tool("run", json!({ "script": FAST_THEN_SLOW }))["runId"].clone();
    client.send("{ not json");
    assert_eq!(client.until(|frame| frame["error"].is_object())["error"]["code"], -32700);
    assert_eq!(client.request("no/such", json!({}))["error"]["code"], -32601);
    let huge = json!({ "name": "run", "arguments": { "script": " ".repeat(33 << 20) } });
    assert_eq!(client.request("tools/call", huge)["error"]["code"], -32600);

    let params = json!({ "name": "wait", "arguments": { "runId": id, "waitSeconds": 1e300 } });
    client.send(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }));
    assert_eq!(client.leave(), 0);
    project.write("go", "").wfx(&["watch"]).exits(0).says(r#"["fast","slow"]"#);
}

#[test]
fn a_client_sees_changes_and_needs_write_to_undo_them() {
    let project = Project::new();
    let mut writer = connect(&project, &["--agent", "none", "--allow", "write"]);
    let script = "await tool('Write', { file_path: 'note', content: 'hello' })";
    let run = json!({ "runId": writer.finish("run", json!({ "script": script }))["runId"] });

    let mut reader = connect(&project, &["--agent", "none"]);
    assert!(reader.tool("changes", run.clone())["patch"].as_str().unwrap().contains("+hello"));
    reader.refuses("undo", run.clone(), "`write` grant");
    reader.refuses("apply", run.clone(), "`write` grant");
    reader.refuses("revise", json!({ "runId": run["runId"], "script": "return 1", "undo": true }), "`write` grant");
    assert_eq!(project.read("note"), "hello");

    assert_eq!(writer.tool("undo", run.clone())["files"], json!([{ "path": "note", "change": "deleted" }]));
    assert_eq!(writer.tool("apply", json!({ "runId": run["runId"], "calls": [0] }))["totalFiles"], 1);
    assert_eq!(project.read("note"), "hello");
}
