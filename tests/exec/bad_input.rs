//! Bad input gets a clear error, and either no run or a whole journal.

use serde_json::json;

use super::{ECHO, fed, shell};
use crate::support::Project;

#[test]
fn a_script_that_cannot_be_loaded_makes_no_run() {
    let project = Project::new();
    project.write("binary.js", [0xff, 0xfe, 0]).write("folder/x", "");
    for (file, words) in [("absent.js", "absent.js"), ("./binary.js", "UTF-8"), ("./folder", "cannot read ./folder")] {
        let run = project.wfx(&["exec", file, "--agent", ECHO, "--json"]).exits(2).json();
        assert!(run["run_id"].is_null() && run["error"].as_str().unwrap().contains(words), "{run}");
    }
    project.exec("await agent('a')\nconst = 1", ECHO, &[]).exits(2).says("flow.js:2:7").says("2 | const = 1");
    project.exec("import fs from 'fs'", ECHO, &[]).exits(2).says("flow.js:1:1");
    project.exec("export const meta = { name: args }", ECHO, &[]).exits(2).says("literal");
    assert!(project.runs().is_empty());
}

#[test]
fn bad_args_and_flags_are_refused_with_the_fix() {
    let project = Project::new();
    project.write("args.json", "{\n\"a\": 1,\n}").write("deep.json", "[".repeat(1_000_000) + &"]".repeat(1_000_000));
    let cases: [(&[&str], &str); 9] = [
        (&["--args", "plain words"], "--args-text"),
        (&["--args-file", "args.json"], "line 3"),
        (&["--args-file", "absent.json"], "cannot read absent.json"),
        (&["--args-file", "deep.json"], "nested too deeply"),
        (&["--arg", "novalue"], "KEY=VALUE"),
        (&["--arg", "a=1", "--arg", "a=2"], "twice"),
        (&["--args", "1", "--args-text", "x"], "cannot be used with"),
        (&["--allow", "root"], "write, shell, net, git"),
        (&["--concurrency", "0"], "--concurrency"),
    ];
    for (flags, words) in cases {
        project.exec("await agent('a')", ECHO, flags).exits(2).says(words);
    }
    assert!(project.runs().is_empty());
}

#[test]
fn bad_settings_name_their_file() {
    Project::new()
        .settings("concurency = 2")
        .exec("return", ECHO, &[])
        .exits(2)
        .says("settings.toml")
        .says("concurency");
}

#[test]
fn an_empty_script_does_not_pass_for_success() {
    fed(&Project::new(), &["exec", "-", "--agent", ECHO], "\n").exits(2).says("is empty");
}

#[test]
fn a_runs_folder_that_cannot_be_made_is_reported_before_any_call() {
    let project = Project::new();
    project.write("taken", "").exec("await agent('a')", "command:touch ran", &["--runs-dir", "taken/runs"]).exits(1);
    assert!(!project.dir().join("ran").exists());
}

#[test]
fn a_full_disk_leaves_a_whole_journal_and_no_call_that_it_does_not_record() {
    let project = Project::new();
    // The first run stores the runtime, which would not fit.
    project.exec("return", ECHO, &[]).exits(0);
    project.write("flow.js", "for (let i = 0; i < 20; i++) await agent(`${i}`.padEnd(2000), { retrySafe: true })");
    let full = shell(&project, r#"ulimit -f 32; exec "$WFX" exec flow.js --json --agent 'command:echo >> calls; cat'"#);
    full.exits(1).says("journal.jsonl").says("wfx resume");

    let journal = project.read(project.runs()[1].join("journal.jsonl"));
    let (made, settled) = (project.read("calls").len(), project.records("settled").len());
    assert!(journal.ends_with('\n') && settled > 0 && made <= project.records("started").len());
    project.wfx(&["replay", "latest"]).exits(4);
    let calls = project.resume(&[]).exits(0).json()["calls"].take();
    assert_eq!(calls, json!({ "total": 20, "live": 20 - settled, "reused": settled, "failed": 0 }));
}
