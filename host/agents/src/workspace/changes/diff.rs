//! Works out what changed in a folder between two moments, and stores the contents on both sides.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use wfx_core::{FileChange, FilePath, FileVersion, WorkspaceState};

use super::merge::with_carriage_returns;
use super::store::{Store, timestamp};
use crate::workspace::state::index::Index;
use crate::workspace::state::{self, Folder};

/// A file's times come from a clock that can be this far behind the one that wfx reads.
const CLOCK_LAG: Duration = Duration::from_millis(12);
/// They can be this far behind on a file system that keeps only whole seconds.
const COARSE_CLOCK_LAG: Duration = Duration::from_secs(2);

/// A state whose contents can all be had again: from a commit, or else from the store.
pub struct Snapshot {
    pub state: WorkspaceState,
    /// When it was begun, as a [`timestamp`].
    pub at: u64,
    /// The index of each repository, which tells whether git converted a file as it checked it out.
    indexes: BTreeMap<FilePath, Index>,
}

impl Snapshot {
    pub fn take(folder: &Folder, store: &Store) -> io::Result<Self> {
        let at = timestamp();
        let (mut state, indexes) = state::note_with_indexes(folder)?;
        for (path, version) in &mut state.files {
            if version.is_some_and(|version| !version.is_too_large() && !store.has(&version.content)) {
                *version = store_file(folder, store, path)?;
            }
        }
        Ok(Self { state, at, indexes })
    }

    /// A snapshot that was taken earlier, or that of a commit.
    pub fn of(state: WorkspaceState, at: u64) -> Self {
        Self { state, at, indexes: BTreeMap::new() }
    }

    /// What has changed between this snapshot and `new`, which has just been taken.
    pub fn changes_to(&self, new: &Self, folder: &Folder, store: &Store) -> io::Result<Vec<FileChange>> {
        let candidates = state::candidates(folder, &self.state, &new.state)?;
        let mut committed = BTreeMap::new();
        state::read_committed(folder, &self.state, &candidates, |path, mut version, content| {
            if let Some(content) = content.and_then(|blob| self.as_checked_out(&path, blob)) {
                store.put(&content)?;
                version = FileVersion::of(version.mode, &content);
            }
            committed.insert(path, version);
            Ok(())
        })?;

        let mut changes = Vec::new();
        for path in candidates {
            let before = self.state.files.get(&path).copied().unwrap_or(committed.get(&path).copied());
            let after = match new.state.files.get(&path) {
                Some(version) => *version,
                None => store_file(folder, store, &path)?,
            };
            if before != after {
                let not_stored = before.iter().chain(&after).any(|version| !store.has(&version.content));
                changes.push(FileChange { not_stored, ..FileChange::new(path, before, after, self.at) });
            }
        }
        Ok(changes)
    }

    /// Drops the changes that no command made: those to wfx's own output, and files that only seem new because git has
    /// stopped ignoring them. Undoing either would destroy something of the user's.
    pub fn drop_unrelated(&self, changes: &mut Vec<FileChange>, folder: &Folder) {
        let streams = [metadata_of(io::stdout()), metadata_of(io::stderr())];
        let deleted: Vec<_> = changes.iter().filter(|it| it.after.is_none()).map(|it| it.before).collect();
        let rules_changed = changes.iter().any(|change| change.path.as_path().ends_with(".gitignore"));
        changes.retain(|change| {
            let Ok(found) = folder.absolute(&change.path).symlink_metadata() else { return true };
            if streams.iter().flatten().any(|it| it.ino() == found.ino() && it.dev() == found.dev()) {
                return false;
            }
            // The files of a folder that was renamed keep their times.
            if change.before.is_some() || change.after.is_none() || deleted.contains(&change.after) {
                return true;
            }
            let lag = if found.ctime_nsec() == 0 { COARSE_CLOCK_LAG } else { CLOCK_LAG };
            let began = Duration::from_micros(self.at).saturating_sub(lag);
            let was_there = Duration::new(found.ctime() as u64, found.ctime_nsec() as u32) < began;
            let was_made_earlier = found.created().is_ok_and(|created| created < UNIX_EPOCH + began);
            !(was_there || (rules_changed && was_made_earlier))
        });
    }

    /// The bytes that the checkout had for a blob. `None` if a filter made them, since wfx runs no filter.
    fn as_checked_out(&self, path: &FilePath, blob: Vec<u8>) -> Option<Vec<u8>> {
        let entry = path.folders().find_map(|place| self.indexes.get(&place)?.get(&path.strip_prefix(&place)?));
        // Git writes a size of zero where it does not know.
        match entry.map(|entry| entry.size as usize) {
            Some(size) if size != 0 && size != blob.len() => {
                let converted = with_carriage_returns(&blob);
                (converted.len() == size).then_some(converted)
            }
            _ => Some(blob),
        }
    }
}

/// Stores the file as it is now, if it can be read, and returns its version.
pub fn store_file(folder: &Folder, store: &Store, path: &FilePath) -> io::Result<Option<FileVersion>> {
    let Some((version, content)) = folder.read(path)? else { return Ok(None) };
    if let Some(content) = content {
        store.put(&content)?;
    }
    Ok(Some(version))
}

fn metadata_of(stream: impl AsFd) -> io::Result<Metadata> {
    File::from(stream.as_fd().try_clone_to_owned()?).metadata()
}
