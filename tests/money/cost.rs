//! The journal's cost against the provider's own bill.

use serde_json::json;

use super::provider::Account;
use super::{COUNT, exec, journaled, wfx};
use crate::support::model::{Model, Reply};
use crate::support::{Project, Running, wait_for};

const ONE: &str = "return await agent('x')";

#[test]
fn a_run_with_retries_repairs_and_a_change_of_model_costs_what_was_billed() {
    let account = Account::default();
    let model = account.script([
        Reply::error(500, "api_error", "it broke"),
        Reply::Cut,
        Reply::tool("Read", json!({"file_path": "a.txt"})),
        Reply::Stopped("model_context_window_exceeded"),
        Reply::Stopped("an unknown reason"),
        Reply::text(""),
        Reply::tool("StructuredOutput", json!({"n": "seven"})),
        Reply::tool("StructuredOutput", json!({"n": 7})),
        Reply::text("second"),
        Reply::text("third"),
        Reply::Stopped("max_tokens"),
    ]);
    let project = Project::new();
    project.write("a.txt", "seven boats\n".repeat(900));
    project.settings("[prices.'openai/mine']\ninput = 1\noutput = 3\ncache_read = 0.1\ncache_write = 1.25");
    let script = format!(
        "return [await agent('count', {{session: 's', schema: {COUNT}}}),
                 await agent('more', {{session: 's', model: 'claude-opus-5-6'}}),
                 await agent('more', {{session: 's', model: 'openai/mine'}}),
                 await agent('too much')]"
    );
    let summary = exec(&project, &model, &script, &[]).exits(3).json();
    assert_eq!(summary["result"], json!([{"n": 7}, "second", "third", null]));
    assert_eq!(journaled(&project, "nanodollars"), account.bill());
    assert_eq!(summary["usage"]["nanodollars"], account.bill());
    let tokens: u64 = account.requests().iter().map(|tokens| tokens.input() + tokens.output).sum();
    assert_eq!(journaled(&project, "priced_tokens"), tokens);
    assert!(journaled(&project, "cached_tokens") > 0 && journaled(&project, "cache_write_tokens") > 0);
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn a_crash_loses_the_cost_of_no_saved_turn() {
    let account = Account::default();
    let glob = Reply::tool("Glob", json!({"pattern": "*"}));
    let model = account.script([Reply::Cut, glob, Reply::Silent, Reply::text("done")]);
    let project = Project::new();
    project.write("flow.js", ONE);
    let running = Running::of(model.serve(&mut project.command(&["exec", "flow.js", "--agent", "api"])));
    wait_for("the saved turn", || model.requests().len() == 3 && project.records("said").len() == 3);
    running.signal("KILL").finish();
    let summary = wfx(&project, &model, &["resume", "latest", "--json"]).exits(0).json();
    assert_eq!(summary["usage"]["nanodollars"], account.bill());
}

#[test]
fn a_search_costs_its_tokens_and_its_fee() {
    let usage = json!({"input_tokens": 1000, "output_tokens": 100, "server_tool_use": {"web_search_requests": 2}});
    let found = json!({"content": [{"type": "text", "text": "found"}], "usage": usage});
    let account = Account::default();
    let search = Reply::tool("WebSearch", json!({"query": "boats"}));
    let model = account.script([search, Reply::Http(200, String::new(), found.to_string()), Reply::text("done")]);
    let project = Project::new();
    exec(&project, &model, ONE, &["--allow", "net"]).exits(0);
    assert_eq!(journaled(&project, "nanodollars"), account.bill() + 2_000_000 + 1_000_000 + 20_000_000);
}

#[test]
fn a_gateway_is_believed_about_the_cost_and_the_model_and_a_missing_price_is_not_zero() {
    for (served, cost, expected) in
        [("other", Some(0.25), Some(250_000_000)), ("gpt-5.5", None, Some(80_000)), ("other", None, None)]
    {
        let usage = json!({"prompt_tokens": 10, "completion_tokens": 1, "cost": cost});
        let choice = json!({"message": {"content": "ok"}, "finish_reason": "stop"});
        let body = json!({"model": served, "choices": [choice], "usage": usage});
        let model = Model::script([Reply::Http(200, String::new(), body.to_string())]);
        let summary = exec(&Project::new(), &model, ONE, &["--model", "openai/auto"]).exits(0).json();
        let usage: wfx_core::Usage = serde_json::from_value(summary["usage"].clone()).unwrap();
        assert_eq!(usage.cost(), expected);
    }
}

#[test]
fn the_cost_of_a_command_is_unknown_and_a_simulation_is_free() {
    for (agent, expected) in [("command:cat", None), ("simulate", Some(0))] {
        let summary = Project::new().exec(ONE, agent, &[]).exits(0).json();
        let usage: wfx_core::Usage = serde_json::from_value(summary["usage"].clone()).unwrap();
        assert_eq!(usage.cost(), expected);
    }
}

#[test]
fn a_malformed_price_is_refused_with_its_name() {
    for (price, advice) in
        [("'m' = {input = 1, output = 1}", "must name its provider"), ("'a/m' = {input = -1, output = 1}", "0 or more")]
    {
        let project = Project::new();
        project.settings(&format!("prices.{price}"));
        project.exec(ONE, "simulate", &[]).exits(2).says(advice);
    }
}
