//! One run as one file: the page, with all that it would ask the API for.

use serde::Serialize;
use wfx_core::{Entry, Json, Record, RunId};
use wfx_engine::{Audit, CallDetails, Details, Engine, Error};

use crate::routes::Workflow;

#[derive(Serialize)]
struct Report<'a> {
    details: Details,
    calls: Vec<CallDetails>,
    workflow: Workflow<'a>,
    log: Vec<&'a Entry>,
    audit: &'a Audit,
}

/// The report's HTML, and the audit whose verdict it shows.
pub async fn report(engine: &Engine, id: &RunId) -> Result<(String, Audit), Error> {
    // First, so that a run which ends in between is not said to hold further than was checked.
    let audit = engine.audit_run(id, &[]).await?;
    let (journal, summary) = engine.read(id).await?;
    let state = &journal.state;
    let report = Report {
        calls: state.calls.iter().map(|call| CallDetails::of(state, call, summary.status)).collect(),
        details: Details::of(state, summary),
        workflow: Workflow::of(&journal),
        log: journal.entries.iter().filter(|entry| is_logged(&entry.record)).collect(),
        audit: &audit,
    };
    Ok((super::page::holding(&Json::of(&report)).html, audit))
}

/// The records that `assets/log.js` has words for.
fn is_logged(record: &Record) -> bool {
    use Record::*;
    matches!(
        record,
        Opened(_)
            | Phase(_)
            | Log(_)
            | Warning(_)
            | SlotFailed(_)
            | Faulted(_)
            | Decided(_)
            | Notice(_)
            | Paused(_)
            | Ended(_)
    )
}
