//! Each branch of `wfx auto`, against a scripted model.

use serde_json::{Value, json};

use super::plan::GOOD;
use super::{BOOKKEEPING, GATED, requests_made, scripted, statuses};
use crate::support::{Project, wait_for};

const ANSWER: &str = r#"{ "kind": "answer" }"#;
const ERRAND: &str = r#"{ "kind": "errand" }"#;
const PLAN: &str = r#"{ "kind": "plan" }"#;
const REVISE: &str = r#"{ "kind": "revise" }"#;
const FLOW: &str = "return [await agent(args.first), await agent('slow')]";

/// A run whose first call is done and whose second goes on.
fn live_run(project: &Project) {
    project.exec(FLOW, GATED, &["--arg", "first=fast", "--detach"]).exits(0);
    wait_for("the slow call", || project.read("calls").contains("slow"));
}

#[test]
fn a_simple_message_is_sorted_by_one_light_call_and_answered() {
    let project = Project::new();
    let said = project.wfx(&["auto", "What is 2 + 2?", "--agent", scripted(&project, &[ANSWER, "4"])]).exits(0);
    assert_eq!((said.stdout.as_str(), project.read("asked/1").as_str()), ("4\n", "What is 2 + 2?"));
    let sort: Value = serde_json::from_str(&project.read("answers/0.call")).unwrap();
    assert_eq!((&sort["model"], &sort["tools"]), (&json!("haiku"), &json!([])));
    assert!(project.read("answers/1.call").contains(r#""tools":[]"#) && project.runs().is_empty());
}

#[test]
fn an_errand_has_tools_and_is_a_run_that_is_kept_if_it_may_change_files() {
    let project = Project::new();
    let agent = scripted(&project, &[ERRAND, "renamed", ERRAND, "in a.txt"]);
    project.wfx(&["auto", "Rename it", "--allow", "write", "--agent", agent]).exits(0).says("renamed");
    assert_eq!(project.wfx(&["auto", "Where?", "--json", "--agent", agent]).exits(0).json()["answer"], "in a.txt");
    assert_eq!(statuses(&project), ["completed"]);
    assert!(project.read("answers/3.call").contains("Grep"));
    assert!(project.read("answers/1.call").contains(r#""grants":["write"]"#));
}

#[test]
fn a_task_goes_to_plan_and_runs_only_with_start() {
    let project = Project::new();
    let agent = scripted(&project, &[PLAN, "return (", GOOD, PLAN, GOOD, "A", "B"]);
    assert_eq!(project.wfx(&["auto", "Do much", "--agent", agent]).exits(0).says("Nothing has run").stdout, GOOD);
    assert!(project.runs().is_empty());
    let run = project.wfx(&["auto", "Do much", "--start", "--concurrency", "1", "--json", "--agent", agent]);
    assert_eq!(run.exits(0).json()["result"], json!(["A", "B"]));
}

#[test]
fn a_new_goal_stops_the_run_and_forks_it_saying_what_was_not_reused() {
    let project = Project::new();
    live_run(&project);
    let agent = scripted(&project, &[REVISE, "return (", &FLOW.replace("slow", "other"), "new answer"]);
    let said = project.wfx(&["auto", "Do the other", "--run", "latest", "--json", "--agent", agent]).exits(0);
    let said = said
        .says("1 call reused")
        .says("runs: other, since it is new or edited")
        .says("not reused: slow, since it had not finished");
    assert_eq!(said.json()["result"], json!(["fast", "new answer"]));
    assert_eq!(statuses(&project), ["completed", "stopped"]);
    assert!(project.read("asked/1").contains(FLOW) && project.read("asked/1").contains("Do the other"));
}

#[test]
fn a_revision_that_fails_leaves_the_run_to_be_resumed() {
    let project = Project::new();
    live_run(&project);
    let agent = scripted(&project, &[REVISE, "(", "(", "(", "("]);
    project.wfx(&["auto", "Do the other", "--run", "latest", "--agent", agent]).exits(1).says("wfx resume");
    let resumed = project.write("go", "").resume(&["--retry-interrupted"]).exits(0).json();
    assert_eq!(resumed["result"], json!(["fast", "slow"]));
}

#[test]
fn a_question_about_a_run_leaves_it_running_and_no_run_is_revised_unnamed() {
    let project = Project::new();
    live_run(&project);
    let agent = scripted(&project, &[ANSWER, "halfway", REVISE, ANSWER, "which run?"]);
    project.wfx(&["auto", "How far is it?", "--run", "latest", "--agent", agent]).exits(0).says("halfway");
    assert!(project.read("asked/1").contains("- fast: done\n- slow: running"));
    project.wfx(&["auto", "Do the other", "--agent", agent]).exits(0).says("which run?");
    project.wfx(&["auto", "Hello", "--run", "nosuch", "--agent", agent]).exits(2);
    assert_eq!((statuses(&project), requests_made(&project)), (vec![json!("running")], 5));
    project.wfx(&["stop", "latest"]).exits(0);
}

#[test]
fn a_json_workflow_is_revised_as_json() {
    let project = Project::new();
    project.ignore(BOOKKEEPING);
    let graph = r#"{ "id": "g", "nodes": [{ "id": "a", "prompt": "one" }] }"#;
    project.write("graph.json", graph).wfx(&["exec", "graph.json", "--agent", "command:cat"]).exits(0);
    let longer = graph.replace("}]", r#"}, { "id": "b", "prompt": "two" }]"#);
    let agent = scripted(&project, &[REVISE, &format!("```json\n{longer}\n```"), "2"]);
    let run = project.wfx(&["auto", "Add a step", "--run", "latest", "--json", "--agent", agent]).exits(0).json();
    assert_eq!(run["result"], json!({ "a": "one", "b": "2" }));
    assert!(project.read("asked/1").contains(graph));
}
