//! Opens a repository to a command: to read always, and to write as far as the `git` and `github` grants say.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use wfx_core::{Grant, Grants};

use super::policy::{Access, Policy};
use crate::paths::resolve_links;
use crate::workspace::{Repository, disk};

/// What in git's folder names a command to run, or leads to a folder that can.
const GUARDED_FOLDERS: [&str; 6] = ["hooks", "info", "modules", "worktrees", "remotes", "branches"];
const GUARDED_FILES: [&str; 4] = ["config", "config.worktree", "commondir", "gitdir"];
/// All that fetching and pushing change.
const FETCHED: [&str; 4] = ["objects", "refs/remotes", "refs/tags", "logs/refs/remotes"];

pub fn open_for_reading(policy: &mut Policy, repository: &Repository) {
    // Git takes files that it cannot see for deleted, so a subfolder's command is shown the rest of the checkout.
    for path in [&repository.top, &repository.common_dir, &repository.git_dir] {
        policy.show(path);
    }
    for path in [&repository.top.join(".git"), &repository.common_dir] {
        policy.freeze(path);
    }
}

/// Returns the git folders in which the command can make any file.
pub fn open_for_writing(policy: &mut Policy, repository: &Repository, grants: &Grants) -> io::Result<Vec<PathBuf>> {
    let mut opened = Vec::new();
    if Grant::Git.is_in(grants) {
        opened.extend([repository.common_dir.clone(), repository.git_dir.clone()]);
        opened.dedup();
    } else if Grant::Github.is_in(grants) {
        let fetch_head = repository.git_dir.join("FETCH_HEAD");
        ensure_file(&fetch_head);
        let folders = FETCHED.map(|name| repository.common_dir.join(name));
        for folder in &folders {
            ensure_folder(folder);
        }
        for path in folders.into_iter().chain([fetch_head]).filter(|path| resolve_links(path) == *path) {
            policy.set(path, Access::Write);
        }
    }
    if Grant::Github.is_in(grants) {
        opened.extend(repository.remote_urls().iter().filter_map(|url| bare_repository(&repository.top, url)));
    }
    for git_dir in &opened {
        let is_linked = *git_dir == repository.git_dir && *git_dir != repository.common_dir;
        open_git_dir(policy, git_dir, is_linked)?;
    }
    Ok(opened)
}

fn open_git_dir(policy: &mut Policy, git_dir: &Path, is_linked: bool) -> io::Result<()> {
    policy.set(git_dir, Access::Write);
    // Only what exists can be made read-only. Git takes no notice of these while they are empty.
    let folders: &[&str] = if is_linked { &["modules"] } else { &GUARDED_FOLDERS };
    for name in folders {
        ensure_folder(&git_dir.join(name));
    }
    ensure_file(&git_dir.join("config.worktree"));
    if !is_linked {
        ensure_file(&git_dir.join("config"));
        ensure_file(&git_dir.join("info/attributes"));
    }
    for path in GUARDED_FOLDERS.iter().chain(&GUARDED_FILES).map(|name| git_dir.join(name)) {
        if path.is_symlink() {
            let why = format!("{} is a link, which a command could replace", path.display());
            return Err(io::Error::other(why));
        }
        policy.freeze(&path);
    }
    Ok(())
}

/// A remote on this machine, which a push writes to directly.
fn bare_repository(top: &Path, url: &str) -> Option<PathBuf> {
    let path = resolve_links(&top.join(url.strip_prefix("file://").unwrap_or(url)));
    (path.join("HEAD").is_file() && path.join("objects").is_dir()).then_some(path)
}

fn ensure_folder(path: &Path) {
    let _ = disk::open_folder(path, true);
}

fn ensure_file(path: &Path) {
    let Ok((above, name)) = disk::split(path) else { return };
    let create = |folder: Dir| folder.open_with(name, OpenOptions::new().write(true).create_new(true));
    let _ = disk::open_folder(above, false).and_then(create);
}
