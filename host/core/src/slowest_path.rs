//! Finds the calls that a run's ending waited for, and says where their time went.

use std::collections::HashMap;

use serde::Serialize;

use crate::{Call, Options, Period, Seq, State};

/// The durations are in milliseconds. What they leave of the run's is the script's own computing, and wfx's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SlowestPath {
    /// In order. Each waited for the one before it. Calls that were reused or rejected took no time, and are left out.
    pub calls: Vec<Seq>,
    pub work_ms: u64,
    /// The time that they were ready, and waited for a free slot.
    pub slot_ms: u64,
    /// The time that they waited out a rate limit or an outage.
    pub provider_ms: u64,
    pub person_ms: u64,
    pub timer_ms: u64,
    pub paused_ms: u64,
}

impl SlowestPath {
    /// There is none until the run has ended.
    pub fn of(run: &State) -> Option<Self> {
        run.ended.as_ref()?;
        let ahead_in_lane = calls_ahead_in_lane(run);
        let mut path = Self::default();
        let mut trigger = run.triggers.current;
        let mut until = run.last_at;
        loop {
            let call = trigger.call.map(|seq| run.call(seq));
            let settled_at = call.and_then(|call| call.settled_at).unwrap_or(run.began_at);
            let gap = Period { from: settled_at, to: until };
            let paused = run.standstills.ms_within(gap);
            path.paused_ms = path.paused_ms.saturating_add(paused);
            if trigger.through_timer {
                path.timer_ms = path.timer_ms.saturating_add(gap.ms().saturating_sub(paused));
            }
            let Some(call) = call else { break };

            trigger = call.trigger;
            until = call.issued_at;
            if let Some(ahead) = ahead_in_lane.get(&call.seq()).map(|&seq| run.call(seq))
                && let Some(released_at) = ahead.settled_at.filter(|&at| at > call.issued_at)
            {
                trigger.call = Some(ahead.seq());
                trigger.through_timer = false;
                until = released_at;
            }
            path.add(run, call, Period { from: until, to: settled_at });
        }
        path.calls.reverse();
        Some(path)
    }

    /// `period` lasts from when the call could first have started until it was settled.
    fn add(&mut self, run: &State, call: &Call, period: Period) {
        let paused = run.standstills.ms_within(period);
        let (work, provider) = (call.work_ms(), call.provider_wait_ms());
        let idle = period.ms().saturating_sub(work).saturating_sub(provider);
        self.work_ms = self.work_ms.saturating_add(work);
        self.provider_ms = self.provider_ms.saturating_add(provider);
        if call.waited_for_person {
            self.person_ms = self.person_ms.saturating_add(idle);
        } else {
            self.paused_ms = self.paused_ms.saturating_add(paused);
            self.slot_ms = self.slot_ms.saturating_add(idle.saturating_sub(paused));
        }
        if call.waited_for_person || call.has_own_attempts() {
            self.calls.push(call.seq());
        }
    }
}

/// For each call in a session or a named worktree, the call there that it had to wait for the longest.
fn calls_ahead_in_lane(run: &State) -> HashMap<Seq, Seq> {
    let mut sessions = HashMap::new();
    let mut worktrees = HashMap::new();
    let mut ahead = HashMap::new();
    for call in &run.calls {
        let Ok(options) = Options::of(&call.issued) else { continue };
        let in_session = options.session.and_then(|name| sessions.insert(name, call));
        let in_worktree = options.worktree.and_then(|name| worktrees.insert(name, call));
        if let Some(earlier) = in_session.into_iter().chain(in_worktree).max_by_key(|earlier| earlier.settled_at) {
            ahead.insert(call.seq(), earlier.seq());
        }
    }
    ahead
}
