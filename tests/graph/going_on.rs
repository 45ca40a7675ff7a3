//! Running a workflow again, resuming it and revising it.

use serde_json::{Value, json};

use super::{ECHO, called, exec, flow, node, save, staged, states, with};
use crate::support::{Project, wait_for};

fn branches() -> Value {
    flow([node("a", &[]), node("b", &["a"]), node("c", &["b"]), node("other", &[])])
}

#[test]
fn exec_reuses_the_latest_run_with_the_same_id_and_says_which() {
    let project = Project::new();
    let first = exec(&project, &branches(), ECHO, &[]).exits(0).json();
    exec(&project, &with(branches(), json!({ "id": "another" })), ECHO, &[]).exits(0);
    assert_eq!(called(&project), "a other b c a other b c");

    let again = exec(&project, &with(branches(), json!({ "title": "Retitled" })), ECHO, &[]).exits(0);
    assert!(again.stderr.contains(&format!("from run {}", first["run_id"].as_str().unwrap())), "{again:?}");
    assert_eq!((&again.json()["result"], called(&project).as_str()), (&first["result"], ""));

    exec(&project, &branches(), ECHO, &["--fresh"]).exits(0);
    assert_eq!(called(&project), "a other b c");
}

#[test]
fn a_simulated_run_neither_lends_results_to_a_real_one_nor_hides_them() {
    let project = Project::new();
    let live = |agent| exec(&project, &branches(), agent, &[]).exits(0).json()["calls"]["live"].take();
    assert_eq!(["simulate", ECHO, "simulate", ECHO].map(live), [4, 4, 0, 0]);
}

#[test]
fn changing_a_plain_node_reruns_it_and_its_successors() {
    let (project, mut workflow) = (Project::new(), branches());
    exec(&project, &workflow, "command:echo same", &[]).exits(0);
    workflow["nodes"][1]["prompt"] = "edited".into();
    exec(&project, &workflow, "command:echo same", &[]).exits(0);
    assert_eq!(states(&project), "a:reused b:done c:done other:reused");
}

#[test]
fn running_a_failed_workflow_again_retries_only_what_has_no_result() {
    let project = Project::new();
    exec(&project, &branches(), "command:[ $WFX_LABEL != b ] && cat", &[]).exits(1);
    exec(&project, &branches(), ECHO, &[]).exits(0);
    assert_eq!(called(&project), "b c");
}

#[test]
fn resume_uses_the_saved_definition_and_the_runs_concurrency() {
    let project = Project::new();
    exec(&project, &branches(), ECHO, &["--max-calls", "1", "--concurrency", "4"]).exits(4);
    save(&project, &flow([node("replaced", &[])]));
    project.resume(&["--max-calls", "2"]).exits(4).says("flow.json has changed");
    project.resume(&["--max-calls", "9", "--concurrency", "2"]).exits(0);
    assert_eq!(called(&project), "a other b c");
    assert_eq!(project.records("opened").iter().map(|opened| &opened["concurrency"]).collect::<Vec<_>>(), [4, 4, 2]);
}

#[test]
fn an_interrupted_node_with_no_session_needs_review_unless_it_is_retry_safe() {
    let project = Project::new();
    project.ignore("calls");
    let nodes = [node("risky", &[]), with(node("safe", &[]), json!({ "retrySafe": true })), node("next", &["risky"])];
    let agent = "command:echo $WFX_LABEL >> calls; sleep 600";
    let running = save(&project, &flow(nodes)).spawn(&["exec", "flow.json", "--concurrency", "2", "--agent", agent]);
    wait_for("both nodes to start", || project.read("calls").lines().count() == 2);
    running.signal("KILL").finish();
    called(&project);

    project.resume(&["--agent", ECHO]).exits(4).says("needs_review");
    assert_eq!(states(&project), "risky:needs_review safe:done next:queued");
    project.wfx(&["exec", "flow.json", "--agent", ECHO]).exits(4).says("needs_review");
    assert_eq!(called(&project), "safe");
    project.wfx(&["answer", "latest", "risky", "--retry"]).exits(0);
    project.resume(&[]).exits(0);
    assert_eq!(called(&project), "risky next");
}

#[test]
fn editing_a_stage_that_has_run_is_a_history_mismatch_and_nothing_is_dispatched() {
    let project = Project::new();
    exec(&project, &staged(), ECHO, &[]).exits(0);
    called(&project);
    let edits = [
        ("/nodes/0/prompt", json!("edited"), "prompt"),
        ("/nodes/0/role", json!("writer"), "role"),
        ("/roles/writer/prompt", json!("edited"), "role"),
        ("/roles/writer/tools", json!([]), "tools"),
        ("/nodes/2/deps", json!(["plan"]), "dependencies"),
    ];
    let mut workflow = staged();
    for (place, value, what) in edits {
        workflow = staged();
        *workflow.pointer_mut(place).unwrap() = value;
        let refused = exec(&project, &workflow, ECHO, &[]).exits(2).says("history mismatch");
        refused.says(&format!("its {what} changed")).says("new `id`").says("--fresh");
        project.resume(&["--script", "flow.json"]).exits(2).says("history mismatch");
    }
    assert_eq!((called(&project).as_str(), project.runs().len()), ("", 1));
    exec(&project, &workflow, ECHO, &["--fresh"]).exits(0);
    exec(&project, &with(staged(), json!({ "id": "new" })), ECHO, &[]).exits(0);
}

#[test]
fn a_stage_that_has_not_run_may_be_edited_and_letter_case_in_tools_is_no_edit() {
    let (project, mut workflow) = (Project::new(), staged());
    exec(&project, &workflow, ECHO, &["--max-calls", "2"]).exits(4);
    workflow["nodes"][2]["prompt"] = "edited".into();
    workflow["roles"]["planner"]["tools"] = json!(["READ"]);
    exec(&project, &workflow, ECHO, &[]).exits(0);
    assert_eq!(called(&project), "plan critic write");
}
