//! What the run loop needs of whatever carries out its calls.

use async_trait::async_trait;
use wfx_agents::{Agents, Link};
use wfx_core::{Attempt, Options, Report, Terms};

/// [`Agents`] is the usual one. A rehearsal wraps it, and the seeded simulation has its own.
#[async_trait]
pub trait Executor: Send + Sync {
    /// The error is the message that the call rejects with.
    fn terms(&self, options: &Options) -> Result<Terms, String>;

    /// Makes one attempt, and ends it soon after `link.stop` is cancelled.
    async fn attempt(&self, attempt: Attempt, link: Link) -> Report;
}

#[async_trait]
impl Executor for Agents {
    fn terms(&self, options: &Options) -> Result<Terms, String> {
        Agents::terms(self, options)
    }

    async fn attempt(&self, attempt: Attempt, link: Link) -> Report {
        Agents::attempt(self, attempt, link).await
    }
}
