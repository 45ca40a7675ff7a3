//! The front ends against other people's clients, and the example host.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::{GATED, statuses};
use crate::support::model::{Model, Reply};
use crate::support::{Project, Running, outside_programs, wait_for};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Another program, with the bare environment that wfx gets, and with wfx and `programs` first on its PATH.
fn program(project: &Project, name: &str, programs: Option<&Path>) -> Command {
    let wfx = project.command(&[]);
    let first = Path::new(wfx.get_program()).parent().into_iter().chain(programs);
    let path = first.map(|dir| format!("{}:", dir.display())).collect::<String>() + &std::env::var("PATH").unwrap();
    let mut command = Command::new(name);
    command.env_clear().envs(wfx.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("PATH", path);
    let (null, piped) = (std::process::Stdio::null, std::process::Stdio::piped);
    command.current_dir(project.dir()).stdin(null()).stdout(piped()).stderr(piped());
    command
}

#[test]
#[ignore = "needs the MCP TypeScript SDK: make test-full"]
fn outside_the_official_sdk_drives_every_action() {
    let (driver, tools) = (in_repository("tests/outside/assist.mjs"), outside_programs().join("../.."));
    for (client, protocol) in [("sdk", "2025-11-25"), ("client", "2026-07-28")] {
        let project = Project::new();
        let mut node = program(&project, "node", None);
        Running::of(node.arg(&driver).arg(&tools).args([client, GATED])).finish().exits(0).says(protocol);
    }
}

#[test]
#[ignore = "needs claude: make test-full"]
fn outside_claude_starts_a_workflow_and_reads_its_result_after_a_restart() {
    let project = Project::new();
    let gate = project.dir().join("go");
    let model = Model::start(move |request| match request.results().as_slice() {
        // The workflow's own agent, which is another claude.
        _ if !request.has("mcp__wfx__") => {
            wait_for("the first assistant to quit", || gate.exists());
            Reply::text(if request.has("Count the boats") { "417 boats" } else { "no prompt" })
        }
        [] => Reply::tool("ToolSearch", json!({ "query": "select:mcp__wfx__run,mcp__wfx__wait" })),
        [_] if request.has("Fetch the result") => Reply::tool("mcp__wfx__wait", json!({ "runId": "latest" })),
        [_] => Reply::tool("mcp__wfx__run", json!({ "script": "return agent(args[0])", "args": ["Count the boats"] })),
        [.., reply] => Reply::text(format!("wfx said: {reply}")),
    });
    let programs = outside_programs();
    let claude = |args: &[&str]| {
        let mut claude = program(&project, "claude", Some(&programs));
        claude.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("CLAUDE_CODE_MAX_RETRIES", "0");
        Running::of(model.serve(claude.args(args))).finish().exits(0)
    };
    let ask = |prompt| claude(&["-p", prompt, "--permission-mode", "dontAsk", "--allowedTools", "mcp__wfx"]);
    claude(&["mcp", "add", "wfx", "--", "wfx", "mcp"]);
    ask("Start a workflow.").says("runId");
    assert_eq!(statuses(&project), ["running"]);
    project.write("go", "");
    ask("Fetch the result.").says("417 boats");
}

#[test]
#[ignore = "needs Python 3.10: make test-full"]
fn outside_the_example_host_runs_kills_and_resumes_a_workflow() {
    let project = Project::new();
    project
        .write("flow.js", "return [await agent('a'), ...await parallel(['b', 'c', 'd'].map((it) => () => agent(it)))]");
    let host = |args: &[&str]| {
        let mut python = program(&project, "python3", None);
        Running::of(python.arg(in_repository("docs/examples/host.py")).arg("flow.js").args(args)).finish().exits(0)
    };
    let killed = host(&["--kill-after", "2"]);
    assert_eq!((killed.json()["status"].as_str(), killed.stderr.as_str()), (Some("killed"), "agent: a\nagent: b\n"));
    let resumed = host(&[]);
    let result: Value = json!(["A", "B", "C", "D"]);
    assert_eq!((&resumed.json()["returnValue"], resumed.stderr.as_str()), (&result, "agent: c\nagent: d\n"));
    assert_eq!(statuses(&project), ["completed", "stopped"]);
}
