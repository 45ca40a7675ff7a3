//! Reuse with real commands, and on the real Claude Code and Codex.

use serde_json::json;

use super::real::Real;
use super::reuse::REVIEWS;
use super::{commit, git};
use crate::support::Output;
use crate::support::model::{Model, Reply};
use crate::support::tasks::{TASK, Tasks};

fn with_tasks(backend: &'static str) -> (Real, Tasks) {
    let (mut real, tasks) = (Real::on(backend), Tasks::default());
    real.answer_with(tasks.model());
    real.project.write("src/a.js", "a\n").write("src/b.js", "b\n");
    commit(&real.project);
    (real, tasks)
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_pays_only_for_what_changed() {
    let (real, tasks) = with_tasks("claude");
    let script = format!("{TASK}{REVIEWS}");
    real.exec(&script, &[]).exits(0);
    tasks.take();
    real.project.write("src/a.js", "changed\n");
    real.resume(&[]).exits(0);
    assert_eq!(tasks.take_names(), ["src/a.js", "summary"]);
    real.project.write("src/b.js", "changed\n");
    real.exec(&script, &["--incremental"]).exits(0);
    assert_eq!(tasks.take_names(), ["src/b.js", "summary"]);
}

#[test]
#[ignore = "needs Codex"]
fn the_reads_of_codex_are_unknown() {
    let (real, tasks) = with_tasks("codex");
    let script = format!("{TASK}return await task('one')");
    real.exec(&script, &[]).exits(0);
    real.exec(&script, &["--incremental"]).exits(0);
    assert_eq!(tasks.take_names(), ["one", "one"]);
    real.resume(&[]).exits(0);
    real.project.write("src/a.js", "changed\n");
    real.resume(&[]).exits(4).says("workspace_changed");
    assert!(tasks.take().is_empty());
}

#[test]
#[ignore = "needs bubblewrap and Claude Code"]
fn a_review_of_a_diff_runs_again_after_a_commit() {
    for backend in ["api", "claude"] {
        let (real, tasks) = with_tasks(backend);
        git(&real.project, "branch -M main");
        git(&real.project, "checkout -qb work");
        let script = format!("{TASK}return await task('diff', [['Bash', {{ command: 'git diff main' }}]])");
        real.exec(&script, &[]).exits(0);
        real.exec(&script, &["--incremental"]).exits(0);
        assert_eq!(tasks.take_names(), ["diff"], "{backend}");
        for (flags, content) in [(None, "more\n"), (Some("--incremental"), "still more\n")] {
            real.project.write("src/a.js", content);
            git(&real.project, "commit -qam more");
            flags.map_or_else(|| real.resume(&[]), |flag| real.exec(&script, &[flag])).exits(0);
            assert_eq!(tasks.take_names(), ["diff"], "{backend}");
        }
    }
}

/// A project whose test wants `value` to be good, and whose fixer writes `fix` there.
fn broken_project(fix: &'static str) -> Real {
    let mut real = Real::on("api");
    real.answer_with(Model::start(move |request| match request.results().len() {
        0 => Reply::tool("Bash", json!({"command": format!("echo {fix} > value")})),
        _ => Reply::text("fixed it"),
    }));
    real.project.write("value", "bad\n").write("other", "fine\n");
    commit(&real.project);
    real
}

fn fix_until_green(real: &Real) -> Output {
    let flags = ["--allow", "write,shell", "--arg", "command=grep good value && grep fine other", "--arg", "rounds=1"];
    real.exec(include_str!("../../scripts/fix-until-green.js"), &flags)
}

#[test]
#[ignore = "needs bubblewrap"]
fn green_tests_are_not_reported_after_a_file_is_broken() {
    let real = broken_project("good");
    fix_until_green(&real).exits(0).says("The tests pass");
    real.resume(&[]).exits(0).says("3 reused");
    real.project.write("other", "broken\n");
    let asked = real.resume(&[]).exits(4).says("other changed");
    let refreshed = real.resume(&["--refresh"]).exits(1).says("the tests still fail");
    assert!(!(asked.stdout + &refreshed.stdout).contains("The tests pass"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn discarded_fixes_are_asked_about_and_made_again() {
    let real = broken_project("good");
    fix_until_green(&real).exits(0);
    git(&real.project, "checkout -q .");
    real.resume(&["--script", "flow.js"]).exits(4).says("workspace_changed").says("value changed");
    assert_eq!(real.project.read("value"), "bad\n");
    real.resume(&["--script", "flow.js", "--refresh"]).exits(0).says("The tests pass after");
    assert_eq!(real.project.read("value"), "good\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_fix_by_hand_pays_no_fixer() {
    let real = broken_project("worse");
    fix_until_green(&real).exits(1);
    let requests = real.model.requests().len();
    real.project.write("value", "good\n");
    real.resume(&["--refresh"]).exits(0).says("The tests already pass");
    assert_eq!(real.model.requests().len(), requests);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_that_could_write_ignored_files_is_not_repeated_unasked() {
    let (real, _) = with_tasks("api");
    real.project.write(".gitignore", "flow.js\nbuild\n").write("build/old", "");
    real.exec("return await tool('Bash', { command: 'rm -rf build/*' })", &["--allow", "write,shell"]).exits(0);
    real.project.write("build/keep", "mine").write("notes", "");
    real.resume(&[]).exits(4).says("workspace_changed");
    assert_eq!(real.project.read("build/keep"), "mine");
}

#[test]
#[ignore = "needs bubblewrap"]
fn staging_a_file_or_moving_another_branch_is_seen() {
    for (command, change) in [("git diff --cached", "add ."), ("git log other", "branch -f other HEAD~")] {
        let (real, tasks) = with_tasks("api");
        git(&real.project, "commit -q --allow-empty -m second");
        git(&real.project, "branch other");
        real.project.write("src/a.js", "edited\n");
        real.exec(&format!("{TASK}return await task('git', [['Bash', {{ command: '{command}' }}]])"), &[]).exits(0);
        real.resume(&[]).exits(0);
        git(&real.project, change);
        real.resume(&[]).exits(0);
        assert_eq!(tasks.take_names(), ["git", "git"], "{command}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn green_tests_are_checked_again_when_they_can_read_another_folder() {
    let (real, _) = with_tasks("api");
    let other = real.project.home().join("other");
    real.project.write(other.join("value"), "good\n");
    let command = format!("command=sh -c 'grep good {}/value'", other.display());
    let flags = ["--allow", "write,shell", "--add-dir", other.to_str().unwrap(), "--arg", &command];
    real.exec(include_str!("../../scripts/fix-until-green.js"), &flags).exits(0);
    real.resume(&[]).exits(0).says("1 reused");
    real.project.write(other.join("value"), "bad\n");
    real.resume(&[]).exits(4).says("workspace_changed");
}
