//! The periods in which a run did nothing: it was paused, slept through a quota, or had lost its process.

use serde::Serialize;

use crate::{Entry, Record};

/// The times are in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Period {
    pub from: u64,
    pub to: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Standstills {
    over: Vec<Period>,
    /// The start of the one that has not ended yet.
    since: Option<u64>,
}

impl Period {
    pub fn ms(self) -> u64 {
        self.to.saturating_sub(self.from)
    }

    /// The part of it that lies within `other`. It may be empty.
    pub fn within(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), to: self.to.min(other.to) }
    }
}

impl Standstills {
    /// Those that have ended, oldest first.
    pub fn periods(&self) -> &[Period] {
        &self.over
    }

    /// How much of `period` the run stood still for.
    pub fn ms_within(&self, period: Period) -> u64 {
        let current = self.since.map(|from| Period { from, to: u64::MAX });
        self.over.iter().copied().chain(current).fold(0, |sum, still| sum.saturating_add(still.within(period).ms()))
    }

    /// `last_at` is the time of the record before `entry`. Leave out the run's first opening.
    pub(crate) fn observe(&mut self, entry: &Entry, last_at: u64) {
        match &entry.record {
            Record::Paused(_) => _ = self.since.get_or_insert(entry.at),
            Record::Waiting(waiting) if waiting.asleep => _ = self.since.get_or_insert(entry.at),
            Record::Opened(_) | Record::Woke => {
                self.over.push(Period { from: self.since.take().unwrap_or(last_at), to: entry.at });
            }
            _ => {}
        }
    }

    /// Notes when a process that died was last at work. The record that says so follows the next opening, unless a
    /// person answered a call first.
    pub(crate) fn process_seen(&mut self, at: u64, attempt_started_at: u64) {
        match self.over.last_mut() {
            Some(last) if last.from >= attempt_started_at => last.from = last.from.max(at).min(last.to),
            _ => self.since = self.since.max(Some(at)),
        }
    }
}
