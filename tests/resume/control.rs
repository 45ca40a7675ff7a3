//! Runs that another process holds, and old runs: `--detach`, `watch`, `stop`, `prune` and `diff`.

use serde_json::json;

use super::*;

const SLOW: &str = "await agent('first'); return agent('hang', { retrySafe: true })";

#[test]
fn a_detached_run_can_be_watched_stopped_and_resumed() {
    let project = project(HANG);
    let detached = project.write("flow.js", SLOW).wfx(&["exec", "flow.js", "--agent", AGENT, "--detach"]).exits(0);
    let id = detached.stdout.trim();
    wait_for("the call that hangs", || project.read("calls.log").contains("hang"));
    let watcher = project.spawn(&["watch", id]);
    assert_eq!(project.wfx(&["stop", id, "--json"]).exits(0).json()["status"], "stopped");
    watcher.finish().exits(130);

    assert_eq!(project.wfx(&["resume", id, "--detach"]).exits(0).stdout.trim(), id);
    let watcher = project.spawn(&["watch", id]);
    project.write("go", "");
    assert_eq!(watcher.finish().exits(0).stdout, "hang\n");
    project.wfx(&["stop", id]).exits(0).says("completed");
}

#[test]
fn a_detached_run_gets_its_args_as_they_were_given() {
    let project = Project::new();
    project.exec("return args", "simulate", &["--args-text", "--detach", "--detach"]).exits(0);
    assert_eq!(project.wfx(&["watch"]).exits(0).stdout, "--detach\n");
}

#[test]
fn a_second_writer_is_refused_and_changes_nothing() {
    let project = project(HANG);
    let running = hanging(&project, SLOW, &[]);
    let before = files(&project.dir());
    project.resume(&[]).exits(2).says("wfx stop");
    project.wfx(&["answer", "latest", "1", "x"]).exits(2).says("wfx stop");
    project.wfx(&["replay", "latest"]).exits(4);
    assert!(files(&project.dir()) == before);
    project.write("go", "");
    running.finish().exits(0);
}

#[test]
fn an_edit_stops_the_live_run_but_only_if_it_loads() {
    let project = project(HANG);
    let running = hanging(&project, SLOW, &[]);
    asked(&project);
    resume_edited(&project, "return (", &[]).exits(2);
    assert_eq!(project.wfx(&["status", "--json"]).json()["status"], "running");
    assert_eq!(resume_edited(&project, &SLOW.replace("hang", "quick"), &[]).exits(0).json()["result"], "quick");
    running.finish().exits(130);
    assert_eq!(asked(&project), ["quick"]);
}

#[test]
fn prune_deletes_only_ones_own_old_finished_runs() {
    let (project, stranger) = (Project::new(), Project::new());
    stranger.exec("return 0", "simulate", &[]).exits(0);
    copy_run(&latest(&stranger), &project, place_of(&latest(&stranger)));
    project.write(".claude/workflow-runs/another-tool/journal.jsonl", "{}\n");
    project.exec("return agent('a')", "simulate", &["--max-calls", "0"]).exits(4);
    let runs: Vec<_> =
        ["return 1", "throw 2", "return 3"].map(|script| project.exec(script, "simulate", &[]).json()).into();

    assert_eq!(project.wfx(&["prune", "--json"]).exits(0).json()["deleted"], json!([]));
    let deleted = project.wfx(&["prune", "--keep", "1", "--json"]).exits(0).json();
    assert_eq!(deleted["deleted"], json!([id(&runs[1]), id(&runs[0])]));
    project.wfx(&["prune", "--keep", "0"]).exits(0).says("deleted 1 finished run");
    assert_eq!(project.runs().len(), 3);
}

#[test]
fn the_keep_setting_spares_an_old_run_that_has_just_finished() {
    let project = Project::new();
    let old = project.settings("keep = 1").exec("return agent('a')", "simulate", &["--max-calls", "0"]).exits(4).json();
    project.exec("return 1", "simulate", &[]).exits(0);
    project.wfx(&["resume", id(&old), "--max-calls", "1"]).exits(0);
    assert!(matches!(&project.runs()[..], [only] if only.ends_with(id(&old))));
}

#[test]
fn diff_shows_what_changed_between_two_runs() {
    let project = project("dice) p=$(grep -c dice calls.log) ;;");
    let script =
        "await agent('same'); await agent('old words', { label: 'task' }); await agent('gone'); return agent('dice')";
    let a = project.exec(script, AGENT, &[]).exits(0).json();
    let b = resume_edited(&project, &script.replace("old words", "new words").replace("gone", "come"), &[]).json();

    let diff = project.wfx(&["diff", id(&a), id(&b), "--json"]).exits(0).json();
    let changes = diff["changes"].as_array().unwrap().iter().map(|it| json!([it["change"], it["title"]]));
    let expected = json!([["request", "task"], ["answer", "dice"], ["removed", "gone"], ["added", "come"]]);
    assert_eq!(changes.collect::<Value>(), expected);
    assert_eq!((&diff["same_calls"], &diff["same_result"]), (&json!(1), &json!(false)));
    project.wfx(&["diff", id(&a), "latest"]).exits(0).says("-old words").says("+new words").says("only in b: come");
    project.wfx(&["export", id(&a), "-o", "a.wfx"]).exits(0);
    project.wfx(&["diff", "a.wfx", id(&a)]).exits(0).says("4 calls alike, 0 not; the result is the same");
}

#[test]
fn diff_tells_two_failures_apart() {
    let project = Project::new();
    let [a, b] =
        ["one", "two"].map(|why| project.exec("throw new Error(args)", "simulate", &["--args-text", why]).json());
    project.wfx(&["diff", id(&a), id(&b)]).exits(0).says("Error: two").says("the result is different");
}
