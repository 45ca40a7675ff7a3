//! Remembers the run that each idempotency key started, under `wfx ui`. A server for tenants keeps that in its database.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wfx_core::{Hash, RunId};

use crate::problem::Problem;

/// The run that a key started, and the hash of the body that it came with.
type Started = (RunId, Hash);

#[derive(Default)]
pub(crate) struct LocalStarts(Mutex<HashMap<String, Arc<OnceCell<Started>>>>);

impl LocalStarts {
    /// Calls `start` unless the key has started a run already. It goes on even if the client goes away.
    pub async fn once(
        &self,
        key: &str,
        start: impl Future<Output = Result<Started, Problem>> + Send + 'static,
    ) -> Result<Started, Problem> {
        let started = self.0.lock().entry(key.to_owned()).or_default().clone();
        let task = tokio::spawn(async move { started.get_or_try_init(|| start).await.cloned() });
        task.await.map_err(Problem::internal)?
    }
}
