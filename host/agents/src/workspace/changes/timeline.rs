//! Shares out the changes in one folder among the attempts that work in it.
//!
//! A snapshot is taken whenever a command starts or ends, and before an edit while a command runs. What changed between
//! two snapshots belongs to the commands that were running in between. So each step is recorded once, with one time,
//! however the commands overlap, and an edit by a file tool is never taken for a command's.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use wfx_core::{Author, Change, FileChange, Hash, WorkspaceState};

use super::diff::Snapshot;
use super::log::{Event, Log};
use super::store::{Store, timestamp};
use crate::workspace::state::Folder;

/// The timelines in use, by folder and store, so that the runs of one process share them.
static TIMELINES: Mutex<BTreeMap<(PathBuf, PathBuf), Weak<Timeline>>> = Mutex::new(BTreeMap::new());

pub struct Timeline {
    pub folder: Folder,
    pub store: Store,
    commands: Mutex<Commands>,
}

/// One attempt's change, as far as it is known.
pub struct Record {
    pub log: Log,
    pub change: Mutex<Change>,
}

#[derive(Default)]
struct Commands {
    /// The attempts that have a command running, each with the number of them.
    running: Vec<(Arc<Record>, usize)>,
    /// Missing while no command runs, and where the last snapshot failed.
    last: Option<Snapshot>,
    /// The stored state that the logs of the running attempts name.
    watched: Option<Hash>,
}

/// A state as it is stored. The nonce gives it a hash that no other process needs, so that it is safe to discard.
#[derive(Serialize)]
struct Watched<'a> {
    #[serde(flatten)]
    state: &'a WorkspaceState,
    nonce: u64,
}

/// The right to edit the folder. No snapshot is taken until it is dropped.
pub struct Editor<'a> {
    timeline: &'a Timeline,
    record: &'a Record,
    commands: MutexGuard<'a, Commands>,
}

impl Timeline {
    pub fn of(folder: Folder, store: Store) -> Arc<Self> {
        let key = (folder.root.clone(), store.root.clone());
        let mut timelines = TIMELINES.lock();
        if let Some(timeline) = timelines.get(&key).and_then(Weak::upgrade) {
            return timeline;
        }
        let timeline = Arc::new(Self { folder, store, commands: Mutex::default() });
        timelines.retain(|_, other| other.strong_count() > 0);
        timelines.insert(key, Arc::downgrade(&timeline));
        timeline
    }

    pub(super) fn start_command(&self, record: &Arc<Record>) {
        let asked = timestamp();
        let mut commands = self.commands.lock();
        if let Some((_, count)) = commands.running.iter_mut().find(|(other, _)| Arc::ptr_eq(other, record)) {
            *count += 1;
            return;
        }
        if let Err(error) = self.take_snapshot(&mut commands, asked) {
            record.fail(&error);
        }
        commands.running.push((record.clone(), 1));
        self.log_watching(&mut commands);
    }

    /// Ends one of the attempt's commands, or all that it has.
    pub(super) fn end_commands(&self, record: &Arc<Record>, all: bool) {
        let asked = timestamp();
        let mut commands = self.commands.lock();
        let Some(place) = commands.running.iter().position(|(other, _)| Arc::ptr_eq(other, record)) else { return };
        commands.running[place].1 -= 1;
        if commands.running[place].1 > 0 && !all {
            return;
        }
        // A failure is noted in the record of each running attempt, this one among them.
        let _ = self.take_snapshot(&mut commands, asked);
        commands.running.remove(place);
        record.note(Event::Observed(Change::default()));
        if commands.running.is_empty() {
            commands.last = None;
        }
        self.log_watching(&mut commands);
    }

    pub(super) fn editor<'a>(&'a self, record: &'a Record) -> Editor<'a> {
        let mut commands = self.commands.lock();
        if !commands.running.is_empty() {
            let _ = self.take_snapshot(&mut commands, timestamp());
            self.log_watching(&mut commands);
        }
        Editor { timeline: self, record, commands }
    }

    /// Takes a snapshot, and gives what changed since the last to the running commands. A snapshot that was begun
    /// after `asked` serves as well, so commands that start together wait for few of them.
    fn take_snapshot(&self, commands: &mut Commands, asked: u64) -> io::Result<()> {
        if commands.last.as_ref().is_some_and(|last| last.at > asked) {
            return Ok(());
        }
        let old = commands.last.take();
        let result = Snapshot::take(&self.folder, &self.store).and_then(|new| {
            let new = commands.last.insert(new);
            old.map_or(Ok(()), |old| self.share_out(&old, new, &commands.running))
        });
        result.inspect_err(|error| commands.running.iter().for_each(|(record, _)| record.fail(error)))
    }

    fn share_out(&self, old: &Snapshot, new: &Snapshot, running: &[(Arc<Record>, usize)]) -> io::Result<()> {
        let mut files = old.changes_to(new, &self.folder, &self.store)?;
        old.drop_unrelated(&mut files, &self.folder);
        for file in &mut files {
            file.at = new.at;
            file.author = if running.len() > 1 { Author::Shared } else { Author::Call };
        }
        let head = (old.state.head != new.state.head).then(|| new.state.head.clone());
        let change = Change { files, head, ..Change::default() };
        if !change.is_empty() {
            for (record, _) in running {
                record.add(change.clone());
            }
        }
        Ok(())
    }

    /// Stores the state that a recovery would compare with, and frees the one that it replaces.
    fn log_watching(&self, commands: &mut Commands) {
        let mut watched = None;
        if !commands.running.is_empty() {
            let Some(last) = &commands.last else { return };
            let json = serde_json::to_vec(&Watched { state: &last.state, nonce: fastrand::u64(..) });
            let state = match json.map_err(io::Error::from).and_then(|json| self.store.put(&json)) {
                Ok(state) => state,
                Err(error) => return commands.running.iter().for_each(|(record, _)| record.fail(&error)),
            };
            for (record, _) in &commands.running {
                record.note(Event::Watching { state, at: last.at });
            }
            watched = Some(state);
        }
        if let Some(replaced) = std::mem::replace(&mut commands.watched, watched) {
            // If this fails, pruning frees it.
            let _ = self.store.discard(&replaced);
        }
    }
}

impl Editor<'_> {
    /// Records `edits` as the attempt's own, if `make` succeeds in making them.
    pub fn edit(&mut self, edits: Vec<FileChange>, make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.record.note(Event::Editing(edits.clone()));
        make().inspect_err(|_| self.record.note(Event::Abandoned))?;
        if let Some(last) = &mut self.commands.last {
            last.state.files.extend(edits.iter().map(|edit| (edit.path.clone(), edit.after)));
        }
        self.timeline.log_watching(&mut self.commands);
        self.record.change.lock().files.extend(edits);
        Ok(())
    }
}

impl Record {
    /// Writes to the log. Only recovery from a kill needs it, so a failure does not stop the attempt.
    pub fn note(&self, event: Event) {
        let _ = self.log.append(event);
    }

    /// Logs a change that has been made, and adds it to the attempt's.
    pub fn add(&self, change: Change) {
        self.note(Event::Observed(change.clone()));
        self.change.lock().extend(change);
    }

    pub fn fail(&self, error: &io::Error) {
        self.change.lock().incomplete.get_or_insert_with(|| error.to_string());
    }
}
