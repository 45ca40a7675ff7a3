//! Each way for a run to end, with its status and exit code.

use serde_json::json;

use super::ECHO;
use crate::support::Project;

#[test]
fn a_run_that_returns_is_completed() {
    let project = Project::new();
    let run = project.exec("return [await agent('a'), await agent('b')]", ECHO, &[]).exits(0).json();
    assert_eq!(
        (&run["status"], &run["result"], &run["error"]),
        (&json!("completed"), &json!(["a", "b"]), &json!(null))
    );
    assert_eq!(run["calls"], json!({ "total": 2, "live": 2, "reused": 0, "failed": 0 }));
    assert!(project.runs()[0].ends_with(run["run_id"].as_str().unwrap()));
}

#[test]
fn a_failed_call_or_a_slot_that_throws_degrades_the_run_and_keeps_its_result() {
    let project = Project::new();
    let script = "return await parallel([() => agent('good'), () => agent('bad'), () => { throw new Error('boom') }])";
    let agent = "command:grep good || { echo no luck >&2; exit 1; }";
    let run = project.exec(script, agent, &[]).exits(3).json();
    assert_eq!((&run["status"], &run["result"]), (&json!("degraded"), &json!(["good", null, null])));
    let error = run["error"].as_str().unwrap();
    assert!(error.contains("no luck") && error.contains("boom") && run["calls"]["failed"] == 1, "{run}");
    assert_eq!(project.exec(script, agent, &["--allow-failures"]).exits(0).json()["status"], "degraded");
}

#[test]
fn a_throw_or_an_unhandled_rejection_fails_the_run_at_its_line() {
    for line in ["throw new Error('boom')", "Promise.reject(new Error('boom'))"] {
        let project = Project::new();
        let run = project.exec(&format!("await agent('a')\n{line}\n"), ECHO, &["--allow-failures"]).exits(1).json();
        let error = run["error"].as_str().unwrap();
        assert!(run["status"] == "failed" && error.contains("flow.js:2:") && error.contains(line), "{run}");
        assert!(!error.contains(project.dir().to_str().unwrap()));
    }
}

#[test]
fn calls_that_are_running_when_the_script_returns_are_cancelled() {
    let project = Project::new();
    let script = "return await Promise.race([agent('600'), agent('0')])";
    project.exec(script, "command:sleep $(cat)", &[]).exits(0);
    let calls = project.wfx(&["status", "--json"]).json()["call_list"].take();
    assert_eq!([&calls[0]["state"], &calls[1]["state"]], ["cancelled", "done"]);
}

#[test]
fn a_call_passed_for_a_function_ends_the_run_before_any_call_starts() {
    let project = Project::new();
    project.exec("await parallel([agent('a'), agent('b')])", "command:touch ran", &[]).exits(1).says("() => agent(");
    assert!(project.records("started").is_empty() && !project.dir().join("ran").exists());
}

#[test]
fn a_suspension_cannot_be_caught_and_says_how_to_go_on() {
    let script = "try { await agent('a', {agentType: 'human'}) } catch { return 'caught' } finally { log('went on') }";
    let project = Project::new();
    let run = project.exec(script, ECHO, &[]).exits(4).json();
    assert_eq!((&run["status"], &run["result"]), (&json!("suspended"), &json!(null)));
    assert!(run["error"].as_str().unwrap().contains("wfx answer") && project.records("log").is_empty());
}
