//! A run folder can come from anywhere.

use serde_json::json;

use super::*;

const SCRIPT: &str = "await agent('one'); return agent('two')";

/// A run that waits to go on, with a command and a grant.
fn suspended() -> Project {
    let project = project("");
    project.exec(SCRIPT, AGENT, &["--allow", "write", "--max-calls", "1"]).exits(4);
    asked(&project);
    project
}

fn assert_command_and_grants_are_not_reused(project: &Project, run: &str, why: &str) -> Output {
    project.wfx(&["resume", run, "--max-calls", "2"]).exits(2).says(why).says("--agent");
    assert_asks_nothing(project);
    let resumed = project.wfx(&["resume", run, "--max-calls", "2", "--agent", AGENT]).exits(0);
    assert_eq!(asked(project), ["two"]);
    assert_eq!(project.records("opened").pop().unwrap()["grants"], json!(null));
    resumed
}

#[test]
fn ones_own_run_keeps_its_command_and_grants() {
    let project = suspended();
    project.resume(&["--max-calls", "2"]).exits(0);
    assert_eq!(project.records("opened")[1]["grants"], json!(["write"]));
}

#[test]
fn a_run_signed_by_another_key_does_not_bring_its_command_or_grants() {
    let project = suspended();
    let author = project.wfx(&["key"]).exits(0).stdout;
    fs::remove_file(project.home().join(".local/share/wfx/signing.key")).unwrap();
    assert_command_and_grants_are_not_reused(&project, text(&latest(&project)), "not signed by your wfx")
        .says(&format!("were recorded by {}", author.trim()));

    let own = project.wfx(&["key"]).exits(0).stdout;
    project.wfx(&["replay", "--all", "--trust", own.trim()]).exits(5).says(author.trim());
    project.wfx(&["replay", "--all", "--trust", own.trim(), "--trust", author.trim()]).exits(0);
}

#[test]
fn a_run_moved_to_another_workspace_does_not_bring_its_command_or_grants() {
    let (home, elsewhere) = (suspended(), project(""));
    copy_run(&home.home(), &elsewhere, elsewhere.home());
    copy_run(&latest(&home), &elsewhere, place_of(&latest(&home)));
    assert_command_and_grants_are_not_reused(&elsewhere, "latest", "another folder");
    assert_asks_nothing(&home);
}

#[test]
fn latest_sees_only_ones_own_runs() {
    let (project, stranger) = (Project::new(), Project::new());
    let own = project.exec("return 'mine'", "simulate", &[]).exits(0).json();
    let theirs = stranger.exec("return 'theirs'", "simulate", &[]).exits(0).json();
    copy_run(&latest(&stranger), &project, place_of(&latest(&stranger)));
    assert_eq!(id(&project.wfx(&["status", "latest", "--json"]).exits(0).json()), id(&own));
    assert_eq!(project.wfx(&["status", id(&theirs), "--json"]).exits(0).json()["result"], "theirs");
    fs::remove_dir_all(project.dir().join(".claude/workflow-runs").join(id(&own))).unwrap();
    project.resume(&[]).exits(2).says("no runs");
}

#[test]
fn the_key_is_private_stable_and_the_one_that_signs() {
    use std::os::unix::fs::PermissionsExt;
    let project = Project::new();
    let key = project.wfx(&["key", "--json"]).exits(0).json()["key"].clone();
    let secret = project.home().join(".local/share/wfx/signing.key");
    assert_eq!(fs::metadata(&secret).unwrap().permissions().mode() & 0o077, 0);
    project.exec("return 1", "simulate", &[]).exits(0);
    assert_eq!(project.wfx(&["replay", "latest", "--json"]).exits(0).json()["audit"]["signers"], json!([key]));
    project.wfx(&["replay", "latest", "--trust", "someone"]).exits(2).says("wfx key");

    project.write(&secret, "damaged").exec("return 1", "simulate", &[]).exits(2).says("signing.key");
    assert_eq!(project.read(&secret), "damaged");
}

#[test]
fn a_strangers_run_under_higher_limits_is_not_replayed() {
    let (project, stranger) = (Project::new(), Project::new());
    stranger.settings("[limits]\nturn_fuel = 9000000000000").exec("return 1", "simulate", &[]).exits(0);
    project.wfx(&["replay", text(&latest(&stranger))]).exits(2).says("higher limits");
    project.settings("[limits]\nturn_fuel = 9000000000000").wfx(&["replay", text(&latest(&stranger))]).exits(0);
}
