//! What a CI job needs: named settings, a shared key, and a report from a run that fails.

use serde_json::json;

use super::ECHO;
use crate::support::{Output, Project, Running};

const KEY: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

fn with_key(project: &Project, key: &str, args: &[&str]) -> Output {
    Running::of(project.command(args).env("WFX_SIGNING_KEY", key)).finish()
}

#[test]
fn named_settings_take_the_place_of_the_usual_ones() {
    let project = Project::new();
    project.settings("unknown = 1").write("ci.toml", "\u{feff}agent = 'command:cat'\r\nmax_calls = 1\r\n");
    project.write("flow.js", "await agent('a'); await agent('b')");
    project.wfx(&["exec", "flow.js", "--settings", "ci.toml"]).exits(4).says("--settings ci.toml");
    project.wfx(&["models", "--settings", "ci.toml"]).exits(0).says("work/ci.toml");
    project.wfx(&["list", "--settings", "absent.toml"]).exits(2).says("absent.toml");
}

#[test]
fn no_step_can_change_the_named_settings() {
    let project = Project::new();
    project.write("ci.toml", "keep = 9");
    let script = "await tool('Write', { file_path: 'ci.toml', content: '' })";
    project.exec(script, "none", &["--settings", "ci.toml", "--allow", "write"]).exits(1).says("ci.toml");
    assert_eq!(project.read("ci.toml"), "keep = 9");
}

#[test]
fn jobs_with_one_key_share_their_runs_and_another_key_is_pointed_out() {
    let project = Project::new();
    project.write("flow.js", "return agent('p')");
    let exec = ["exec", "flow.js", "--agent", "simulate", "--incremental", "--json"];
    with_key(&project, KEY, &exec).exits(0);
    let again = with_key(&project, &format!("{KEY}\n"), &exec).exits(0);
    assert!(again.json()["calls"]["reused"] == 1 && !again.stderr.contains("another key"));
    assert!(!project.home().join(".local/share/wfx/signing.key").exists());

    let signer = with_key(&project, KEY, &["key"]).exits(0).stdout;
    project.wfx(&["status"]).exits(2).says("is signed by another key");
    let other = with_key(&project, "", &exec).exits(0).says("is signed by another key").says(signer.trim());
    assert_eq!(other.json()["calls"]["reused"], 0);
}

#[test]
fn the_key_is_a_secret() {
    let project = Project::new();
    project.write("flow.js", "return [await agent('p'), await tool('Read', { file_path: 'leak' })]").write("leak", KEY);
    let run = with_key(&project, KEY, &["exec", "flow.js", "--agent", "command:echo ${WFX_SIGNING_KEY-unset}"]);
    assert_eq!(run.exits(0).json(), json!(["unset", "[redacted]"]));
    assert!(!project.read(project.runs()[0].join("journal.jsonl")).contains(KEY));
    assert!(!with_key(&project, &KEY[1..], &["key"]).exits(2).says("64 hex digits").stderr.contains(&KEY[1..]));
}

#[test]
fn a_thrown_error_with_a_result_prints_it_and_fails() {
    let project = Project::new();
    let script = "throw Object.assign(new Error('3 blockers'), { result: await agent('# Report') })";
    let summary = project.exec(script, ECHO, &[]).exits(1).json();
    assert_eq!((&summary["status"], &summary["result"]), (&json!("failed"), &json!("# Report")));
    assert_eq!(project.wfx(&["exec", "flow.js", "--agent", ECHO]).exits(1).says("3 blockers").stdout, "# Report\n");
    project.wfx(&["replay", "--all"]).exits(0);
    let unwritable = project.exec("throw Object.assign(new Error('x'), { result: 1n })", ECHO, &[]).exits(1);
    assert_eq!(unwritable.says("cannot be written as JSON").json()["result"], json!(null));
}

#[test]
fn a_resume_asks_for_the_settings_that_the_run_named() {
    let project = Project::new();
    project.write("job.toml", "max_calls = 1");
    project.exec("await agent('a'); return agent('b')", ECHO, &["--settings", "job.toml"]).exits(4);
    project.resume(&["--max-calls", "2"]).exits(2).says("job.toml; name them again with --settings");
    assert_eq!(project.resume(&["--max-calls", "2", "--settings", "job.toml"]).exits(0).json()["result"], "b");
}
