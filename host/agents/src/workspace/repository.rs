//! Finds the git repository around a folder, without running git.
//!
//! What is found here is shown to agents' shells. A workspace can come from anywhere, so a `.git` file counts only if
//! the folder that it names points back to it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::disk;
use super::withheld::MAX_GIT_CONFIG;
use crate::paths::resolve_links;

#[derive(Clone, Debug)]
pub struct Repository {
    /// The root of the checkout.
    pub top: PathBuf,
    /// Holds this checkout's `HEAD` and index.
    pub git_dir: PathBuf,
    /// Holds the objects, refs and configuration. It differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
}

impl Repository {
    /// `folder` has no link in it. A repository at or above `ceiling`, such as one of dotfiles, does not count unless
    /// it is at `folder` itself.
    pub fn around(folder: &Path, ceiling: Option<&Path>) -> Option<Self> {
        let owner = |path: &Path| path.metadata().ok().map(|found| found.uid());
        let is_below_ceiling = |above: &&Path| *above == folder || ceiling.is_none_or(|it| !it.starts_with(above));
        let top = folder.ancestors().take_while(is_below_ceiling).find(|above| above.join(".git").exists())?;
        // Anybody can make a `.git` in a shared folder such as /tmp.
        let is_trusted = top == folder || owner(&top.join(".git")) == owner(folder);
        if is_trusted { Self::at(top) } else { None }
    }

    pub fn at(top: &Path) -> Option<Self> {
        let entry = top.join(".git");
        if entry.symlink_metadata().ok()?.is_dir() {
            return Some(Self { top: top.into(), git_dir: entry.clone(), common_dir: entry });
        }
        let git_dir = resolve_links(&top.join(text(&entry)?.strip_prefix("gitdir:")?.trim()));
        if text(&git_dir.join("gitdir")).is_some_and(|back| resolve_links(&git_dir.join(back.trim())) == entry) {
            let common_dir = git_dir.parent().filter(|above| above.ends_with("worktrees"))?.parent()?.into();
            return Some(Self { top: top.into(), git_dir, common_dir });
        }
        let is_submodule =
            config_values(&git_dir, "worktree").iter().any(|back| resolve_links(&git_dir.join(back)) == top);
        is_submodule.then(|| Self { top: top.into(), common_dir: git_dir.clone(), git_dir })
    }

    /// The checkout that a linked worktree was made from.
    pub fn main_checkout(&self) -> Option<&Path> {
        let is_linked = self.git_dir != self.common_dir && self.common_dir.ends_with(".git");
        if is_linked { self.common_dir.parent() } else { None }
    }

    pub fn uses_sha256(&self) -> bool {
        config_values(&self.common_dir, "objectformat").iter().any(|format| format == "sha256")
    }

    pub fn remote_urls(&self) -> Vec<String> {
        [config_values(&self.common_dir, "url"), config_values(&self.common_dir, "pushurl")].concat()
    }
}

fn text(path: &Path) -> Option<String> {
    String::from_utf8(disk::read(path, MAX_GIT_CONFIG).ok()?).ok()
}

/// The values of a key as git itself writes them, in any section.
fn config_values(git_dir: &Path, key: &str) -> Vec<String> {
    let config = text(&git_dir.join("config")).unwrap_or_default();
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    pairs.filter(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().trim_matches('"').to_owned()).collect()
}
