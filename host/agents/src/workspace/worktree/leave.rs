//! Commits what an attempt left in its worktree to the tree's branch.

use std::io;

use wfx_core::{Attempt, CommitId, FilePath, Worktree};

use super::commit::{Staging, commit_tree};
use super::runner::Runner;
use super::tree::{Status, Tree};
use crate::workspace::state;

/// Returns the tree's record for the journal. A tree that no later call can enter is removed instead, if it is as it
/// began. `may_have_written` is false for a call that had no means to.
pub fn leave(runner: &Runner, tree: &Tree, attempt: &Attempt, may_have_written: bool) -> io::Result<Option<Worktree>> {
    let status = tree.required_status()?;
    let commit = match tree.tip() {
        Some(tip) if !may_have_written => tip,
        _ => {
            let label = attempt.call.label.as_deref().unwrap_or("Work of an agent");
            commit_work(runner, tree, &status.base, &format!("{label:.200}\n\nwfx call {}", attempt.id))?
        }
    };
    let is_shared = attempt.options.worktree.is_some() || attempt.options.session.is_some();
    if !is_shared && commit == status.base && (!may_have_written || tree.work_since(&status.base)?.is_empty()) {
        tree.remove(status)?;
        return Ok(None);
    }
    let record = Worktree { base: Some(status.base.clone()), commit: Some(commit.clone()), ..tree.record() };
    tree.save(&Status { left_at: Some(commit), ..status })?;
    Ok(Some(record))
}

/// Commits the tree's files, and returns the tip of its branch. If an agent has switched to another branch, that branch
/// and the index stay as the agent left them.
pub(super) fn commit_work(runner: &Runner, tree: &Tree, base: &CommitId, message: &str) -> io::Result<CommitId> {
    tree.remove_stale_locks();
    let (state, mut indexes) = state::note_with_indexes(&tree.whole_folder())?;
    let head = state.head.commit.as_ref().unwrap_or(base);
    let staging = Staging::of(&tree.git, &state, &indexes.remove(&FilePath::default()).unwrap_or_default());
    let is_on_branch = state.head.branch.as_ref() == Some(&tree.branch);
    let tip = if is_on_branch { head.clone() } else { tree.tip().unwrap_or(head.clone()) };

    // Each of these stays in the branch's history. A merge can have moved the base off it.
    let mut parents = vec![&tip];
    for other in [head, base] {
        if !parents.iter().any(|parent| tree.git.is_ancestor(other, parent.as_str())) {
            parents.push(other);
        }
    }
    if is_on_branch && staging.is_empty() && parents.len() == 1 {
        return Ok(tip);
    }
    let files = if is_on_branch {
        staging.write_tree(runner, &tree.git, None)?
    } else {
        staging.write_tree_over(runner, &tree.git, head)?
    };
    let commit = commit_tree(runner, &tree.git, &files, &parents, message)?;
    runner.run(tree.git.command(&["update-ref", &tree.reference(), commit.as_str()]))?;
    Ok(commit)
}
