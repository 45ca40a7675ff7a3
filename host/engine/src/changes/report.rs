//! What `changes`, `apply` and `undo` tell their caller, through any front end.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wfx_agents::{Cause, FileStat, History, Obstacle, Patch, Plan};
use wfx_core::{Author, FileChange, FilePath, RunId, Seq, State, is_default};

use crate::outside::list;

/// What a run's calls changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changes {
    pub run_id: RunId,
    pub calls: Vec<CallChanges>,
    /// The files of the patch.
    pub stat: Vec<FileStat>,
    /// The changes that the patch lacks.
    pub skipped: Vec<FileProblem>,
    pub notes: Vec<String>,
    /// A patch that `git apply` takes. It need not be UTF-8.
    #[serde(skip)]
    pub patch: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallChanges {
    pub seq: Seq,
    pub title: String,
    /// The worktree that the files are in, unless they are in the workspace.
    pub worktree: Option<String>,
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: FilePath,
    /// `added`, `edited` or `deleted`.
    pub change: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub author: Author,
}

/// What an `apply`, an `undo` or a `reverse` did, or would do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edited {
    pub run_id: RunId,
    pub dry_run: bool,
    pub files: Vec<ChangedFile>,
    /// If there are any, nothing was changed.
    pub conflicts: Vec<FileProblem>,
    /// The changes that were left out, while the others went ahead.
    pub skipped: Vec<FileProblem>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileProblem {
    pub path: FilePath,
    pub calls: BTreeSet<Seq>,
    pub cause: Cause,
    /// All of that in a sentence.
    pub message: String,
}

impl Changes {
    pub(super) fn of(state: &State, history: &History, patch: Patch) -> Self {
        let mut calls = Vec::new();
        for attempts in history.changes.chunk_by(|a, b| a.0 == b.0) {
            let (seq, first) = &attempts[0];
            let files = net_changes(attempts.iter().flat_map(|(_, change)| &change.files));
            if history.selects(*seq) && !files.is_empty() {
                let title = state.call(*seq).title().into();
                calls.push(CallChanges { seq: *seq, title, worktree: first.worktree.clone(), files });
            }
        }
        let skipped = problems(state, patch.skipped);
        let notes = notes(state, history);
        Self { run_id: state.id().clone(), calls, stat: patch.stat, skipped, notes, patch: patch.text }
    }
}

impl Edited {
    pub(super) fn of(state: &State, history: &History, plan: Plan, dry_run: bool) -> Self {
        Self {
            run_id: state.id().clone(),
            dry_run,
            files: net_changes(&plan.files),
            conflicts: problems(state, plan.conflicts),
            skipped: problems(state, plan.skipped),
            notes: notes(state, history),
        }
    }
}

/// Lists each file once, however often it was changed.
fn net_changes<'a>(steps: impl IntoIterator<Item = &'a FileChange>) -> Vec<ChangedFile> {
    let mut by_path = BTreeMap::new();
    for step in steps {
        let net = by_path.entry(&step.path).or_insert_with(|| step.clone());
        net.after = step.after;
        if step.author != Author::Call {
            net.author = step.author;
        }
    }
    let describe = |file: FileChange| {
        let change = match (file.before, file.after) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "edited",
        };
        ChangedFile { path: file.path, change: change.into(), author: file.author }
    };
    by_path.into_values().filter(|file| file.before != file.after).map(describe).collect()
}

fn problems(state: &State, obstacles: Vec<Obstacle>) -> Vec<FileProblem> {
    let describe = |Obstacle { path, calls, cause }| {
        let names: Vec<_> = calls.iter().map(|&seq| state.call(seq).name()).collect();
        let by = if names.is_empty() { String::new() } else { format!(", changed by {}", list(names.iter())) };
        FileProblem { message: format!("{path}{by}: {cause}"), path, calls, cause }
    };
    obstacles.into_iter().map(describe).collect()
}

/// Says where the record of the selected calls is not exact.
fn notes(state: &State, history: &History) -> Vec<String> {
    let mut notes = Vec::new();
    for (seq, why) in history.incomplete() {
        notes.push(format!("the record of {} may lack changes: {why}", state.call(seq).name()));
    }
    let shared = history.changes.iter().filter(|(seq, change)| history.selects(*seq) && change.is_shared());
    let mut names: Vec<_> = shared.map(|(seq, _)| state.call(*seq).name()).collect();
    names.dedup();
    if !names.is_empty() {
        let names = list(names.iter());
        notes.push(format!("commands of several calls ran at once, so some changes of {names} belong to all of them"));
    }
    notes
}
