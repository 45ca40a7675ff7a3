//! Sets up the place where one attempt works, and gathers what the attempt left there.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use wfx_core::{Attempt, Cost, Fault, ToolError};

use super::changes::{Recorder, Timeline};
use super::worktree::{self, Runner, Tree};
use crate::fault::{fatal, interrupted};
use crate::process::SupervisorPool;
use crate::project::Project;

/// Where an attempt works: in the workspace, or in a worktree.
pub struct Site {
    pub recorder: Arc<Recorder>,
    /// The call's worktree. A merge has one, though it works in the workspace.
    pub tree: Option<Tree>,
    /// The checkout's dependency folders that the tree links to.
    pub dependencies: Vec<PathBuf>,
    dir: PathBuf,
}

impl Site {
    pub fn in_workspace(workspace: &Arc<Timeline>, attempt: &Attempt) -> Self {
        let recorder = Recorder::new(workspace.clone(), attempt).into();
        Self { recorder, tree: None, dependencies: Vec::new(), dir: workspace.folder.root.clone() }
    }

    pub async fn in_worktree(
        workspace: &Arc<Timeline>,
        project: &Arc<Project>,
        supervisors: &SupervisorPool,
        attempt: &Attempt,
        stop: &CancellationToken,
    ) -> Result<Self, Fault> {
        if attempt.options.is_merge() && attempt.worktree.is_none() {
            let name = attempt.options.worktree.as_deref().unwrap_or_default();
            return Err(
                ToolError::new(ToolError::FAILED, format!("no call has worked in the worktree '{name:.100}'")).into()
            );
        }
        let runner = Runner::new(supervisors, &attempt.id, stop.clone());
        let workspace = workspace.clone();
        let project = project.clone();
        let attempt = attempt.clone();
        let entered = run_blocking(move || {
            let (tree, dependencies) = worktree::enter(&runner, &project, &workspace, &attempt)?;
            if attempt.options.is_merge() {
                return Ok(Self { tree: Some(tree), ..Self::in_workspace(&workspace, &attempt) });
            }
            let recorder = Recorder::new(Timeline::of(tree.workspace_folder(), workspace.store.clone()), &attempt);
            recorder.enter_worktree(attempt.options.worktree.as_ref().unwrap_or(&tree.branch))?;
            Ok(Self { recorder: recorder.into(), dir: tree.dir.clone(), tree: Some(tree), dependencies })
        });
        match entered.await {
            Ok(site) => Ok(site),
            Err(_) if stop.is_cancelled() => Err(interrupted()),
            Err(error) => Err(fatal(format!("cannot make a worktree: {error}"))),
        }
    }

    /// The folder that the call works in, without links.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Begins the record. An `opaque` attempt can change files without wfx's tools, so all of it counts as a command.
    pub async fn begin(&self, attempt: &Attempt, opaque: bool) {
        let is_retry = attempt.number > 1;
        if !is_retry && !opaque {
            return;
        }
        let recorder = self.recorder.clone();
        let begun = run_blocking(move || {
            if is_retry {
                recorder.adopt_killed_attempt();
            }
            if opaque {
                recorder.start_command();
            }
            Ok(())
        });
        // It fails only if the runtime is shutting down.
        let _ = begun.await;
    }

    /// Adds the attempt's change and its worktree to `cost`. The error says why the tree's files are not committed.
    pub async fn close(
        self,
        supervisors: &SupervisorPool,
        attempt: &Attempt,
        writes: bool,
        cost: &mut Cost,
    ) -> io::Result<()> {
        let recorder = self.recorder;
        if recorder.is_used() {
            let recorder = recorder.clone();
            cost.change = run_blocking(move || Ok(recorder.finish())).await?;
            cost.wrote |= cost.change.as_ref().is_some_and(|change| !change.files.is_empty());
        }
        let Some(tree) = self.tree else { return Ok(()) };
        cost.worktree = Some(tree.record().into());
        // A stop does not end this, since the call's work would then be missing from the branch.
        let runner = Runner::new(supervisors, &attempt.id, CancellationToken::new());
        let attempt = attempt.clone();
        cost.worktree = run_blocking(move || worktree::leave(&runner, &tree, &attempt, writes)).await?.map(Box::new);
        Ok(())
    }
}

async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
