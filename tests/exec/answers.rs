//! `--agent answers:FILE`.

use serde_json::{Value, json};

use super::ECHO;
use crate::support::{Output, Project};

fn run(project: &Project, script: &str, answers: Value) -> Output {
    project.write("answers.json", answers.to_string()).exec(script, "answers:answers.json", &[])
}

#[test]
fn calls_tools_routes_and_people_are_answered_by_label_and_nothing_runs() {
    let project = Project::new();
    project.settings("[routes]\ndeploy = 'touch ran'");
    let script = "return [
        await agent('p', { label: 'review a[1].rs' }), await agent('p', { label: 'review b.rs' }),
        await agent('p', { label: 'count', schema: { type: 'object' } }), await agent('Say hello'),
        await agent('ok?', { label: 'approve', agentType: 'human' }), await agent('', { agentType: 'deploy' }),
        await tool('Bash', { command: 'touch ran' }, { label: 'tests' }), await tool('Glob', { pattern: '*' }),
        await tool('mcp__absent__search', {}), (await agent('p', { label: 'other' })).slice(0, 9)]";
    let answers = json!({
        "review *.rs": "any", "review b.rs": "exact", "count": { "$answer": { "$n": 1 } }, "Say *": "hello", "approve": "yes",
        "deploy": { "exitCode": 0 }, "tests": { "exitCode": 1 }, "Glob": ["a"], "mcp__*": 7,
    });
    let summary = run(&project, script, answers).exits(0).says("has no entry for \"other\"").json();
    let expected = json!(["any", "exact", { "$n": 1 }, "hello", "yes", { "exitCode": 0 }, { "exitCode": 1 }, ["a"], 7, "Simulated"]);
    assert_eq!((&summary["result"], &summary["simulated"]), (&expected, &json!(true)));
    assert!(!project.dir().join("ran").exists());
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn a_sequence_is_taken_in_order_and_its_last_answer_repeats() {
    let project = Project::new();
    let script =
        "return parallel([1, 2, 3, 4].map((n) => () => agent('p' + n, { label: 'n', schema: { type: 'number' } })))";
    let answers = json!({ "n": { "$sequence": [1, { "$fail": "it broke" }, 3] } });
    assert_eq!(run(&project, script, answers).exits(3).says("it broke").json()["result"], json!([1, null, 3, 3]));

    project.exec(script, "answers:answers.json", &["--max-calls", "2"]).exits(4);
    assert_eq!(project.resume(&["--max-calls", "9"]).exits(3).json()["result"], json!([1, null, 3, 3]));
}

#[test]
fn a_failed_step_rejects_and_an_answer_must_fit_its_schema() {
    let project = Project::new();
    let script = "return [await tool('Read', { file_path: 'a' }).catch((error) => [error.code, error.message]),
        await agent('n', { schema: { type: 'number' } }), await agent('none')]";
    let output = run(&project, script, json!({ "Read": { "$fail": "gone" }, "n": "1", "none": null })).exits(3);
    assert_eq!(output.says("does not fit its schema").json()["result"], json!([["tool_error", "gone"], null, null]));
}

#[test]
fn no_answer_is_reused_by_a_real_run_or_after_the_file_changes() {
    let project = Project::new();
    run(&project, "return agent('p')", json!({ "p": "old" })).exits(0);
    project.write("answers.json", "\u{feff}{\r\n\"p\": \"new\"\r\n}");
    assert_eq!(project.resume(&[]).exits(0).json()["result"], "new");
    assert_eq!(project.resume(&["--agent", ECHO]).exits(0).json()["result"], "p");
    project.exec("return agent('p')", "answers:answers.json", &[]).exits(0);
    assert_eq!(project.exec("return agent('p')", ECHO, &["--incremental"]).exits(0).json()["result"], "p");
}

#[test]
fn a_file_that_cannot_be_used_makes_no_run() {
    let project = Project::new();
    project.exec("return 1", "answers:absent.json", &[]).exits(2).says("cannot use the answers in absent.json");
    run(&project, "return 1", json!([])).exits(2).says("must be a JSON object");
    run(&project, "return 1", json!({ "a": { "$sequense": [1] } })).exits(2).says("\"a\" misuses $sequense");
    run(&project, "return 1", json!({ "a": { "$sequence": [] } })).exits(2).says("misuses $sequence");
    assert!(project.runs().is_empty());
}
