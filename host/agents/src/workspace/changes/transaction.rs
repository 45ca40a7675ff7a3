//! Changes several files as one: all of them or none, whenever the process is killed.
//!
//! The old contents and the list of files are made durable first. Each file is then replaced in one step, and the list
//! is moved among the finished operations. Whoever next finds an unfinished list puts the old contents back.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};
use wfx_core::{Change, FileChange, FilePath, Hash, RunId};

use super::plan::blocked;
use super::store::{Store, timestamp};
use crate::workspace::replace;
use crate::workspace::state::Folder;

const UNFINISHED: &str = "unfinished";
const OPERATIONS: &str = "operations";

/// The record of one command that changed the workspace, with which it can be reversed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    pub run: RunId,
    pub kind: OperationKind,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Apply,
    Undo,
    /// A call of `tool('Merge')`.
    Merge,
    /// The reversal of another operation.
    Reverse,
    /// What could not be rolled back after a kill, because the files had been changed again.
    Interrupted,
}

/// The right to change a folder, which one thread of one process has at a time.
pub struct Transaction<'a> {
    folder: &'a Folder,
    store: &'a Store,
    /// Names the folder, also after it has been moved.
    key: String,
    /// Whether an earlier transaction was found unfinished, and has been rolled back.
    pub rolled_back: bool,
    _locks: [File; 2],
}

impl<'a> Transaction<'a> {
    pub fn begin(folder: &'a Folder, store: &'a Store) -> io::Result<Self> {
        let key = folder.root.metadata()?.ino().to_string();
        let locks = [store.lock_for_use()?, store.lock(&key)?];
        let mut transaction = Self { folder, store, key, rolled_back: false, _locks: locks };
        if let Some(operation) = store.load(UNFINISHED, &transaction.key)? {
            transaction.roll_back(operation)?;
            transaction.rolled_back = true;
        }
        Ok(transaction)
    }

    /// Makes the changes, each to a different file, whose contents are all in the store.
    pub fn commit(&self, run: &RunId, kind: OperationKind, files: &[FileChange]) -> io::Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        for version in files.iter().filter_map(|file| file.before) {
            self.store.put_durably(&self.store.get(&version.content)?)?;
        }
        let operation =
            Operation { run: run.clone(), kind, change: Change { files: files.into(), ..Change::default() } };
        self.store.save(UNFINISHED, &self.key, &operation)?;
        match self.write(files) {
            Ok(()) => self.finish(run),
            Err(error) => self.roll_back(operation).and(Err(error)),
        }
    }

    fn finish(&self, run: &RunId) -> io::Result<()> {
        let finished = self.store.folder(OPERATIONS)?.join(format!("{run}-{:020}", timestamp()));
        fs::rename(self.store.root.join(UNFINISHED).join(&self.key), finished)
    }

    /// Deletions come first, since a file can take the place of a folder, and a folder that of a file.
    fn write(&self, files: &[FileChange]) -> io::Result<()> {
        let (deleted, written): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.after.is_none());
        for FileChange { path, before, after, .. } in deleted.into_iter().chain(written) {
            let content = after.map(|after| self.store.get(&after.content)).transpose()?;
            if self.folder.version(path)? != *before {
                return Err(io::Error::other(format!("{path} was changed meanwhile; try again")));
            }
            let place = self.folder.absolute(path);
            let written = match after.zip(content) {
                Some((version, content)) => replace::with_mode(&place, version.mode, &content),
                None => replace::remove(&place, &self.folder.root),
            };
            written.map_err(|error| io::Error::new(error.kind(), format!("cannot change {path}: {error}")))?;
        }
        Ok(())
    }

    /// Puts back each file that is as the operation left it. One that has been edited since stays as it is, and its
    /// old content is kept in an operation of its own.
    fn roll_back(&self, operation: Operation) -> io::Result<()> {
        let mut restorable = Vec::new();
        let mut edited = Vec::new();
        for file in operation.change.files {
            replace::remove_leftovers(&self.folder.absolute(&file.path), &self.folder.root);
            match self.folder.version(&file.path)? {
                now if now == file.before || self.folder.excludes(&file.path) => {}
                now if now == file.after => restorable.push(file.reversed()),
                _ => edited.push(file),
            }
        }
        let blocked = blocked(self.folder, &restorable);
        edited.extend(restorable.extract_if(.., |file| blocked.contains(&file.path)).map(|file| file.reversed()));
        self.write(&restorable)?;
        if edited.is_empty() {
            return self.store.remove(UNFINISHED, &self.key);
        }
        let change = Change { files: edited, ..Change::default() };
        let rest = Operation { run: operation.run, kind: OperationKind::Interrupted, change };
        self.store.save(UNFINISHED, &self.key, &rest)?;
        self.finish(&rest.run)
    }
}

/// Whether any transaction on this store is under way or was killed. It creates nothing.
pub fn has_unfinished(store: &Store) -> io::Result<bool> {
    Ok(store.names(UNFINISHED)?.iter().any(|name| !name.starts_with('.')))
}

/// The finished operations of a run, oldest first.
pub fn operations(store: &Store, run: &RunId) -> io::Result<Vec<Operation>> {
    let names = store.names(OPERATIONS)?.into_iter().filter(|name| name.starts_with(run.as_str()));
    names.filter_map(|name| store.load(OPERATIONS, &name).transpose()).collect()
}

/// The files that the run's operations of this kind have changed.
pub fn changed_paths(store: &Store, run: &RunId, kind: OperationKind) -> io::Result<HashSet<FilePath>> {
    let of_kind = operations(store, run)?.into_iter().filter(|operation| operation.kind == kind);
    Ok(of_kind.flat_map(|operation| operation.change.files).map(|file| file.path).collect())
}

/// Removes the operations of all other runs, and returns the contents that those of `kept` and unfinished ones need.
pub fn free_operations(store: &Store, kept: &HashSet<RunId>) -> io::Result<HashSet<Hash>> {
    let mut needed = HashSet::new();
    for folder in [UNFINISHED, OPERATIONS] {
        for name in store.names(folder)? {
            let operation: Option<Operation> = if name.starts_with('.') { None } else { store.load(folder, &name)? };
            match operation {
                Some(operation) if folder == UNFINISHED || kept.contains(&operation.run) => {
                    needed.extend(operation.change.files.iter().flat_map(FileChange::contents));
                }
                _ => store.remove(folder, &name)?,
            }
        }
    }
    Ok(needed)
}
