//! Order, dependencies, failure and concurrency.

use serde_json::{Value, json};

use super::{ECHO, called, exec, flow, most_at_once, node, save, staged, states, with};
use crate::support::Project;

#[test]
fn a_prompt_is_followed_by_its_dependencies_in_declared_order_and_the_result_maps_ids() {
    let project = Project::new();
    let workflow = flow([node("last", &["b", "2", "1"]), node("1", &[]), node("2", &[]), node("b", &[])]);
    let result = exec(&project, &workflow, ECHO, &[]).exits(0).json()["result"].take();
    let last = "last\n\nDependencies:\n{\n  \"b\": \"b\",\n  \"2\": \"2\",\n  \"1\": \"1\"\n}";
    assert_eq!(result, json!({ "1": "1", "2": "2", "b": "b", "last": last }));
    assert_eq!(project.wfx(&["status", "--call", "1", "--json"]).json()["answer"], "1");
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn a_schema_makes_a_nodes_result_a_value() {
    let project = Project::new();
    let workflow = flow([with(node("a", &[]), json!({ "schema": { "const": { "n": 1 } } })), node("b", &["a"])]);
    assert_eq!(exec(&project, &workflow, "simulate", &[]).exits(0).json()["result"]["a"], json!({ "n": 1 }));
    assert!(project.records("issued")[1]["prompt"].as_str().unwrap().contains(r#""a": {"n":1}"#));
}

#[test]
fn a_failed_node_blocks_its_successors_and_other_branches_finish() {
    let project = Project::new();
    let workflow =
        flow([node("FAIL", &[]), node("next", &["FAIL"]), node("then", &["next"]), node("a", &[]), node("b", &["a"])]);
    let run = exec(&project, &workflow, ECHO, &["--allow-failures"]).exits(1).json();
    let error = run["error"].as_str().unwrap();
    assert!(run["status"] == "failed" && error.contains("FAIL failed") && error.contains("then is blocked"), "{run}");
    assert!(!error.contains("-->"), "{error}");
    assert_eq!(states(&project), "FAIL:failed next:blocked then:blocked a:done b:done");
    project.wfx(&["status", "--call", "next"]).exits(0).says("blocked");
}

#[test]
fn a_node_that_answers_null_is_shown_as_failed() {
    let project = Project::new();
    let workflow = flow([with(node("a", &[]), json!({ "schema": { "type": "null" } })), node("b", &["a"])]);
    exec(&project, &workflow, "simulate", &[]).exits(1);
    assert_eq!(states(&project), "a:failed b:blocked");
}

#[test]
fn nodes_run_one_at_a_time_unless_the_file_or_the_flag_says_otherwise() {
    let workflow = flow(["a", "b", "c", "d"].map(|id| node(id, &[])));
    for (fields, flags, most) in
        [(json!({}), &[][..], 1), (json!({ "concurrency": 2 }), &[], 2), (json!({}), &["--concurrency", "8"], 4)]
    {
        let project = Project::new();
        exec(project.settings("concurrency = 3"), &with(workflow.clone(), fields), "simulate", flags).exits(0);
        assert_eq!(most_at_once(&project), most);
    }
}

#[test]
fn an_agents_stages_run_in_stable_topological_order_while_other_agents_run_beside_them() {
    let project = Project::new();
    let of = |agent, id, deps| with(node(id, deps), json!({ "agentId": agent }));
    let workflow = flow([of("one", "c", &["b"]), of("one", "a", &[]), of("one", "b", &[]), of("one", "d", &[])]);
    exec(&project, &workflow, ECHO, &["--concurrency", "8"]).exits(0);
    assert_eq!((called(&project).as_str(), most_at_once(&project)), ("a b c d", 1));

    let workflow = flow([of("one", "a", &[]), of("one", "b", &[]), of("two", "c", &[]), node("d", &[])]);
    exec(&project, &workflow, "simulate", &["--concurrency", "8"]).exits(0);
    assert_eq!(most_at_once(&project), 3);
}

#[test]
fn a_failed_stage_blocks_the_agents_later_stages() {
    let project = Project::new();
    exec(&project, &flow(["FAIL", "b"].map(|id| with(node(id, &[]), json!({ "agentId": "one" })))), ECHO, &[]).exits(1);
    assert_eq!(states(&project), "FAIL:failed b:blocked");
}

#[test]
fn status_shows_each_nodes_dependencies_agent_role_and_state() {
    let project = Project::new();
    exec(&project, &staged(), ECHO, &["--max-calls", "1"]).exits(4);
    let status = project.wfx(&["status"]).exits(0).stdout;
    let rows: Vec<Vec<_>> = status.lines().map(|line| line.split_whitespace().collect()).collect();
    for row in ["plan done - one planner unknown", "critic queued plan - -", "write queued critic one Writer"] {
        assert!(rows.contains(&row.split(' ').collect()), "{status}");
    }
}

#[test]
fn a_workflow_runs_by_its_saved_name_or_id() {
    let project = Project::new();
    project.write(".claude/workflows/Saved.JSON", flow([node("a", &[])]).to_string());
    for name in ["Saved", "flow"] {
        assert_eq!(project.wfx(&["exec", name, "--agent", ECHO]).exits(0).json(), json!({ "a": "a" }));
    }
}

#[test]
fn the_examples_read_the_same_with_a_byte_order_mark_or_crlf() {
    for clean in [include_str!("../../scripts/onboarding-guide.json"), include_str!("../../scripts/release-check.json")]
    {
        let project = Project::new();
        let run = |text: &str| -> Value {
            project
                .write("flow.json", text)
                .wfx(&["exec", "flow.json", "--json", "--agent", "simulate"])
                .exits(0)
                .json()
        };
        let first = run(clean);
        for text in [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n")] {
            let again = run(&text);
            assert_eq!((&again["result"], &again["calls"]["live"]), (&first["result"], &json!(0)));
        }
    }
}

#[test]
fn a_script_cannot_run_a_json_workflow_as_its_child() {
    let project = Project::new();
    save(&project, &staged()).exec("await workflow({ scriptPath: 'flow.json' })", ECHO, &[]).exits(1).says("not JSON");
}

#[test]
fn a_scripts_children_count_against_a_limit_each_time_they_are_loaded() {
    let project = Project::new();
    project.settings("[limits]\ncommand_bytes = 10000").write("child.js", format!("return 1 // {}", "x".repeat(1000)));
    let loading = |times| format!("for (let i = 0; i < {times}; i++) await workflow({{ scriptPath: 'child.js' }})");
    project.exec(&loading(5), ECHO, &[]).exits(0);
    project.exec(&loading(20), ECHO, &[]).exits(1).says("child workflows have passed the limit of 10000 bytes");
}
