//! The log of what a run's attempts have changed so far.
//!
//! A change reaches the journal only when its attempt ends. The log is written as things happen, so that the change of
//! an attempt that was killed can be recovered.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wfx_core::{Author, CallId, Change, Cost, FileChange, Hash, RunId, Seq, WorkspaceState};

use super::diff::Snapshot;
use super::store::Store;
use crate::workspace::Repository;
use crate::workspace::state::Folder;

const LOGS: &str = "logs";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A worktree is being checked out, and the call's own work has not begun.
    Preparing,
    /// The work begins in `dir`, which is in the worktree of this name.
    Entered {
        worktree: String,
        dir: PathBuf,
    },
    /// These edits are about to be made. They have been unless `Abandoned` follows, or nothing does.
    Editing(Vec<FileChange>),
    Abandoned,
    /// A command is running, and nothing that it has done since this stored state is recorded yet.
    Watching {
        state: Hash,
        at: u64,
    },
    /// Commands made this change, and nothing is watched until the next `Watching`.
    Observed(Change),
    Ended,
}

#[derive(Serialize, Deserialize)]
struct Line {
    seq: Seq,
    attempt: u32,
    event: Event,
}

/// One attempt's part of its run's log.
pub struct Log {
    pub store: Store,
    pub call: CallId,
    pub attempt: u32,
}

impl Log {
    pub fn append(&self, event: Event) -> io::Result<()> {
        let path = self.store.folder(LOGS)?.join(self.call.run.as_str());
        // The line break comes first, so that a line which a kill cut short does not spoil the next.
        let line = format!("\n{}", serde_json::to_string(&Line { seq: self.call.seq, attempt: self.attempt, event })?);
        File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())
    }

    pub fn events(&self) -> io::Result<Vec<Event>> {
        let lines = read(&self.store, self.call.run.as_str())?.into_iter();
        Ok(lines.filter(|it| it.seq == self.call.seq && it.attempt == self.attempt).map(|it| it.event).collect())
    }
}

/// What an attempt left, from its log. The files tell what became of an edit or a command that was under way.
pub fn recover(workspace: &Folder, store: &Store, call: &CallId, attempt: u32) -> io::Result<Cost> {
    let log = Log { store: store.clone(), call: call.clone(), attempt };
    let mut change = Change::default();
    let mut editing = Vec::new();
    let mut watching = None;
    let mut tree = None;
    let mut not_begun = false;
    for event in log.events()? {
        if !matches!(event, Event::Abandoned) {
            change.files.append(&mut editing);
        }
        not_begun = matches!(event, Event::Preparing);
        match event {
            Event::Entered { worktree, dir } => {
                change.worktree = Some(worktree);
                let repository = Repository::around(&dir, None);
                tree = Some(Folder::new(dir, repository, &[], false));
            }
            Event::Editing(edits) => editing = edits,
            Event::Abandoned => editing.clear(),
            Event::Watching { state, at } => watching = Some((state, at)),
            Event::Observed(observed) => {
                change.extend(observed);
                watching = None;
            }
            Event::Preparing | Event::Ended => {}
        }
    }
    let folder = tree.as_ref().unwrap_or(workspace);
    editing.retain(|edit| !folder.version(&edit.path).is_ok_and(|now| now == edit.before));
    change.files.append(&mut editing);
    if let Some((state, at)) = watching {
        let _in_use = store.lock_for_use()?;
        let mut found = changes_since(folder, store, &state, at)
            .unwrap_or_else(|error| Change { incomplete: Some(error.to_string()), ..Change::default() });
        found.files.retain(|found| !change.files.iter().any(|known| known.path == found.path && known.at > at));
        log.append(Event::Observed(found.clone()))?;
        change.extend(found);
    }
    let wrote = !change.files.is_empty();
    Ok(Cost { wrote, not_begun, change: (!change.is_empty()).then(|| change.into()), ..Cost::default() })
}

fn changes_since(folder: &Folder, store: &Store, state: &Hash, at: u64) -> io::Result<Change> {
    let old = Snapshot::of(serde_json::from_slice(&store.get(state)?)?, at);
    let new = Snapshot::take(folder, store)?;
    let mut files = old.changes_to(&new, folder, store)?;
    old.drop_unrelated(&mut files, folder);
    for file in &mut files {
        file.author = Author::Unknown;
    }
    Ok(Change { files, head: (old.state.head != new.state.head).then_some(new.state.head), ..Change::default() })
}

/// Removes the logs of all other runs, and returns the contents that the logs of `kept` still need.
pub fn free_logs(store: &Store, kept: &HashSet<RunId>) -> io::Result<HashSet<Hash>> {
    let mut needed = HashSet::new();
    for name in store.names(LOGS)? {
        if !name.parse().is_ok_and(|run| kept.contains(&run)) {
            store.remove(LOGS, &name)?;
            continue;
        }
        let mut watched = HashMap::new();
        for Line { seq, attempt, event } in read(store, &name)? {
            match event {
                Event::Editing(files) => needed.extend(files.iter().flat_map(FileChange::contents)),
                Event::Watching { state, .. } => _ = watched.insert((seq, attempt), state),
                Event::Observed(change) => {
                    needed.extend(change.files.iter().flat_map(FileChange::contents));
                    watched.remove(&(seq, attempt));
                }
                _ => {}
            }
        }
        for hash in watched.into_values() {
            let Ok(json) = store.get(&hash) else { continue };
            let state: WorkspaceState = serde_json::from_slice(&json)?;
            needed.extend(state.files.into_values().flatten().map(|version| version.content).chain([hash]));
        }
    }
    Ok(needed)
}

fn read(store: &Store, name: &str) -> io::Result<Vec<Line>> {
    let bytes = match fs::read(store.root.join(LOGS).join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        bytes => bytes?,
    };
    Ok(bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
