//! A malformed workflow is refused before anything runs, with its place in the file.

use serde_json::{Value, json};

use super::{ECHO, called, exec, flow, node, with};
use crate::support::Project;

/// Both `check` and `exec` must say `words`, and point at the last `culprit` in the file.
#[track_caller]
fn refused_text(text: &str, culprit: &str, words: &str) {
    let before = &text[..text.rfind(culprit).unwrap()];
    let (line, column) = (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap().chars().count() + 1);
    let project = Project::new();
    project.write("flow.json", text);
    for command in [&["check", "flow.json"][..], &["exec", "flow.json", "--agent", ECHO]] {
        project.wfx(command).exits(2).says(words).says(&format!("flow.json:{line}:{column}\n"));
    }
    assert!(project.runs().is_empty() && called(&project).is_empty());
}

#[track_caller]
fn refused(workflow: Value, culprit: &str, words: &str) {
    refused_text(&format!("{workflow:#}"), culprit, words);
}

fn one(fields: Value) -> Value {
    with(flow([node("draft", &[]), with(node("b", &[]), fields)]), json!({ "roles": { "writer": {} } }))
}

#[test]
fn a_misspelt_field_or_id_gets_a_suggestion() {
    refused(one(json!({ "promt": "x" })), "\"promt", "did you mean \"prompt\"?");
    refused(one(json!({ "agent_id": "one" })), "\"agent_id", "did you mean \"agentId\"?");
    refused(one(json!({ "deps": ["darft"] })), "\"darft", "did you mean \"draft\"?");
    refused(one(json!({ "role": "Writer" })), "\"Writer", "did you mean \"writer\"?");
    refused(one(json!({ "agentId": "zzz" })), "\"zzz", "the agents are one, two");
    refused(json!({ "id": "x", "nodes": [with(node("a", &[]), json!({ "agentId": "z" }))] }), "\"z", "declare it");
}

#[test]
fn duplicate_ids_and_cycles_are_refused() {
    refused(flow([node("a", &[]), json!({ "id": "a", "prompt": "" })]), "\"a\"", "two nodes have the id \"a\"");
    refused(flow([node("a", &["a"])]), "\"a\"", "a needs a");
    refused(flow([node("in", &["a"]), node("a", &["b"]), node("b", &["a"])]), "\"a\"", "cycle: a needs b needs a");
}

#[test]
fn missing_and_unusable_values_are_refused() {
    refused(flow([]), "\"flow\"", "at least one node");
    refused(flow([json!({ "id": "a" })]), "\"a\"", "has no \"prompt\"");
    refused(flow([json!({ "prompt": "a" })]), "}\n  ]", "missing field `id`");
    refused(one(json!({ "deps": 7 })), "7", "expected an array");
    refused(one(json!({ "provider": "openai" })), "\"openai", "needs a model");
    refused(one(json!({ "schema": { "type": "strng" } })), "{\n        \"type", "strng");
    refused(with(one(json!({})), json!({ "concurrency": 9 })), "9", "1 to 8");
}

#[test]
fn text_that_is_not_json_is_refused_at_its_column_in_characters() {
    refused_text("{\r\n\"id\": \"éé\", }", "}", "trailing comma");
    refused_text("{\"id\": \"x\", // why\n}", "//", "no comments");
    refused_text("{\"id\": \"x\", \"id\": \"y\"}", "\": \"y", "duplicate field");
}

#[test]
fn a_workflow_has_at_most_a_hundred_nodes_and_one_mebibyte() {
    let nodes = |count: usize| (1..=count).map(|i| json!({ "prompt": "p", "id": format!("n{i}") })).collect::<Vec<_>>();
    refused(flow(nodes(101)), "\"n101", "at most 100 nodes");
    let project = Project::new();
    assert_eq!(exec(&project, &flow(nodes(100)), "simulate", &[]).exits(0).json()["calls"]["live"], 100);
    exec(&project, &one(json!({ "prompt": "x".repeat(1 << 20) })), ECHO, &[]).exits(2).says("1048576");
}

#[test]
fn a_small_file_cannot_stand_for_a_vast_workflow() {
    let long = "x".repeat(900_000);
    let members = ["a", "b", "c", "d", "e"].map(|id| json!({ "id": id, "agentId": "one", "prompt": "p" }));
    refused(flow([json!({ "id": "g", "title": long, "agents": members })]), "\"e\"", "at most 4194304 bytes");
    let nodes = ["a", "b", "c", "d", "e"].map(|id| json!({ "id": id, "prompt": "p", "role": "r" }));
    refused(with(flow(nodes), json!({ "roles": { "r": { "prompt": long } } })), "\"e\"", "at most 4194304 bytes");
    refused(flow([json!({ "id": long[..257], "prompt": "p" })]), "\"xxx", "at most 256 bytes");
    refused(with(one(json!({})), json!({ "inputFiles": vec!["in"; 101] })), "\"in\"", "at most 100 input files");
}

#[test]
fn groups_loops_and_conditions_are_checked() {
    let part = |agent| json!({ "agentId": agent, "prompt": "p" });
    let member = |id| with(part("one"), json!({ "id": id }));
    let looping =
        |fix, rounds| json!({ "reviewLoop": { "review": part("one"), "fix": part(fix), "maxRounds": rounds } });
    refused(one(json!({ "agents": [] })), "\"b\",\n      \"prompt", "at least one member");
    refused(one(json!({ "agents": [part("one")] })), "\"one", "needs an id");
    refused(one(json!({ "agents": [member("m"), member("m")] })), "\"m\"", "b/agent/m");
    refused(one(json!({ "agentConcurrency": 2 })), "2", "needs \"agents\"");
    refused(one(looping("one", 3)), "\"one", "its own fixes");
    refused(one(looping("two", 51)), "51", "1 to 50");
    refused(one(json!({ "condition": { "dependency": "draft", "equals": 1 } })), "\"draft", "node's deps");
}

#[test]
fn args_and_a_concurrency_above_eight_are_refused() {
    let project = Project::new();
    exec(&project, &one(json!({})), ECHO, &["--arg", "a=1"]).exits(2).says("takes no args");
    exec(&project, &one(json!({})), ECHO, &["--concurrency", "9"]).exits(2).says("1 to 8");
}

#[test]
fn the_published_schema_is_the_generated_one() {
    let published = include_str!("../../docs/workflow.schema.json");
    let generated = Project::new().wfx(&["schema"]).exits(0).stdout;
    assert!(generated == published, "run: cargo run -- schema > docs/workflow.schema.json");
}
