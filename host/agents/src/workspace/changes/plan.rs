//! Works out what a list of steps would do to the workspace, and changes nothing in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wfx_core::{FileChange, FilePath, FileVersion, Seq};

use super::diff::store_file;
use super::history::Step;
use super::merge::{Merged, merge};
use super::store::{Store, timestamp};
use crate::workspace::state::Folder;

/// What an `apply` or an `undo` did, or would do.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    /// One for each file that changes. It is empty if there is a conflict.
    pub files: Vec<FileChange>,
    /// If there are any, nothing was changed.
    pub conflicts: Vec<Obstacle>,
    /// The changes that were left out, while the others went ahead.
    pub skipped: Vec<Obstacle>,
}

/// A file that cannot be changed as asked, with the calls whose change it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Obstacle {
    pub path: FilePath,
    pub calls: BTreeSet<Seq>,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Overlap,
    InTheWay,
    Protected,
    NotStored,
    UnknownAuthor,
    NeverApplied,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Overlap => "another change to it overlaps this one",
            Self::InTheWay => "another file or a folder is in its place",
            Self::Protected => "it belongs to git or to wfx",
            Self::NotStored => "its content was too large to store, or is no longer stored",
            Self::UnknownAuthor => "it changed during or after a crash, so the change may be yours",
            Self::NeverApplied => "the change is in a worktree, and was never applied",
        })
    }
}

impl Obstacle {
    pub(super) fn new(step: &Step, cause: Cause) -> Self {
        Self { path: step.file.path.clone(), calls: step.calls.clone(), cause }
    }
}

/// Merges `steps` into the folder's files, in order and in memory. A step that conflicts is skipped instead if
/// `is_optional` accepts it.
pub fn plan(folder: &Folder, store: &Store, steps: &[Step], is_optional: impl Fn(&Step) -> bool) -> io::Result<Plan> {
    let at = timestamp();
    let mut plan = Plan::default();
    let mut targets = BTreeMap::<&FilePath, Step>::new();
    for step in steps {
        let path = &step.file.path;
        if folder.excludes(path) || path.as_bytes().is_empty() {
            plan.conflicts.push(Obstacle::new(step, Cause::Protected));
            continue;
        }
        if step.file.not_stored || !step.is_certain() {
            let cause = if step.file.not_stored { Cause::NotStored } else { Cause::UnknownAuthor };
            plan.skipped.push(Obstacle::new(step, cause));
            continue;
        }
        if !targets.contains_key(path) {
            let current = store_file(folder, store, path)?;
            targets.insert(path, Step::new(FileChange::new(path.clone(), current, current, at)));
        }
        let target = targets.get_mut(path).expect("it was just inserted");
        match advance(store, target.file.after, step)? {
            Ok(version) => {
                target.file.after = version;
                target.calls.extend(&step.calls);
            }
            Err(_) if is_optional(step) => plan.skipped.push(Obstacle::new(step, Cause::NeverApplied)),
            Err(cause) => {
                // The calls that changed the file earlier in this plan may be the other side of the conflict.
                let calls = &step.calls | &target.calls;
                plan.conflicts.push(Obstacle { calls, ..Obstacle::new(step, cause) });
            }
        }
    }

    targets.retain(|_, target| target.file.before != target.file.after);
    let files: Vec<_> = targets.values().map(|target| target.file.clone()).collect();
    plan.conflicts.extend(blocked(folder, &files).iter().map(|path| Obstacle::new(&targets[path], Cause::InTheWay)));
    if plan.conflicts.is_empty() {
        plan.files = files;
    }
    Ok(plan)
}

fn advance(store: &Store, current: Option<FileVersion>, step: &Step) -> io::Result<Result<Option<FileVersion>, Cause>> {
    if current != step.file.after && !step.file.contents().all(|hash| store.has(&hash)) {
        return Ok(Err(Cause::NotStored));
    }
    Ok(match merge(store, current, &step.file)? {
        Merged::Clean(version) => Ok(version),
        Merged::Overlap(_) | Merged::Incompatible => Err(Cause::Overlap),
    })
}

/// The files that cannot be written because something is in their place, or in that of a folder above them, once the
/// deletions among `files` are done.
pub fn blocked(folder: &Folder, files: &[FileChange]) -> BTreeSet<FilePath> {
    let (written, deleted): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.after.is_some());
    let written: BTreeSet<_> = written.into_iter().map(|file| &file.path).collect();
    let deleted: BTreeSet<_> = deleted.into_iter().map(|file| folder.absolute(&file.path)).collect();
    let is_blocked = |path: &FilePath| {
        let mut folders: Vec<_> = path.folders().collect();
        if folders.iter().any(|above| written.contains(above)) {
            return true;
        }
        while let Some(above) = folders.pop().map(|above| folder.absolute(&above)) {
            if above.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                return !deleted.contains(&above);
            }
        }
        let place = folder.absolute(path);
        match place.symlink_metadata() {
            Ok(found) if found.is_dir() => !holds_only(&place, &|file| deleted.contains(file)),
            Ok(found) => !found.is_file() && !found.is_symlink(),
            Err(_) => false,
        }
    };
    written.iter().filter(|path| is_blocked(path)).map(|path| (*path).clone()).collect()
}

fn holds_only(folder: &Path, is_wanted: &dyn Fn(&Path) -> bool) -> bool {
    let Ok(entries) = folder.read_dir() else { return false };
    entries.flatten().all(|entry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => holds_only(&entry.path(), is_wanted),
        _ => is_wanted(&entry.path()),
    })
}
