//! Whose request it is: a tenant's, or the local user's.

use std::sync::Arc;

use wfx_core::{RunId, Status, Summary};
use wfx_engine::Engine;

use crate::account::Account;
use crate::advice::advise;
use crate::problem::Problem;
use crate::quota::Quota;
use crate::tenant::Tenant;

/// The runs that a token opens. The engine's policy has the terms on which it may start more.
pub(crate) struct Caller {
    pub engine: Engine,
    /// This is `None` for the local user.
    pub tenant: Option<Tenant>,
}

impl Caller {
    pub fn account(&self) -> Option<&Arc<Account>> {
        self.tenant.as_ref().map(|tenant| &tenant.quotas.account)
    }

    /// Does work that grows with a run's size: on a thread of its own, and one piece a tenant at a time.
    pub async fn run_blocking<T, F>(&self, work: impl FnOnce(Engine) -> F) -> Result<T, Problem>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    {
        let permit = self.engine.scheduler.reader().await;
        let work = work(self.engine.clone());
        let runtime = tokio::runtime::Handle::current();
        let blocking = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            runtime.block_on(work)
        });
        blocking.await.map_err(Problem::internal)?
    }

    /// Fails as a 404 does, so that a request for no run is refused before its body is read.
    pub async fn check_exists(&self, id: &RunId) -> Result<(), Problem> {
        Ok(self.engine.store.is_live(id).await.map(drop)?)
    }

    /// Refuses a tenant whose storage is full.
    pub fn admit_storing(&self) -> Result<(), Problem> {
        match &self.tenant {
            Some(tenant) if tenant.quotas.is_storage_full() => Err(Quota::Storage.into()),
            _ => Ok(()),
        }
    }

    /// The run's summary, with advice for this caller.
    pub async fn summary(&self, id: &RunId) -> Result<Summary, Problem> {
        let summary = match self.engine.store.summary(id).await? {
            Some(summary) if summary.status.is_finished() => summary,
            Some(summary) if summary.status != Status::Running => self.engine.summary(id).await?,
            _ => {
                let id = id.clone();
                self.run_blocking(|engine| async move { Ok(engine.summary(&id).await?) }).await?
            }
        };
        Ok(self.advise(summary))
    }

    pub fn advise(&self, summary: Summary) -> Summary {
        advise(summary, &self.engine.policy)
    }

    /// The models that it can choose from.
    pub fn models(&self) -> Vec<String> {
        let policy = &self.engine.policy;
        policy.models(&self.engine.settings).unwrap_or_else(|| policy.model.iter().cloned().collect())
    }
}
