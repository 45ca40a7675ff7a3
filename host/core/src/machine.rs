//! Carries a run forwards. The engine tells it what happened, and asks it what to do until it says to wait.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::lineup::{Admitted, Lineup, Plan};
use crate::policy::{Move, next_move};
use crate::{
    Attempt, ChildRef, Cost, Decision, Fault, FaultKind, Faulted, Held, Judge, Ledger, Message, Missing, Mode, Outcome,
    Paused, Reason, Record, Report, Said, Seq, Stage, Started, Timer, TimerId, Usage, Verdict, grant_list,
};

/// A run that waits only for a person still waits for a timer this short, which is a pause between steps. A longer
/// one is a deadline, and must not keep the process alive.
const BRIEF_TIMER_MS: u64 = 10_000;
const MANY_REJECTIONS: u32 = 10_000;
/// Calls of `tool()` take no agent's slot, and have caps of their own.
const TOOLS_AT_ONCE: u32 = 32;
const TOOLS_FOR_EACH_CALL: u32 = 100;
const LOWEST_TOOL_CAP: u32 = 10_000;

#[derive(Debug)]
pub enum Step {
    /// Run the turn, and give it to [`Ledger::turn`] before asking again.
    Deliver(Outcome),
    /// Find the source, give it to [`Ledger::child_loaded`], and deliver that outcome.
    Load {
        id: u32,
        child: ChildRef,
    },
    /// Dispatch this, once the batch is durable.
    Start(Attempt),
    Arm(Timer),
    /// Store the batch, and wait for something to happen.
    Wait,
    /// The same, with every running attempt told to stop.
    Drain,
    /// The run has ended or paused. Store the batch.
    Done,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly all are calls, which a box would only slow")]
enum Due {
    Call(Seq, Verdict, Cost),
    Timer(u32),
}

/// The calls of one kind, `agent()` or `tool()`, that want an attempt or have one running.
#[derive(Debug, Default)]
struct Queue {
    /// By whether it would be the call's first attempt. Later ones come first, since no cap on calls holds them back.
    ready: BTreeMap<(bool, Seq), Mode>,
    running: u32,
}

#[derive(Debug)]
pub struct Machine {
    pub ledger: Ledger,
    lineup: Lineup,
    /// Delivered ahead of what is due, as a walk delivers them, so that a fork sees the same order.
    rejected: VecDeque<Due>,
    due: VecDeque<Due>,
    agents: Queue,
    tools: Queue,
    rejections: u32,
    in_review: Vec<Seq>,
    with_a_person: Vec<Seq>,
    /// Why nothing more may start. The message does not yet say how to go on.
    halt: Option<Paused>,
    /// All that calls have asked for and not been granted.
    missing: Missing,
    retry_interrupted: bool,
}

impl Queue {
    fn start(&mut self) -> (Seq, Mode) {
        let ((_, seq), mode) = self.ready.pop_first().expect("a call that is ready");
        self.running += 1;
        (seq, mode)
    }
}

impl Machine {
    pub fn new(mut ledger: Ledger, retry_interrupted: bool) -> Self {
        ledger.close_attempts();
        ledger.rearm();
        Self {
            ledger,
            lineup: Lineup::default(),
            rejected: VecDeque::new(),
            due: VecDeque::new(),
            agents: Queue::default(),
            tools: Queue::default(),
            rejections: 0,
            in_review: Vec::new(),
            with_a_person: Vec::new(),
            halt: None,
            missing: Missing::default(),
            retry_interrupted,
        }
    }

