//! What the engine and its front ends can ask of a workspace.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use wfx_core::{CallId, Cost, Differences, FileChange, FilePath, RunId, WorkspaceState, Worktree};
use wfx_share::Share;

use super::changes::patch::{Patch, patch};
use super::changes::plan::{Plan, plan};
use super::changes::transaction::{self, Operation, OperationKind, Transaction};
use super::changes::{self, History, Step, Store, Timeline};
use super::state::{self, Folder};
use super::{Repository, worktree};
use crate::Config;
use crate::paths::resolve_links;
use crate::process::Scratch;

/// A workspace's files, and the changes that are recorded for it. It is cheap to make and to clone, and needs no back
/// end. None of its methods touches the user's index, HEAD, stash or branches.
#[derive(Clone)]
pub struct Workspace {
    pub(crate) timeline: Arc<Timeline>,
    share: Share,
}

/// What pruning did.
#[derive(Clone, Debug, Default)]
pub struct Pruned {
    /// The worktrees that no kept run needs, and that stay because their work was never applied.
    pub unapplied: Vec<Worktree>,
    /// The bytes of stored contents that were freed. `None` if a call was recording, so that all were left.
    pub freed: Option<u64>,
}

/// Why a workspace cannot be compared with a recorded state.
#[derive(Debug, thiserror::Error)]
#[error("cannot tell whether the workspace has changed: {0}")]
pub struct CannotTell(#[from] io::Error);

impl CannotTell {
    pub fn cause(&self) -> &io::Error {
        &self.0
    }
}

impl Workspace {
    /// Uses the `workspace`, `protected`, `changes_dir`, `home`, `is_tenant` and `share` of `config`.
    pub fn new(config: &Config) -> Self {
        let root = resolve_links(&config.workspace);
        let store = Store { root: resolve_links(&config.changes_dir()) };
        let protected: Vec<_> = config.protected.iter().chain([&store.root]).map(|it| resolve_links(it)).collect();
        let home = config.home.as_deref().map(resolve_links);
        let repository = if config.is_tenant { None } else { Repository::around(&root, home.as_deref()) };
        let timeline = Timeline::of(Folder::new(root, repository, &protected, config.is_tenant), store);
        Self { timeline, share: config.share.clone() }
    }

    /// Notes the state of the files, and writes nothing. If it cannot, the state's `unknown` says why.
    pub async fn state(&self) -> WorkspaceState {
        let _thread = self.share.thread().await;
        let noted = self.run_blocking(|this| state::note(&this.folder)).await;
        noted.unwrap_or_else(|error| WorkspaceState { unknown: Some(error.to_string()), ..WorkspaceState::default() })
    }

    /// How the workspace now differs from `recorded`.
    pub async fn differences(&self, recorded: WorkspaceState) -> Result<Differences, CannotTell> {
        let _thread = self.share.thread().await;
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

    /// The `change`, `wrote` and `not_begun` of an attempt that was killed, and so reported no cost. It first waits
    /// until nothing of the call is alive. The next attempt at the call reports the same steps again, and a [`History`]
    /// counts them once.
    pub async fn recover(&self, call: CallId, attempt: u32) -> io::Result<Cost> {
        Scratch::wait_for_supervisors(&call).await;
        self.run_blocking(move |this| changes::recover(&this.folder, &this.store, &call, attempt)).await
    }

    /// The selected changes as a patch, with its stat.
    pub async fn patch(&self, history: History) -> io::Result<Patch> {
        self.run_blocking(move |this| patch(&this.folder, &this.store, history.steps())).await
    }

    /// Merges the work in the run's worktrees into the workspace: all of it, or on a conflict none.
    pub async fn apply(&self, history: History, dry_run: bool) -> io::Result<Plan> {
        self.run_blocking(move |this| {
            carry_out(this, &history.run, OperationKind::Apply, &history.steps_to_apply(), |_| false, dry_run)
        })
        .await
    }

    /// Takes the selected changes back out of the workspace, and keeps all others: all of them, or on a conflict none.
    pub async fn undo(&self, history: History, dry_run: bool) -> io::Result<Plan> {
        self.run_blocking(move |this| {
            let steps = history.steps().into_iter().rev().map(|step| Step { file: step.file.reversed(), ..step });
            // A worktree's change may have arrived through `git merge`, so it is taken back wherever it fits.
            let applied = transaction::changed_paths(&this.store, &history.run, OperationKind::Apply)?;
            let is_optional = |step: &Step| step.waits_in.is_some() && !applied.contains(&step.file.path);
            carry_out(this, &history.run, OperationKind::Undo, &steps.collect::<Vec<_>>(), is_optional, dry_run)
        })
        .await
    }

    /// The run's finished `apply`, `undo` and other operations, oldest first. They last until the run is pruned.
    pub async fn operations(&self, run: RunId) -> io::Result<Vec<Operation>> {
        self.run_blocking(move |this| transaction::operations(&this.store, &run)).await
    }

    /// The files that an `undo` of the run has changed.
    pub async fn undone_paths(&self, run: RunId) -> io::Result<HashSet<String>> {
        let undone = self.run_blocking(move |this| transaction::changed_paths(&this.store, &run, OperationKind::Undo));
        Ok(undone.await?.iter().map(FilePath::to_string).collect())
    }

    /// Takes an operation back, as `undo` does a call. That is an operation too.
    pub async fn reverse(&self, operation: Operation, dry_run: bool) -> io::Result<Plan> {
        let steps: Vec<_> = operation.change.files.iter().map(|file| Step::new(file.reversed())).collect();
        self.run_blocking(move |this| {
            carry_out(this, &operation.run, OperationKind::Reverse, &steps, |_| false, dry_run)
        })
        .await
    }

    /// Rolls back an operation that was killed, and returns whether there was one. Every method that changes files
    /// does this first. Call it before a run starts or goes on, so that its calls see no half of an operation.
    pub async fn roll_back_unfinished(&self) -> io::Result<bool> {
        self.run_blocking(|this| {
            Ok(transaction::has_unfinished(&this.store)? && Transaction::begin(&this.folder, &this.store)?.rolled_back)
        })
        .await
    }

    /// Frees the contents, worktrees and branches of all other runs than those that are `kept`. `worktrees` are the
    /// ones that the kept runs' calls name, since a fork goes on in the trees of the run that it came from.
    pub async fn prune(&self, kept: Vec<History>, worktrees: Vec<Worktree>) -> io::Result<Pruned> {
        self.roll_back_unfinished().await?;
        self.run_blocking(move |this| {
            if !this.store.root.exists() {
                return Ok(Pruned { freed: Some(0), ..Pruned::default() });
            }
            let runs: HashSet<_> = kept.iter().map(|history| history.run.clone()).collect();
            let is_needed = |name: &str| {
                let run = name.split_once('-').and_then(|(run, _)| run.parse().ok());
                run.is_some_and(|run| runs.contains(&run))
                    || worktrees.iter().any(|it| Path::new(&it.path).ends_with(name))
            };
            let unapplied = worktree::prune(this, is_needed)?;
            let Some(_lock) = this.store.try_lock_for_pruning()? else { return Ok(Pruned { unapplied, freed: None }) };
            let mut needed = changes::free_logs(&this.store, &runs)?;
            needed.extend(transaction::free_operations(&this.store, &runs)?);
            for (_, change) in kept.iter().flat_map(|history| &history.changes) {
                needed.extend(change.files.iter().flat_map(FileChange::contents));
            }
            Ok(Pruned { unapplied, freed: Some(this.store.retain(&needed)?) })
        })
        .await
    }

    async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Timeline) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let this = self.timeline.clone();
        tokio::task::spawn_blocking(move || work(&this)).await?
    }
}

fn carry_out(
    workspace: &Timeline,
    run: &RunId,
    kind: OperationKind,
    steps: &[Step],
    is_optional: impl Fn(&Step) -> bool,
    dry_run: bool,
) -> io::Result<Plan> {
    let transaction = Transaction::begin(&workspace.folder, &workspace.store)?;
    let plan = plan(&workspace.folder, &workspace.store, steps, is_optional)?;
    if !dry_run {
        transaction.commit(run, kind, &plan.files)?;
    }
    Ok(plan)
}
