//! Sessions and roles on the `api` back end.

use serde_json::json;

use super::{Rig, result};
use crate::support::model::Reply;
use crate::support::wait_for;

const STAGES: &str = "await agent('plan it', {session: 's', role: 'PLANNER'})
                      return await agent('write it', {session: 's', role: 'WRITER', allowedTools: ['Glob']})";

#[test]
fn stages_share_a_history_and_each_has_its_own_role_and_tools() {
    let rig =
        Rig::new([Reply::tool("Read", json!({"file_path": "a.txt"})), Reply::text("a plan"), Reply::text("done")]);
    rig.project.write("a.txt", "facts");
    assert_eq!(result(rig.exec(STAGES, &[])), "done");
    let last = rig.model.last();
    assert!(last.has("plan it") && last.has("a plan") && last.has("WRITER") && !last.has("PLANNER"));
    assert_eq!((last.results(), last.tools()), (vec!["1\tfacts\n".into()], vec!["Glob", "RequestGrant"]));
}

#[test]
fn a_session_survives_a_restart_and_a_change_of_provider() {
    let quota = Reply::error(429, "insufficient_quota", "none left");
    let list = Reply::tool("Glob", json!({"pattern": "*.js"}));
    let rig = Rig::new([Reply::text("a plan"), list, quota, Reply::text("done")]);
    rig.exec(STAGES, &[]).exits(4);
    assert_eq!(result(rig.resume(&["--model", "anthropic/next"])), "done");
    let last = rig.model.last();
    assert_eq!((last.number, last.path.as_str(), &last.body["model"]), (3, "/v1/messages", &json!("next")));
    assert!(last.has("a plan") && last.has("WRITER"));
    assert_eq!(last.results(), ["flow.js\n"]);
}

#[test]
fn a_writing_agent_that_is_killed_goes_on_in_its_session() {
    let write = Reply::tool("Write", json!({"file_path": "out.txt", "content": "once"}));
    let rig = Rig::new([write, Reply::Silent, Reply::text("finished")]);
    let running = rig.start("return await agent('the task')", &["--allow", "write"]);
    wait_for("the second request", || rig.model.requests().len() == 2);
    running.signal("KILL").finish();
    assert_eq!(result(rig.resume(&[])), "finished");
    let last = rig.model.last();
    assert!(last.has("the task") && last.has("out.txt") && last.has("Check the current state first"));
    rig.project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn a_missing_session_is_an_error_and_no_request_is_sent() {
    let rig = Rig::new([Reply::text("never")]);
    rig.project.exec(STAGES, "command:cat", &["--max-calls", "1"]).exits(4);
    let output = rig.resume(&["--agent", "api", "--model", "openai/mock", "--max-calls", "2"]);
    output.exits(3).says("the session `s` is missing");
    assert!(rig.model.requests().is_empty());
}
