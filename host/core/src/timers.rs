//! The timers that a script has pending, and how much of each is left when another process takes up the run.

use std::collections::BTreeMap;

use crate::Timer;

#[derive(Clone, Debug, Default)]
pub struct Timers(BTreeMap<u32, Pending>);

#[derive(Clone, Copy, Debug)]
struct Pending {
    ms: u64,
    /// The time that it counts from.
    since: u64,
}

impl Timers {
    pub fn is_pending(&self, id: u32) -> bool {
        self.0.contains_key(&id)
    }

    pub(crate) fn any_within(&self, ms: u64) -> bool {
        self.0.values().any(|timer| timer.ms <= ms)
    }

    pub(crate) fn set(&mut self, timer: Timer, now: u64) {
        self.0.insert(timer.id, Pending { ms: timer.ms, since: now });
    }

    /// Returns whether the timer was pending.
    pub(crate) fn remove(&mut self, id: u32) -> bool {
        self.0.remove(&id).is_some()
    }

    /// Makes the time from `start` to `end` count against no timer.
    pub(crate) fn exclude(&mut self, start: u64, end: u64) {
        for timer in self.0.values_mut() {
            timer.since += end.saturating_sub(start.max(timer.since));
        }
    }

    /// Each timer with the time that it has left.
    pub(crate) fn remaining(&self, now: u64) -> Vec<Timer> {
        let mut by_deadline: Vec<_> = self.0.iter().collect();
        by_deadline.sort_by_key(|(_, timer)| timer.since.saturating_add(timer.ms));
        let mut overdue = 0;
        let mut timers = Vec::new();
        for (&id, timer) in by_deadline {
            // Overdue timers are set a millisecond apart, so that they still fire in the order of their deadlines.
            let ms = timer.ms.saturating_sub(now.saturating_sub(timer.since)).max(overdue);
            if ms == overdue {
                overdue += 1;
            }
            timers.push(Timer { id, ms });
        }
        timers
    }
}