    /// `take_slot` is asked before each agent's attempt starts, for hosts whose runs share agents.
    pub fn step(&mut self, judge: Judge, take_slot: impl FnOnce() -> bool) -> Step {
        if self.ledger.ending.is_some() {
            return self.wind_down();
        }
        while let Some(admitted) = self.lineup.next(&self.ledger.state, judge) {
            match admitted {
                Admitted::Eligible(seq) => self.consider(seq),
                // A script that catches rejections in a loop would otherwise meet no cap.
                Admitted::Rejected(_, message)
                    if self.rejections >= self.ledger.state.setup.max_calls.max(MANY_REJECTIONS) =>
                {
                    self.suspend(Reason::CallCap, &format!("calls were rejected {} times: {message}", self.rejections));
                }
                Admitted::Rejected(seq, message) => {
                    self.rejections += 1;
                    self.rejected.push_back(Due::Call(seq, Verdict::Rejected(message), Cost::default()));
                }
            }
        }
        // The flag covers what was in doubt when the run was opened, not what times out later.
        self.retry_interrupted = false;
        if let Some((&id, child)) = self.ledger.state.children.first_key_value() {
            return Step::Load { id, child: child.clone() };
        }
        if let Some(timer) = self.ledger.new_timers.pop() {
            return Step::Arm(timer);
        }
        if let Some(outcome) = self.next_outcome() {
            return Step::Deliver(outcome);
        }
        if self.may_start_tool() {
            let next = self.tools.start();
            return Step::Start(self.attempt(next));
        }
        if self.wants_slot() && take_slot() {
            let next = self.agents.start();
            return Step::Start(self.attempt(next));
        }
        self.rest()
    }

    /// Whether an attempt would start, given a slot.
    pub fn wants_slot(&self) -> bool {
        let next = self.agents.ready.keys().next().is_some_and(|next| self.cap(next).is_none());
        next && self.halt.is_none()
            && self.ledger.ending.is_none()
            && self.agents.running < self.ledger.state.setup.concurrency
    }

    fn may_start_tool(&self) -> bool {
        let next = self.tools.ready.keys().next().is_some_and(|next| !self.is_past_tool_cap(next));
        next && self.halt.is_none() && self.tools.running < TOOLS_AT_ONCE
    }

    fn queue_of(&mut self, seq: Seq) -> &mut Queue {
        if self.ledger.state.call(seq).is_tool() { &mut self.tools } else { &mut self.agents }
    }

    fn running(&self) -> u32 {
        self.agents.running + self.tools.running
    }

    pub fn said(&mut self, seq: Seq, message: Message, usage: Usage) {
        if self.ledger.state.call(seq).stage == Stage::Running {
            self.ledger.push(Record::Said(Said { seq, message: message.into(), usage }));
        }
    }

    pub fn report(&mut self, seq: Seq, Report { answer, cost }: Report) {
        self.queue_of(seq).running -= 1;
        let fault = match answer {
            Ok(answer) => return self.due.push_back(Due::Call(seq, Verdict::Ok(answer), cost)),
            Err(Fault { tool_error: Some(error), .. }) => {
                return self.due.push_back(Due::Call(seq, Verdict::ToolError(*error), cost));
            }
            Err(fault) => fault,
        };
        let cause = format!("{}: {}", self.ledger.state.call(seq).name(), fault.message);
        match fault.kind {
            FaultKind::Unavailable => self.suspend(Reason::Quota, &cause),
            FaultKind::OverBudget | FaultKind::OverCost => self.suspend(Reason::Budget, &cause),
            FaultKind::NeedsGrant => {
                self.missing.add(&fault.missing);
                self.suspend(Reason::NeedsGrant, &cause);
            }
            _ => {}
        }
        self.ledger.fault(seq, fault, cost);
        if self.ledger.ending.is_none() && self.halt.is_none() {
            self.consider(seq);
        }
    }

    /// Frees spare capacity, for a run that may wait for long. An emptied tree keeps its root until it is rebuilt.
    pub fn shrink(&mut self) {
        self.due.shrink_to_fit();
        for queue in [&mut self.agents, &mut self.tools] {
            queue.ready = std::mem::take(&mut queue.ready).into_iter().collect();
        }
        self.ledger.state.calls.shrink_to_fit();
        self.lineup.shrink();
    }

    pub fn timer_due(&mut self, id: u32) {
        self.due.push_back(Due::Timer(id));
    }

    pub fn stop(&mut self) {
        self.halt = Some(Paused { reason: Reason::Stopped, message: "stopped".into() });
    }

    /// Starts nothing more, and suspends the run once its running attempts have ended.
    pub fn suspend(&mut self, reason: Reason, cause: &str) {
        self.halt.get_or_insert(Paused { reason, message: cause.to_owned() });
    }

    fn go_on(&self, flags: &str) -> String {
        format!("To go on: wfx resume {}{flags}", self.ledger.state.id())
    }

