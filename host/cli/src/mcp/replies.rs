//! What the tools reply: JSON for a model to read, never longer than it can take in.

use serde::Serialize;
use serde_json::{Value, json};
use wfx_core::{Counts, Json, Reason, RunId, Spending, Status, Summary, Usage, Worktree, is_default};
use wfx_engine::{Error, ResumePreview};

use crate::output::advice::Advice;

/// Bytes of text in one reply. Assistants cut a tool's output short at about 25,000 tokens.
pub const PAGE: usize = 20_000;
const MOST_ERROR: usize = 4000;
pub const MOST_ROWS: usize = 50;

/// Where a run stands.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunReply {
    run_id: RunId,
    name: String,
    status: Status,
    #[serde(skip_serializing_if = "is_default")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Option<String>,
    calls: Counts,
    usage: Usage,
    cost: Spending,
    #[serde(skip_serializing_if = "is_default")]
    waiting: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    resumes_at: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    saved: Usage,
    #[serde(skip_serializing_if = "is_default")]
    kept_stale: bool,
    #[serde(skip_serializing_if = "is_default")]
    simulated: bool,
    #[serde(skip_serializing_if = "is_default")]
    forked_from: Option<RunId>,
    #[serde(skip_serializing_if = "is_default")]
    continued_as: Option<RunId>,
    #[serde(skip_serializing_if = "is_default")]
    worktrees: Vec<Worktree>,
    #[serde(skip_serializing_if = "is_default")]
    error: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    result: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<Page>,
    #[serde(skip_serializing_if = "is_default")]
    pub reuse: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    next: Option<&'static str>,
}

/// Part of a long text. Offsets are in bytes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    text: String,
    offset: usize,
    #[serde(skip_serializing_if = "is_default")]
    next_offset: Option<usize>,
    total: usize,
}

impl RunReply {
    /// With the result, or its first page if it is long.
    pub fn of(mut summary: Summary) -> Self {
        let has_returned = matches!(summary.status, Status::Completed | Status::Degraded);
        let has_result = has_returned || summary.result.as_ref().is_some_and(|result| result.as_str() != "null");
        match if has_result { summary.result.take() } else { None } {
            Some(long) if long.as_str().len() > PAGE => Self::with_page(summary, long.as_str(), 0),
            result => Self { result, ..Self::brief(summary) },
        }
    }

    pub fn with_page(summary: Summary, text: &str, offset: usize) -> Self {
        let offset = text.floor_char_boundary(offset);
        let end = text.floor_char_boundary(offset + PAGE);
        let next_offset = (end < text.len()).then_some(end);
        let mut reply = Self::brief(summary);
        if next_offset.is_some() {
            reply.notes.push("There is more: call `status` with `offset` as `nextOffset`.".into());
        }
        Self { page: Some(Page { text: text[offset..end].into(), offset, next_offset, total: text.len() }), ..reply }
    }

    fn brief(summary: Summary) -> Self {
        let next = next_step(&summary);
        let Summary {
            run_id,
            name,
            status,
            reason,
            calls,
            cost,
            waiting,
            resumes_at,
            usage,
            saved,
            kept_stale,
            simulated,
            forked_from,
            mut worktrees,
            error,
            continued_as,
            ..
        } = Advice::default().added_to(summary);
        let error = error.map(|error| match error.floor_char_boundary(MOST_ERROR) {
            end if end < error.len() => format!("{}… (`status` with show: \"error\" has all of it)", &error[..end]),
            _ => error,
        });
        let more = worktrees.split_off(worktrees.len().min(MOST_ROWS)).len();
        let mut notes = Vec::new();
        if more > 0 {
            notes.push(format!("{more} more worktrees hold changes; `git worktree list` shows them."));
        }
        Self {
            run_id,
            name: format!("{name:.200}"),
            status,
            reason,
            phase: None,
            calls,
            usage,
            cost,
            waiting,
            resumes_at,
            saved,
            kept_stale,
            simulated,
            forked_from,
            continued_as,
            worktrees,
            error,
            result: None,
            page: None,
            reuse: None,
            notes,
            next,
        }
    }
}

fn next_step(summary: &Summary) -> Option<&'static str> {
    Some(match (summary.status, summary.reason) {
        (Status::Completed, _) => return None,
        _ if summary.continued_as.is_some() => "Another run took this one's place. Use the one in `continuedAs`.",
        (Status::Running, _) => "Call `wait` for the end. The run goes on without you.",
        (Status::Degraded, _) => "Some calls failed, so the result may be partial. `resume` tries those again.",
        (Status::Failed, _) => "Mend the script and call `revise`: finished calls are not paid for again.",
        (_, Some(Reason::NeedsAnswer | Reason::NeedsReview)) => {
            "This is for a person to decide. Show the user the call (`status` with `call`) and the `wfx answer` \
             command, do not run it yourself, and call `resume` once they have."
        }
        (_, Some(Reason::WorkspaceChanged)) => {
            "Nothing was started. Make the same call with refresh: true to run again all that is not known to hold, which \
             may repeat edits, or with keepStale: true to go on with the old answers. If in doubt, ask the user."
        }
        (_, Some(Reason::NeedsGrant)) => {
            "Only the user can grant more, by running that command or restarting this server with --allow. Ask them."
        }
        (_, Some(Reason::CallCap)) => "Only the user can raise the cap. Ask them, or `revise` the script to do less.",
        (_, Some(Reason::Cost)) => "Ask the user whether to spend more. `resume` with a larger maxCost then goes on.",
        (_, Some(Reason::Budget)) => "`resume` with a larger budgetTotal goes on, within the server's cap.",
        _ => "`resume` goes on from here.",
    })
}

/// What a fork keeps, and why it does not keep the rest.
pub fn reuse(ResumePreview { forks, preview, notices, question, .. }: ResumePreview) -> Value {
    let (reused, live): (Vec<_>, Vec<_>) = preview.calls.iter().partition(|call| call.reused);
    let reused_later = preview.later.iter().filter(|call| call.reused).count();
    let runs = live.iter().take(MOST_ROWS).map(|call| json!({ "call": call.title, "why": call.why }));
    let left_out = (preview.left_out.iter().take(MOST_ROWS))
        .map(|call| json!({ "call": call.title, "why": call.why, "mayHaveChangedFiles": call.changed_files }));
    json!({
        "forks": forks,
        "reused": reused.len(),
        "runNext": { "count": live.len(), "calls": runs.collect::<Vec<_>>() },
        "laterOnMadeUpAnswers": { "reused": reused_later, "run": preview.later.len() - reused_later },
        "error": preview.error,
        "wouldPause": preview.pause.as_ref().map(|pause| &pause.message),
        "notReused": { "count": preview.left_out.len(), "calls": left_out.collect::<Vec<_>>() },
        "notices": notices,
        "question": question,
    })
}

/// A run in a list.
pub fn row(id: &RunId, summary: Result<Summary, Error>) -> Value {
    match summary {
        Ok(Summary { name, status, calls, cost, simulated, .. }) => {
            json!({ "runId": id, "name": format!("{name:.200}"), "status": status, "calls": calls, "cost": cost, "simulated": simulated })
        }
        Err(error) => json!({ "runId": id, "error": error.to_string() }),
    }
}
