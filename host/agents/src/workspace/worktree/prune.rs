//! Removes the worktrees and branches that no run needs, unless they hold work that was never applied.

use std::io;

use wfx_core::{FileChange, Worktree};

use super::tree::{Status, TREES, Tree};
use crate::workspace::changes::plan::plan;
use crate::workspace::changes::{Step, Timeline};

/// Removes each tree whose name `is_needed` refuses. Returns those that it kept for their work. It keeps any tree that
/// it cannot examine.
pub fn prune(workspace: &Timeline, is_needed: impl Fn(&str) -> bool) -> io::Result<Vec<Worktree>> {
    let mut unapplied = Vec::new();
    for name in workspace.store.names(TREES)?.into_iter().filter(|name| !is_needed(name)) {
        let Ok(tree) = Tree::named(workspace, &name) else { continue };
        let Some(status) = tree.status()? else { continue };
        match holds_work(workspace, &tree, &status) {
            Ok(false) if tree.root.exists() || tree.tip().is_some() => tree.remove(status)?,
            // Where workspaces share a store, this may be the record of another's tree.
            Ok(false) if status.is_ready => {}
            Ok(false) => tree.remove(status)?,
            Ok(true) | Err(_) => {
                unapplied.push(Worktree { base: Some(status.base), commit: tree.tip(), ..tree.record() })
            }
        }
    }
    Ok(unapplied)
}

fn holds_work(workspace: &Timeline, tree: &Tree, status: &Status) -> io::Result<bool> {
    let tip = tree.tip();
    let is_merged = tip.as_ref().is_none_or(|tip| *tip == status.base || tree.checkout.is_ancestor(tip, "HEAD"));
    if !status.is_ready || !tree.root.exists() {
        return Ok(!is_merged);
    }
    // The branch has commits that the files do not show.
    if !is_merged && tip != status.left_at && tip != Some(tree.git.resolve("HEAD")?) {
        return Ok(true);
    }
    let base = match &tip {
        Some(tip) if is_merged => tip,
        _ => &status.base,
    };
    let mut steps = Vec::new();
    for file in tree.work_since(base)? {
        let Some(path) = file.path.strip_prefix(&tree.checkout.prefix()) else { return Ok(true) };
        steps.push(Step::new(FileChange { path, ..file }));
    }
    let plan = plan(&workspace.folder, &workspace.store, &steps, |_| false)?;
    Ok(!(plan.files.is_empty() && plan.conflicts.is_empty() && plan.skipped.is_empty()))
}
