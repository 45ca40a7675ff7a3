//! The record of what each call changed, and undoing it.

use serde_json::{Value, json};
use wfx_core::{Author, CallId, Change, RunId, Seq};
use wfx_engine::agents::{Cause, Config, History, Plan, Workspace};

use super::{Lifeline, commit, git};
use crate::support::Project;

/// A back end that runs each prompt as a shell script.
pub const SHELL: &str = "command:sh";

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

pub fn workspace_at(dir: std::path::PathBuf) -> Workspace {
    Workspace::new(&Config { protected: vec![dir.join(".claude/workflow-runs")], workspace: dir, ..Config::default() })
}

pub fn workspace(project: &Project) -> Workspace {
    workspace_at(project.dir())
}

fn latest_run(project: &Project) -> RunId {
    project.runs().pop().unwrap().file_name().unwrap().to_str().unwrap().parse().unwrap()
}

/// The changes in the latest run's journal.
pub fn history(project: &Project) -> History {
    let journal = project.read(project.runs().pop().unwrap().join("journal.jsonl"));
    let records = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let change_of = |mut record: Value| {
        let change: Change = serde_json::from_value(record.pointer_mut("/cost/change")?.take()).unwrap();
        Some((Seq(record["seq"].as_u64()? as u32), change))
    };
    let mut changes: Vec<_> = records.filter_map(change_of).collect();
    changes.sort_by_key(|(call, _)| *call);
    History { run: latest_run(project), changes, selected: None }
}

pub fn undo(project: &Project, history: History) -> Plan {
    block_on(workspace(project).undo(history, false)).unwrap()
}

/// Runs each shell script as one call, in order.
pub fn run_calls(project: &Project, scripts: &[&str]) {
    let script = format!("for (const script of {}) await agent(script + '\\necho done')", json!(scripts));
    project.exec(&script, SHELL, &[]).exits(0);
}

fn paths(change: &Change) -> Vec<String> {
    change.files.iter().map(|file| file.path.to_string()).collect()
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

    assert_eq!(undo(&project, history(&project).only([Seq(0)])).files.len(), 2);
    assert_eq!(project.read("lines"), "1\n2\n3\nfour\n5\n6\nmine\n");
    assert_eq!(project.read("tracked.txt") + &git(&project, "show :tracked.txt"), "unstaged\nstaged\n");

    let operation = block_on(workspace(&project).operations(latest_run(&project))).unwrap().remove(0);
    block_on(workspace(&project).reverse(operation, false)).unwrap();
    assert_eq!(project.read("lines") + &project.read("tracked.txt"), "one\n2\n3\nfour\n5\n6\nmine\n");
}

#[test]
fn file_tools_are_recorded_exactly_and_ignored_files_are_not() {
    let project = Project::new();
    project.write(".gitignore", "*.log\n");
    let script =
        "await parallel(['a', 'b', 'c.log'].map((file_path) => () => tool('Write', {file_path, content: 'x'})))";
    project.exec(script, SHELL, &["--allow", "write"]).exits(0);
    let recorded: Vec<_> = history(&project).changes.iter().map(|(_, change)| paths(change)).collect();
    assert_eq!(recorded, [["a"], ["b"]]);
}

#[test]
fn a_call_that_cannot_write_stores_nothing() {
    let project = Project::new();
    project.exec("await tool('Read', {file_path: 'flow.js'})", SHELL, &["--allow", "write"]).exits(0);
    assert!(!project.dir().join(".claude/workflow-runs/.changes").exists());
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
    let recorded: Vec<_> =
        history(&project).changes.iter().map(|(_, it)| (paths(it).concat(), it.is_shared())).collect();
    assert_eq!(recorded, [("both".into(), true), ("both".into(), true), ("exact".into(), false)]);
    assert_eq!(undo(&project, history(&project)).files.len(), 2);
}

#[test]
fn a_file_that_is_no_longer_ignored_is_not_taken_for_new() {
    let project = Project::new();
    project.write("sub/.gitignore", "notes\n").write("sub/notes", "mine");
    run_calls(&project, &["true", "rm sub/.gitignore"]);
    undo(&project, history(&project));
    assert_eq!(project.read("sub/notes") + &project.read("sub/.gitignore"), "minenotes\n");
}

#[test]
fn a_checkout_with_crlf_gets_its_own_bytes_back() {
    let project = Project::new();
    project.write(".gitattributes", "* text=auto\n").write("dos", "a\r\nb\r\n");
    commit(&project);
    run_calls(&project, &["echo new > dos; git add dos"]);
    undo(&project, history(&project));
    assert_eq!(project.read("dos"), "a\r\nb\r\n");
}

#[test]
fn a_file_that_is_too_large_is_named_and_left() {
    let project = Project::new();
    run_calls(&project, &["truncate -s 40M large; echo x > small"]);
    let plan = undo(&project, history(&project));
    assert_eq!((plan.skipped[0].path.to_string(), plan.skipped[0].cause), ("large".into(), Cause::NotStored));
    assert!(project.dir().join("large").exists() && !project.dir().join("small").exists());
}

#[test]
fn the_change_of_a_killed_call_is_recovered_and_not_undone_unasked() {
    let project = Project::new();
    commit(&project);
    let lifeline = Lifeline::new(&project);
    project.write("flow.js", format!("await agent('echo edited > tracked.txt; {}')", Lifeline::HOLD));
    let running = project.spawn(&["exec", "flow.js", "--agent", SHELL]);
    lifeline.wait_until_held();
    running.signal("KILL").finish();
    lifeline.wait_until_dropped();

    let run = latest_run(&project);
    let cost = block_on(workspace(&project).recover(CallId { run: run.clone(), seq: Seq(0) }, 1)).unwrap();
    let change = *cost.change.unwrap();
    assert_eq!((paths(&change), change.files[0].author), (vec!["tracked.txt".into()], Author::Unknown));
    let plan = undo(&project, History { run, changes: vec![(Seq(0), change)], selected: None });
    assert_eq!((plan.skipped[0].cause, project.read("tracked.txt")), (Cause::UnknownAuthor, "edited\n".into()));
}

#[test]
fn pruning_frees_only_what_no_kept_run_needs() {
    let project = Project::new();
    run_calls(&project, &["echo old > a"]);
    run_calls(&project, &["echo new > b"]);
    assert!(block_on(workspace(&project).prune(vec![history(&project)], Vec::new())).unwrap().freed > Some(0));
    assert_eq!(undo(&project, history(&project)).files.len(), 1);
    block_on(workspace(&project).prune(Vec::new(), Vec::new())).unwrap();
    assert_eq!(project.dir().join(".claude/workflow-runs/.changes/contents").read_dir().unwrap().count(), 0);
}
