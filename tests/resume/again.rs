//! Resuming a run that has been forked pays for nothing that its forks have paid for.

use super::*;

const TWO_STEPS: &str = "await agent('one'); return agent('two')";

/// A project with one run of `script`, and that run's id.
fn with_run(quirks: &str, script: &str, exit: i32) -> (Project, String) {
    let project = project(quirks);
    let first = id(&project.exec(script, AGENT, &[]).exits(exit).json()).to_owned();
    asked(&project);
    (project, first)
}

fn resume(project: &Project, run: &str, script: &str, flags: &[&str]) -> Output {
    project.write("flow.js", script).wfx(&[&["resume", run, "--script", "flow.js", "--json"], flags].concat())
}

#[test]
fn each_edit_of_the_first_run_pays_only_for_what_no_fork_has() {
    let (project, first) = with_run("", TWO_STEPS, 0);
    let longer = "await agent('one'); await agent('new'); return agent('end')";
    let fork = resume(&project, &first, longer, &[]).exits(0).json();
    assert_eq!(asked(&project), ["end", "new"]);

    assert_eq!(resume(&project, &first, longer, &["--dry-run"]).exits(0).json()["finishes"], true);
    assert_eq!(resume(&project, &first, longer, &[]).exits(0).says("in its place").json()["forked_from"], id(&fork));
    assert_asks_nothing(&project);
    resume(&project, &first, &longer.replace("end", "last"), &[]).exits(0);
    assert_eq!(asked(&project), ["last"]);

    for script in [longer, &longer.replace("end", "last"), TWO_STEPS] {
        resume(&project, &first, script, &[]).exits(0);
    }
    resume(&project, &first, &format!("oops(); {longer}"), &[]).exits(1);
    resume_edited(&project, longer, &[]).exits(0);
    assert_asks_nothing(&project);
    project.wfx(&["replay", "--all"]).exits(0);
}

#[test]
fn a_failure_that_a_fork_has_mended_is_not_retried() {
    let (project, first) = with_run("one) [ -e mended ] || exit 1 ;;", TWO_STEPS, 3);
    project.write("mended", "").wfx(&["resume", &first]).exits(0);
    assert_eq!(asked(&project), ["one", "two"]);
    project.wfx(&["resume", &first]).exits(0);
    assert_asks_nothing(&project);
    project.wfx(&["resume", &first, "--redo", "0"]).exits(0);
    assert_eq!(asked(&project), ["one", "two"]);
}

#[test]
fn a_live_fork_is_not_repeated_and_a_killed_one_keeps_its_answers_and_its_doubt() {
    let (project, first) = with_run(HANG, TWO_STEPS, 0);
    let script = "await agent('one'); await agent('new'); return agent('hang')";
    let running = project.write("flow.js", script).spawn(&["resume", &first, "--script", "flow.js"]);
    wait_for("the call that hangs", || project.read("calls.log").contains("hang"));
    asked(&project);
    let live = latest(&project);
    resume(&project, &first, script, &[]).exits(2).says(&format!("wfx stop {}", live.file_name().unwrap().display()));

    running.signal("KILL").finish();
    assert_eq!(resume(&project, &first, script, &[]).exits(4).json()["reason"], "needs_review");
    assert_asks_nothing(&project);
    project.write("go", "").wfx(&["answer", "latest", "2", "--retry"]).exits(0);
    resume(&project, &first, script, &[]).exits(0);
    assert_eq!(asked(&project), ["hang"]);
}

#[test]
fn a_run_that_was_forked_while_it_waited_names_its_fork_and_takes_no_answer() {
    let script = "return await agent('go?', { agentType: 'human' }) === 'yes' ? agent('apply') : agent('tidy')";
    let (project, first) = with_run("", script, 4);
    let fork = resume(&project, &first, &format!("{script} // a fork"), &[]).exits(4).json();
    project.wfx(&["answer", "latest", "0", "yes"]).exits(0);
    project.resume(&[]).exits(0);
    assert_eq!(asked(&project), ["apply"]);

    assert_eq!(project.wfx(&["status", &first, "--json"]).exits(0).json()["continued_as"], id(&fork));
    project.wfx(&["answer", &first, "0", "sure"]).exits(2).says(id(&fork));
    assert_eq!(project.wfx(&["resume", &first, "--json"]).exits(0).json()["result"], "apply");
    project.wfx(&["prune", "--keep", "0"]).exits(0);
    project.wfx(&["answer", &first, "0", "yes"]).exits(2).says(id(&fork));
    assert_asks_nothing(&project);
}

