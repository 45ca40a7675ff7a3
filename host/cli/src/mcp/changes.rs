//! The work of the tools that show, apply and undo a run's changes.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use wfx_engine::{Edit, EditRequest};

use super::client_runs::ClientRuns;
use super::params::CallName;
use super::replies::{MOST_ROWS, PAGE};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    pub run_id: String,
    /// Only this call's changes, by label or number.
    pub call: Option<CallName>,
    /// Where a long patch goes on: the last page's `nextOffset`.
    pub offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SomeCalls {
    pub run_id: String,
    /// Only these calls' changes, by label or number.
    pub calls: Option<Vec<CallName>>,
    /// Only say what would change.
    pub dry_run: Option<bool>,
}

pub async fn show(runs: &ClientRuns, Show { run_id, call, offset }: Show) -> anyhow::Result<Value> {
    let id = runs.resolve(&run_id).await?;
    let changes = runs.engine.changes(&id, call.map(String::from).as_deref()).await?;
    let patch = String::from_utf8_lossy(&changes.patch);
    let start = patch.floor_char_boundary(offset.unwrap_or_default());
    let end = patch.floor_char_boundary(start + PAGE);
    let calls = changes.calls.iter().take(MOST_ROWS).map(
        |call| json!({ "call": call.seq, "title": call.title, "worktree": call.worktree, "files": first(&call.files) }),
    );
    Ok(json!({
        "runId": id,
        "totalFiles": changes.stat.len(),
        "calls": calls.collect::<Vec<_>>(),
        "skipped": first(&changes.skipped),
        "notes": first(&changes.notes),
        "patch": &patch[start..end],
        "nextOffset": if end < patch.len() { Some(end) } else { None },
    }))
}

pub async fn edit(runs: &ClientRuns, edit: Edit, params: SomeCalls) -> anyhow::Result<Value> {
    let id = runs.resolve(&params.run_id).await?;
    let calls = params.calls.into_iter().flatten().map(String::from).collect();
    let edited = runs.engine.edit(&id, edit, &EditRequest { calls, dry_run: params.dry_run == Some(true) }).await?;
    Ok(json!({
        "runId": id,
        "dryRun": edited.dry_run,
        "totalFiles": edited.files.len(),
        "files": first(&edited.files),
        "conflicts": first(&edited.conflicts),
        "skipped": first(&edited.skipped),
        "notes": first(&edited.notes),
    }))
}

fn first<T>(rows: &[T]) -> &[T] {
    &rows[..rows.len().min(MOST_ROWS)]
}
