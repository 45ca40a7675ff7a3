//! Saying what is missing before anything is paid for, and failing a call that cannot do its job.

use serde_json::json;

use super::real::assert_has;
use super::{Rig, result};
use crate::support::Project;
use crate::support::model::Reply;
use crate::support::{Output, Running};

const NEEDY: &str = "const FIXER = { allowedTools: ['Read', 'Edit'] }
    await agent('first')
    if (args) await agent('x', { agentType: 'nobody' })
    if (args) await agent('x', FIXER)
    if (args) await tool('Bash', { command: `git commit -m ${args}` })
    if (args) await tool('mcp__db__query')
    if (args) await agent('x', { agentType: 'searcher' })";

fn needy() -> Rig {
    let rig = Rig::new([Reply::text("ok")]);
    rig.project.write(".mcp.json", r#"{"mcpServers": {"db": {"command": "false"}}}"#).write("flow.js", NEEDY);
    rig.project.write(".claude/agents/searcher.md", "---\ntools: WebSearch\n---\n");
    rig
}

fn ask_for(grant: &str) -> Reply {
    Reply::tool("RequestGrant", json!({"grant": grant, "reason": "I need a browser"}))
}

/// Runs the command that follows "To go on" in a shell, as a user who pastes it would.
#[track_caller]
fn paste(rig: &Rig, suspended: Output) -> Output {
    let suspended = suspended.exits(4);
    let line = suspended.stderr.lines().find_map(|line| line.trim().strip_prefix("To go on: ")).unwrap();
    let wfx = rig.project.command(&[]);
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", &format!("wfx() {{ '{}' \"$@\"; }}; {line} --json", wfx.get_program().display())]);
    shell.env_clear().envs(wfx.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(rig.project.dir()).stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    Running::of(rig.model.serve(&mut shell)).finish()
}

#[test]
fn check_and_the_start_of_a_run_name_what_is_missing_with_its_flag() {
    let rig = needy();
    let run = rig.exec(NEEDY, &[]).exits(0).stderr;
    let before_the_first_call = run.split("[0] first").next().unwrap();
    let config = rig.project.dir().join(".mcp.json");
    for said in [before_the_first_call, &rig.project.wfx(&["check", "flow.js"]).exits(0).stdout] {
        assert_has(said, "flow.js:1 needs --allow write");
        assert_has(said, "flow.js:3: unknown agentType 'nobody'");
        assert_has(said, "flow.js:5 needs --allow git");
        assert_has(said, "flow.js:6 needs --allow mcp:db");
        assert_has(said, "flow.js:7 has an agent type whose tools need --allow net");
        assert_has(said, &format!("--allow write,net,git,mcp:db --mcp-config {}", config.display()));
    }
    let granted = ["check", "flow.js", "--json", "--allow", "write,git,net,mcp:db", "--mcp-config", ".mcp.json"];
    let needs = rig.project.wfx(&granted).exits(0).json()[0]["needs"].to_string();
    assert!(needs.contains("nobody") && !needs.contains("--allow"), "{needs}");
}

#[test]
fn a_server_that_only_the_project_defines_is_not_started_on_the_projects_word() {
    let rig = needy();
    rig.exec(NEEDY, &["--allow", "mcp:db"]).exits(2).says("only the project defines it").says("--mcp-config");
    rig.exec(NEEDY, &["--allow", "mcp:other"]).exits(2).says("[mcp.other]");
}

#[test]
fn an_agent_that_needs_what_no_grant_can_give_fails_its_call_with_its_reason() {
    for (grant, options) in [("other", "{}"), ("browser", "{}"), ("write", "{}"), ("shell", "{tools: ['Read']}")] {
        let rig = Rig::new([ask_for(grant), Reply::text("no findings")]);
        let output = rig.exec(&format!("return await agent('review', {options})"), &["--allow", "write"]).exits(3);
        assert_eq!(output.says("I need a browser").json()["result"], json!(null));
        assert_eq!(rig.model.requests().len(), 1);
    }
}

#[test]
fn the_command_to_go_on_works_when_pasted() {
    let rig = Rig::new([ask_for("github"), ask_for("secrets"), Reply::text("ok")]);
    rig.project.write("my work/.keep", "");
    let script =
        "await parallel([() => tool('Write', {file_path: 'made', content: ''}), () => tool('WebFetch', {}).catch(log)])
                  return await agent('x')";
    let output = rig.exec(script, &["--allow", "git", "--workspace", "my work", "--runs-dir", "../my runs"]);
    let output = paste(&rig, paste(&rig, paste(&rig, output.says("--allow write,net,git"))));
    assert_eq!(result(output.says("grants read, write, net, git, github, secrets")), "ok");
    assert!(rig.project.dir().join("my work/made").exists());
}

#[test]
fn the_command_to_go_on_names_the_file_that_defines_a_server() {
    let rig = needy();
    let output = paste(&rig, rig.exec("return await tool('mcp__db__query').catch((error) => error.message)", &[]));
    assert_has(result(output).as_str().unwrap(), "the MCP server `db` cannot be used: it exited with code 1");
}

#[test]
fn a_merge_of_a_worktree_that_is_not_a_literal_only_needs_its_grant() {
    let project = Project::new();
    project.write("flow.js", "return await tool('Merge', { worktree: args.name })");
    let output = project.wfx(&["check", "flow.js"]).exits(0).says("needs --allow write");
    assert!(!output.stdout.contains("takes the name"), "{}", output.stdout);
}
