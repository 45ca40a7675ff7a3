//! Notes the state of a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::thread;
use std::time::{Duration, Instant};

use wfx_core::{FilePath, FileVersion, Head, WorkspaceState};

use super::folder::Folder;
use super::index::{Entry, Index};
use super::walk::{self, Listing, MAX_FILES, too_many_files};
use crate::workspace::disk;
use crate::workspace::git::{self, Git};

/// The most that the files which no commit describes may hold together, not counting those too large to be read.
const MAX_BYTES: u64 = 512 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);
const ENTRIES_PER_THREAD: usize = 2000;

pub fn note(folder: &Folder) -> io::Result<WorkspaceState> {
    note_with_indexes(folder).map(|(state, _)| state)
}

/// Also returns the index of each repository, by its folder.
pub fn note_with_indexes(folder: &Folder) -> io::Result<(WorkspaceState, BTreeMap<FilePath, Index>)> {
    let mut indexes = BTreeMap::new();
    let deadline = Instant::now() + TIMEOUT;
    let root = FilePath::default();
    let mut state = WorkspaceState::default();
    let mut files = BTreeSet::new();
    let mut pending = vec![root.clone()];
    while let Some(place) = pending.pop() {
        let listing = match git_for(folder, &place) {
            Some(git) => {
                let (head, listing, index) = list_repository(folder, &place, &git, deadline)?;
                indexes.insert(place.clone(), index);
                state.commits.extend(head.commit.clone().map(|commit| (place.clone(), commit)));
                if place == root {
                    state.head = head;
                }
                listing
            }
            None => walk::walk(folder, &place)?,
        };
        files.extend(listing.files.into_iter().filter(|path| !folder.excludes(path)));
        pending.extend(listing.repositories.into_iter().filter(|path| !folder.excludes(path)));
        if files.len() > MAX_FILES {
            return Err(too_many_files());
        }
        check_deadline(deadline)?;
    }

    let sizes = files.iter().filter_map(|path| folder.absolute(path).symlink_metadata().ok()).map(|it| it.len());
    if sizes.filter(|&size| size <= FileVersion::MAX_SIZE).sum::<u64>() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(io::Error::other(format!("more than {limit} MiB of files are neither committed nor ignored")));
    }
    for path in files {
        let version = folder.version(&path)?;
        state.files.insert(path, version);
    }
    Ok((state, indexes))
}

/// Whether a state leaves this file out.
pub fn is_ignored(folder: &Folder, path: &FilePath) -> bool {
    if folder.excludes(path) {
        return true;
    }
    let nearest = path.folders().find_map(|place| Some((git_for(folder, &place)?, path.strip_prefix(&place)?)));
    match nearest {
        Some((git, inside)) => git.ignores(&inside),
        None => walk::skips(folder, path),
    }
}

/// A workspace that its repository ignores as a whole is treated as a plain folder, or no edit in it would be seen.
fn git_for(folder: &Folder, place: &FilePath) -> Option<Git> {
    let git = folder.git_at(place)?;
    let at_top = Git { dir: git.repository.top.clone(), ..git.clone() };
    if git.dir != at_top.dir && at_top.ignores(&git.prefix()) { None } else { Some(git) }
}

/// Lists what is untracked, staged, or changed since it was staged. The three are looked for at the same time.
fn list_repository(
    folder: &Folder,
    place: &FilePath,
    git: &Git,
    deadline: Instant,
) -> io::Result<(Head, Listing, Index)> {
    thread::scope(|scope| {
        let untracked = scope.spawn(|| untracked(folder, place, git));
        let staged = scope.spawn(|| staged(git));
        let index = Index::read(git)?;
        let mut files = modified(folder, place, &index, deadline)?;
        let (head, staged) = staged.join().expect("listing does not panic")?;
        let Listing { files: untracked, mut repositories } = untracked.join().expect("listing does not panic")?;

        let tracked = || index.entries.iter().map(|entry| entry.path.clone());
        if head.commit.is_none() {
            files.extend(tracked());
        }
        // A folder that was moved and replaced by a link to it still seems to hold its files.
        for path in &untracked {
            let prefix = [path.as_bytes(), b"/"].concat();
            let first = index.entries.partition_point(|entry| entry.path.as_bytes() < &prefix[..]);
            let below = index.entries[first..].iter().take_while(|entry| entry.path.as_bytes().starts_with(&prefix));
            files.extend(below.map(|entry| entry.path.clone()));
        }
        files.extend(staged.into_iter().chain(untracked));
        repositories.extend(index.entries.iter().filter(|entry| entry.is_submodule()).map(|entry| entry.path.clone()));
        let from_root = |paths: Vec<FilePath>| paths.iter().map(|path| place.join(path)).collect();
        Ok((head, Listing { files: from_root(files), repositories: from_root(repositories) }, index))
    })
}

