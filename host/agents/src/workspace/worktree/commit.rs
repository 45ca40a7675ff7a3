//! Makes commits with git's plumbing, which runs no hook and enters no submodule.

use std::io;
use std::path::Path;
use std::process::Command;

use wfx_core::{CommitId, FilePath, WorkspaceState};

use super::runner::Runner;
use crate::workspace::git::{Git, commit_id};
use crate::workspace::state::index::Index;
use crate::workspace::withheld;

/// The paths to update in an index, relative to git's folder.
#[derive(Default)]
pub struct Staging {
    pub present: Vec<FilePath>,
    pub deleted: Vec<FilePath>,
}

impl Staging {
    /// What `state` has besides its commit. Files with secrets are left out, since any agent can read a commit, and so
    /// are very large files and those of repositories inside this one.
    pub fn of(git: &Git, state: &WorkspaceState, index: &Index) -> Self {
        let is_repository = |path: &FilePath| *path != FilePath::default() && state.commits.contains_key(path);
        let mut staging = Self::default();
        for (path, version) in &state.files {
            if path.folders().any(|above| index.has_submodule(&above) || is_repository(&above)) {
                continue;
            }
            match version {
                None => staging.deleted.push(path.clone()),
                Some(version) if version.is_too_large() && index.get(path).is_none() => {}
                Some(_) if withheld::holds_secrets(&git.dir.join(path.as_path())) => {}
                Some(_) => staging.present.push(path.clone()),
            }
        }
        staging
    }

    pub fn is_empty(&self) -> bool {
        self.present.is_empty() && self.deleted.is_empty()
    }

    /// Updates an index, which is git's own unless one is given, and returns the id of its tree.
    pub fn write_tree(&self, runner: &Runner, git: &Git, index: Option<&Path>) -> io::Result<CommitId> {
        for (options, paths) in [(&["--force-remove"][..], &self.deleted), (&["--add", "--replace"], &self.present)] {
            if !paths.is_empty() {
                let command = on_index(git, index, &[&["update-index"], options, &["--stdin"]].concat());
                runner.run_with_input(command, paths.iter().map(|path| format!("{path}\n")).collect())?;
            }
        }
        runner.run_for_id(on_index(git, index, &["write-tree"]))
    }

    /// Returns the id of the tree of `commit` with these paths updated. It touches no index of git's.
    pub fn write_tree_over(&self, runner: &Runner, git: &Git, commit: &CommitId) -> io::Result<CommitId> {
        let index = runner.scratch()?.join(format!("index-{:016x}", fastrand::u64(..)));
        runner.run(on_index(git, Some(&index), &["read-tree", commit.as_str()]))?;
        self.write_tree(runner, git, Some(&index))
    }
}

/// Commits `tree`, and moves no branch. If there is one parent and it has that tree already, returns the parent.
pub fn commit_tree(
    runner: &Runner,
    git: &Git,
    tree: &CommitId,
    parents: &[&CommitId],
    message: &str,
) -> io::Result<CommitId> {
    if let [parent] = parents
        && git.resolve(&format!("{}^{{tree}}", parent.as_str()))? == *tree
    {
        return Ok((*parent).clone());
    }
    let mut command = git.command(&["commit-tree", "--no-gpg-sign", tree.as_str()]);
    for parent in parents {
        command.args(["-p", parent.as_str()]);
    }
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "wfx").env(format!("GIT_{role}_EMAIL"), "wfx@wfx.invalid");
    }
    commit_id(&runner.run_with_input(command, format!("{}\n", message.replace('\0', "")))?)
}

fn on_index(git: &Git, index: Option<&Path>, arguments: &[&str]) -> Command {
    let mut command = git.command(&[&["-c", "core.splitIndex=false"], arguments].concat());
    command.envs(index.map(|index| ("GIT_INDEX_FILE", index)));
    command
}
