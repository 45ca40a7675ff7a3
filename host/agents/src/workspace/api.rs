//! What the engine and its front ends can ask of a workspace.

use std::io;
use std::sync::Arc;

use wfx_core::{Differences, FilePath, WorkspaceState};

use super::Repository;
use super::state::{self, Folder};
use crate::Config;
use crate::paths::resolve_links;

/// A workspace's files. It is cheap to make and to clone, and needs no back end.
#[derive(Clone)]
pub struct Workspace {
    folder: Arc<Folder>,
}

/// Why a workspace cannot be compared with a recorded state.
#[derive(Debug, thiserror::Error)]
#[error("cannot tell whether the workspace has changed: {0}")]
pub struct CannotTell(#[from] io::Error);

impl Workspace {
    /// Uses the `workspace`, `protected`, `home` and `is_tenant` of `config`.
    pub fn new(config: &Config) -> Self {
        let root = resolve_links(&config.workspace);
        let protected: Vec<_> = config.protected.iter().map(|folder| resolve_links(folder)).collect();
        let home = config.home.as_deref().map(resolve_links);
        let repository = if config.is_tenant { None } else { Repository::around(&root, home.as_deref()) };
        Self { folder: Folder::new(root, repository, &protected, config.is_tenant).into() }
    }

    /// Notes the state of the files, and writes nothing. If it cannot, the state's `unknown` says why.
    pub async fn state(&self) -> WorkspaceState {
        let noted = self.run_blocking(|this| state::note(&this.folder)).await;
        noted.unwrap_or_else(|error| WorkspaceState { unknown: Some(error.to_string()), ..WorkspaceState::default() })
    }

    /// How the workspace now differs from `recorded`.
    pub async fn differences(&self, recorded: WorkspaceState) -> Result<Differences, CannotTell> {
        Ok(self.run_blocking(move |this| state::differences(&this.folder, &recorded)).await?)
    }

    /// The files in which `recorded` differs from the commit that `revision` names. If there are none, the state is
    /// exactly that commit's files.
    pub async fn differences_from_commit(
        &self,
        recorded: WorkspaceState,
        revision: String,
    ) -> Result<Vec<FilePath>, CannotTell> {
        Ok(self.run_blocking(move |this| state::differences_from_commit(&this.folder, &recorded, &revision)).await?)
    }

    async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || work(&this)).await?
    }
}
