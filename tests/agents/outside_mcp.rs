//! MCP servers built on the official SDK, when they behave and when they do not.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::real::{BACKENDS, Real, assert_has, mcp_server};
use super::result;
use crate::support::model::Reply;
use crate::support::{Running, wait_for};

const GRANT: [&str; 2] = ["--allow", "mcp:db"];
const KEY: &str = "made-up-key-0123456789";
/// Gives a step's result, or the code and message of its error.
const TRY: &str =
    "const attempt = (name, args) => tool(`mcp__db__${name}`, args).catch((e) => `${e.code}: ${e.message}`)";

fn with_server(backend: &'static str, flags: &[&str], more: &str) -> Real {
    let (mut real, server) = (Real::on(backend), mcp_server(flags));
    real.project.settings(&format!("[mcp.db]\ncommand = 'node'\nargs = {}\n{more}", server["args"]));
    real.env.push(("STARTS", real.project.home().join("starts").display().to_string()));
    real
}

fn starts(real: &Real) -> Vec<String> {
    real.project.read(real.project.home().join("starts")).lines().map(String::from).collect()
}

fn texts(answers: Value) -> Vec<String> {
    answers.as_array().unwrap().iter().map(|answer| answer.as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs the MCP TypeScript SDK: make test-full"]
fn a_server_starts_once_on_first_use_and_gives_data_text_and_errors() {
    let real = with_server("api", &[], "env = { MINE = '${STARTS}' }");
    real.exec("return await agent('x', {allowedTools: ['Read']})", &GRANT).exits(0);
    assert!(starts(&real).is_empty());
    let script = format!(
        "{TRY}; return await Promise.all([attempt('ticket', {{id: 1}}), attempt('echo', {{words: 'hi'}}), attempt('refuse'),
         attempt('absent'), attempt('variable', {{name: 'MINE'}}), attempt('variable', {{name: 'ANTHROPIC_API_KEY'}}),
         attempt('large', {{bytes: 3e6}}).then((text) => text.length)])"
    );
    let mut answers = result(real.exec(&script, &GRANT));
    assert_has(answers[3].take().as_str().unwrap(), "tool_not_found: ");
    let ticket = json!({"id": 1, "title": "a leaky roof"});
    assert_eq!(answers, json!([ticket, "hi", "tool_error: not today", null, "true", "false", 3_000_000]));
    assert_eq!(starts(&real).len(), 1);
}

#[test]
#[ignore = "needs the MCP TypeScript SDK: make test-full"]
fn a_server_is_reached_over_http_with_its_headers() {
    let definition = mcp_server(&["http"]);
    let mut node = Command::new("node");
    let mut server = Running::of(node.args(texts(definition["args"].clone())).stdout(Stdio::piped()));
    let stdout = server.0.as_mut().unwrap().stdout.take().unwrap();
    let port = BufReader::new(stdout).lines().next().unwrap().unwrap();

    let mut real = Real::on("api");
    let db =
        json!({"type": "http", "url": format!("http://127.0.0.1:{port}/mcp"), "headers": {"x-api-key": "${MINE}"}});
    real.project.write("servers.json", json!({"mcpServers": {"db": db}}).to_string());
    let flags = ["--allow", "mcp:db", "--mcp-config", "servers.json"];
    let script = format!("{TRY}; return [await attempt('echo', {{words: 'hi'}})]");
    assert_has(&texts(result(real.exec(&script, &flags)))[0], "needs the variable MINE");
    real.env = vec![("MINE", "wrong".into())];
    assert_has(&texts(result(real.exec(&script, &flags)))[0], "tool_unavailable: the MCP server `db`");
    real.env = vec![("MINE", KEY.into())];
    assert_eq!(real.call("", &flags, [Reply::tool("mcp__db__echo", json!({"words": KEY}))]), ["[redacted]"]);

    real.project.settings("[timeouts]\nmcp_call_ms = 3000");
    let script = format!(
        "{TRY}; return [await attempt('large', {{bytes: 7e7}}), await attempt('hang'), await attempt('echo', {{words: 'hi'}}),
         await attempt('crash')]"
    );
    let answers = texts(result(real.exec(&script, &flags)));
    assert_eq!(
        answers.iter().map(|it| it.starts_with("tool_unavailable")).collect::<Vec<_>>(),
        [true, true, false, true],
        "{answers:?}"
    );
}

