//! Deletes old runs, and frees what they held in the workspace.

use std::cmp::Reverse;
use std::collections::HashSet;

use wfx_agents::{History, Pruned};
use wfx_core::{RunId, Status};

use crate::{Engine, Error};

impl Engine {
    /// Deletes this user's finished runs but the `keep` that finished last, and returns their ids.
    pub async fn prune(&self, keep: usize) -> Result<Vec<RunId>, Error> {
        let mut finished = Vec::new();
        for (id, summary) in self.list(None, usize::MAX).await? {
            if let Ok(run) = summary
                && run.status.is_finished()
                && self.is_own(&id).await?
            {
                // The id would not do as the order, since a run that was resumed just now can be the oldest.
                let order = match self.store.rested_at(&id).await {
                    Some(order) => order,
                    None => run.updated_at.max(wfx_store::time_of(&id).unwrap_or_default()),
                };
                finished.push((order, run));
            }
        }
        finished.sort_by_key(|(order, _)| Reverse(*order));
        let (kept, old) = finished.split_at(keep.min(finished.len()));
        // A fork that failed before any work, as on a typo, has yet to take its parent's answers.
        let unstarted = kept.iter().filter(|(_, run)| run.status == Status::Failed && run.calls.live == 0);
        let needed: HashSet<_> = unstarted.flat_map(|(_, run)| &run.forked_from).collect();
        let mut deleted = Vec::new();
        for id in old.iter().map(|(_, run)| &run.run_id).filter(|id| !needed.contains(id)) {
            // A summary is only a view, and deleting cannot be undone.
            if !self.journal(id).await.is_ok_and(|journal| journal.state.ended.is_some()) {
                continue;
            }
            match self.store.remove(id).await {
                Ok(()) => deleted.push(id.clone()),
                // Another process is forking it, or has pruned it.
                Err(wfx_store::Error::Live(_) | wfx_store::Error::NoRun(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(deleted)
    }

    /// Frees the stored contents, worktrees and branches that no run needs. The store must be this machine's.
    pub async fn free_unneeded(&self) -> Result<Pruned, Error> {
        let mut seen = HashSet::new();
        let mut kept = Vec::new();
        let mut worktrees = Vec::new();
        // Runs may begin while the others are read, so this goes on until it finds no new one.
        loop {
            let mut ids = self.store.ids("", None, usize::MAX).await?;
            ids.retain(|id| seen.insert(id.clone()));
            if ids.is_empty() {
                return Ok(self.workspace().prune(kept, worktrees).await?);
            }
            for id in ids {
                // A tenant can have a great many runs, and none has a worktree.
                if self.policy.is_for_tenant()
                    && let Ok(Some(summary)) = self.store.summary(&id).await
                    && summary.status.is_finished()
                    && !summary.has_changes
                {
                    kept.push(History::of(&id, &[]));
                    continue;
                }
                let calls = match self.journal(&id).await {
                    Ok(journal) => journal.state.calls,
                    Err(Error::Store(wfx_store::Error::NoRun(_))) => continue,
                    // There is no telling what a run that cannot be read needs.
                    Err(_) => return Ok(Pruned::default()),
                };
                kept.push(History::of(&id, &calls));
                for call in &calls {
                    worktrees.extend(call.attempts.iter().filter_map(|it| it.cost.worktree.as_deref().cloned()));
                    // An unfinished call goes on under the id of the run in which it began.
                    if let (Some(origin), None) = (&call.origin, call.verdict()) {
                        kept.push(History::of(&origin.run, &[]));
                    }
                }
            }
        }
    }

    /// What the `keep` setting does after a run.
    pub(crate) async fn prune_and_free(&self, keep: usize) -> Result<(), Error> {
        if !self.prune(keep).await?.is_empty() {
            self.free_unneeded().await?;
        }
        Ok(())
    }
}
