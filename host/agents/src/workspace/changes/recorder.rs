//! Gathers the change of one attempt. Every method but `new` and `is_used` can block.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wfx_core::{Attempt, CallId, Change, FileChange, FilePath, FileVersion};

use super::log::{self, Event, Log};
use super::store::{Store, timestamp};
use super::timeline::{Editor, Record, Timeline};
use crate::workspace::{replace, state};

/// It touches no file until the attempt starts a command or makes an edit.
pub struct Recorder {
    timeline: Arc<Timeline>,
    record: Arc<Record>,
    store_lock: OnceLock<Option<File>>,
}

impl Recorder {
    pub fn new(timeline: Arc<Timeline>, attempt: &Attempt) -> Self {
        let log = Log { store: timeline.store.clone(), call: attempt.id.clone(), attempt: attempt.number };
        Self { timeline, record: Record { log, change: Mutex::default() }.into(), store_lock: OnceLock::new() }
    }

    /// Logs that an attempt is only checking out its worktree, so that a kill leaves nothing in doubt.
    pub fn log_checkout(store: &Store, call: &CallId, attempt: u32) -> io::Result<()> {
        Log { store: store.clone(), call: call.clone(), attempt }.append(Event::Preparing)
    }

    /// Logs that the checkout is over, and the attempt's work begins in the worktree that is known as `name`.
    pub fn enter_worktree(&self, name: &str) -> io::Result<()> {
        self.begin_use();
        self.record.change.lock().worktree = Some(name.to_owned());
        self.record.log.append(Event::Entered { worktree: name.to_owned(), dir: self.timeline.folder.root.clone() })
    }

    /// Takes over the change of the attempt before, if that was killed and so reported none.
    pub fn adopt_killed_attempt(&self) {
        let Log { store, call, attempt } = &self.record.log;
        let earlier = Log { store: store.clone(), call: call.clone(), attempt: attempt - 1 };
        if earlier.events().is_ok_and(|events| matches!(events.last(), None | Some(Event::Ended))) {
            return;
        }
        self.begin_use();
        match log::recover(&self.timeline.folder, store, call, earlier.attempt) {
            Ok(cost) => self.record.add(cost.change.map(|change| *change).unwrap_or_default()),
            Err(error) => self.record.fail(&error),
        }
    }

    /// From now until `end_command`, whatever changes in the folder is this attempt's doing.
    pub fn start_command(&self) {
        self.begin_use();
        self.timeline.start_command(&self.record);
    }

    pub fn end_command(&self) {
        self.timeline.end_commands(&self.record, false);
    }

    pub fn editor(&self) -> Editor<'_> {
        self.begin_use();
        self.timeline.editor(&self.record)
    }

    /// Replaces a file's content, and records that unless the file is ignored or outside the folder.
    pub fn write_file(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let folder = &self.timeline.folder;
        let inside = path.strip_prefix(&folder.root).map(FilePath::new);
        let Some(inside) = inside.ok().filter(|inside| !state::is_ignored(folder, inside)) else {
            return replace::file(path, content);
        };
        let mut editor = self.editor();
        let (before, old_content) = folder.read(&inside)?.unzip();
        let after = FileVersion::of(before.map_or(FileVersion::FILE, |before| before.mode), content);
        if before == Some(after) {
            return replace::file(path, content);
        }
        let store = &self.timeline.store;
        let has_before = old_content.is_none_or(|old| old.is_some_and(|old| store.put(&old).is_ok()));
        let has_after = !after.is_too_large() && store.put(content).is_ok();
        let edit = FileChange::new(inside, before, Some(after), timestamp());
        editor
            .edit(vec![FileChange { not_stored: !(has_before && has_after), ..edit }], || replace::file(path, content))
    }

    pub fn note_merge(&self, worktree: &str) {
        self.record.add(Change { merged: Some(worktree.to_owned()), ..Change::default() });
    }

    /// Whether `finish` has anything to do.
    pub fn is_used(&self) -> bool {
        self.store_lock.get().is_some()
    }

    /// Ends any command that was cut short, and gives the attempt's change.
    pub fn finish(&self) -> Option<Box<Change>> {
        self.timeline.end_commands(&self.record, true);
        self.record.note(Event::Ended);
        let change = std::mem::take(&mut *self.record.change.lock());
        (!change.is_empty()).then(|| change.into())
    }

    fn begin_use(&self) {
        self.store_lock.get_or_init(|| self.timeline.store.lock_for_use().ok());
    }
}