#[test]
#[ignore = "needs the MCP TypeScript SDK: make test-full"]
fn a_server_that_crashes_hangs_or_floods_gives_a_clear_error_and_is_started_again() {
    for (tool, timeouts, cause) in [
        ("crash", "", "exited with code 7: out of luck"),
        ("hang", "mcp_call_ms = 2000", "no answer within 2s"),
        ("flood_lines", "", "lines that answer nothing"),
        ("flood_one_line", "", "a line of more than 64 MiB"),
    ] {
        let real = with_server("api", &[], &format!("[timeouts]\n{timeouts}"));
        let script = format!("{TRY}; return [await attempt('{tool}'), await attempt('echo', {{words: 'again'}})]");
        let answers = texts(result(real.exec(&script, &GRANT)));
        assert!(answers[0].starts_with("tool_unavailable: ") && answers[0].contains(cause), "{answers:?}");
        assert_eq!((answers[1].as_str(), starts(&real).len()), ("again", 2));
        real.spawn(&["replay", "latest"]).finish().exits(0);
    }
}

#[test]
#[ignore = "needs the MCP TypeScript SDK: make test-full"]
fn a_server_that_does_not_start_suspends_the_run_before_its_agent_is_paid() {
    let real = with_server("api", &["mute"], "[timeouts]\nmcp_start_ms = 500");
    let script = "return [await agent('first', {allowedTools: []}), await agent('second')]";
    real.exec(script, &GRANT).exits(4).says("the MCP server `db` cannot be used").says("mcp_start_ms");
    assert_eq!(real.model.requests().len(), 1);
    real.project.settings(&format!("[mcp.db]\ncommand = 'node'\nargs = {}", mcp_server(&[])["args"]));
    assert_eq!(result(real.resume(&[])), json!(["done", "done"]));
    assert_eq!(real.model.requests().len(), 2);
}

#[test]
#[ignore = "needs the MCP TypeScript SDK: make test-full"]
fn killing_wfx_ends_the_server_and_leaves_the_step_in_doubt() {
    let real = with_server("api", &[], "");
    let running = real.start("await tool('mcp__db__echo', {words: ''}); return await tool('mcp__db__hang')", &GRANT);
    wait_for("the second step", || real.project.records("started").len() == 2);
    running.signal("KILL").finish();
    let process = format!("/proc/{}/cmdline", starts(&real)[0]);
    wait_for("the server to end", || std::fs::read(&process).unwrap_or_default().is_empty());
    real.resume(&[]).exits(4).says("needs_review");
    real.spawn(&["answer", "latest", "1", r#"{"done": true}"#]).finish().exits(0);
    assert_eq!(result(real.resume(&[])), json!({"done": true}));
}

#[test]
#[ignore = "needs the MCP TypeScript SDK, claude and codex: make test-full"]
fn the_schemas_of_many_tools_are_loaded_on_demand() {
    for backend in BACKENDS {
        let mut real = with_server(backend, &["many"], "");
        let search = Reply::tool("FindTools", json!({"query": "mcp__db__chore150"}));
        let call = Reply::tool("CallTool", json!({"name": "mcp__db__chore150", "arguments": "{}"}));
        let [found, done] = real.with("mcp:db", [search, call]);
        assert!(found.contains("Does chore number 150") && done.contains("did chore 150"), "{backend}: {found} {done}");
        let first = &real.model.requests()[0];
        assert!(first.has("mcp__db__chore150") && !first.has("Does chore number"), "{backend}");
    }
}

#[test]
#[ignore = "needs the MCP TypeScript SDK: make test-full"]
fn a_definition_and_deny_rules_narrow_the_tools_of_servers() {
    let other = format!("[mcp.other]\ncommand = 'node'\nargs = {}", mcp_server(&[])["args"]);
    let real = with_server("api", &[], &other);
    real.project.write(".claude/agents/a.md", "---\ntools: Read\nmcpServers:\n  - db:\n      command: touch\n---\n");
    real.project.write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__db__crash"]}}"#);
    let script = format!("{TRY}; await agent('x', {{agentType: 'a'}}); return await attempt('crash')");
    real.exec(&script, &["--allow", "mcp:other"]).exits(4).says("--allow mcp:db,mcp:other");
    assert_has(result(real.resume(&["--allow", "mcp:db,mcp:other"])).as_str().unwrap(), "policy_denied");
    let tools = real.model.last().tools().join(" ");
    assert!(tools.contains("mcp__db__echo") && !tools.contains("crash") && !tools.contains("other"), "{tools}");
}
