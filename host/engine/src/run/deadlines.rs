//! When each of a run's timers is due.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use wfx_core::Timer;

#[derive(Default)]
pub struct Deadlines {
    due: BTreeSet<(Instant, u32)>,
    /// In a rehearsal the clock stands at this instant, and jumps to the next timer when nothing else can happen.
    frozen_at: Option<Instant>,
}

impl Deadlines {
    pub fn freeze(&mut self) {
        self.frozen_at = Some(Instant::now());
    }

    pub fn now(&self) -> Instant {
        self.frozen_at.unwrap_or_else(Instant::now)
    }

    pub fn clear(&mut self) {
        self.due.clear();
    }

    pub fn arm(&mut self, timer: Timer, from: Instant) {
        self.due.insert((from + Duration::from_millis(timer.ms), timer.id));
    }

    /// Resolves when a timer is due. `is_idle` says that no attempt is running.
    pub async fn next(&mut self, is_idle: bool) {
        match (self.due.first(), self.frozen_at) {
            (Some(&(next, _)), None) => sleep_until(next).await,
            (Some(&(next, _)), Some(_)) if is_idle => self.frozen_at = Some(next),
            _ => std::future::pending().await,
        }
    }

    pub fn take_due(&mut self) -> Option<u32> {
        let &(next, id) = self.due.first()?;
        if next > self.now() {
            return None;
        }
        self.due.pop_first();
        Some(id)
    }
}
