//! Caps that hold before every request.

use serde_json::json;
use wfx_core::{FaultKind, Usage};
use wfx_engine::agents::{Caps, Meter};

use super::library::Library;
use super::provider::Account;
use super::{exec, last_fault, wfx};
use crate::support::Project;
use crate::support::model::{Model, Reply, Tokens};

const CENT: u64 = 10_000_000;

/// A call of a tool that costs one cent.
fn one_more_turn() -> Reply {
    Reply::Counted(Reply::tool("Glob", json!({"pattern": "*"})).into(), Tokens { output: 1000, ..Tokens::default() })
}

fn capped(nanodollars: u64, spent: u64) -> Meter {
    Meter::new(
        Caps { nanodollars: Some(nanodollars), output_tokens: None },
        Usage { nanodollars: spent, ..Usage::default() },
    )
}

#[test]
fn a_cap_on_cost_holds_within_the_requests_in_flight_at_sixteen_at_once() {
    let model = Model::script([one_more_turn()]);
    let library = Library::new("capped", &model, |_| {});
    let meter = capped(150 * CENT, 50 * CENT);
    let (reports, _) = library.attempts(16, &meter);
    assert!(reports.iter().all(|report| report.answer.as_ref().is_err_and(|it| it.kind == FaultKind::OverCost)));
    let requests = model.requests().len() as u64;
    assert!((100..116).contains(&requests), "{requests}");
    assert_eq!(reports.iter().map(|report| report.cost.usage.nanodollars).sum::<u64>(), requests * CENT);
    assert_eq!(meter.spent().cost(), Some((50 + requests) * CENT));
}

#[test]
fn a_cap_on_cost_refuses_a_model_with_no_price_before_any_request() {
    let model = Model::script([Reply::text("ok")]);
    let library = Library::new("unpriced", &model, |config| config.model = Some("unpriced/m".into()));
    assert!(!library.agents.has_price(None) && !library.agents.has_price(Some("haiku")));
    let million = Usage { input_tokens: 1_000_000, ..Usage::default() };
    assert_eq!(library.agents.price(Some("unpriced/claude-opus-5-6"), million), Some(400 * CENT));
    let fault = library.attempt(&capped(CENT, 0)).answer.unwrap_err();
    assert!(fault.kind == FaultKind::Unavailable && fault.message.contains("[prices.\"unpriced/m\"]"));
    assert!(model.requests().is_empty());
}

#[test]
fn concurrency_grows_with_good_replies_and_shrinks_as_a_cap_comes_near() {
    let model = Model::script([Reply::Counted(Reply::text("ok").into(), Tokens { output: 1000, ..Tokens::default() })]);
    let library = Library::new("growing", &model, |_| {});
    let meter = capped(65 * CENT, 0);
    assert_eq!((library.agents.concurrency_now(&meter), library.agents.default_concurrency()), (16, 64));
    library.attempts(60, &meter);
    assert_eq!((library.agents.concurrency_now(&Meter::default()), library.agents.concurrency_now(&meter)), (64, 5));
    let ollama = Library::new("unused", &model, |config| config.model = Some("ollama/m".into()));
    assert_eq!(ollama.agents.default_concurrency(), 3);
}

#[test]
fn a_budget_ends_a_call_between_its_requests_and_a_resume_goes_on_from_there() {
    let account = Account::default();
    let model = account.model(|request| match request.results().len() {
        6 => Reply::text("done"),
        _ => Reply::tool("Glob", json!({"pattern": "*"})),
    });
    let project = Project::new();
    exec(&project, &model, "return await agent('x')", &["--budget", "10"]).exits(4);
    assert_eq!((model.requests().len(), &last_fault(&project)["kind"]), (3, &json!("over_budget")));
    let summary = wfx(&project, &model, &["resume", "latest", "--json", "--budget", "1000"]).exits(0).json();
    assert_eq!((&summary["result"], model.requests().len()), (&json!("done"), 7));
}
