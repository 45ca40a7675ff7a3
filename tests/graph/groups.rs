//! Groups, review loops, conditions, and the limits that a node can set.

use serde_json::{Value, json};

use super::{ECHO, called, exec, flow, most_at_once, node, states, with};
use crate::support::Project;

fn group(id: &str, members: &[&str]) -> Value {
    let members: Vec<_> = members.iter().map(|id| json!({ "id": id, "agentId": id, "prompt": id })).collect();
    json!({ "id": id, "agents": members })
}

/// A draft, a loop of up to three reviews, and a delivery by the draft's author.
fn reviewed() -> Value {
    let side = |agent, prompt| json!({ "agentId": agent, "prompt": prompt });
    let review_loop = json!({ "review": side("two", "review"), "fix": side("one", "fix") });
    let author = |node| with(node, json!({ "agentId": "one" }));
    let quality = json!({ "id": "q", "deps": ["draft"], "reviewLoop": review_loop });
    flow([author(node("draft", &[])), quality, author(node("ship", &["q"]))])
}

fn approving(review: &str) -> String {
    format!(
        r#"command:echo $WFX_LABEL >> calls; case $WFX_LABEL in
        {review}) echo '{{"verdict": "approved", "findings": []}}';;
        */review/*) echo '{{"verdict": "changes-required", "findings": [{{"message": "FLAW", "evidence": "e"}}]}}';;
        *) echo "text of $WFX_LABEL";; esac"#
    )
}

#[test]
fn a_group_collects_its_members_results_and_declares_its_agents() {
    let project = Project::new();
    let workflow = json!({ "id": "flow", "nodes": [group("g", &["a", "b"]), node("next", &["g"])] });
    let result = exec(&project, &workflow, ECHO, &[]).exits(0).json()["result"].take();
    assert_eq!(result["g"], json!({ "a": "a", "b": "b" }));
    assert!(result["next"].as_str().unwrap().contains(r#""g": {"a":"a","b":"b"}"#));
    assert_eq!(states(&project), "g/agent/a:done g/agent/b:done g:done next:done");
}

#[test]
fn a_failed_member_blocks_its_group_but_not_the_member_behind_it() {
    let project = Project::new();
    let group = with(group("g", &["FAIL", "b"]), json!({ "agentConcurrency": 1, "maxRetries": 2 }));
    exec(&project, &json!({ "id": "flow", "nodes": [group] }), ECHO, &["--concurrency", "8"]).exits(1);
    assert_eq!(called(&project), "g/agent/FAIL g/agent/FAIL g/agent/FAIL g/agent/b");
    assert_eq!(states(&project), "g/agent/FAIL:failed g/agent/b:done g:blocked");
}

#[test]
fn members_are_held_to_their_groups_concurrency_and_to_one_writer_a_resource() {
    let cases = [
        (json!({}), 3),
        (json!({ "agentConcurrency": 2 }), 2),
        (json!({ "writeResources": [] }), 3),
        (json!({ "writeResources": ["db"] }), 1),
        (json!({ "writeResources": ["*"] }), 1),
    ];
    for (fields, most) in cases {
        let project = Project::new();
        let workflow = json!({ "id": "flow", "concurrency": 8, "nodes": [with(group("g", &["a", "b", "c"]), fields)] });
        exec(&project, &workflow, "simulate", &[]).exits(0);
        assert_eq!(most_at_once(&project), most);
    }
}

#[test]
fn a_review_loop_fixes_until_a_review_approves() {
    let project = Project::new();
    let result = exec(&project, &reviewed(), &approving("q/review/2"), &[]).exits(0).json()["result"].take();
    assert_eq!(called(&project), "draft q/review/1 q/fix/1 q/review/2 ship");
    assert!(result["q"]["verdict"] == "approved" && result.get("q/fix/2").is_none(), "{result}");
    let issued = project.records("issued");
    assert!(issued[2].to_string().contains("FLAW") && issued[3].to_string().contains("text of q/fix/1"));
    assert!(states(&project).ends_with("q/review/2:done q/fix/2:skipped q/review/3:skipped q:done ship:done"));
    assert_eq!(exec(&project, &reviewed(), ECHO, &[]).exits(0).json()["calls"]["live"], 0);
}

#[test]
fn a_review_loop_that_never_approves_fails_and_blocks_what_follows() {
    let project = Project::new();
    exec(&project, &reviewed(), &approving("none"), &[]).exits(1).says("still requires changes");
    assert!(states(&project).ends_with("q/review/3:done q:failed ship:blocked"));
}

#[test]
fn a_node_whose_condition_does_not_hold_is_skipped_and_its_successors_run() {
    let project = Project::new();
    let when = |id, equals| with(node(id, &["a"]), json!({ "condition": { "dependency": "a", "equals": equals } }));
    let decide = with(node("a", &[]), json!({ "schema": { "const": { "x": 1, "y": [] } } }));
    let nodes =
        [decide, when("yes", json!({ "y": [], "x": 1 })), when("no", json!({ "x": 1, "y": {} })), node("end", &["no"])];
    let result = exec(&project, &flow(nodes), "simulate", &[]).exits(0).json()["result"].take();
    assert!(result["yes"].is_string() && result.get("no") == Some(&Value::Null), "{result}");
    assert_eq!(states(&project), "a:done yes:done no:skipped end:done");
}

#[test]
fn a_node_can_time_out() {
    let limited = with(node("a", &[]), json!({ "timeoutMs": 20, "maxRetries": 0, "retrySafe": true }));
    let project = Project::new();
    exec(&project, &flow([limited]), "command:sleep 600", &[]).exits(1);
    assert_eq!(project.records("faulted")[0]["fault"]["kind"], "timed_out");
}

#[test]
fn no_result_is_reused_once_an_input_file_has_changed() {
    let project = Project::new();
    let reading = |file| with(flow([node("a", &[])]), json!({ "inputFiles": [file] }));
    let live = |text| {
        exec(project.write("in.txt", text), &reading("in.txt"), ECHO, &[]).exits(0).json()["calls"]["live"].take()
    };
    assert_eq!(["old", "old", "new"].map(live), [1, 0, 1]);
    exec(&project, &reading("absent.txt"), ECHO, &[]).exits(2).says("input file absent.txt");
    exec(&project, &reading("../home"), ECHO, &[]).exits(2).says("outside the workspace");
}
