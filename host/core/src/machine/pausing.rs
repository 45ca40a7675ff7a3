//! A run's caps, and whether a run with nothing to do waits or pauses.
//!
//! These are steps of [`Machine`], so this file and its parent import each other in a circle.

use super::dispatch::Ready;
use super::{Handover, Machine, Step};
use crate::{Dollars, Needs, Paused, Reason, Record, Seq};

/// A run that waits only for a person still waits for a timer this short, which is a pause between steps. A longer
/// one is a deadline, and must not keep the process alive.
const BRIEF_TIMER_MS: u64 = 10_000;
/// Calls of `tool()` have a cap of their own.
const TOOLS_FOR_EACH_CALL: u32 = 100;
const LOWEST_TOOL_CAP: u32 = 10_000;

impl Machine {
    fn tool_cap(&self) -> u32 {
        self.ledger.state.setup.max_calls.saturating_mul(TOOLS_FOR_EACH_CALL).max(LOWEST_TOOL_CAP)
    }

    pub(super) fn is_past_tool_cap(&self, ready: &Ready) -> bool {
        ready.is_first_attempt && self.ledger.state.started_tools >= self.tool_cap()
    }

    fn tools_wait_at_cap(&self) -> bool {
        self.tools.ready.keys().next_back().is_some_and(|last| self.is_past_tool_cap(last))
    }

    /// The cap that holds back an agent's call that is ready.
    pub(super) fn cap(&self, ready: &Ready) -> Option<Reason> {
        let state = &self.ledger.state;
        if state.header.budget.is_some_and(|budget| state.usage.output_tokens >= budget) {
            Some(Reason::Budget)
        } else if state.setup.max_cost.is_some_and(|cap| state.usage.nanodollars >= cap.nanodollars) {
            Some(Reason::Cost)
        } else if ready.is_first_attempt && state.started >= state.setup.max_calls {
            Some(Reason::CallCap)
        } else {
            None
        }
    }

    /// What keeps the run from finishing, other than a person's answer.
    pub(super) fn obstacle(&self) -> Option<Reason> {
        if let Some((reason, _)) = self.halt {
            return Some(reason);
        }
        if !self.needs_review.is_empty() {
            return Some(Reason::NeedsReview);
        }
        match self.agents.ready.keys().next_back().and_then(|last| self.cap(last)) {
            None if self.tools_wait_at_cap() => Some(Reason::CallCap),
            cap => cap,
        }
    }

    /// There is nothing to deliver or to start.
    pub(super) fn wait_or_pause(&mut self) -> Step {
        let obstacle = self.obstacle();
        if self.running() > 0 || self.wants_slot() {
            let must_stop = self.stops_attempts || self.handover == Handover::Interrupting;
            return if must_stop { Step::Drain } else { Step::Wait };
        }
        if self.handover != Handover::No && self.halt.is_none() {
            return Step::Done;
        }
        let reason = match obstacle {
            Some(reason) => reason,
            None if self.quota.is_out() => {
                if let Some(waiting) = self.quota.sleep(self.ledger.state.resumes_at, self.ledger.now) {
                    self.ledger.push(Record::Waiting(waiting.into()));
                }
                return Step::Wait;
            }
            None if self.needs_answer.is_empty() || self.ledger.state.timers.any_within(BRIEF_TIMER_MS) => {
                return Step::Wait;
            }
            None => Reason::NeedsAnswer,
        };
        if self.abilities.notes_workspace {
            return Step::NoteWorkspace;
        }
        let paused = self.describe_pause(reason);
        self.ledger.push(Record::Paused(paused.into()));
        Step::Done
    }

    fn describe_pause(&self, reason: Reason) -> Paused {
        let state = &self.ledger.state;
        let mut needs = Needs::default();
        let line_for_each = |calls: &[Seq]| {
            let what = reason.what_a_call_waits_for();
            let lines: Vec<_> = calls.iter().map(|&seq| format!("{} {what}", state.call(seq).name())).collect();
            lines.join("\n")
        };
        let message = match (&self.halt, reason) {
            (Some((_, message)), _) if !matches!(reason, Reason::Cost | Reason::Budget) => {
                if !self.missing.is_empty() {
                    needs.grants = &state.setup.grants | &self.missing.grants;
                    needs.mcp_configs = self.missing.mcp_configs.iter().cloned().collect();
                }
                message.clone()
            }
            (_, Reason::Cost) => {
                let spent = Dollars::from_nanodollars(state.usage.nanodollars);
                let cap = state.setup.max_cost.unwrap_or_default();
                needs.max_cost = Some(spent.max(cap).doubled());
                format!("the cap on cost is spent: {spent} of {cap}")
            }
            (_, Reason::Budget) => {
                let spent = state.usage.output_tokens;
                let budget = state.header.budget.unwrap_or_default();
                needs.budget = Some(spent.max(1).saturating_mul(2));
                let why_over = if spent > budget { " (calls in flight may finish, and so overshoot it)" } else { "" };
                format!("the budget is spent: {spent} of {budget} output tokens{why_over}")
            }
            (_, Reason::CallCap) if self.tools_wait_at_cap() => {
                needs.max_calls = Some((self.tool_cap() / TOOLS_FOR_EACH_CALL).saturating_mul(2));
                format!("the cap of {} calls of tool() is reached", self.tool_cap())
            }
            (_, Reason::CallCap) => {
                needs.max_calls = Some(state.started.saturating_mul(2).max(state.calls.len() as u32));
                format!(
                    "the call cap of {} is reached, with {} waiting",
                    state.setup.max_calls,
                    self.agents.ready.len()
                )
            }
            (_, Reason::NeedsReview) => {
                needs.calls = self.needs_review.clone();
                line_for_each(&needs.calls)
            }
            _ => {
                needs.calls = self.needs_answer.clone();
                line_for_each(&needs.calls)
            }
        };
        Paused::new(reason, message, needs)
    }
}
