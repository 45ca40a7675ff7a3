//! Whose request it is: a tenant's, or the local user's.

use axum::body::Bytes;
use tokio::sync::Semaphore;
use wfx_core::{RunId, Status, Summary};
use wfx_engine::Engine;

use crate::advice::advise;
use crate::problem::Problem;
use crate::tenant::Tenant;

/// Bounds the blocking work of all callers, which takes threads that the embedded store needs in order to finish it.
static BLOCKING_THREADS: Semaphore = Semaphore::const_new(64);

/// The runs that a token opens. The engine's policy has the terms on which it may start more.
pub(crate) struct Caller {
    pub engine: Engine,
    /// This is `None` for the local user.
    pub tenant: Option<Tenant>,
}

impl Caller {
    /// Does work that grows with a run's size: off the threads that serve requests, and one piece a tenant at a time.
    pub async fn run_blocking<T, F>(&self, work: impl FnOnce(Engine) -> F) -> Result<T, Problem>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    {
        let permits = (self.engine.scheduler.reader().await, BLOCKING_THREADS.acquire().await);
        let work = work(self.engine.clone());
        let runtime = tokio::runtime::Handle::current();
        let blocking = tokio::task::spawn_blocking(move || {
            let _permits = permits;
            runtime.block_on(work)
        });
        blocking.await.map_err(Problem::internal)?
    }

    /// Fails as a 404 does, so that a request for no run is refused before its body is read.
    pub async fn check_exists(&self, id: &RunId) -> Result<(), Problem> {
        Ok(self.engine.store.is_live(id).await.map(drop)?)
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

    /// A response that grows with a run's size.
    pub fn send(&self, response: Vec<u8>) -> Result<Bytes, Problem> {
        match &self.tenant {
            Some(tenant) => tenant.account.send(response),
            None => Ok(response.into()),
        }
    }
}
