//! What the operator chose for a run. Nothing in it comes from a script or from a file of the workspace.

use std::path::PathBuf;
use std::sync::Arc;

use wfx_core::{Grant, Grants, grant_list};
use wfx_share::Share;

use crate::{BackendChoice, Error, Settings};

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub backend: BackendChoice,
    pub model: Option<String>,
    /// Takes over while the run's model is out of quota or down.
    pub fallback_model: Option<String>,
    pub grants: Grants,
    pub workspace: PathBuf,
    /// More folders for every tool, under the same grants.
    pub add_dirs: Vec<PathBuf>,
    /// Files that define MCP servers.
    pub mcp_configs: Vec<PathBuf>,
    /// Folders that no agent may read or write, even inside the workspace.
    pub protected: Vec<PathBuf>,
    /// The folder that keeps the contents of recorded changes. It is protected too, and no two tenants may share one.
    /// The default is `.changes` in the first protected folder.
    pub changes_dir: Option<PathBuf>,
    /// The home folder whose instructions, skills, definitions and Claude Code settings apply.
    pub home: Option<PathBuf>,
    /// Whether the run belongs to a server's tenant, who is given none of the operator's own files or logins.
    pub is_tenant: bool,
    /// The memory and the blocking threads that its calls may use.
    pub share: Share,
    pub settings: Arc<Settings>,
}

impl Config {
    pub(crate) fn changes_dir(&self) -> PathBuf {
        match (&self.changes_dir, self.protected.first()) {
            (Some(folder), _) => folder.clone(),
            (None, Some(first)) if self.is_tenant => {
                first.join(".changes").join(self.workspace.file_name().unwrap_or_default())
            }
            (None, Some(first)) => first.join(".changes"),
            (None, None) => self.workspace.join(".claude/wfx-changes"),
        }
    }

    /// Adds the folder of changes to the protected ones, unless one of them holds it.
    pub(crate) fn protect_changes(&mut self) {
        let folder = self.changes_dir();
        if !self.protected.iter().any(|protected| folder.starts_with(protected)) {
            self.protected.push(folder.clone());
        }
        self.changes_dir = Some(folder);
    }

    /// What a message tells its reader to do. A tenant can use neither flags nor settings.
    pub fn advice(&self, for_operator: impl Into<String>) -> String {
        if self.is_tenant { "only the server's operator can change that".into() } else { for_operator.into() }
    }

    /// Whether the operator lets commands run unconfined, by the settings or by the grant `all`.
    pub(crate) fn waives_confinement(&self) -> bool {
        self.settings.shell.unconfined || self.grants.contains(&Grant::All)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.grants.contains(&Grant::Github) && !Grant::Net.is_in(&self.grants) {
            return Err(Error::GithubWithoutNet(grant_list(&self.grants)));
        }
        match self.add_dirs.iter().find(|folder| !folder.is_dir()) {
            Some(other) => Err(Error::NotAFolder(other.clone())),
            None => Ok(()),
        }
    }
}
