//! `tool('Merge')`, which only a script can call.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use wfx_core::{Fault, Json, ToolError};

use crate::job::Job;
use crate::permissions::{Refusal, Tool};
use crate::workspace::changes::{Recorder, Timeline};
use crate::workspace::worktree::{self, MergeResult, Runner, Tree};

/// The JSON of `{merged, files, conflicts}`. Once begun, a merge goes on to its end even if the run is stopped.
pub async fn run(
    job: &Job<'_>,
    workspace: Arc<Timeline>,
    tree: Tree,
    recorder: Arc<Recorder>,
) -> Result<String, Fault> {
    let runner = Runner::new(&job.services.supervisors, &job.attempt.id, CancellationToken::new());
    let bounds = job.bounds();
    let run = job.attempt.id.run.clone();
    let name = job.attempt.options.worktree.clone().unwrap_or_default();
    let merging = job.run_blocking(move |_| {
        // A merge may change only what Write may.
        let check = |path: &Path| {
            let checked = if !bounds.permissions.lists(Tool::Write) {
                Err(Refusal::Forbidden("a deny rule forbids Write".into()))
            } else if bounds.project.is_protected(path) {
                Err(Refusal::Forbidden("wfx protects it from agents".into()))
            } else {
                bounds.check_file(Tool::Write, path)
            };
            checked.map_err(|(Refusal::Forbidden(why) | Refusal::Ungranted { why, .. })| {
                io::Error::new(io::ErrorKind::PermissionDenied, format!("{}: {why}", bounds.shown(path).display()))
            })
        };
        let result = worktree::merge(&runner, &workspace, &tree, &recorder, &run, check)?;
        if result.merged {
            recorder.note_merge(&name);
        }
        Ok(result)
    });
    match merging.await.flatten() {
        Ok(result) => Ok(Json::of(&result).to_string()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Err(ToolError::new(ToolError::DENIED, error).into())
        }
        Err(error) => Err(ToolError::new(ToolError::FAILED, error).into()),
    }
}

pub fn simulated() -> String {
    Json::of(&MergeResult { merged: true, ..MergeResult::default() }).to_string()
}