fn untracked(folder: &Folder, place: &FilePath, git: &Git) -> io::Result<Listing> {
    let mut command = git.command(&["ls-files", "-z", "--others", "--exclude-standard", "--", "."]);
    for excluded in folder.excluded.iter().filter_map(|excluded| excluded.strip_prefix(place)) {
        let mut pathspec = OsString::from(":(exclude,literal)");
        pathspec.push(excluded.as_path());
        command.arg(pathspec);
    }
    let mut listing = Listing::default();
    for entry in git::entries(&git::output(command)?) {
        match entry.strip_suffix(b"/") {
            Some(repository) => listing.repositories.push(FilePath::from_bytes(repository)),
            None => listing.files.push(FilePath::from_bytes(entry)),
        }
    }
    Ok(listing)
}

/// HEAD, and the paths in which the index differs from it.
fn staged(git: &Git) -> io::Result<(Head, Vec<FilePath>)> {
    let branch = |name: &str| name.trim().strip_prefix("refs/heads/").map(String::from);
    let Ok(printed) = git.output(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]) else {
        // The branch has no commit yet.
        let text = disk::read(&git.repository.git_dir.join("HEAD"), 4096)?;
        let branch = String::from_utf8_lossy(&text).strip_prefix("ref:").and_then(branch);
        return Ok((Head { commit: None, branch }, Vec::new()));
    };
    let printed = String::from_utf8_lossy(&printed);
    let mut lines = printed.lines();
    let commit = git::commit_id(lines.next().unwrap_or_default().as_bytes())?;
    let options = ["diff-index", "--cached", "-z", "--name-only", "--relative", "--ignore-submodules=all"];
    let paths = git.paths(&[&options[..], &[commit.as_str(), "--"]].concat())?;
    Ok((Head { commit: Some(commit), branch: lines.next().and_then(branch) }, paths))
}

/// The tracked files that differ from the index.
fn modified(folder: &Folder, place: &FilePath, index: &Index, deadline: Instant) -> io::Result<Vec<FilePath>> {
    let base = folder.absolute(place);
    let is_modified = |entry: &Entry| -> io::Result<bool> {
        match base.join(entry.path.as_path()).symlink_metadata() {
            Err(_) => return Ok(!entry.is_sparse && !entry.is_submodule()),
            Ok(found) if found.is_dir() => return Ok(!entry.is_sparse && !entry.is_submodule()),
            Ok(found) if index.vouches_for(entry, &found) => return Ok(false),
            Ok(_) => check_deadline(deadline)?,
        }
        match folder.read(&place.join(&entry.path))? {
            Some((version, Some(content))) => Ok(version.git_mode() != entry.mode || !entry.matches(&content)),
            _ => Ok(true),
        }
    };
    let check = |entries: &[Entry]| -> io::Result<Vec<FilePath>> {
        let mut paths = Vec::new();
        for entry in entries {
            if is_modified(entry)? {
                paths.push(entry.path.clone());
            }
        }
        Ok(paths)
    };
    if index.entries.len() <= ENTRIES_PER_THREAD {
        return check(&index.entries);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let chunks = index.entries.chunks(index.entries.len().div_ceil(threads).max(ENTRIES_PER_THREAD));
    thread::scope(|scope| {
        let workers: Vec<_> = chunks.map(|chunk| scope.spawn(|| check(chunk))).collect();
        let found = workers.into_iter().map(|worker| worker.join().expect("checking does not panic"));
        Ok(found.collect::<io::Result<Vec<_>>>()?.concat())
    })
}

fn check_deadline(deadline: Instant) -> io::Result<()> {
    if Instant::now() > deadline {
        return Err(io::Error::other(format!("its files could not be read within {TIMEOUT:?}")));
    }
    Ok(())
}
