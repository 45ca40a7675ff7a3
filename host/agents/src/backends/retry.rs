//! Decides what follows a request that failed: wait and send it again, change it, fail the call or suspend the run.
//!
//! All of this process's calls to a provider share what is known of it. When it limits the rate, or fails several
//! requests in a row, they all wait, and after a rate limit they keep to as many at once as it has admitted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;
use wfx_core::Fault;

use super::provider_error::{ErrorKind, ProviderError};
use super::reset_time;
use super::window::{Ticket, Window};
use crate::fault::{failed, fatal, unavailable};
use crate::job::Job;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(30);
/// A server that has never answered is more likely not started, or misspelled, than down for a moment.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(10);
/// This many failures in a row, over all calls, mean that the provider is down.
const FAILURES_OF_AN_OUTAGE: u32 = 8;
/// This many failures of one request, while all others succeed, mean that the fault is in the request.
const MAX_OWN_FAILURES: u32 = 6;
/// The limit on unusable replies is low, because each one is paid for.
const MAX_BAD_REPLIES: u32 = 4;

static PROVIDERS: Mutex<BTreeMap<String, Health>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Health {
    paused_until: Option<Instant>,
    successes: u64,
    failures: u64,
    failures_in_a_row: u32,
    window: Window,
    /// Wakes the requests that wait for room in the window.
    room: Arc<Notify>,
}

/// How many requests at once the provider, or the CLI, is believed to admit.
pub fn admitted_at_once(provider: &str) -> u32 {
    PROVIDERS.lock().get(provider).map_or(Window::default().width(), |health| health.window.width())
}

/// A request that can be changed after an error shows that it cannot succeed as it is.
pub trait Adjust {
    /// Returns whether the request is now different.
    fn adjust(&mut self, error: &ProviderError) -> bool;
}

/// For a request that cannot be changed.
impl Adjust for () {
    fn adjust(&mut self, _: &ProviderError) -> bool {
        false
    }
}

/// The retry state of one request.
pub struct Retry {
    provider: String,
    /// What messages call the model or the CLI.
    name: String,
    first_failure: Option<Instant>,
    next_try: Option<Instant>,
    failures: u32,
    own_failures: u32,
    bad_replies: u32,
    /// The provider's successes and failures just after this request last failed.
    seen: Option<(u64, u64)>,
    /// Held from the end of a wait until the request fails or this is dropped.
    ticket: Option<Ticket>,
}

impl Drop for Retry {
    fn drop(&mut self) {
        self.leave_window();
    }
}

impl Retry {
    /// `name` is a CLI's, or a model's as `provider/model`.
    pub fn new(name: &str) -> Self {
        Self {
            provider: name.split('/').next().unwrap_or_default().to_owned(),
            name: name.to_owned(),
            first_failure: None,
            next_try: None,
            failures: 0,
            own_failures: 0,
            bad_replies: 0,
            seen: None,
            ticket: None,
        }
    }

    /// Waits until the request may be sent, and fails if a cap of the run forbids it. The wait counts towards neither
    /// of the call's timeouts.
    pub async fn wait(&mut self, job: &Job<'_>) -> Result<(), Fault> {
        self.leave_window();
        let _pause = job.pause_timeouts();
        let room = self.health().room.clone();
        loop {
            job.meter().check()?;
            let until = self.health().paused_until.max(self.next_try);
            if let Some(left) = until.and_then(|until| until.checked_duration_since(Instant::now())) {
                // Waiting calls must not all return in the same instant.
                let wait = left.mul_f64(1.0 + fastrand::f64() / 10.0);
                job.announce_wait(&self.provider, reset_time::after(wait));
                tokio::time::sleep(wait).await;
                continue;
            }
            let has_room = room.notified();
            self.ticket = self.health().window.enter();
            if self.ticket.is_some() {
                return Ok(());
            }
            has_room.await;
        }
    }

    /// Records that the provider answered, and starts afresh for the next request.
    pub fn succeeded(&mut self) {
        let ticket = self.ticket.take();
        let mut health = self.health();
        health.successes += 1;
        health.failures_in_a_row = 0;
        if let Some(ticket) = ticket {
            health.window.succeeded(ticket);
            health.room.notify_waiters();
        }
        drop(health);
        *self = Self::new(&self.name);
        self.ticket = ticket;
    }

    /// Records a rate limit that a CLI waits out by itself.
    pub fn rate_limited(&self) {
        self.health().window.refused_and_stays();
    }

