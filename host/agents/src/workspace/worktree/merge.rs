//! Brings a worktree's work into the workspace, for `tool('Merge')`.

use std::io;
use std::path::Path;

use serde::Serialize;
use wfx_core::{CommitId, FileChange, FilePath, FileVersion, RunId};

use super::commit::{Staging, commit_tree};
use super::leave::commit_work;
use super::runner::Runner;
use super::tree::{Status, Tree};
use crate::workspace::changes::merge::{self as file_merge, Merged, has_conflict_markers};
use crate::workspace::changes::plan::plan;
use crate::workspace::changes::transaction::{OperationKind, Transaction};
use crate::workspace::changes::{Recorder, Step, Timeline};
use crate::workspace::git::Git;
use crate::workspace::{Repository, replace};

#[derive(Default, Serialize)]
pub struct MergeResult {
    pub merged: bool,
    /// The files that changed in the workspace.
    pub files: Vec<FilePath>,
    pub conflicts: Vec<FilePath>,
}

/// Merges all of the tree's work, or none. `check` says why a path of the workspace may not be written.
///
/// On a conflict the workspace stays as it is. Each text file whose lines overlap gets conflict markers in the tree, so
/// that an agent there sees both sides. Once the markers are gone, the next merge takes the file as resolved.
pub fn merge(
    runner: &Runner,
    workspace: &Timeline,
    tree: &Tree,
    recorder: &Recorder,
    run: &RunId,
    check: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<MergeResult> {
    let Timeline { folder, store, .. } = workspace;
    let status = tree.required_status()?;
    let tip = commit_work(runner, tree, &status.base, "Edits made in the worktree between calls")?;
    let transaction = Transaction::begin(folder, store)?;
    let mut steps = Vec::new();
    let mut unresolved = Vec::new();
    for file in tree.work_since(&status.base)? {
        let Some(path) = file.path.strip_prefix(&tree.checkout.prefix()) else {
            return Err(io::Error::other(format!("{} is outside the workspace; merge the branch with git", file.path)));
        };
        check(&folder.absolute(&path))?;
        let has_markers = |version: Option<FileVersion>| {
            version.is_some_and(|it| store.get(&it.content).is_ok_and(|text| has_conflict_markers(&text)))
        };
        if has_markers(file.after) && !has_markers(file.before) {
            unresolved.push(path);
        } else {
            steps.push(Step::new(FileChange { path, ..file }));
        }
    }

    let mut editor = recorder.editor();
    let plan = plan(folder, store, &steps, |_| false)?;
    let mut conflicts: Vec<_> = plan.conflicts.into_iter().chain(plan.skipped).map(|it| it.path).collect();
    if conflicts.is_empty() && unresolved.is_empty() {
        editor.edit(plan.files.clone(), || transaction.commit(run, OperationKind::Merge, &plan.files))?;
        tree.save(&Status { base: tip, ..status })?;
        let files = plan.files.into_iter().map(|file| file.path).collect();
        return Ok(MergeResult { merged: true, files, conflicts });
    }
    drop(editor);

    steps.retain(|step| conflicts.contains(&step.file.path));
    let base = mark_conflicts(runner, workspace, tree, &status.base, &steps)?;
    tree.save(&Status { base, ..status })?;
    conflicts.extend(unresolved);
    conflicts.sort();
    Ok(MergeResult { conflicts, ..MergeResult::default() })
}

/// Writes conflict markers into the tree. Returns a new base, which has the workspace's side of each marked file.
fn mark_conflicts(
    runner: &Runner,
    workspace: &Timeline,
    tree: &Tree,
    base: &CommitId,
    conflicts: &[Step],
) -> io::Result<CommitId> {
    // Git reads the workspace's side from copies, since the files themselves can change at any moment.
    let copies = runner.scratch()?.canonicalize()?.join("workspace");
    let mut staging = Staging::default();
    for Step { file, .. } in conflicts.iter().filter(|step| !step.file.not_stored) {
        let Some((current, Some(content))) = workspace.folder.read(&file.path)? else { continue };
        workspace.store.put(&content)?;
        let Merged::Overlap(marked) = file_merge::merge(&workspace.store, Some(current), file)? else { continue };
        let path = tree.checkout.prefix().join(&file.path);
        let is_nested =
            |above: FilePath| above != FilePath::default() && tree.root.join(above.as_path()).join(".git").exists();
        if !path.folders().any(is_nested) {
            replace::with_mode(&copies.join(path.as_path()), current.mode, &content)?;
            replace::file(&tree.root.join(path.as_path()), &marked)?;
            staging.present.push(path);
        }
    }
    if staging.is_empty() {
        return Ok(base.clone());
    }
    let git = Git { repository: Repository { top: copies.clone(), ..tree.git.repository.clone() }, dir: copies };
    let files = staging.write_tree_over(runner, &git, base)?;
    commit_tree(runner, &git, &files, &[base], "Take the workspace's side of the conflicts")
}
