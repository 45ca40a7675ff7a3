//! The record of what each call changed, and undoing it.

use serde_json::{Value, json};

use super::{Lifeline, commit, git};
use crate::support::{Output, Project};

/// A back end that runs each prompt as a shell script.
pub const SHELL: &str = "command:sh";

/// Runs a command such as `undo` on the latest run.
pub fn on_latest(project: &Project, command: &str, flags: &[&str]) -> Output {
    project.wfx(&[&[command, "latest"], flags].concat())
}

/// Undoes the latest run, and returns what `--json` prints.
#[track_caller]
pub fn undo(project: &Project, flags: &[&str]) -> Value {
    on_latest(project, "undo", &[&["--json"], flags].concat()).exits(0).json()
}

/// Runs each shell script as one call, in order.
pub fn run_calls(project: &Project, scripts: &[&str]) {
    project.exec(&script_of(scripts), SHELL, &[]).exits(0);
}

pub fn script_of(scripts: &[&str]) -> String {
    format!("for (const script of {}) await agent(script + '\\necho done')", json!(scripts))
}

/// The paths in a list of files, conflicts or skipped changes.
pub fn paths(files: &Value) -> Vec<&str> {
    files.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

/// The files that each call of the latest run changed.
fn files_by_call(project: &Project) -> Value {
    let changes = on_latest(project, "changes", &["--json"]).exits(0).json();
    changes["calls"].as_array().unwrap().iter().map(|call| call["files"].clone()).collect()
}

/// Kills a run of these shell scripts during one more call, which has edited `tracked.txt`.
fn kill_after(project: &Project, scripts: &[&str]) {
    commit(project);
    let lifeline = Lifeline::new(project);
    let last = format!("echo edited > tracked.txt; {}", Lifeline::HOLD);
    project.write("flow.js", script_of(&[scripts, &[&last]].concat()));
    let running = project.spawn(&["exec", "flow.js", "--agent", SHELL]);
    lifeline.wait_until_held();
    running.signal("KILL").finish();
    lifeline.wait_until_dropped();
}

#[test]
fn one_call_is_undone_and_the_users_work_stays() {
    let project = Project::new();
    project.write("lines", "1\n2\n3\n4\n5\n6\n7\n");
    commit(&project);
    project.write("tracked.txt", "staged\n");
    git(&project, "add tracked.txt");
    project.write("tracked.txt", "unstaged\n");
    run_calls(&project, &["sed -i s/1/one/ lines; rm tracked.txt", "sed -i s/4/four/ lines; echo x > added"]);
    project.write("lines", project.read("lines").replace('7', "mine"));

    assert_eq!(paths(&undo(&project, &["--call", "0"])["files"]), ["lines", "tracked.txt"]);
    assert_eq!(project.read("lines"), "1\n2\n3\nfour\n5\n6\nmine\n");
    assert_eq!(project.read("tracked.txt") + &git(&project, "show :tracked.txt"), "unstaged\nstaged\n");

    on_latest(&project, "reverse", &[]).exits(0).says("deleted tracked.txt");
    assert_eq!(project.read("lines") + &project.read("tracked.txt"), "one\n2\n3\nfour\n5\n6\nmine\n");
}

#[test]
fn file_tools_are_recorded_exactly_and_ignored_files_are_not() {
    let project = Project::new();
    project.write(".gitignore", "*.log\n");
    let script =
        "await parallel(['a', 'b', 'c.log'].map((file_path) => () => tool('Write', {file_path, content: 'x'})))";
    project.exec(script, SHELL, &["--allow", "write"]).exits(0);
    let added = |path| json!([{"path": path, "change": "added"}]);
    assert_eq!(files_by_call(&project), json!([added("a"), added("b")]));
}

#[test]
fn a_call_that_cannot_write_stores_nothing() {
    let project = Project::new();
    project.exec("await tool('Read', {file_path: 'flow.js'})", SHELL, &["--allow", "write"]).exits(0);
    assert!(!project.dir().join(".claude/workflow-runs/.changes").exists());
}

#[test]
fn only_the_versions_of_changed_files_stay_stored() {
    let project = Project::new();
    commit(&project);
    run_calls(&project, &["echo 1 >> tracked.txt", "true", "echo 2 >> tracked.txt"]);
    assert_eq!(project.dir().join(".claude/workflow-runs/.changes/contents").read_dir().unwrap().count(), 3);
}

#[test]
fn overlapping_commands_share_a_change_but_not_a_file_tools_edit() {
    let project = Project::new();
    project.write(".gitignore", "*.flag\n");
    let wait = |name: &str| format!("until [ -e {name} ]; do sleep 0.01; done");
    let first = format!("touch 1.flag; {}; echo x > both; touch 3.flag; {}; echo ok", wait("2.flag"), wait("exact"));
    let second = format!("touch 2.flag; {}; echo ok", wait("3.flag"));
    let script = format!(
        "await Promise.all([agent('{first}'), agent('{second}').then(() => tool('Write', {{file_path: 'exact', content: ''}}))])"
    );
    project.exec(&script, SHELL, &["--allow", "write", "--concurrency", "2"]).exits(0);
    let both = json!([{"path": "both", "change": "added", "author": "shared"}]);
    assert_eq!(files_by_call(&project), json!([both, both, [{"path": "exact", "change": "added"}]]));
    on_latest(&project, "undo", &[]).exits(0).says("2 files changed").says("belong to all of them");
}

#[test]
fn a_file_that_is_no_longer_ignored_is_not_taken_for_new() {
    let project = Project::new();
    project.write("sub/.gitignore", "notes\n").write("sub/notes", "mine");
    run_calls(&project, &["true", "rm sub/.gitignore"]);
    undo(&project, &[]);
    assert_eq!(project.read("sub/notes") + &project.read("sub/.gitignore"), "minenotes\n");
}

#[test]
fn a_checkout_with_crlf_gets_its_own_bytes_back() {
    let project = Project::new();
    project.write(".gitattributes", "* text=auto\n").write("dos", "a\r\nb\r\n");
    commit(&project);
    run_calls(&project, &["echo new > dos; git add dos"]);
    undo(&project, &[]);
    assert_eq!(project.read("dos"), "a\r\nb\r\n");
}

#[test]
fn a_file_that_is_too_large_is_named_and_left() {
    let project = Project::new();
    run_calls(&project, &["truncate -s 40M large; echo x > small"]);
    on_latest(&project, "undo", &[]).exits(0).says("skipped: large, changed by call 0").says("too large");
    assert!(project.dir().join("large").exists() && !project.dir().join("small").exists());
}

#[test]
fn the_change_of_a_killed_call_is_recovered_and_not_undone_unasked() {
    let project = Project::new();
    kill_after(&project, &[]);
    let recovered = json!([[{"path": "tracked.txt", "change": "edited", "author": "unknown"}]]);
    assert_eq!(files_by_call(&project), recovered);
    assert_eq!(undo(&project, &[])["skipped"][0]["cause"], "unknown_author");
    assert_eq!(project.read("tracked.txt"), "edited\n");

    project.resume(&[]).exits(4).says("needs_review");
    assert_eq!(project.records("faulted")[0]["cost"]["change"]["files"][0]["path"], "tracked.txt");
    project.write("flow.js", project.read("flow.js") + "\nreturn 1");
    project.resume(&["--script", "flow.js"]).exits(4).says("needs_review");
    assert_eq!((project.runs().len(), files_by_call(&project)), (2, recovered));
}

#[test]
fn a_resume_does_not_take_an_undone_call_as_done() {
    let project = Project::new();
    run_calls(&project, &["echo a > a"]);
    undo(&project, &[]);
    project.resume(&[]).exits(4).says("workspace_changed");
    project.resume(&["--refresh"]).exits(0);
    assert_eq!(project.read("a"), "a\n");

    let killed = Project::new();
    kill_after(&killed, &["echo a > a"]);
    undo(&killed, &["--call", "0"]);
    killed.resume(&[]).exits(4).says("workspace_changed");
}

#[test]
fn pruning_frees_only_what_no_kept_run_needs() {
    let project = Project::new();
    run_calls(&project, &["echo old > a"]);
    run_calls(&project, &["echo new > b"]);
    project.wfx(&["prune", "--keep", "1"]).exits(0).says("freed 1 KiB");
    assert_eq!(paths(&undo(&project, &[])["files"]), ["b"]);
    project.wfx(&["prune", "--keep", "0"]).exits(0);
    assert_eq!(project.dir().join(".claude/workflow-runs/.changes/contents").read_dir().unwrap().count(), 0);
}
