//! What a run says that it cost, its cap on that, and how many calls it makes at once.

use std::sync::Barrier;

use serde_json::json;

use super::provider::Account;
use super::{COUNT, SONNET, exec, nanodollars, wfx};
use crate::support::model::{Model, Reply, Tokens};
use crate::support::{Project, Running, wait_for};

fn for_a_cent(reply: Reply) -> Reply {
    Reply::Counted(reply.into(), Tokens { output: 1000, ..Tokens::default() })
}

fn glob() -> Reply {
    Reply::tool("Glob", json!({"pattern": "*"}))
}

#[test]
fn what_all_runs_spent_is_the_bill_through_retries_repairs_a_crash_a_change_of_model_and_a_fork() {
    let account = Account::default();
    let model = account.script([
        Reply::error(500, "api_error", "it broke"),
        Reply::Cut,
        Reply::tool("StructuredOutput", json!({"n": "seven"})),
        Reply::tool("StructuredOutput", json!({"n": 7})),
        glob(),
        Reply::Silent,
        glob(),
        Reply::Silent,
        Reply::text("done"),
    ]);
    let project = Project::new();
    let script = format!("await agent('count', {{schema: {COUNT}}}); await agent('look', {{phase: 'Look'}})");
    project.write("flow.js", &script);
    let first = ["exec", "flow.js", "--agent", "api", "--model", SONNET];
    let second = ["resume", "latest", "--model", "anthropic/claude-opus-5-6"];
    for (args, requests) in [(&first[..], 6), (&second[..], 8)] {
        let running = Running::of(model.serve(&mut project.command(args)));
        let spent = || nanodollars(&project.wfx(&["status", "--json"]).json()["cost"]["spent"]);
        wait_for("the saved turn", || model.requests().len() == requests && spent() == account.bill());
        running.signal("KILL").finish();
    }
    let before_the_fork = account.bill();
    project.write("flow.js", script + "; return await agent('more')");
    let fork = wfx(&project, &model, &["resume", "latest", "--json", "--script", "flow.js"]).exits(0).says("reused");
    assert_eq!(nanodollars(&fork.json()["cost"]["reused"]), before_the_fork);

    let runs = project.wfx(&["list", "--json"]).json();
    let spent: Vec<_> = runs.as_array().unwrap().iter().map(|run| nanodollars(&run["cost"]["spent"])).collect();
    assert_eq!((spent.len(), spent.iter().sum()), (2, account.bill()));
    project.wfx(&["list"]).says("COST").says("$0.0");
    project.wfx(&["status"]).says("COST").says("; cost $0.0");
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn a_cost_that_nobody_knows_is_unknown_and_cannot_be_capped() {
    let project = Project::new();
    let model = Model::script([Reply::text("ok")]);
    let unpriced = exec(&project, &model, "await agent('x')", &["--model", "openai/m"]).exits(0).says("cost unknown");
    assert_eq!(unpriced.json()["cost"]["spent"], json!(null));
    assert_eq!(project.exec("await agent('x')", "command:cat", &[]).exits(0).json()["cost"]["spent"], json!(null));

    for flag in ["--model", "--fallback-model"] {
        exec(&project, &model, "await agent('x')", &[flag, "openai/m", "--max-cost", "1"])
            .exits(2)
            .says("has no price");
    }
    project.exec("await agent('x')", "command:cat", &["--max-cost", "1"]).exits(2).says("reports no cost");
    project.exec("return 1", "simulate", &["--max-cost", "0"]).exits(2).says("more than 0");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn max_cost_holds_within_the_requests_in_flight_at_sixteen_at_once() {
    let model = Model::script([for_a_cent(glob())]);
    let script = "await parallel(Array.from({length: 40}, (_, i) => () => agent('item ' + i)))";
    let summary = exec(&Project::new(), &model, script, &["--max-cost", "1", "--concurrency", "16"]).exits(4).json();
    let requests = model.requests().len() as u64;
    assert!((100..116).contains(&requests), "{requests}");
    assert_eq!((&summary["reason"], nanodollars(&summary["cost"]["spent"])), (&json!("cost"), requests * 10_000_000));
}

#[test]
fn a_higher_cap_goes_on_inside_the_call_and_a_fork_counts_what_it_reused() {
    let model =
        Model::start(|request| for_a_cent(if request.results().len() == 4 { Reply::text("done") } else { glob() }));
    let project = Project::new();
    exec(&project, &model, "return await agent('x')", &["--max-cost", "0.03"]).exits(4).says("--max-cost 0.06");
    wfx(&project, &model, &["resume", "latest"]).exits(4);
    assert_eq!(model.requests().len(), 3);
    wfx(&project, &model, &["resume", "latest", "--max-cost", "0.06"]).exits(0).says("cost $0.05");
    assert_eq!((model.requests().len(), project.runs().len()), (5, 1));

    project.write("flow.js", "await agent('x'); await agent('y')");
    let fork = wfx(&project, &model, &["resume", "latest", "--json", "--script", "flow.js"]).exits(4).json();
    assert_eq!(fork["cost"], json!({"spent": 0.01, "reused": 0.05}));
}

#[test]
fn a_budget_that_is_spent_inside_a_call_says_how_to_go_on() {
    let model = Model::script([for_a_cent(glob())]);
    exec(&Project::new(), &model, "await agent('x')", &["--budget", "1500"]).exits(4).says("--budget 4000");
}

#[test]
fn sixteen_calls_start_at_once_on_api_and_three_on_a_command() {
    let all = Barrier::new(16);
    let model = Model::start(move |request| {
        if request.number < 16 {
            all.wait();
        }
        Reply::text("ok")
    });
    let project = Project::new();
    let script = "await parallel(Array.from({length: 40}, (_, i) => () => agent('item ' + i)))";
    exec(&project, &model, script, &[]).exits(0);
    let journal = project.read(project.runs()[0].join("journal.jsonl"));
    let (before_any_message, _) = journal.split_once(r#""type":"said""#).unwrap();
    assert_eq!(before_any_message.matches(r#""type":"started""#).count(), 16);
    assert_eq!(project.records("opened")[0]["concurrency"], 64);

    project.resume(&["--agent", "command:cat"]).exits(0);
    assert_eq!(project.records("opened")[0]["concurrency"], 3);
}

#[test]
fn the_hint_for_the_cache_is_no_part_of_a_key() {
    let project = Project::new();
    let output = project.exec("await agent('x'); await agent('x', {sharedHeadLength: 1})", "simulate", &[]).exits(0);
    let calls = project.records("issued");
    assert_eq!(calls[0]["key"], calls[1]["key"]);
    assert!(!output.stderr.contains("unknown option"));
}
