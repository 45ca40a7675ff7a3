//! Gives the work of the run's model to the fallback model while the first is out of quota or down.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::Duration;

use parking_lot::Mutex;
use wfx_core::{Fault, FaultKind};

use super::provider_error::{ErrorKind, ProviderError};
use super::reset_time;
use crate::job::Job;

/// How long a model is left alone when its provider does not say.
const DEFAULT_COOLDOWN: Duration = Duration::from_secs(60);
/// This many failures of one request mean that its model is down.
const FAILURES_OF_AN_OUTAGE: u32 = 3;
/// A rate limit counts as an outage only when it persists, since wfx meets a few while it learns the limit.
const REFUSALS_OF_AN_OUTAGE: u32 = 8;

/// The models that this process leaves alone, by back end and name.
static COOLDOWNS: Mutex<BTreeMap<String, Cooldown>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
struct Cooldown {
    until: u64,
    /// When the provider said that the model is back.
    resumes_at: Option<NonZeroU64>,
}

/// The choice between the two models, for one request or one attempt of a CLI. It never goes back to the run's model,
/// so work that both models fail comes to an end.
pub struct Fallback {
    model: Option<String>,
    /// The run's model, as a key of [`COOLDOWNS`].
    key: String,
    /// Set once the fallback has taken over.
    cooldown: Option<Cooldown>,
    failures: u32,
}

impl Fallback {
    /// `model` is the call's fallback, if it has one.
    pub fn new(job: &Job, model: Option<String>) -> Self {
        let key = format!("{} {}", job.config.backend, job.config.model.as_deref().unwrap_or_default());
        let latest = COOLDOWNS.lock().get(&key).copied();
        let cooldown = latest.filter(|cooldown| model.is_some() && cooldown.until > reset_time::after(Duration::ZERO));
        Self { model, key, cooldown, failures: 0 }
    }

    /// The fallback model, if it has taken over.
    pub fn active(&self) -> Option<&str> {
        self.cooldown.and(self.model.as_deref())
    }

    /// Returns whether the fallback model takes over because of this error.
    pub fn takes_over(&mut self, job: &Job, error: &ProviderError) -> bool {
        let (Some(model), None) = (&self.model, self.cooldown) else { return false };
        self.failures += 1;
        let longest_wait = DEFAULT_COOLDOWN.min(Duration::from_millis(job.config.settings.timeouts.rate_limit_ms));
        let is_long = error.retry_after.is_some_and(|wait| wait > longest_wait);
        let is_out = match error.kind {
            ErrorKind::NoQuota => true,
            ErrorKind::Outage | ErrorKind::Unreachable => is_long || self.failures >= FAILURES_OF_AN_OUTAGE,
            ErrorKind::RateLimit => is_long || self.failures >= REFUSALS_OF_AN_OUTAGE,
            _ => false,
        };
        if is_out {
            let resumes_at = error.resumes_at();
            let until = resumes_at.map_or_else(|| reset_time::after(DEFAULT_COOLDOWN), u64::from);
            let cooldown = Cooldown { until, resumes_at };
            COOLDOWNS.lock().insert(self.key.clone(), cooldown);
            self.cooldown = Some(cooldown);
            job.notice(format!("{model} answers while the run's model is out of quota or down"));
        }
        is_out
    }

    /// When both models are out, the run can go on as soon as either is back.
    pub fn with_earliest_time(&self, mut fault: Fault) -> Fault {
        if fault.kind == FaultKind::Unavailable {
            let of_runs_model = self.cooldown.and_then(|cooldown| cooldown.resumes_at);
            fault.resumes_at = fault.resumes_at.into_iter().chain(of_runs_model).min();
        }
        fault
    }
}
