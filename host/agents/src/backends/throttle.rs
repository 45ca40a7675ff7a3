//! Backs off from a provider that limits the rate: when one call is told to wait, all of this process's calls do.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use wfx_core::Fault;

use crate::job::{Job, unavailable};

/// For each provider, when requests may be sent again.
static CLOSED_UNTIL: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());

/// One request's dealings with its provider's rate limit.
pub struct Throttle<'a> {
    provider: &'a str,
    refusals: u32,
    waited: Duration,
}

impl<'a> Throttle<'a> {
    pub fn new(provider: &'a str) -> Self {
        Self { provider, refusals: 0, waited: Duration::ZERO }
    }

    /// Waits until the provider takes requests. The wait counts towards neither timeout.
    pub async fn admit(&mut self, job: &Job<'_>) {
        loop {
            let until = CLOSED_UNTIL.lock().get(self.provider).copied();
            let Some(left) = until.and_then(|until| until.checked_duration_since(Instant::now())) else { return };
            // Waiting calls must not all return in the same instant.
            let wait = left.mul_f64(1.0 + fastrand::f64() / 10.0);
            self.waited += wait;
            job.excuse(wait);
            tokio::time::sleep(wait).await;
        }
    }

    /// Takes note of a refusal. Fails once waiting would pass the operator's limit.
    pub fn refused(&mut self, job: &Job, retry_after: Option<Duration>, why: &str) -> Result<(), Fault> {
        let doubling = Duration::from_millis(500 << self.refusals.min(7));
        let wait = retry_after.map_or(doubling, |asked| asked.max(doubling / 50));
        self.refusals += 1;
        if self.waited.saturating_add(wait) > Duration::from_millis(job.config.settings.timeouts.rate_limit_ms) {
            return Err(unavailable(format!("{} keeps limiting the rate of requests: {why}", self.provider)));
        }
        job.notice(format!("{} is limiting the rate of requests, so its calls wait", self.provider));
        let until = Instant::now() + wait;
        CLOSED_UNTIL.lock().entry(self.provider.to_owned()).and_modify(|old| *old = until.max(*old)).or_insert(until);
        Ok(())
    }
}
