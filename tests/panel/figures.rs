//! The figures and states that the panel shows, as `status` and the API give them.

use serde_json::{Value, json};

use crate::support::model::{INPUT_TOKENS, Model, Reply};
use crate::support::{Project, Running, wait_for};

fn status(project: &Project, flags: &[&str]) -> Value {
    project.wfx(&[&["status", "latest", "--json"], flags].concat()).exits(0).json()
}

fn on_model(project: &Project, model: &Model, args: &[&str]) -> Running {
    let args = [args, &["--agent", "api", "--model", "openai/first"]].concat();
    Running::of(model.serve(&mut project.command(&args)))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn the_time_that_a_killed_run_was_down_is_a_pause_and_no_part_of_a_call() {
    let model = Model::script([Reply::Silent, Reply::text("done")]);
    let project = Project::new();
    let running = on_model(project.write("flow.js", "return agent('work')"), &model, &["exec", "flow.js"]);
    wait_for("the request", || !model.requests().is_empty());
    running.signal("KILL").finish();
    let last_seen = number(&status(&project, &[])["updated_at"]);
    on_model(&project, &model, &["resume", "latest"]).finish().exits(0);

    let run = status(&project, &[]);
    let reopened = number(&project.records("opened")[1]["at"]);
    let call = &run["call_list"][0];
    let span = |attempt: usize| number(&call["spans"][attempt][1]) - number(&call["spans"][attempt][0]);
    assert_eq!(call["spans"][0][1], last_seen);
    assert_eq!(call["work_ms"], span(0) + span(1));
    assert_eq!(run["pauses"], json!([{ "from": last_seen, "to": reopened }]));
    assert_eq!([&run["paused_ms"], &run["slowest_path"]["paused_ms"]], [reopened - last_seen; 2]);
}

#[test]
fn a_call_that_moves_to_another_model_is_tallied_under_both() {
    // The second prompt is so long that its replies go to a transcript.
    for prompt in ["'work'", "'long '.repeat(5000)"] {
        let read = Reply::tool("Glob", json!({ "pattern": "*.md" }));
        let no_quota = Reply::error(429, "insufficient_quota", "You exceeded your current quota");
        let model = Model::script([read.clone(), read, no_quota, Reply::text("done")]);
        let project = Project::new();
        project.write("flow.js", format!("return agent({prompt})"));
        for incremental_run in 0..2 {
            let args = ["exec", "flow.js", "--incremental", "--fallback-model", "openai/second"];
            on_model(&project, &model, &args).finish().exits(0);
            let run = status(&project, &[]);
            let tallies = run["by_model"].as_array().unwrap().iter();
            let used: Vec<_> = tallies.map(|it| json!([it["name"], it["usage"]["input_tokens"]])).collect();
            assert_eq!(used, [json!(["openai/first", 2 * INPUT_TOKENS]), json!(["openai/second", INPUT_TOKENS])]);
            assert_eq!(run["by_model"][0]["calls"]["reused"], incremental_run);
        }
    }
}

#[test]
fn a_call_says_which_file_made_it_run_again_and_why_another_was_reused() {
    let model = Model::start(|request| match request.results().as_slice() {
        [] => Reply::tool("Read", json!({ "file_path": if request.has("Read one") { "one.txt" } else { "two.txt" } })),
        _ => Reply::text("done"),
    });
    let project = Project::new();
    project.write("flow.js", "return parallel([() => agent('Read one'), () => agent('Read two')])");
    project.write("one.txt", "1").write("two.txt", "2");
    on_model(&project, &model, &["exec", "flow.js"]).finish().exits(0);
    for (args, content) in [(&["exec", "flow.js", "--incremental"][..], "edited"), (&["resume", "latest"], "again")] {
        on_model(project.write("two.txt", content), &model, args).finish().exits(0);
        let why = |call| status(&project, &["--call", call])["why"].clone();
        assert_eq!(
            [why("0"), why("1")],
            ["its prompt and options, and all that it read, are unchanged", "two.txt has changed"]
        );
    }
}

#[test]
fn a_call_that_has_been_answered_no_longer_waits_for_a_person() {
    let project = Project::new();
    let script = "return agent('Where?', { agentType: 'human', schema: { enum: ['staging', 'prod'] } })";
    project.exec(script, "command:cat", &[]).exits(4).says("waits for a person");
    project.wfx(&["answer", "latest", "0", "elsewhere"]).exits(2);
    project.wfx(&["answer", "latest", "0", "prod"]).exits(0);
    let error = status(&project, &[])["error"].to_string();
    assert!(error.contains("has been answered") && !error.contains("wfx answer"), "{error}");
    assert_eq!(status(&project, &["--call", "0"])["decision"], json!({ "answer": "prod" }));
}

#[test]
fn a_node_that_answers_null_has_failed_in_every_figure() {
    let project = Project::new();
    let nodes = json!([{ "id": "a", "prompt": "a", "schema": { "type": "null" } }, { "id": "b", "prompt": "b", "deps": ["a"] }]);
    project.write("flow.json", json!({ "id": "flow", "nodes": nodes }).to_string());
    project.wfx(&["exec", "flow.json", "--agent", "command:echo null"]).exits(1);
    let run = status(&project, &[]);
    assert_eq!([&run["nodes"][0]["state"], &run["call_list"][0]["state"]], ["failed"; 2]);
    assert_eq!([&run["calls"]["failed"], &run["by_phase"][0]["calls"]["failed"]], [1; 2]);
    assert_eq!([&run["nodes"][1]["state"], &run["nodes"][1]["why"]], ["blocked", "a has no result"]);
}
