//! JSON workflows.

mod going_on;
mod groups;
mod outside_claude;
mod refusals;
mod running;
mod stages;

use serde_json::{Value, json};

use crate::support::{Output, Project};

/// Echoes its prompt, and notes its label in the file `calls`. A node whose prompt begins with FAIL fails.
const ECHO: &str = r#"command:echo "$WFX_LABEL" >> calls; p=$(cat); case $p in FAIL*) exit 1;; esac; printf %s "$p""#;

/// A node whose prompt is its id.
fn node(id: &str, deps: &[&str]) -> Value {
    json!({ "id": id, "prompt": id, "deps": deps })
}

fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

fn flow(nodes: impl Into<Vec<Value>>) -> Value {
    json!({ "id": "flow", "agents": { "one": {}, "two": {} }, "nodes": nodes.into() })
}

/// An author who plans with Read and writes with Glob, and a critic in between.
fn staged() -> Value {
    let stage = |role| json!({ "agentId": "one", "role": role });
    let nodes = [
        with(node("plan", &[]), stage("planner")),
        node("critic", &["plan"]),
        with(node("write", &["critic"]), stage("writer")),
    ];
    let roles = json!({
        "planner": { "prompt": "PLANNER", "tools": ["read"] },
        "writer": { "title": "Writer", "prompt": "WRITER", "tools": ["GLOB"] },
    });
    with(flow(nodes), json!({ "roles": roles }))
}

fn save<'a>(project: &'a Project, workflow: &Value) -> &'a Project {
    project.write("flow.json", format!("{workflow:#}"))
}

fn exec(project: &Project, workflow: &Value, agent: &str, flags: &[&str]) -> Output {
    project.ignore("calls");
    save(project, workflow).wfx(&[&["exec", "flow.json", "--json", "--agent", agent], flags].concat())
}

/// The nodes that [`ECHO`] has answered since the last time of asking.
fn called(project: &Project) -> String {
    let calls = project.read("calls");
    project.write("calls", "");
    calls.lines().collect::<Vec<_>>().join(" ")
}

/// Each node of the latest run as `id:state`.
fn states(project: &Project) -> String {
    let run = project.wfx(&["status", "--json"]).exits(0).json();
    let state = |node: &Value| format!("{}:{}", node["id"], node["state"]).replace('"', "");
    run["nodes"].as_array().unwrap().iter().map(state).collect::<Vec<_>>().join(" ")
}

/// The most calls of the latest run that were started and not yet settled.
pub fn most_at_once(project: &Project) -> usize {
    let journal = project.read(project.runs().last().unwrap().join("journal.jsonl"));
    let (mut running, mut most) = (0, 0);
    for line in journal.lines() {
        running += usize::from(line.contains(r#""type":"started""#));
        running -= usize::from(line.contains(r#""type":"settled""#));
        most = most.max(running);
    }
    most
}
