//! `check`, `list`, `status` and `completions`.

use serde_json::json;

use super::ECHO;
use crate::support::Project;

#[test]
fn check_reports_every_file_and_runs_none() {
    let project = Project::new();
    project.write("good.js", "while (true) {}").write("lint.js", "\nMath.random()").write("bad.js", "return (");
    project.wfx(&["check", "good.js", "lint.js"]).exits(0).says("good.js: ok").says("lint.js:2:1").says("1 warning");
    let reports = project.wfx(&["check", "bad.js", "absent.js", "good.js", "--json"]).exits(2).json();
    assert_eq!([0, 1, 2].map(|i| reports[i]["errors"].as_array().unwrap().len()), [1, 1, 0]);
    assert_eq!(reports[0]["errors"][0]["position"]["line"], 1);
    assert!(project.runs().is_empty());
}

#[test]
fn list_shows_the_newest_fifty_runs_or_all() {
    let project = Project::new();
    assert_eq!(project.wfx(&["list", "--json"]).exits(0).json(), json!([]));
    (0..51).for_each(|i| _ = project.exec(&format!("return {i}"), "simulate", &[]).exits(0));
    let newest = project.wfx(&["list", "--json"]).json();
    assert_eq!([&newest[0]["result"], &newest[49]["result"], &newest[50]], [&json!(50), &json!(1), &json!(null)]);
    assert_eq!(project.wfx(&["list", "--all"]).stdout.matches("completed (simulated)").count(), 51);
}

#[test]
fn status_finds_a_run_by_id_prefix_path_or_as_the_latest() {
    let project = Project::new();
    project.wfx(&["status"]).exits(2).says("no runs");
    let id = project.exec("return", ECHO, &[]).json()["run_id"].as_str().unwrap().to_owned();
    for name in [&id, &id[..8], "latest", project.runs()[0].to_str().unwrap()] {
        assert_eq!(project.wfx(&["status", name, "--json"]).exits(0).json()["run_id"], id);
    }
    project.exec("return", ECHO, &[]);
    project.wfx(&["status", &id[..2]]).exits(2).says("more of the id");
    project.wfx(&["status", "zzz"]).exits(2).says("wfx list");
}

#[test]
fn status_shows_phases_calls_and_one_calls_prompt_attempts_and_answer() {
    let project = Project::new();
    let script = "phase('Ask'); await agent('the question', { label: 'ask' }); return 'the end'";
    project
        .exec(script, "command:[ $WFX_ATTEMPT = 2 ] && echo the reply || { echo hiccup >&2; exit 1; }", &[])
        .exits(0);
    project.wfx(&["status"]).exits(0).says("flow: completed").says("Ask").says("ask").says("the end");
    for name in ["ask", "0"] {
        project.wfx(&["status", "--call", name]).exits(0).says("the question").says("hiccup").says("the reply");
    }
    let call = project.wfx(&["status", "--call", "ask", "--json"]).json();
    assert_eq!([&call["answer"], &call["phase"], &call["tries"]], [&json!("the reply"), &json!("Ask"), &json!(2)]);
    project.wfx(&["status", "--call", "other"]).exits(2).says("no call");
}

#[test]
fn one_huge_name_does_not_pad_every_row() {
    let project = Project::new();
    let script =
        "await parallel([...Array(50).keys()].map((n) => () => agent('a', { phase: `${n || 'x'.repeat(1e5)}` })))";
    project.exec(script, "simulate", &[]).exits(0);
    assert!(project.wfx(&["status"]).exits(0).stdout.len() < 200_000);
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        Project::new().wfx(&["completions", shell]).exits(0).says("resume").says("max-calls");
    }
}
