//! Finds the files in which a recorded state differs from the folder, or from a commit.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use wfx_core::{CommitId, Differences, FilePath, FileVersion, WorkspaceState};

use super::committed::{git_at, read_committed};
use super::folder::Folder;
use super::note::note;

pub fn differences(folder: &Folder, recorded: &WorkspaceState) -> io::Result<Differences> {
    check_known(recorded)?;
    let now = note(folder)?;
    let candidates = candidates(folder, recorded, &now)?;
    let before = versions(folder, recorded, &candidates)?;
    let mut paths = Vec::new();
    for path in candidates {
        let current = match now.files.get(&path) {
            Some(version) => *version,
            None => folder.version(&path)?,
        };
        if current.as_ref() != before.get(&path) {
            paths.push(path);
        }
    }
    let commit_moved = recorded.head.commit != now.head.commit;
    Ok(Differences { paths, commit_moved, branch_moved: recorded.head.branch != now.head.branch })
}

pub fn differences_from_commit(folder: &Folder, state: &WorkspaceState, revision: &str) -> io::Result<Vec<FilePath>> {
    check_known(state)?;
    let commit = git_at(folder, &FilePath::default())?.resolve(&format!("{revision}^{{commit}}"))?;
    let committed = state_of_commit(folder, commit, state)?;
    let candidates = candidates(folder, state, &committed)?;
    let recorded = versions(folder, state, &candidates)?;
    let expected = versions(folder, &committed, &candidates)?;
    Ok(candidates.into_iter().filter(|path| recorded.get(path) != expected.get(path)).collect())
}

/// The state of a clean checkout of `commit`, in which the same submodules are filled as in `state`.
pub fn state_of_commit(folder: &Folder, commit: CommitId, state: &WorkspaceState) -> io::Result<WorkspaceState> {
    let root = FilePath::default();
    let mut committed = WorkspaceState::default();
    // A folder comes before those in it, so the commit of the repository around each submodule is known in time.
    committed.commits.insert(root.clone(), commit);
    for place in state.commits.keys().filter(|place| **place != root) {
        let Some((outer, commit)) = place.folders().find_map(|it| committed.commits.get_key_value(&it)) else {
            continue;
        };
        let inside = place.strip_prefix(outer).unwrap_or_default();
        if let Ok(commit) = git_at(folder, outer)?.resolve(&format!("{}:./{inside}", commit.as_str())) {
            committed.commits.insert(place.clone(), commit);
        }
    }
    Ok(committed)
}

/// The paths at which two states may differ. At every other path they are the same.
pub fn candidates(folder: &Folder, old: &WorkspaceState, new: &WorkspaceState) -> io::Result<BTreeSet<FilePath>> {
    let mut paths: BTreeSet<_> = old.files.keys().chain(new.files.keys()).cloned().collect();
    let places: BTreeSet<_> = old.commits.keys().chain(new.commits.keys()).collect();
    for place in places {
        let arguments = match (old.commits.get(place), new.commits.get(place)) {
            (Some(old), Some(new)) if old != new => {
                vec!["diff-tree", "-r", "-z", "--name-only", "--relative", old.as_str(), new.as_str(), "--"]
            }
            (Some(only), None) | (None, Some(only)) => vec!["ls-tree", "-r", "-z", "--name-only", only.as_str()],
            _ => continue,
        };
        paths.extend(git_at(folder, place)?.paths(&arguments)?.iter().map(|path| place.join(path)));
    }
    paths.retain(|path| !folder.excludes(path));
    Ok(paths)
}

/// The version of each of `paths` that exists in `state`.
fn versions(
    folder: &Folder,
    state: &WorkspaceState,
    paths: &BTreeSet<FilePath>,
) -> io::Result<BTreeMap<FilePath, FileVersion>> {
    let listed = paths.iter().filter_map(|path| Some((path.clone(), (*state.files.get(path)?)?)));
    let mut versions: BTreeMap<_, _> = listed.collect();
    read_committed(folder, state, paths, |path, version, _| {
        versions.insert(path, version);
        Ok(())
    })?;
    Ok(versions)
}

fn check_known(state: &WorkspaceState) -> io::Result<()> {
    match &state.unknown {
        Some(why) => Err(io::Error::other(why.clone())),
        None => Ok(()),
    }
}
