//! Decides which paths a call's file tools may use.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wfx_core::Grant;

use super::withheld;
use super::worktree::dependencies::is_dependency;
use crate::paths::{normalize, resolve_links};
use crate::permissions::{Permissions, Refusal, Tool, forbidden_by};
use crate::project::Project;

#[derive(Clone)]
pub struct Bounds {
    /// Where the call works, without links: the workspace, or its place in a worktree.
    pub dir: PathBuf,
    pub project: Arc<Project>,
    pub permissions: Arc<Permissions>,
}

impl Bounds {
    /// Where a path that was given to `tool` leads, if the tool may go there. It need not exist.
    pub fn locate(&self, tool: Tool, given: &str) -> Result<PathBuf, Refusal> {
        let path = self.locate_folder(tool, given)?;
        self.check_file(tool, &path)?;
        // A link can lead from a name that is withheld or denied to one that is not.
        let named = self.absolute(given);
        if named != path {
            if named.file_name().is_some_and(withheld::has_secret_name) {
                self.require_secrets()?;
            }
            if let Some(rule) = self.permissions.path_denials(tool).find(|rule| rule.covers_path(&named)) {
                return Err(forbidden_by(rule));
            }
        }
        Ok(path)
    }

    /// Locates the folder or file where a search starts. Each file that the search finds must still pass
    /// [`Bounds::check_file`].
    pub fn locate_folder(&self, tool: Tool, given: &str) -> Result<PathBuf, Refusal> {
        let named = self.absolute(given);
        let path = resolve_links(&named);
        // A link that leads nowhere is refused in the same words, or it would tell what exists outside.
        let dangles = || !path.exists() && path.ancestors().any(Path::is_symlink);
        if !self.contains(tool, &path) || dangles() {
            return Err(Refusal::Forbidden("it is outside the workspace".into()));
        }
        if self.project.is_protected(&path) {
            return Err(Refusal::Forbidden("wfx protects it from agents".into()));
        }
        Ok(path)
    }

    /// `path` is in bounds, and has no link in it.
    pub fn check_file(&self, tool: Tool, path: &Path) -> Result<(), Refusal> {
        let in_checkout = self.in_checkout(path);
        self.permissions.check_path(tool, &in_checkout)?;
        if tool.edits_files() && path.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return Err(Refusal::Forbidden(
                "git's own files, its hooks and config among them, cannot be written".into(),
            ));
        }
        if tool.edits_files() && self.project.sets_permissions(&in_checkout) {
            return Err(Refusal::Forbidden("it says what agents may do, so no agent can change it".into()));
        }
        if !self.permissions.has(&Grant::Secrets) && withheld::holds_secrets(path) {
            return self.require_secrets();
        }
        Ok(())
    }

    fn require_secrets(&self) -> Result<(), Refusal> {
        if self.permissions.has(&Grant::Secrets) {
            return Ok(());
        }
        Err(Refusal::Ungranted { grants: [Grant::Secrets].into(), why: withheld::EXPLANATION.into() })
    }

    fn absolute(&self, given: &str) -> PathBuf {
        match given.strip_prefix("~/").zip(self.project.home.as_ref()) {
            Some((rest, home)) => normalize(&home.join(rest)),
            None => normalize(&self.dir.join(given)),
        }
    }

    fn contains(&self, tool: Tool, path: &Path) -> bool {
        let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        path.starts_with(&self.dir)
            || is_in(&self.project.added)
            || self.permissions.has(&Grant::All)
            || (tool.reads_files() && (is_in(&self.project.skills().folders) || self.is_shared_dependency(path)))
    }

    /// A worktree links to the packages that are installed in the workspace.
    fn is_shared_dependency(&self, path: &Path) -> bool {
        path.strip_prefix(&self.project.workspace).is_ok_and(is_dependency)
    }

    /// Rules name paths in the checkout, and bind the same paths in a worktree.
    pub fn in_checkout(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.dir) {
            Ok(rest) if self.dir != self.project.workspace => self.project.workspace.join(rest),
            _ => path.to_owned(),
        }
    }

    /// How agents and scripts are told of a path: relative if it is in the workspace.
    pub fn shown<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.dir).unwrap_or(path)
    }
}
