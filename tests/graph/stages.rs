//! Shared agents and roles, as a mock model sees them.

use serde_json::{Value, json};

use super::{ECHO, exec, flow, node, save, staged, states, with};
use crate::support::model::{Model, Reply, Request};
use crate::support::{Project, Running, wait_for};

const EXEC: &str = "exec flow.json --json --agent api --model openai/first";

fn spawn(project: &Project, model: &Model, line: &str) -> Running {
    Running::of(model.serve(&mut project.command(&line.split(' ').collect::<Vec<_>>())))
}

/// Without the tool that asks for a grant.
fn tools(request: &Request) -> Vec<&str> {
    request.tools().into_iter().filter(|&tool| tool != "RequestGrant").collect()
}

fn call(project: &Project, node: &str) -> Value {
    project.wfx(&["status", "--call", node, "--json"]).exits(0).json()
}

fn read(file: &str) -> Reply {
    Reply::tool("Read", json!({ "file_path": file }))
}

#[test]
fn a_later_stage_sees_the_history_with_only_its_own_role_and_tools_after_a_restart_too() {
    let project = Project::new();
    save(&project, &staged()).write("facts.txt", "FACTS").write("other.txt", "FORBIDDEN");
    let replies =
        [read("facts.txt"), Reply::text("PLAN"), Reply::text("DOUBT"), read("other.txt"), Reply::text("TEXT")];
    let model = Model::script(replies);
    spawn(&project, &model, &format!("{EXEC} --max-calls 2")).finish().exits(4);
    let run = spawn(&project, &model, "resume latest --json --max-calls 3").finish().exits(0).json();
    assert_eq!(run["result"], json!({ "plan": "PLAN", "critic": "DOUBT", "write": "TEXT" }));

    let [plan, _, critic, write, refused] = &model.requests()[..] else { panic!("{:?}", model.requests()) };
    assert!(plan.has("PLANNER") && tools(plan) == ["Read"]);
    assert!(!critic.has("PLANNER") && !critic.has("FACTS"));
    assert!(write.has("\"PLAN\"") && write.results()[0].contains("FACTS") && write.has("DOUBT"));
    assert!(write.has("WRITER") && !write.has("PLANNER") && tools(write) == ["Glob"]);
    assert!(refused.results()[1].contains("Read") && !refused.has("FORBIDDEN"), "{:?}", refused.results());
}

#[test]
fn a_nodes_tools_override_its_roles_and_leaving_them_out_means_the_granted_ones() {
    let (project, model) = (Project::new(), Model::script([Reply::text("ok")]));
    let fields = [json!({ "role": "r", "tools": ["gReP"] }), json!({ "role": "r", "tools": [] }), json!({})];
    let nodes: Vec<_> = ["a", "b", "c"].iter().zip(fields).map(|(id, fields)| with(node(id, &[]), fields)).collect();
    save(&project, &with(flow(nodes), json!({ "roles": { "r": { "tools": ["read"] } } })));
    spawn(&project, &model, &format!("{EXEC} --allow write")).finish().exits(0);
    let requests = model.requests();
    assert!(tools(&requests[0]) == ["Grep"] && requests[1].tools().is_empty());
    assert_eq!(tools(&requests[2]), ["Read", "Grep", "Glob", "Edit", "Write", "Bash"]);
}

#[test]
fn equal_titles_do_not_merge_agents_and_a_node_can_name_its_model() {
    let (project, model) = (Project::new(), Model::script([Reply::text("SAID")]));
    let titled = |id| with(node(id, &[]), json!({ "agentTitle": "Twin" }));
    save(&project, &flow([titled("a"), with(titled("b"), json!({ "provider": "anthropic", "model": "own" }))]));
    spawn(&project, &model, EXEC).finish().exits(0);
    let last = model.last();
    assert!(!last.has("SAID") && last.path == "/v1/messages" && last.body["model"] == "own");
    assert_ne!(call(&project, "a")["session"], call(&project, "b")["session"]);
}

