//! Calls in doubt, calls that wait for a person, and `wfx answer`.

use serde_json::json;

use super::*;

const DEPLOY: &str = "await agent('build'); return [await agent('hang', { label: 'deploy' }), await agent('report')]";
const APPROVAL: &str = "
    const plan = await agent('plan')
    const schema = { type: 'object', properties: { go: { type: 'boolean' } }, required: ['go'] }
    const [verdict] = await Promise.all([agent(`${plan}?`, { agentType: 'human', label: 'ask', schema }), agent('aside')])
    return verdict?.go ? agent('apply') : 'declined'";

/// A run whose process was killed after `deploy` had its effect and before it answered.
fn killed() -> Project {
    let project = project(&format!("hang) echo $WFX_IDEMPOTENCY_KEY >> keys; {}", &HANG["hang*)".len()..]));
    let running = hanging(&project, DEPLOY, &[]);
    wait_for("the effect", || !project.read("keys").is_empty());
    running.signal("KILL").finish();
    asked(&project);
    project
}

#[test]
fn a_call_in_doubt_suspends_the_run_however_it_is_resumed() {
    let project = killed();
    assert_eq!(project.wfx(&["status", "--json"]).json()["status"], "interrupted");
    project.resume(&["--dry-run"]).exits(0).says("needs review");
    for _ in 0..2 {
        assert_eq!(project.resume(&[]).exits(4).says("wfx answer").json()["reason"], "needs_review");
    }
    resume_edited(&project, &format!("oops(); {DEPLOY}"), &[]).exits(1);
    assert_eq!(resume_edited(&project, &format!("{DEPLOY} // edited"), &[]).exits(4).json()["reason"], "needs_review");
    assert_eq!(project.read("keys").lines().count(), 1);
    assert_asks_nothing(&project);
}

#[test]
fn a_call_in_doubt_can_be_answered_failed_or_retried() {
    for (decision, exit, result, prompts) in [
        ("done by me", 0, json!("done by me"), &["report"][..]),
        ("--fail", 3, json!(null), &["report"]),
        ("--retry", 0, json!("hang"), &["hang", "report"]),
    ] {
        let project = killed();
        project.wfx(&["answer", "latest", "deploy", decision]).exits(0).says("wfx resume");
        assert_asks_nothing(&project);
        assert_eq!(project.write("go", "").resume(&[]).exits(exit).json()["result"], json!([result, "report"]));
        assert_eq!(asked(&project), prompts);
        project.wfx(&["replay", "latest"]).exits(0);
    }
}

#[test]
fn retry_interrupted_runs_it_again_under_the_same_idempotency_key() {
    let project = killed();
    project.resume(&["--dry-run", "--retry-interrupted"]).exits(0).says("retried");
    resume_edited(project.write("go", ""), &format!("{DEPLOY} // a fork"), &["--retry-interrupted"]).exits(0);
    assert_eq!(asked(&project), ["hang", "report"]);
    let keys = project.read("keys");
    assert!(matches!(keys.lines().collect::<Vec<_>>()[..], [first, second] if first == second), "{keys}");
}

#[test]
fn a_retry_waits_for_the_killed_runs_agent_to_die() {
    let linger = "trap '' TERM; echo $$ > pid; while :; do sleep 0.02; done";
    let project = project(&format!("hang) if [ -e pid ]; then kill -0 $(cat pid) && p=overlap; else {linger}; fi ;;"));
    let running = hanging(&project, "return agent('hang')", &[]);
    wait_for("the agent", || project.read("pid").ends_with('\n'));
    running.signal("KILL").finish();
    project.wfx(&["answer", "latest", "0", "--retry"]).exits(0);
    assert_eq!(project.resume(&[]).exits(0).json()["result"], "hang");
}

#[test]
fn a_command_that_timed_out_is_in_doubt() {
    let project = project(HANG);
    let run = project.exec("return agent('hang', { timeoutMs: 50 })", AGENT, &[]).exits(4).json();
    assert_eq!((&run["reason"], project.records("started").len()), (&json!("needs_review"), 1));
}

#[test]
fn nothing_is_applied_before_a_person_answers() {
    let project = project("");
    assert_eq!(project.exec(APPROVAL, AGENT, &[]).exits(4).says("wfx answer").json()["reason"], "needs_answer");
    project.resume(&["--retry-interrupted"]).exits(4);
    project.wfx(&["answer", "latest", "ask", r#"{"go": false}"#]).exits(0);
    project.wfx(&["answer", "latest", "1", r#"{"go": true}"#]).exits(0);
    assert_eq!(asked(&project), ["aside", "plan"]);
    assert_eq!(project.resume(&[]).exits(0).json()["result"], "apply");
    assert_eq!(project.resume(&[]).exits(0).json()["calls"]["reused"], 4);
    assert_eq!(asked(&project), ["apply"]);
}

#[test]
fn an_approval_goes_with_a_fork_but_not_past_a_new_plan() {
    let project = project("");
    project.exec(APPROVAL, AGENT, &[]).exits(4);
    project.wfx(&["answer", "latest", "ask", r#"{"go": true}"#]).exits(0);
    assert_eq!(resume_edited(&project, &APPROVAL.replace("'apply'", "'do'"), &[]).exits(0).json()["result"], "do");
    assert_eq!(project.resume(&["--redo", "0"]).exits(4).json()["reason"], "needs_answer");
}

#[test]
fn an_answer_that_does_not_fit_is_refused_and_not_recorded() {
    let project = project("");
    project.exec(APPROVAL, AGENT, &[]).exits(4);
    let before = files(&latest(&project));
    for (args, complaint) in [
        (&["ask", "yes"][..], "must be JSON"),
        (&["ask", r#"{"go": "yes"}"#], "/go"),
        (&["ask", "--retry"], "waits for a person"),
        (&["ask"], "required"),
        (&["0", "another plan"], "--redo 0"),
        (&["nobody", "x"], "there is no call"),
    ] {
        project.wfx(&[&["answer", "latest"], args].concat()).exits(2).says(complaint);
    }
    assert!(files(&latest(&project)) == before);
    project.wfx(&["answer", "latest", "ask", "--fail"]).exits(0);
    assert_eq!(project.resume(&[]).exits(3).json()["result"], "declined");
}