    fn consider(&mut self, seq: Seq) {
        let Plan { options, terms, context } = self.lineup.plan(seq).expect("an eligible call");
        let call = self.ledger.state.call(seq);
        let reason = match next_move(call, options, terms.human) {
            Move::Settle(verdict) => return self.due.push_back(Due::Call(seq, verdict, Cost::default())),
            Move::Try(mode) if terms.missing.is_empty() => {
                let is_first = call.attempts.is_empty();
                self.queue_of(seq).ready.insert((is_first, seq), mode);
                return;
            }
            Move::Try(_) => {
                let message = format!("{} needs --allow {}", call.name(), grant_list(&terms.missing.grants));
                self.halt.get_or_insert(Paused { reason: Reason::NeedsGrant, message });
                self.missing.add(&terms.missing);
                Reason::NeedsGrant
            }
            Move::Hold(Reason::NeedsReview) if self.retry_interrupted => {
                self.ledger.decide(seq, Decision::Retry);
                return self.consider(seq);
            }
            Move::Hold(reason) => reason,
        };
        match reason {
            Reason::NeedsReview => self.in_review.push(seq),
            Reason::NeedsAnswer => self.with_a_person.push(seq),
            _ => {}
        }
        self.ledger.push(Record::Held(Held { seq, context: context.unwrap_or_default(), reason }));
    }

    fn next_outcome(&mut self) -> Option<Outcome> {
        while let Some(due) = self.rejected.pop_front().or_else(|| self.due.pop_front()) {
            match due {
                Due::Call(seq, verdict, cost) => {
                    let shared = self.lineup.plan(seq).is_some_and(|plan| plan.options.session.is_some());
                    let outcome = self.ledger.settle(seq, verdict, cost, None);
                    let state = &mut self.ledger.state;
                    self.lineup.settled(state.call(seq), state);
                    if !shared {
                        state.forget_messages(seq);
                    }
                    return Some(outcome);
                }
                // A timeout that fired while the host held a call back would let the script see the suspension.
                Due::Timer(id) if self.ledger.state.timers.contains_key(&id) && self.obstacle().is_none() => {
                    return Some(self.ledger.deliver(Record::TimerFired(TimerId { id })));
                }
                Due::Timer(_) => {}
            }
        }
        None
    }

    fn attempt(&mut self, (seq, mode): (Seq, Mode)) -> Attempt {
        let state = &self.ledger.state;
        let (call, plan) = (state.call(seq), self.lineup.plan(seq).expect("an eligible call"));
        let messages = |seq: Seq| state.call(seq).messages().map(Arc::clone).collect();
        let continues = mode != Mode::Start;
        let attempt = Attempt {
            id: call.id(state.id()),
            call: call.issued.clone(),
            options: plan.options.clone(),
            number: call.attempts.len() as u32 + 1,
            mode,
            earlier: self.lineup.earlier(&plan.options).iter().copied().map(messages).collect(),
            own: if continues { messages(seq) } else { Vec::new() },
            max_answer: state.header.limits.text,
            dialect: state.header.dialect,
        };
        let (context, writes) = (plan.context.unwrap_or_default(), plan.terms.writes);
        let started = Started { seq, attempt: attempt.number, context, writes, continues, origin: None };
        self.ledger.push(Record::Started(started));
        attempt
    }

    fn tool_cap(&self) -> u32 {
        self.ledger.state.setup.max_calls.saturating_mul(TOOLS_FOR_EACH_CALL).max(LOWEST_TOOL_CAP)
    }

    fn is_past_tool_cap(&self, &(first_attempt, _): &(bool, Seq)) -> bool {
        first_attempt && self.ledger.state.started_tools >= self.tool_cap()
    }

    fn tools_wait_at_cap(&self) -> bool {
        self.tools.ready.keys().next_back().is_some_and(|last| self.is_past_tool_cap(last))
    }

    /// The cap that holds back an agent's call that is ready.
    fn cap(&self, &(first_attempt, _): &(bool, Seq)) -> Option<Reason> {
        let state = &self.ledger.state;
        if state.header.budget.is_some_and(|budget| state.usage.output_tokens >= budget) {
            return Some(Reason::Budget);
        }
        (first_attempt && state.started >= state.setup.max_calls).then_some(Reason::CallCap)
    }

