//! A run's caps, and what its requests have used so far.

use std::sync::Arc;

use parking_lot::Mutex;
use wfx_core::{Fault, FaultKind, Usage};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caps {
    /// The most that the run may cost.
    pub nanodollars: Option<u64>,
    /// The run's budget.
    pub output_tokens: Option<u64>,
}

/// Shared by all the attempts of a run, which check it before each request and add to it as each reply ends. It is
/// therefore ahead of the journal. The default one has no caps.
#[derive(Clone, Debug, Default)]
pub struct Meter {
    caps: Caps,
    /// What counts towards the caps from before this meter was made.
    before: Usage,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    usage: Usage,
    requests: u64,
}

impl Meter {
    /// `before` is what the run has already spent, with what it reused if that should count.
    pub fn new(caps: Caps, before: Usage) -> Self {
        Self { caps, before, tally: Arc::default() }
    }

    pub fn caps(&self) -> Caps {
        self.caps
    }

    /// Counts one request. Only a program that answers calls itself needs to call this.
    pub fn add(&self, usage: Usage) {
        let mut tally = self.tally.lock();
        tally.usage += usage;
        tally.requests += u64::from(usage.output_tokens > 0);
    }

    pub fn spent(&self) -> Usage {
        let mut spent = self.before;
        spent += self.tally.lock().usage;
        spent
    }

    /// Fails with [`FaultKind::OverCost`] or [`FaultKind::OverBudget`] if no request may be sent.
    pub fn check(&self) -> Result<(), Fault> {
        let spent = self.spent();
        if let Some(cap) = self.caps.nanodollars
            && spent.nanodollars >= cap
        {
            let dollars = cap as f64 / Usage::NANODOLLARS_PER_DOLLAR;
            return Err(Fault::new(FaultKind::OverCost, format!("the cap of ${dollars} is spent")));
        }
        if let Some(cap) = self.caps.output_tokens
            && spent.output_tokens >= cap
        {
            return Err(Fault::new(FaultKind::OverBudget, format!("the budget of {cap} output tokens is spent")));
        }
        Ok(())
    }

    /// How many more requests of the mean size fit under the caps. `None` if there is no cap, or no mean yet.
    pub(crate) fn requests_left(&self) -> Option<u64> {
        let Tally { usage, requests } = *self.tally.lock();
        let left = |cap: Option<u64>, before: u64, used: u64| {
            cap?.saturating_sub(before).saturating_sub(used).checked_div(used.checked_div(requests)?)
        };
        let by_cost = left(self.caps.nanodollars, self.before.nanodollars, usage.nanodollars);
        let by_tokens = left(self.caps.output_tokens, self.before.output_tokens, usage.output_tokens);
        by_cost.into_iter().chain(by_tokens).min()
    }
}
