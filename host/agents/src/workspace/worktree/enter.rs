//! Finds the worktree that an attempt is to work in, or makes it.

use std::io;
use std::path::{Path, PathBuf};

use wfx_core::{Attempt, CommitId, FilePath, Worktree};

use super::checkout::{check_out, copy_uncommitted};
use super::commit::{Staging, commit_tree};
use super::runner::Runner;
use super::tree::{Status, Tree};
use crate::project::Project;
use crate::workspace::changes::transaction::Transaction;
use crate::workspace::changes::{Recorder, Timeline};
use crate::workspace::git::{self, command_in};
use crate::workspace::state;

/// Returns the tree, and the checkout's dependency folders that it links to.
///
/// A call goes on in the tree of the call before it, if that tree is still as that call left it. Otherwise another run
/// has worked there since, as before a `--redo`. That work stays where it is, and this call gets a new tree at the
/// commit which the call before it left.
pub fn enter(
    runner: &Runner,
    project: &Project,
    workspace: &Timeline,
    attempt: &Attempt,
) -> io::Result<(Tree, Vec<PathBuf>)> {
    Recorder::log_checkout(&workspace.store, &attempt.id, attempt.number)?;
    let (tree, status) = match inherited(workspace, attempt)? {
        Some(found) => found,
        None => own(runner, project, workspace, attempt)?,
    };
    tree.remove_stale_locks();
    let status = Status { entered_by: Some(attempt.id.clone()), left_at: None, ..status };
    tree.save(&status)?;
    Ok((tree, status.dependencies))
}

fn inherited(workspace: &Timeline, attempt: &Attempt) -> io::Result<Option<(Tree, Status)>> {
    let Some(Worktree { path, base: Some(base), commit: Some(commit), .. }) = &attempt.worktree else {
        return Ok(None);
    };
    // Only the name is taken from the journal, so the record cannot lead to a folder that is not wfx's.
    let tree = Tree::named(workspace, &Path::new(path).file_name().unwrap_or_default().to_string_lossy())?;
    let Some(status) = tree.status()?.filter(|status| status.is_ready && tree.root.exists()) else { return Ok(None) };
    if status.entered_by.as_ref() == Some(&attempt.id) {
        return Ok(Some((tree, status)));
    }
    if status.left_at.as_ref() == Some(commit) {
        return Ok(Some((tree, Status { base: base.clone(), ..status })));
    }
    Ok(None)
}

/// The tree that is named after this call: the one that an earlier attempt left, or a new one.
fn own(runner: &Runner, project: &Project, workspace: &Timeline, attempt: &Attempt) -> io::Result<(Tree, Status)> {
    let tree = Tree::named(workspace, &attempt.id.to_string())?;
    let earlier = tree.status()?;
    let ready = |base, dependencies| Status { base, is_ready: true, entered_by: None, left_at: None, dependencies };
    if tree.root.exists() {
        match earlier {
            Some(status) if status.is_ready => return Ok((tree, status)),
            Some(_) => {}
            // It was made with another store, or by an earlier release, and may hold work.
            None => {
                let base = tree.git.resolve("HEAD")?;
                let shared = tree.checkout.output(&["merge-base", "HEAD", base.as_str()]);
                let base = shared.and_then(|printed| git::commit_id(&printed)).unwrap_or(base);
                return Ok((tree, ready(base, Vec::new())));
            }
        }
    }

    let mut uncommitted = Vec::new();
    let (base, start) = match (&attempt.worktree, earlier.zip(tree.tip())) {
        (_, Some((status, tip))) => (status.base, tip),
        (Some(Worktree { base: Some(base), commit: Some(commit), .. }), None) => (base.clone(), commit.clone()),
        _ => {
            let head = git::output(command_in(&tree.checkout.dir, &["rev-parse", "--verify", "HEAD"]));
            let mut start = git::commit_id(&head.map_err(|error| {
                io::Error::other(format!("the workspace is not in a git repository with a commit: {error}"))
            })?)?;
            if attempt.options.worktree.is_some() {
                let (commit, in_submodules) = commit_workspace(runner, project, workspace, &tree, start)?;
                start = commit;
                uncommitted = in_submodules;
            }
            (start.clone(), start)
        }
    };
    tree.save(&Status { is_ready: false, ..ready(base.clone(), Vec::new()) })?;
    let dependencies = check_out(runner, project, &tree, &start)?;
    copy_uncommitted(&workspace.folder, &uncommitted, &tree)?;
    Ok((tree, ready(base, dependencies)))
}

/// Commits the workspace's uncommitted work on top of `head`, on no branch. Also returns the uncommitted files of its
/// submodules, which that commit cannot hold.
fn commit_workspace(
    runner: &Runner,
    project: &Project,
    workspace: &Timeline,
    tree: &Tree,
    head: CommitId,
) -> io::Result<(CommitId, Vec<FilePath>)> {
    // A merge that is under way must be in the tree whole, or not at all.
    let _no_merges = Transaction::begin(&workspace.folder, &workspace.store)?;
    let root = FilePath::default();
    let (state, mut indexes) = state::note_with_indexes(&workspace.folder)?;
    let index = indexes.remove(&root).unwrap_or_default();
    let mut staging = Staging::of(&tree.checkout, &state, &index);
    staging.present.retain(|path| project.rule_against_reading(&workspace.folder.absolute(path)).is_none());
    staging.present.extend(state.commits.keys().filter(|place| index.has_submodule(place)).cloned());
    let in_submodules = state.files.keys().filter(|path| path.folders().any(|above| index.has_submodule(&above)));
    let in_submodules = in_submodules.cloned().collect();
    if staging.is_empty() {
        return Ok((head, in_submodules));
    }
    let files = staging.write_tree_over(runner, &tree.checkout, &head)?;
    let message = "Start from the workspace's uncommitted work";
    Ok((commit_tree(runner, &tree.checkout, &files, &[&head], message)?, in_submodules))
}
