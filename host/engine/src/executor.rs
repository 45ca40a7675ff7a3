//! What the run loop needs of whatever carries out its calls.

use async_trait::async_trait;
use wfx_agents::{Agents, Link, Meter};
use wfx_core::{Attempt, AttemptResult, Options, Terms, Usage};

/// [`Agents`] is the usual one. A rehearsal wraps it, and the seeded simulation has its own.
#[async_trait]
pub trait Executor: Send + Sync {
    /// The error is the message that the call rejects with.
    fn terms(&self, options: &Options) -> Result<Terms, String>;

    /// Makes one attempt, and ends it soon after `link.stop` is cancelled.
    async fn attempt(&self, attempt: Attempt, link: Link) -> AttemptResult;

    /// How many agents to run at the moment if the operator gave no figure. `None` means the run's ceiling.
    fn width(&self, _meter: &Meter) -> Option<u32> {
        None
    }

    /// What these tokens would cost on a call's model, in nanodollars.
    fn price(&self, _model: Option<&str>, _usage: Usage) -> Option<u64> {
        None
    }
}

#[async_trait]
impl Executor for Agents {
    fn terms(&self, options: &Options) -> Result<Terms, String> {
        Agents::terms(self, options)
    }

    async fn attempt(&self, attempt: Attempt, link: Link) -> AttemptResult {
        Agents::attempt(self, attempt, link).await
    }

    fn width(&self, meter: &Meter) -> Option<u32> {
        self.adapts_concurrency().then(|| self.concurrency_now(meter))
    }

    fn price(&self, model: Option<&str>, usage: Usage) -> Option<u64> {
        Agents::price(self, model, usage)
    }
}
