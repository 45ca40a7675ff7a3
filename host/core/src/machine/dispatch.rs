//! Queues the calls that want an attempt, says when one may start, and puts that attempt together.
//!
//! These are steps of [`Machine`], so this file and its parent import each other in a circle.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Handover, Machine};
use crate::{Attempt, Call, Mode, Record, Seq, Started};

/// Calls of `tool()` take no agent's slot.
const TOOLS_AT_ONCE: u32 = 32;

/// An attempt, and the calls whose messages it goes on from. The engine loads their transcripts.
#[derive(Debug)]
pub struct Dispatch {
    attempt: Attempt,
    /// The answered calls of its session, followed by the call itself unless it starts afresh.
    pub history: Vec<Call>,
}

/// The calls of one kind, `agent()` or `tool()`, that want an attempt or have one running.
#[derive(Debug, Default)]
pub(super) struct Queue {
    pub ready: BTreeMap<Ready, Mode>,
    pub running: u32,
}

/// A call's place in a queue. Repeated attempts come first, since no cap on calls holds them back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ready {
    pub is_first_attempt: bool,
    pub seq: Seq,
}

impl Dispatch {
    pub fn seq(&self) -> Seq {
        self.attempt.call.seq
    }

    /// The attempt with its messages. Load the transcripts of `history` first.
    pub fn into_attempt(mut self) -> Attempt {
        for call in &self.history {
            let messages = call.messages().map(Arc::clone).collect();
            if call.seq() == self.seq() {
                self.attempt.own = messages;
            } else {
                self.attempt.earlier.push(messages);
            }
        }
        self.attempt
    }
}

impl Queue {
    pub fn start(&mut self) -> (Seq, Mode) {
        let (ready, mode) = self.ready.pop_first().expect("a call that is ready");
        self.running += 1;
        (ready.seq, mode)
    }
}

impl Machine {
    /// Whether an agent's attempt would start, given a slot.
    pub fn wants_slot(&self) -> bool {
        let is_ready = self.agents.ready.keys().next().is_some_and(|next| self.cap(next).is_none());
        is_ready && self.may_start() && self.agents.running < self.ledger.state.setup.concurrency.min(self.width)
    }

    /// Runs no more than this many agents at once from now on.
    pub fn set_width(&mut self, width: u32) {
        self.width = width;
    }

    pub(super) fn may_start(&self) -> bool {
        self.halt.is_none() && self.handover == Handover::No && self.ledger.ending.is_none() && !self.quota.is_out()
    }

    pub(super) fn may_start_tool(&self) -> bool {
        let is_ready = self.tools.ready.keys().next().is_some_and(|next| !self.is_past_tool_cap(next));
        is_ready && self.may_start() && self.tools.running < TOOLS_AT_ONCE
    }

    pub(super) fn queue_of(&mut self, seq: Seq) -> &mut Queue {
        if self.ledger.state.call(seq).is_tool() { &mut self.tools } else { &mut self.agents }
    }

    pub(super) fn running(&self) -> u32 {
        self.agents.running + self.tools.running + self.looking_up
    }

    pub(super) fn enqueue(&mut self, seq: Seq, mode: Mode) {
        let ready = Ready { is_first_attempt: self.ledger.state.call(seq).attempts.is_empty(), seq };
        self.queue_of(seq).ready.insert(ready, mode);
    }

    /// The call's next attempt, without its messages.
    pub(super) fn next_attempt(&self, seq: Seq, mode: Mode) -> Attempt {
        let state = &self.ledger.state;
        let call = state.call(seq);
        let options = &self.admission.get(seq).expect("an eligible call").options;
        Attempt {
            number: call.attempts.len() as u32 + 1,
            mode,
            worktree: self.admission.worktree(options).cloned(),
            ..state.first_attempt(call, options.clone())
        }
    }

    pub(super) fn dispatch(&mut self, seq: Seq, mode: Mode) -> Box<Dispatch> {
        let continues = mode != Mode::Start;
        let attempt = self.next_attempt(seq, mode);
        let state = &self.ledger.state;
        let earlier = self.admission.earlier(&attempt.options);
        let mut history: Vec<_> = earlier.iter().map(|&seq| state.call(seq).clone()).collect();
        if continues {
            history.push(state.call(seq).clone());
        }
        let writes = self.admission.get(seq).expect("an eligible call").terms.writes;
        let why = self.ledger.reasons_to_run.remove(&seq);
        let started =
            Started { seq, attempt: attempt.number, context: self.context(seq), writes, continues, origin: None, why };
        self.ledger.push(Record::Started(started));
        Box::new(Dispatch { attempt, history })
    }
}
