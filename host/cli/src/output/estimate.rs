//! Prints what a run would cost.

use wfx_engine::{Estimate, Range};

use super::terminal::{self, count, safe_line, table};

pub fn print_estimate(estimate: &Estimate, json: bool) -> anyhow::Result<()> {
    if json {
        return terminal::out_json(estimate);
    }
    let mut text: String = estimate.notices.iter().map(|notice| format!("note: {}\n", safe_line(notice))).collect();
    if estimate.phases.iter().any(|phase| phase.title.is_some()) {
        let rows = estimate.phases.iter().map(|phase| {
            [safe_line(phase.title.as_deref().unwrap_or("-")), phase.calls.to_string(), range(phase.cost)]
        });
        text += &(table(["PHASE", "CALLS", "COST"], rows) + "\n");
    }
    let calls = count(estimate.calls.into(), "call");
    text += &format!("{calls} would run, and {} would be reused. Cost: {}\n", estimate.reused, range(estimate.cost));
    text.extend(estimate.basis.iter().map(|sentence| safe_line(sentence) + "\n"));
    terminal::out(&text)
}

fn range(cost: Option<Range>) -> String {
    match cost {
        Some(Range { low, high }) if low == high => low.to_string(),
        Some(Range { low, high }) => format!("{low} to {high}"),
        None => "unknown, since a model has no price".into(),
    }
}