    /// Returns `Ok` if the request should be sent again, after [`Self::wait`].
    pub fn failed(&mut self, job: &Job, error: &ProviderError, request: &mut impl Adjust) -> Result<(), Fault> {
        if error.kind == ErrorKind::RateLimit {
            self.health().window.refused();
        }
        self.leave_window();
        if request.adjust(error) {
            return Ok(());
        }
        let name = &self.name;
        Err(match error.kind {
            ErrorKind::Outage | ErrorKind::Unreachable | ErrorKind::RateLimit => return self.back_off(job, error),
            ErrorKind::BadReply if self.bad_replies + 1 < MAX_BAD_REPLIES => {
                self.bad_replies += 1;
                return Ok(());
            }
            ErrorKind::BadReply | ErrorKind::Other => failed(format!("{name} failed ({error})")),
            ErrorKind::Overflow => fatal(format!("the prompt does not fit the context of {name} ({error})")),
            ErrorKind::Rejected => fatal(format!("{name} rejected the request ({error})")),
            ErrorKind::Refused => fatal(format!("{name} refused to answer ({error})")),
            ErrorKind::TokenLimit => {
                fatal(format!("the reply of {name} was cut off at its token limit ({error}); raise `maxTokens`"))
            }
            ErrorKind::NoQuota => until_back(format!("the quota at {name} is used up ({error})"), error),
            ErrorKind::BadCredential => {
                unavailable(format!("{name} refused the credential; check the key or the login ({error})"))
            }
            ErrorKind::UnknownModel => {
                let advice = job.config.advice("choose one with --model");
                unavailable(format!("{name} does not know the model, or its URL is wrong; {advice} ({error})"))
            }
        })
    }

    fn back_off(&mut self, job: &Job, error: &ProviderError) -> Result<(), Fault> {
        let now = Instant::now();
        let mut health = self.health();
        let before = self.seen.replace((health.successes, health.failures + 1));
        let only_this_fails =
            before.is_some_and(|(successes, failures)| successes < health.successes && failures == health.failures);
        // A request that only waits for its turn among others that succeed has not met a lasting limit.
        if error.kind == ErrorKind::RateLimit && before.is_some_and(|(successes, _)| successes < health.successes) {
            self.first_failure = None;
        }
        let is_overload = matches!(error.status, Some(503 | 529)) || error.retry_after.is_some();
        health.failures += 1;
        if only_this_fails && error.kind == ErrorKind::Outage && !is_overload {
            self.own_failures += 1;
        }
        if self.own_failures == MAX_OWN_FAILURES {
            return Err(failed(format!("{} keeps failing this request, and answers others ({error})", self.name)));
        }

        let doubling = MAX_DELAY.min(FIRST_DELAY * (1 << self.failures.min(10)));
        let delay = match error.retry_after {
            Some(asked) => asked.max(doubling / 25),
            None => doubling.mul_f64(0.5 + fastrand::f64() / 2.0),
        };
        let mut limit = Duration::from_millis(job.config.settings.timeouts.rate_limit_ms);
        if error.kind == ErrorKind::Unreachable && health.successes == 0 {
            limit = limit.min(FIRST_CONTACT_TIMEOUT);
        }
        let provider = &self.provider;
        let (passing, lasting) = match error.kind {
            ErrorKind::RateLimit => ("is limiting the rate of requests", "keeps limiting the rate of requests"),
            ErrorKind::Unreachable => ("cannot be reached", "cannot be reached"),
            _ => ("is failing", "keeps failing"),
        };
        if (now - *self.first_failure.get_or_insert(now)).saturating_add(delay) > limit {
            return Err(until_back(format!("{provider} {lasting} ({error})"), error));
        }
        job.notice(format!("{provider} {passing}, so requests wait and are sent again"));

        self.failures += 1;
        self.next_try = Some(now + delay);
        // A request that fails alone, again and again, says nothing of the provider.
        if self.failures <= 2 {
            health.failures_in_a_row += 1;
        }
        let is_down = health.failures_in_a_row >= FAILURES_OF_AN_OUTAGE;
        if is_down || error.kind == ErrorKind::RateLimit || error.retry_after.is_some() {
            health.paused_until = health.paused_until.max(self.next_try);
        }
        Ok(())
    }

    fn leave_window(&mut self) {
        if self.ticket.take().is_some() {
            let mut health = self.health();
            health.window.leave();
            health.room.notify_waiters();
        }
    }

    fn health(&self) -> MappedMutexGuard<'static, Health> {
        MutexGuard::map(PROVIDERS.lock(), |providers| providers.entry(self.provider.clone()).or_default())
    }
}

/// Suspends the run, until the time that the error gives if it gives one.
fn until_back(message: String, error: &ProviderError) -> Fault {
    Fault { resumes_at: error.resumes_at(), may_pass: true, ..unavailable(message) }
}
