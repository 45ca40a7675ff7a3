//! One run as one file: the page, with all that it would ask the API for.

use serde::Serialize;
use wfx_core::{Entry, Json, Record, RunId};
use wfx_engine::{Audit, CallDetails, Details, Engine, Error};

use crate::wire::Workflow;

/// A report holds transcripts up to this size in all, in the order of the calls. A browser has to open it.
const MOST_TRANSCRIPT_BYTES: u64 = 16 << 20;

#[derive(Serialize)]
struct ReportData<'a> {
    details: Details,
    calls: Vec<CallDetails>,
    workflow: Workflow<'a>,
    log: Vec<&'a Entry>,
    audit: &'a Audit,
}

pub struct Rendered {
    pub html: String,
    /// The audit whose verdict the page shows.
    pub audit: Audit,
    /// How many calls' transcripts were left out.
    pub omitted: usize,
}

pub async fn report(engine: &Engine, id: &RunId) -> Result<Rendered, Error> {
    // This comes first, so that a run which ends in between is not said to hold further than was checked.
    let audit = engine.audit_run(id, &[]).await?;
    let (journal, summary) = engine.read(id).await?;
    let state = &journal.state;
    let mut calls = Vec::new();
    let mut room = MOST_TRANSCRIPT_BYTES;
    for call in &state.calls {
        let size: u64 = call.transcripts().map(|(_, transcript)| transcript.bytes).fold(0, u64::saturating_add);
        // The audit reports a transcript that is damaged.
        let loaded = if size <= room { journal.load_call(call.seq()).await.ok() } else { None };
        calls.push(match loaded {
            Some(call) => {
                room -= size;
                CallDetails::of(state, &call, summary.status)
            }
            None => CallDetails::without_messages(state, call, summary.status),
        });
    }
    let omitted = calls.iter().filter(|call| call.transcript_omitted).count();
    let report = ReportData {
        calls,
        details: Details::of(state, summary),
        workflow: Workflow::of(&journal),
        log: journal.entries.iter().filter(|entry| is_logged(&entry.record)).collect(),
        audit: &audit,
    };
    Ok(Rendered { html: super::page::holding(&Json::of(&report)).html, audit, omitted })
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
