//! What a run is said to cost before it runs.

use serde_json::{Value, json};

use super::provider::Account;
use super::{exec, nanodollars, wfx};
use crate::support::Project;
use crate::support::model::Reply;

const FLOW: &str = "export const meta = {name: 'items'}
    phase('Each'); const all = await parallel(args.map((item) => () => agent('Describe ' + item)))
    phase('Sum'); return await agent('Sum up ' + args.length)";

fn range(estimate: &Value) -> std::ops::RangeInclusive<u64> {
    nanodollars(&estimate["cost"]["low"])..=nanodollars(&estimate["cost"]["high"])
}

#[test]
fn an_estimate_runs_nothing_and_after_one_run_on_other_args_holds_the_real_cost() {
    let model = Account::default().script([Reply::text("fine")]);
    let project = Project::new();
    let many = ["--args", "[3, 4, 5, 6, 7, 8, 9]"];
    let guess = exec(&project, &model, FLOW, &[many[0], many[1], "--estimate"]).exits(0).says("No earlier run").json();
    assert_eq!([&guess["phases"][0]["calls"], &guess["phases"][1]["calls"]], [7, 1]);
    assert!(model.requests().is_empty() && project.runs().is_empty());

    let earlier = exec(&project, &model, FLOW, &["--args", "[1, 2]"]).exits(0).json();
    let estimate = exec(&project, &model, FLOW, &[many[0], many[1], "--estimate"]).exits(0).json();
    assert_eq!((&estimate["earlier_run"], &estimate["calls"]), (&earlier["run_id"], &json!(8)));
    let range = range(&estimate);
    let spent = nanodollars(&exec(&project, &model, FLOW, &many).exits(0).json()["cost"]["spent"]);
    assert!(range.contains(&spent) && *range.end() <= 3 * range.start(), "{spent} {range:?}");
}

#[test]
fn an_estimate_prices_only_what_would_run() {
    let model = Account::default().script([Reply::text("fine")]);
    let project = Project::new();
    exec(&project, &model, FLOW, &["--args", "[1, 2]"]).exits(0);
    let counts = |estimate: Value| json!([estimate["calls"], estimate["reused"]]);
    let incremental = exec(&project, &model, FLOW, &["--args", "[1, 2, 3]", "--incremental", "--estimate"]);
    assert_eq!(counts(incremental.exits(0).json()), json!([2, 2]));
    let resume = ["resume", "latest", "--dry-run", "--estimate"];
    let edited = wfx(&project, &model, &[&resume[..], &["--json", "--args", "[1, 2, 3]"]].concat());
    assert_eq!(counts(edited.exits(0).json()), json!([2, 2]));
    wfx(&project, &model, &resume).exits(0).says("0 calls would run, and 3 would be reused. Cost: $0.00");
    assert_eq!((model.requests().len(), project.runs().len()), (3, 1));
}
