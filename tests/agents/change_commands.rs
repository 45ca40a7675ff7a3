//! What `changes`, `apply` and `undo` print and refuse, `resume --undo` and `replay --commit`.

use std::fs;

use super::changes::{SHELL, on_latest, run_calls, script_of, undo};
use super::{Lifeline, commit, git};
use crate::support::Project;

#[test]
fn a_run_says_where_to_see_its_changes() {
    let project = Project::new();
    let idle = project.exec("await agent('echo nothing')", SHELL, &[]).exits(0);
    assert!(!idle.stderr.contains("wfx changes"));
    on_latest(&project, "changes", &[]).exits(0).says("no changes");
    on_latest(&project, "reverse", &[]).exits(2).says("no apply or undo");

    project.exec(&script_of(&["seq 3 > a", "echo x > b"]), SHELL, &[]).exits(0).says("wfx changes ");
    on_latest(&project, "changes", &["--stat"]).exits(0).says("+3 -0").says("2 files, +4 -0");
    assert!(!on_latest(&project, "changes", &["--call", "1"]).exits(0).says("+x").stdout.contains("b/a"));
    on_latest(&project, "undo", &["--call", "9"]).exits(2).says("there is no call");
    on_latest(&project, "undo", &["--dry-run"]).exits(0).says("2 files would change");
    assert_eq!(project.read("b"), "x\n");
}

#[test]
fn trees_that_overlap_conflict_and_nothing_is_applied() {
    let project = Project::new();
    commit(&project);
    let script = "for (const w of 'ab') await agent(`echo ${w} | tee tracked.txt ${w}`, {worktree: w, label: w})";
    project.exec(script, SHELL, &[]).exits(0);
    on_latest(&project, "apply", &[]).exits(1).says("conflict: tracked.txt, changed by call 0 (a), call 1 (b)");
    assert_eq!(git(&project, "status --short"), "");
    on_latest(&project, "apply", &["--call", "b"]).exits(0);
    assert_eq!(git(&project, "status --short"), " M tracked.txt\n?? b\n");
    on_latest(&project, "reverse", &[]).exits(0);
    assert_eq!(git(&project, "status --short"), "");
}

#[test]
fn a_live_run_is_shown_and_not_undone() {
    let project = Project::new();
    let lifeline = Lifeline::new(&project);
    project.write("flow.js", script_of(&["echo first > a", Lifeline::HOLD]));
    let _running = project.spawn(&["exec", "flow.js", "--agent", SHELL]);
    lifeline.wait_until_held();
    on_latest(&project, "changes", &[]).exits(0).says("+first");
    on_latest(&project, "undo", &[]).exits(2).says("is running");
    project.wfx(&["prune", "--keep", "0"]).exits(0);
    on_latest(&project, "stop", &[]).exits(0);
    undo(&project, &[]);
    assert!(!project.dir().join("a").exists());
}

#[test]
fn a_strangers_changes_are_not_applied_or_undone_even_through_a_fork() {
    let project = Project::new();
    run_calls(&project, &["echo theirs > a"]);
    let theirs = project.runs().pop().unwrap();
    let theirs = theirs.to_str().unwrap();
    fs::remove_file(project.home().join(".local/share/wfx/signing.key")).unwrap();
    for command in ["apply", "undo", "reverse"] {
        project.wfx(&[command, theirs]).exits(2).says("not signed by your wfx");
    }
    project.wfx(&["resume", theirs, "--agent", SHELL, "--redo", "0", "--undo"]).exits(2).says("somebody else");

    project.write("flow.js", script_of(&["echo theirs > a", "echo mine > b"]));
    project.wfx(&["resume", theirs, "--agent", SHELL, "--script", "flow.js"]).exits(0);
    project.resume(&[]).exits(0);
    on_latest(&project, "undo", &[]).exits(2).says("somebody else");
    assert_eq!(project.read("a") + &project.read("b"), "theirs\nmine\n");
}

#[test]
fn resume_with_undo_first_takes_back_the_calls_that_are_not_reused() {
    let project = Project::new();
    run_calls(&project, &["echo 1 >> log", "echo 2 >> log; echo x > old"]);
    let resume = |script: String, flags: &[&str]| {
        project.write("flow.js", script).resume(&[&["--script", "flow.js", "--undo"], flags].concat())
    };
    let edited = || script_of(&["echo 1 >> log", "echo two >> log"]);
    resume(edited(), &["--dry-run"]).exits(0).says("would be undone in log, old");
    resume("misspelt()".into(), &[]).exits(1).says("nothing is undone");
    assert_eq!(project.read("log"), "1\n2\n");

    project.write("old", "mine\n");
    resume(edited(), &["--keep-stale"]).exits(1).says("old, changed by call 1");
    assert_eq!(project.read("log") + &project.read("old"), "1\n2\nmine\n");

    project.write("old", "x\n");
    resume(edited(), &[]).exits(0).says("were undone in log, old");
    assert_eq!(project.read("log") + &project.read("old"), "1\ntwo\n");
    project.resume(&["--redo", "0", "--undo"]).exits(0);
    assert_eq!(project.read("log"), "1\ntwo\n");
}

#[test]
fn replay_checks_that_a_run_ended_on_a_commits_files() {
    let project = Project::new();
    commit(&project);
    run_calls(&project, &["echo new > tracked.txt; echo x > added"]);
    on_latest(&project, "replay", &["--commit", "HEAD"]).exits(5).says("differs in added, tracked.txt");
    git(&project, "add .");
    git(&project, "commit -qm second");
    on_latest(&project, "export", &["-o", "../run.wfx"]).exits(0);
    git(&project, "clone -q . ../clone");
    project.wfx(&["replay", "../run.wfx", "--workspace", "../clone", "--commit", "HEAD"]).exits(0).says("exactly");

    project.write("added", "smuggled in\n");
    git(&project, "commit -qam third");
    on_latest(&project, "replay", &["--commit", "HEAD"]).exits(5).says("differs in added");
    on_latest(&project, "replay", &["--commit", "HEAD~"]).exits(0);
    on_latest(&project, "replay", &["--commit", "nowhere"]).exits(2).says("cannot compare with nowhere");
}
