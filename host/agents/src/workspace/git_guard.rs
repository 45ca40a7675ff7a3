//! Undoes what a command with the `git` grant left in git's folder that would make git run something later.
//!
//! Hooks and configuration are read-only to the command. What is handled here cannot be, because a sandbox can only
//! cover files that exist, and git must be free to make others beside them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::disk;

const TODO_LISTS: [&str; 2] = ["rebase-merge/git-rebase-todo", "sequencer/todo"];
const MAX_TODO_LIST: u64 = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct GitGuard {
    git_dirs: Vec<GitDir>,
    /// In seconds since 1970.
    began: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct GitDir {
    path: PathBuf,
    had_commondir: bool,
    /// The commands that the user's own rebase had yet to run.
    planned: Vec<String>,
}

impl GitGuard {
    pub fn new(git_dirs: impl IntoIterator<Item = PathBuf>) -> Self {
        let note = |path: PathBuf| GitDir {
            had_commondir: path.join("commondir").exists(),
            planned: TODO_LISTS.iter().flat_map(|list| planned_commands(&path.join(list))).collect(),
            path,
        };
        let began = UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64) - 1;
        Self { git_dirs: git_dirs.into_iter().map(note).collect(), began }
    }

    /// Returns a line about each file that it removed.
    pub fn enforce(&self) -> Vec<String> {
        let mut removed = Vec::new();
        for git_dir in &self.git_dirs {
            // Git writes through a link, and `commondir` would make it read another folder's configuration.
            let mut hazards = self.new_links(&git_dir.path);
            if !git_dir.had_commondir {
                hazards.push(git_dir.path.join("commondir"));
            }
            let adds_command = |list: &PathBuf| planned_commands(list).iter().any(|it| !git_dir.planned.contains(it));
            hazards.extend(TODO_LISTS.iter().map(|list| git_dir.path.join(list)).filter(adds_command));
            for path in hazards {
                // Another command may have turned a folder above it into a link.
                let remove = |(above, name)| disk::open_folder(above, false)?.remove_file(name);
                if disk::split(&path).and_then(remove).is_ok() {
                    removed.push(format!("wfx removed {}, which could make git run a command later", path.display()));
                }
            }
        }
        removed
    }

    fn new_links(&self, git_dir: &Path) -> Vec<PathBuf> {
        let mut walk = ignore::WalkBuilder::new(git_dir);
        // These are large, and git replaces their files without writing through them.
        let large = ["objects", "refs", "lfs", "modules", "worktrees"];
        walk.standard_filters(false).filter_entry(move |entry| {
            entry.depth() > 1 || entry.path_is_symlink() || !large.iter().any(|name| entry.file_name() == *name)
        });
        let is_new = |path: &PathBuf| path.symlink_metadata().is_ok_and(|link| link.ctime() >= self.began);
        let links = walk.build().flatten().filter(ignore::DirEntry::path_is_symlink);
        links.map(ignore::DirEntry::into_path).filter(is_new).collect()
    }
}

fn planned_commands(list: &Path) -> Vec<String> {
    let text = match disk::read(list, MAX_TODO_LIST) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(error) if error.kind() == std::io::ErrorKind::FileTooLarge => return vec![error.to_string()],
        Err(_) => return Vec::new(),
    };
    let runs = |line: &&str| matches!(line.split_whitespace().next(), Some("exec" | "x"));
    text.lines().filter(runs).map(String::from).collect()
}
