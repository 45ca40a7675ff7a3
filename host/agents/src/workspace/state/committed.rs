//! Reads the files that a state describes by a commit.

use std::collections::BTreeMap;
use std::io;

use wfx_core::{CommitId, FilePath, FileVersion, Hash, WorkspaceState};

use super::folder::Folder;
use crate::workspace::git::{self, Git};

const PATHS_PER_COMMAND: usize = 500;

struct Blob {
    path: FilePath,
    mode: u32,
    id: String,
    size: u64,
}

/// Calls `found` for each of `paths` that `state` takes from a commit that has it. A blob that is too large comes
/// without its bytes.
pub fn read_committed<'a>(
    folder: &Folder,
    state: &WorkspaceState,
    paths: impl IntoIterator<Item = &'a FilePath>,
    mut found: impl FnMut(FilePath, FileVersion, Option<Vec<u8>>) -> io::Result<()>,
) -> io::Result<()> {
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for path in paths.into_iter().filter(|path| !state.files.contains_key(path)) {
        if let Some(place) = path.folders().find(|place| state.commits.contains_key(place)) {
            by_place.entry(place.clone()).or_default().extend(path.strip_prefix(&place));
        }
    }
    for (place, paths) in by_place {
        let git = git_at(folder, &place)?;
        for paths in paths.chunks(PATHS_PER_COMMAND) {
            let blobs = list_blobs(&git, &state.commits[&place], paths)?;
            let (large, small): (Vec<_>, Vec<_>) = blobs.into_iter().partition(|it| it.size > FileVersion::MAX_SIZE);
            for Blob { path, mode, id, size } in large {
                found(place.join(&path), FileVersion { mode, size, content: Hash::of(id) }, None)?;
            }
            read_blobs(&git, &small, |blob, content| {
                found(place.join(&blob.path), FileVersion::of(blob.mode, &content), Some(content))
            })?;
        }
    }
    Ok(())
}

pub fn git_at(folder: &Folder, place: &FilePath) -> io::Result<Git> {
    folder.git_at(place).ok_or_else(|| io::Error::other(format!("the repository of ./{place} is gone")))
}

fn list_blobs(git: &Git, commit: &CommitId, paths: &[FilePath]) -> io::Result<Vec<Blob>> {
    let mut command = git.command(&["ls-tree", "-z", "--long", commit.as_str(), "--"]);
    command.args(paths.iter().map(git::as_argument));
    let parse = |entry| {
        let (words, path) = git::split_entry(entry)?;
        let [mode, "blob", id, size] = words[..] else { return None };
        let mode = u32::from_str_radix(mode, 8).ok()?;
        Some(Blob { path: FilePath::from_bytes(path), mode, id: id.to_owned(), size: size.parse().ok()? })
    };
    let listing = git::output(command)?;
    Ok(git::entries(&listing).filter_map(parse).filter(|blob| paths.contains(&blob.path)).collect())
}

fn read_blobs(git: &Git, blobs: &[Blob], mut found: impl FnMut(&Blob, Vec<u8>) -> io::Result<()>) -> io::Result<()> {
    if blobs.is_empty() {
        return Ok(());
    }
    let ids: String = blobs.iter().map(|blob| format!("{}\n", blob.id)).collect();
    git::stream(git.command(&["cat-file", "--batch"]), ids.as_bytes(), |printed| {
        for blob in blobs {
            let mut header = String::new();
            printed.read_line(&mut header)?;
            if header != format!("{} blob {}\n", blob.id, blob.size) {
                return Err(io::Error::other(format!("git no longer has the content of {}", blob.path)));
            }
            // A line break follows each blob.
            let mut content = vec![0; blob.size as usize + 1];
            printed.read_exact(&mut content)?;
            content.pop();
            found(blob, content)?;
        }
        Ok(())
    })
}