#[test]
fn stopping_mid_stage_and_switching_provider_keeps_finished_nodes_and_continues_the_session() {
    let project = Project::new();
    let list = Reply::tool("Glob", json!({ "pattern": "*.json" }));
    let model = Model::script([Reply::text("PLAN"), Reply::text("DOUBT"), list, Reply::Silent, Reply::text("TEXT")]);
    let running = spawn(save(&project, &staged()), &model, EXEC);
    wait_for("the stage's second request", || model.requests().len() == 4);
    project.wfx(&["stop", "latest"]).exits(0);
    running.finish().exits(130);
    assert_eq!(call(&project, "write")["model"], "openai/first");

    let run = spawn(&project, &model, "resume latest --json --model anthropic/second").finish().exits(0).json();
    assert_eq!(run["calls"], json!({ "total": 3, "live": 1, "reused": 2, "failed": 0 }));
    let last = model.last();
    assert_eq!((last.number, last.path.as_str(), &last.body["model"]), (4, "/v1/messages", &json!("second")));
    assert!(last.has("\"PLAN\"") && last.has("WRITER") && last.results() == ["flow.json\n"]);

    let (plan, write) = (call(&project, "plan"), call(&project, "write"));
    assert!(plan["session"].is_string() && plan["session"] == write["session"]);
    assert_eq!([&plan["continued"], &write["continued"]], [false, true]);
    assert_eq!([&plan["model"], &write["model"]], ["openai/first", "anthropic/second"]);
    assert_eq!([&write["answer"], &write["latest_message"]["assistant"]["text"]], ["TEXT", "TEXT"]);
    spawn(&project, &model, "status --call write").finish().exits(0).says("(continued)").says("anthropic/second");
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn revising_a_running_workflow_stops_it_and_reruns_only_what_changed() {
    let project = Project::new();
    let model = Model::start(|request| if request.has("HANG") { Reply::Silent } else { Reply::text("ok") });
    let mut workflow =
        flow([node("kept", &[]), node("edited", &[]), node("next", &["edited"]), node("HANG", &["next"])]);
    let running = spawn(save(&project, &workflow), &model, EXEC);
    wait_for("the last node's request", || model.requests().len() == 4);

    workflow["nodes"][1]["prompt"] = "new words".into();
    workflow["nodes"][3]["prompt"] = "finish".into();
    let revised = spawn(save(&project, &workflow), &model, "resume latest --json --script flow.json").finish();
    let (old, new) = (running.finish().exits(130).json(), revised.exits(0).json());
    assert!(new["forked_from"] == old["run_id"] && new["started_at"].as_u64() >= old["updated_at"].as_u64());
    assert_eq!(states(&project), "kept:reused edited:done next:reused HANG:done", "`next` got the same input again");
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn an_appended_stage_continues_the_agent_and_an_edited_one_sends_no_request() {
    let (project, mut workflow) = (Project::new(), staged());
    let model = Model::script(["PLAN", "DOUBT", "TEXT", "MORE"].map(Reply::text));
    spawn(save(&project, &workflow), &model, EXEC).finish().exits(0);
    let session = call(&project, "plan")["session"].take();

    workflow["nodes"].as_array_mut().unwrap().push(with(node("more", &[]), json!({ "agentId": "one" })));
    spawn(save(&project, &workflow), &model, EXEC).finish().exits(0);
    let last = model.last();
    assert!(last.number == 3 && last.has("\"PLAN\"") && last.has("\"TEXT\"") && !last.has("WRITER"));
    assert_eq!(call(&project, "more")["session"], session);

    workflow["nodes"][0]["prompt"] = "edited".into();
    spawn(save(&project, &workflow), &model, EXEC).finish().exits(2).says("history mismatch");
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn a_refused_revision_leaves_the_running_workflow_alone() {
    let (project, mut workflow) = (Project::new(), staged());
    let model = Model::script([Reply::text("PLAN"), Reply::Silent]);
    let _running = spawn(save(&project, &workflow), &model, EXEC);
    wait_for("the second node's request", || model.requests().len() == 2);
    workflow["nodes"][0]["prompt"] = "edited".into();
    spawn(save(&project, &workflow), &model, "resume latest --script flow.json").finish().exits(2).says("mismatch");
    assert_eq!(states(&project), "plan:done critic:running write:queued");
}

#[test]
fn a_missing_session_is_an_error_and_no_new_agent_takes_its_place() {
    let (project, model) = (Project::new(), Model::script([Reply::text("never")]));
    exec(&project, &staged(), ECHO, &["--max-calls", "2"]).exits(4);
    spawn(&project, &model, EXEC).finish().exits(1).says("is missing");
    assert!(model.requests().is_empty());
}