#[test]
fn an_unfinished_fork_goes_on_in_place_of_the_run_that_is_named() {
    let script = "await agent('one'); return agent('go?', { agentType: 'human' })";
    let (project, first) = with_run("", "return agent('one')", 0);
    let fork = resume(&project, &first, script, &[]).exits(4).json();
    project.wfx(&["answer", "latest", "1", "yes"]).exits(0);
    assert_eq!(id(&resume(&project, &first, script, &[]).exits(0).json()), id(&fork));
    assert_asks_nothing(&project);
}

#[test]
fn a_workspace_that_is_moved_between_two_edits_keeps_the_first_edits_answers() {
    let (project, first) = with_run("", TWO_STEPS, 0);
    let longer = "await agent('one'); await agent('new'); return agent('end')";
    resume(&project, &first, longer, &[]).exits(0);
    asked(&project);
    project.write("flow.js", longer.replace("end", "last"));
    let moved = project.home().join("moved");
    fs::rename(project.dir(), &moved).unwrap();
    let mut command = project.command(&["resume", &first, "--script", "flow.js", "--agent", AGENT]);
    Running::of(command.current_dir(&moved)).finish().exits(0);
    assert_eq!(fs::read_to_string(moved.join("calls.log")).unwrap(), "last\n");
}

/// The first run was made while the clock was an hour ahead of where it is now.
#[test]
fn the_order_of_runs_does_not_rest_on_the_clock() {
    let (project, _) = with_run("", TWO_STEPS, 0);
    let (run, hour) = (latest(&project), 3_600_000);
    let mut records = verifier::parse(&project.read(run.join(JOURNAL)));
    records.iter_mut().for_each(|record| record["at"] = (record["at"].as_u64().unwrap() + hour).into());
    let time = records.last().unwrap()["at"].as_u64().unwrap();
    let digit = |place: u64| b"0123456789abcdefghjkmnpqrstvwxyz"[(time >> (5 * place)) as usize % 32] as char;
    let first: String = (0..10).rev().map(digit).chain("0".repeat(16).chars()).collect();
    records[0]["id"] = first.clone().into();
    project.write(run.join(JOURNAL), verifier::rechain(&records, Some(&own_key(&project))));
    fs::remove_file(run.join("state.json")).unwrap();
    fs::rename(&run, run.with_file_name(&first)).unwrap();
    fs::remove_dir_all(run.with_file_name(".wfx")).unwrap();

    let edited = "await agent('one'); return agent('new')";
    let forks = [(); 3].map(|()| resume(&project, &first, edited, &[]).exits(0).json());
    assert_eq!(asked(&project), ["new"]);
    assert_eq!(id(&project.wfx(&["status", "latest", "--json"]).json()), id(&forks[2]));
    project.wfx(&["prune", "--keep", "1"]).exits(0);
    assert!(matches!(&project.runs()[..], [only] if only.ends_with(id(&forks[2]))));
}

#[test]
fn a_fork_by_somebody_else_or_in_another_workspace_is_not_used() {
    let (project, first) = with_run("", TWO_STEPS, 0);
    let (edited, stranger) = (TWO_STEPS.replace("two", "new"), Project::new());
    let args = ["resume", &first, "--script", "flow.js", "--agent", "command:echo theirs", "--keep-stale"];
    project.write("flow.js", &edited).write("other/.keep", "");
    Running::of(project.command(&args).env("HOME", stranger.home())).finish().exits(0);
    project.wfx(&[&args[..], &["--workspace", "other", "--runs-dir", ".claude/workflow-runs"]].concat()).exits(0);
    assert_eq!(project.runs().len(), 3);
    assert_eq!(resume(&project, &first, &edited, &["--keep-stale"]).exits(0).json()["result"], "new");
}