    /// What keeps the run from finishing, other than a person's answer.
    fn obstacle(&self) -> Option<Reason> {
        let review = self.in_review.first().map(|_| Reason::NeedsReview);
        let cap = || match self.agents.ready.keys().next_back().and_then(|last| self.cap(last)) {
            None if self.tools_wait_at_cap() => Some(Reason::CallCap),
            cap => cap,
        };
        self.halt.as_ref().map(|halt| halt.reason).or(review).or_else(cap)
    }

    fn rest(&mut self) -> Step {
        let obstacle = self.obstacle();
        if self.running() > 0 || self.wants_slot() {
            return if obstacle == Some(Reason::Stopped) { Step::Drain } else { Step::Wait };
        }
        let mut timers = self.ledger.state.timers.values();
        let reason = match obstacle {
            Some(reason) => reason,
            None if self.with_a_person.is_empty() || timers.any(|&ms| ms <= BRIEF_TIMER_MS) => return Step::Wait,
            None => Reason::NeedsAnswer,
        };
        let message = match self.halt.take() {
            Some(halt) if self.missing.is_empty() => format!("{}\n{}", halt.message, self.go_on("")),
            Some(halt) => {
                let flags = self.missing.as_flags(&self.ledger.state.setup.grants);
                format!("{}\n{}", halt.message, self.go_on(&format!(" {flags}")))
            }
            None => self.explain(reason),
        };
        self.ledger.push(Record::Paused(Paused { reason, message }));
        Step::Done
    }

    fn explain(&self, reason: Reason) -> String {
        let state = &self.ledger.state;
        let (id, waiting) = (state.id(), self.agents.ready.len());
        let each = |calls: &[Seq], line: &dyn Fn(String, Seq) -> String| -> String {
            calls.iter().map(|&seq| line(state.call(seq).name(), seq)).collect()
        };
        match reason {
            Reason::Budget => {
                let (spent, budget) = (state.usage.output_tokens, state.header.budget.unwrap_or_default());
                let flag = format!(" --budget {}", spent.max(1).saturating_mul(2));
                let over = if spent > budget { " (calls in flight may finish, and so overshoot it)" } else { "" };
                format!("the budget is spent: {spent} of {budget} output tokens{over}\n{}", self.go_on(&flag))
            }
            Reason::CallCap if self.tools_wait_at_cap() => {
                let cap = self.tool_cap();
                let flag = format!(" --max-calls {}", (cap / TOOLS_FOR_EACH_CALL).saturating_mul(2));
                format!("the cap of {cap} calls of tool() is reached\n{}", self.go_on(&flag))
            }
            Reason::CallCap => {
                let flag = format!(" --max-calls {}", state.calls.len().max(2 * state.started as usize));
                let cap = state.setup.max_calls;
                format!("the call cap of {cap} is reached, with {waiting} waiting\n{}", self.go_on(&flag))
            }
            Reason::NeedsReview => {
                let calls = each(&self.in_review, &|name, seq| {
                    format!(
                        "needs_review: {name} was cut short and may have changed something\n  \
                         Look, then: wfx answer {id} {seq} --retry (or --fail, or its answer)\n"
                    )
                });
                format!("{calls}With --retry-interrupted, resuming runs every such call again\n{}", self.go_on(""))
            }
            _ => {
                let line = |name, seq| format!("{name} waits for a person: wfx answer {id} {seq} VALUE\n");
                each(&self.with_a_person, &line) + &self.go_on("")
            }
        }
    }

    /// The script has ended: cancels what is still running, records its cost, and ends the run.
    fn wind_down(&mut self) -> Step {
        for due in std::mem::take(&mut self.due) {
            if let Due::Call(seq, verdict, cost) = due
                && self.ledger.state.call(seq).stage == Stage::Running
            {
                let fault = Fault::new(FaultKind::Interrupted, "the script ended before the answer reached it");
                let unclaimed = match verdict {
                    Verdict::Ok(answer) => Some(answer),
                    _ => None,
                };
                self.ledger.push(Record::Faulted(Faulted { seq, fault, cost, unclaimed }.into()));
            }
        }
        if self.running() > 0 {
            return Step::Drain;
        }
        let ended = self.ledger.state.ending(self.ledger.ending.as_ref().expect("the script has ended"));
        self.ledger.push(Record::Ended(ended.into()));
        Step::Done
    }
}
