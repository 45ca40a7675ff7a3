//! Checks a worktree out, and gives it what its tests need besides the committed files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use wfx_core::{CommitId, FilePath};

use super::dependencies;
use super::runner::Runner;
use super::tree::{LIST_LOCK, Tree};
use crate::project::Project;
use crate::workspace::git::{Git, command_in};
use crate::workspace::state::index::Index;
use crate::workspace::state::{Folder, TREES_FOLDER};
use crate::workspace::{Repository, disk, replace};

const INCLUDE_FILE: &str = ".worktreeinclude";

/// Makes the tree afresh, and returns the dependency folders that it links to. Its branch begins at `start`, unless it
/// exists: a branch that outlived its tree may hold an agent's commits.
pub fn check_out(runner: &Runner, project: &Project, tree: &Tree, start: &CommitId) -> io::Result<Vec<PathBuf>> {
    let (above, _) = disk::split(&tree.root)?;
    disk::open_folder(above, true)?.write(".gitignore", "/*\n")?;
    tree.remove_files()?;
    tree.remove_stale_locks();
    if tree.tip().is_none() {
        runner.run(tree.checkout.command(&["update-ref", &tree.reference(), start.as_str(), ""]))?;
    }
    // Only this quick step is taken by one tree at a time.
    let lock = tree.store.lock(LIST_LOCK)?;
    let mut add =
        command_in(&tree.checkout.dir, &["worktree", "add", "--quiet", "--no-checkout", "--force", "--force"]);
    add.arg(&tree.root).arg(&tree.branch);
    runner.run(add)?;
    drop(lock);

    runner.run(command_in(&tree.root, &["reset", "--quiet", "--hard"]))?;
    let top = Git { dir: tree.checkout.repository.top.clone(), ..tree.checkout.clone() };
    fill_submodules(runner, &top.dir, &tree.git)?;
    disk::open_folder(&tree.dir, true)?;

    let mut ignored = top.paths(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])?;
    ignored.retain(|path| is_shareable(project, &top.dir.join(path.as_path())));
    let shared = dependencies::share(&top.dir, &ignored, &tree.root)?;
    copy_included(project, &top, &ignored, tree)?;
    Ok(shared)
}

/// Clones each submodule from the checkout's copy of it, which takes no network and copies no history. One that is
/// empty in the checkout, or lacks the commit there, stays empty.
fn fill_submodules(runner: &Runner, checkout: &Path, tree: &Git) -> io::Result<()> {
    if !tree.dir.join(".gitmodules").exists() {
        return Ok(());
    }
    for entry in Index::read(tree)?.entries.iter().filter(|entry| entry.is_submodule()) {
        let source = checkout.join(entry.path.as_path());
        let target = tree.dir.join(entry.path.as_path());
        let commit = hex::encode(&entry.id);
        let Some(repository) = Repository::at(&source) else { continue };
        if (Git { repository, dir: source.clone() }).resolve(&format!("{commit}^{{commit}}")).is_err() {
            continue;
        }
        let mut clone = command_in(&tree.dir, &["clone", "--quiet", "--shared", "--no-checkout", "--"]);
        clone.arg(&source).arg(&target);
        runner.run(clone)?;
        runner.run(command_in(&target, &["checkout", "--quiet", "--detach", &commit]))?;
        if let Some(repository) = Repository::at(&target) {
            fill_submodules(runner, &source, &Git { repository, dir: target })?;
        }
    }
    Ok(())
}

/// Copies the files that git ignores and that `.worktreeinclude` names.
fn copy_included(project: &Project, top: &Git, ignored: &[FilePath], tree: &Tree) -> io::Result<()> {
    if !top.dir.join(INCLUDE_FILE).is_file() {
        return Ok(());
    }
    let included = top.paths(&["ls-files", "-z", "--others", "--ignored", "--exclude-from", INCLUDE_FILE])?;
    for path in included {
        let source = top.dir.join(path.as_path());
        let is_ignored = ignored.iter().any(|ignored| path.as_path().starts_with(ignored.as_path()));
        if is_ignored && is_shareable(project, &source) {
            copy_file(&source, &tree.root.join(path.as_path()))?;
        }
    }
    Ok(())
}

/// Copies uncommitted files from the workspace into the tree, which are those that a commit cannot carry.
pub fn copy_uncommitted(workspace: &Folder, paths: &[FilePath], tree: &Tree) -> io::Result<()> {
    for path in paths {
        let target = tree.dir.join(path.as_path());
        match workspace.read(path)? {
            Some((version, Some(content))) => replace::with_mode(&target, version.mode, &content)?,
            None if target.symlink_metadata().is_ok() => replace::remove(&target, &tree.dir)?,
            _ => {}
        }
    }
    Ok(())
}

fn is_shareable(project: &Project, path: &Path) -> bool {
    !project.is_protected(path) && !path.ancestors().take_while(|it| !project.workspace.starts_with(it)).any(is_trees)
}

fn is_trees(folder: &Path) -> bool {
    folder.ends_with(TREES_FOLDER)
}

/// Passes over a link, and a file whose place in the tree is taken or lies behind a link.
fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    let (above, name) = disk::split(target)?;
    let (Ok(mut file), Ok(folder)) = (disk::open_file(source), disk::open_folder(above, true)) else { return Ok(()) };
    if folder.symlink_metadata(name).is_ok() {
        return Ok(());
    }
    let mut copy = fs::File::create_new(target)?;
    copy.set_permissions(file.metadata()?.permissions())?;
    io::copy(&mut file, &mut copy).map(drop)
}
