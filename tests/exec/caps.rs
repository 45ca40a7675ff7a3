//! `--max-calls`, `--budget` and `--concurrency`.

use serde_json::json;

use super::{ECHO, fan_out};
use crate::support::Project;

#[test]
fn a_thousand_calls_run_in_a_chain_and_the_next_is_held_back() {
    let project = Project::new();
    let script = "let last = ''; for (let i = 0; i <= 1000; i++) last = await agent(i + last)";
    let run = project.exec(script, "simulate", &[]).exits(4).json();
    assert_eq!((&run["calls"]["live"], &run["reason"]), (&json!(1000), &json!("call_cap")));
}

#[test]
fn a_thousand_calls_fan_out_and_come_back_in_order() {
    let project = Project::new();
    let run = project.exec(&fan_out(1000), "simulate", &["--concurrency", "64"]).exits(0).json();
    for (i, call) in project.records("issued").iter().enumerate() {
        assert!(run["result"][i].as_str().unwrap().contains(&call["key"].as_str().unwrap()[..8]));
    }
    assert_eq!(run["calls"]["live"], 1000);
}

#[test]
fn nothing_starts_once_the_budget_is_spent() {
    let project = Project::new();
    let run =
        project.exec(&fan_out(50), "simulate", &["--budget", "40", "--concurrency", "1"]).exits(4).says("--budget");
    let spent: Vec<_> = project
        .records("settled")
        .iter()
        .map(|call| call["cost"]["usage"]["output_tokens"].as_u64().unwrap())
        .collect();
    let total: u64 = spent.iter().sum();
    assert!(total >= 40 && total - spent.last().unwrap() < 40, "{spent:?}");
    assert_eq!(run.json()["usage"]["output_tokens"], total);
    assert_eq!(project.resume(&["--budget", "100000"]).exits(0).json()["calls"]["reused"], spent.len());
}

#[test]
fn the_script_sees_its_budget() {
    let script = "await agent('a'); return [budget.total, budget.spent(), String(budget.remaining())]";
    let project = Project::new();
    let run = project.exec(script, "simulate", &["--budget", "500"]).exits(0).json();
    let spent = run["usage"]["output_tokens"].as_u64().unwrap();
    assert_eq!(run["result"], json!([500, spent, (500 - spent).to_string()]));
    assert_eq!(project.exec(script, "simulate", &[]).json()["result"], json!([null, spent, "Infinity"]));
}

#[test]
fn a_budget_is_refused_where_usage_is_not_reported() {
    let project = Project::new();
    project.exec("await agent('a')", ECHO, &["--budget", "10"]).exits(2).says("--max-calls");
    assert!(project.runs().is_empty());
}

#[test]
fn three_calls_run_at_once_unless_settings_or_the_flag_say_otherwise() {
    for (settings, flags, most) in
        [("", &[][..], 3), ("concurrency = 2", &[], 2), ("concurrency = 2", &["--concurrency", "5"], 5)]
    {
        let project = Project::new();
        project.settings(settings).exec(&fan_out(12), "simulate", flags).exits(0);
        assert_eq!(crate::graph::most_at_once(&project), most);
    }
}
