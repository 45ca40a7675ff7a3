//! `wfx exec`, from argument to result.

use serde_json::json;

use crate::support::{Project, wait_for};

#[test]
fn a_command_answers_and_the_result_is_printed() {
    let project = Project::new();
    let run = project.exec("return [await agent('a'), await agent('b')]", "command:cat", &[]).exits(0).json();
    assert_eq!(run["result"], json!(["a", "b"]));
    assert_eq!(run["calls"], json!({ "total": 2, "live": 2, "reused": 0, "failed": 0 }));
    assert_eq!(project.resume(&[]).exits(0).json()["calls"]["live"], 0);
}

#[test]
fn a_signal_stops_the_run() {
    let project = Project::new();
    project.write("flow.js", "await agent('a')").settings("");
    let running = project.spawn(&["exec", "flow.js", "--agent", "command:sleep 100"]);
    wait_for("the call to start", || !project.records("started").is_empty());
    running.signal("INT").finish().exits(130).says("wfx resume");
}
