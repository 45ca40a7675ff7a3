//! One run as one file: the page, with all that it would ask the API for.

use std::collections::BTreeMap;

use serde::Serialize;
use wfx_core::{Entry, Json, Record, RunId, Seq, State};
use wfx_engine::{Audit, CallDetails, Changes, Details, Engine, Error};

use crate::Client;
use crate::wire::Workflow;

/// A report holds transcripts up to this size in all, in the order of the calls. A browser has to open it.
const MOST_TRANSCRIPT_BYTES: u64 = 16 << 20;
/// The same for patches. Each call's takes a reading of the journal, so only so many calls have their own.
const MOST_PATCH_BYTES: usize = 8 << 20;
const MOST_PATCHES: usize = 100;

#[derive(Serialize)]
struct ReportData<'a> {
    details: Details,
    calls: Vec<CallDetails>,
    workflow: Workflow<'a>,
    log: Vec<&'a Entry>,
    audit: &'a Audit,
    /// This is `None` if the run changed no file.
    changes: Option<ReportedChanges>,
}

/// A patch that does not fit is left out.
#[derive(Serialize)]
struct ReportedChanges {
    list: Changes,
    patch: Option<String>,
    patch_by_call: BTreeMap<Seq, String>,
}

pub struct Rendered {
    pub html: String,
    /// The audit whose verdict the page shows.
    pub audit: Audit,
    /// How many calls' transcripts were left out.
    pub omitted: usize,
}

/// `server` is where the run is, unless it is on this machine.
pub async fn report(engine: &Engine, server: Option<&Client>, id: &RunId) -> Result<Rendered, Error> {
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
    let changes = if summary.has_changes { Some(read_changes(engine, server, state).await?) } else { None };
    let report = ReportData {
        changes,
        calls,
        details: Details::of(state, summary),
        workflow: Workflow::of(&journal),
        log: journal.entries.iter().filter(|entry| is_logged(&entry.record)).collect(),
        audit: &audit,
    };
    Ok(Rendered { html: super::page::holding(&Json::of(&report)).html, audit, omitted })
}

async fn read_changes(engine: &Engine, server: Option<&Client>, run: &State) -> Result<ReportedChanges, Error> {
    let read = async |call: Option<&str>| match server {
        Some(server) => Ok(server.changes(run.id(), call).await?),
        None => engine.changes(run.id(), call).await,
    };
    let mut room = MOST_PATCH_BYTES;
    let mut if_it_fits = |patch: &[u8]| {
        room = room.checked_sub(patch.len())?;
        Some(String::from_utf8_lossy(patch).into_owned())
    };
    let list = read(None).await?;
    let patch = if_it_fits(&list.patch);
    let mut patch_by_call = BTreeMap::new();
    for call in list.calls.iter().take(MOST_PATCHES) {
        // A number could be the id of another node.
        let node = if run.is_graph() { run.call(call.seq).issued.label.clone() } else { None };
        let name = node.unwrap_or_else(|| call.seq.to_string());
        patch_by_call.extend(if_it_fits(&read(Some(&name)).await?.patch).map(|patch| (call.seq, patch)));
    }
    Ok(ReportedChanges { list, patch, patch_by_call })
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
            | Waiting(_)
            | Paused(_)
            | Ended(_)
    )
}
