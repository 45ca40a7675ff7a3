//! Carries a run forwards. The engine tells it what happened, and asks it what to do until it says to wait.

mod dispatch;
mod pausing;

use std::collections::VecDeque;

pub use self::dispatch::Dispatch;
use self::dispatch::Queue;
use crate::admission::{Admission, Admitted, AdmittedCall};
use crate::quota_wait::QuotaWait;
use crate::retry::{Action, next_action};
use crate::{
    Attempt, AttemptResult, ChildRef, Cost, Decided, Decision, Fault, FaultKind, Faulted, Found, Hash, Held, Ledger,
    Message, Missing, Mode, NotedWorkspace, Outcome, Reason, Record, Recorded, Seq, Stage, Started, TermsOf, Timer,
    TimerId, Usage, Verdict, grant_list,
};

/// What the engine is to do next.
#[derive(Debug)]
pub enum Step {
    /// Run the script's turn on this outcome, and give it to [`Ledger::turn`] before asking again.
    Deliver(Outcome),
    /// Find the child's source, give it to [`Ledger::child_loaded`], and deliver the outcome that comes back.
    Load { id: u32, child: ChildRef },
    /// Dispatch this attempt, once the batch is durable.
    Start(Box<Dispatch>),
    /// Look for an earlier run's answer to this attempt, which has this context, and tell [`Machine::looked_up`].
    LookUp(Box<Attempt>, Hash),
    /// The run is about to come to rest. Give the workspace's state to [`Machine::workspace_noted`].
    NoteWorkspace,
    /// Call [`Machine::timer_due`] when this timer's time has passed.
    Arm(Timer),
    /// Store the batch, and wait for something to happen.
    Wait,
    /// Store the batch, tell every running attempt to stop, and wait for them.
    Drain,
    /// Store the batch and let the run go. It has ended, paused or been handed over.
    Done,
}

/// Whether the machine may start attempts. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Handover {
    No,
    /// The process is going away. Nothing starts, running attempts may finish, and the run is then left unpaused for
    /// another process to take up.
    Finishing,
    /// There is no more time, so running attempts are stopped.
    Interrupting,
}

/// An outcome that the script has yet to be given.
#[derive(Debug)]
enum Due {
    Call(Seq, Verdict, Box<Cost>),
    Reused(Seq, Box<Recorded>),
    Timer(u32),
}

/// What the engine does for a run besides carrying out its calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    pub looks_up_calls: bool,
    pub notes_workspace: bool,
}

#[derive(Debug)]
pub struct Machine {
    pub ledger: Ledger,
    admission: Admission,
    /// These are delivered ahead of what is due, as a walk delivers them, so that a fork sees the same order.
    rejected: VecDeque<Due>,
    due: VecDeque<Due>,
    /// Timers that came due while a call was held back. They are due again once a person has decided on it.
    postponed_timers: Vec<u32>,
    agents: Queue,
    tools: Queue,
    abilities: Abilities,
    /// The calls that are looked up before they are queued, and how many look-ups are under way.
    to_look_up: VecDeque<Seq>,
    looking_up: u32,
    needs_review: Vec<Seq>,
    needs_answer: Vec<Seq>,
    /// Why nothing more may start, and the message that says so.
    halt: Option<(Reason, String)>,
    /// Whether the halt also stops the running attempts.
    stops_attempts: bool,
    handover: Handover,
    quota: QuotaWait,
    /// How many agents may run at the moment. The setup's figure holds too.
    width: u32,
    /// All that calls have asked for and not been granted.
    missing: Missing,
    retry_interrupted: bool,
}

impl Machine {
    pub fn new(mut ledger: Ledger, retry_interrupted: bool, abilities: Abilities) -> Self {
        ledger.close_attempts();
        ledger.rearm_timers();
        let mut quota = QuotaWait::default();
        if ledger.state.setup.waits && ledger.state.resumes_at.is_some_and(|time| time > ledger.now) {
            quota.run_out("the provider's quota is not back yet".into());
        }
        Self {
            ledger,
            admission: Admission::default(),
            rejected: VecDeque::new(),
            due: VecDeque::new(),
            postponed_timers: Vec::new(),
            agents: Queue::default(),
            tools: Queue::default(),
            abilities,
            to_look_up: VecDeque::new(),
            looking_up: 0,
            needs_review: Vec::new(),
            needs_answer: Vec::new(),
            halt: None,
            stops_attempts: false,
            handover: Handover::No,
            quota,
            width: u32::MAX,
            missing: Missing::default(),
            retry_interrupted,
        }
    }

    /// `take_slot` is asked before each agent's attempt starts, for hosts whose runs share agents.
    pub fn step(&mut self, terms_of: TermsOf, take_slot: impl FnOnce() -> bool) -> Step {
        if self.ledger.ending.is_some() {
            return self.end_run();
        }
        while let Some(admitted) = self.admission.next(&self.ledger.state, terms_of) {
            match admitted {
                Admitted::Eligible(seq) => self.consider(seq),
                Admitted::Rejected(seq, message) => match self.ledger.count_rejection() {
                    Ok(()) => self.rejected.push_back(Due::Call(seq, Verdict::Rejected(message), Box::default())),
                    Err(cap) => self.suspend(Reason::CallCap, &format!("calls were rejected {cap} times: {message}")),
                },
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
        if self.may_start()
            && let Some(seq) = self.to_look_up.pop_front()
        {
            self.looking_up += 1;
            return Step::LookUp(self.next_attempt(seq, Mode::Start).into(), self.context(seq));
        }
        if self.may_start_tool() {
            let (seq, mode) = self.tools.start();
            return Step::Start(self.dispatch(seq, mode));
        }
        if self.wants_slot() && take_slot() {
            let (seq, mode) = self.agents.start();
            return Step::Start(self.dispatch(seq, mode));
        }
        self.wait_or_pause()
    }

    /// When to call [`Self::wake`], if the run sleeps until a quota is back.
    pub fn asleep_until(&self) -> Option<u64> {
        self.quota.asleep_until()
    }

    /// Ends the sleep. No timer has gained on a call meanwhile, so each is armed again with the time that it has left.
    pub fn wake(&mut self) {
        self.quota.wake();
        self.ledger.push(Record::Woke);
        self.postponed_timers.clear();
        self.ledger.rearm_timers();
    }

    /// Adds a message to a running attempt's conversation.
    pub fn said(&mut self, seq: Seq, message: Message, usage: Usage) {
        if self.ledger.state.call(seq).stage == Stage::Running {
            self.ledger.said(seq, message.into(), usage);
        }
    }

    /// Takes the result of an attempt.
    pub fn report(&mut self, seq: Seq, AttemptResult { answer, cost }: AttemptResult) {
        self.queue_of(seq).running -= 1;
        if answer.is_ok() && !self.ledger.state.call(seq).is_tool() {
            self.quota.answered();
        }
        let fault = match answer {
            Ok(answer) => return self.due.push_back(Due::Call(seq, Verdict::Ok(answer), cost.into())),
            Err(Fault { tool_error: Some(error), .. }) => {
                return self.due.push_back(Due::Call(seq, Verdict::ToolError(*error), cost.into()));
            }
            Err(fault) => fault,
        };
        let cause = format!("{}: {}", self.ledger.state.call(seq).name(), fault.message);
        match fault.kind {
            FaultKind::Unavailable if fault.may_pass && self.ledger.state.setup.waits => self.quota.run_out(cause),
            FaultKind::Unavailable => self.suspend(Reason::Quota, &cause),
            FaultKind::OverBudget => self.suspend(Reason::Budget, &cause),
            FaultKind::OverCost => self.suspend(Reason::Cost, &cause),
            FaultKind::NeedsGrant => {
                self.missing.add(&fault.missing);
                self.suspend(Reason::NeedsGrant, &cause);
            }
            _ => {}
        }
        self.ledger.fault(seq, fault, cost);
        // After a handover, the next process decides what becomes of a call that was cut short.
        if self.ledger.ending.is_none() && self.halt.is_none() && self.handover != Handover::Interrupting {
            self.consider(seq);
        }
    }

    pub fn looked_up(&mut self, seq: Seq, found: Found) {
        self.looking_up -= 1;
        match found {
            Found::Answer(recorded) => self.due.push_back(Due::Reused(seq, recorded)),
            Found::Outdated(doubt) => {
                self.ledger.reasons_to_run.insert(seq, doubt.explain());
                self.enqueue(seq, Mode::Start);
            }
            Found::Nothing => self.enqueue(seq, Mode::Start),
        }
    }

    pub fn workspace_noted(&mut self, workspace: NotedWorkspace) {
        self.abilities.notes_workspace = false;
        self.ledger.note_workspace(workspace);
    }

    /// Takes a person's decision on a call that waits for one. A decision on any other call is ignored.
    pub fn decide(&mut self, seq: Seq, decision: Decision) {
        let is_waiting = self.needs_answer.contains(&seq) || self.needs_review.contains(&seq);
        if is_waiting && self.ledger.ending.is_none() {
            self.needs_answer.retain(|&waiting| waiting != seq);
            self.needs_review.retain(|&waiting| waiting != seq);
            self.ledger.push(Record::Decided(Decided { seq, decision }));
            self.consider(seq);
            self.due.extend(self.postponed_timers.drain(..).map(Due::Timer));
        }
    }

    pub fn timer_due(&mut self, id: u32) {
        self.due.push_back(Due::Timer(id));
    }

    /// Stops the running attempts, and pauses the run once they have ended.
    pub fn stop(&mut self) {
        self.halt = Some((Reason::Stopped, "stopped".into()));
        self.stops_attempts = true;
    }

    /// Stops the running attempts, and suspends the run once they have ended.
    pub fn suspend_at_once(&mut self, reason: Reason, cause: &str) {
        self.suspend(reason, cause);
        self.stops_attempts = true;
    }

    /// Starts nothing more, and suspends the run once its running attempts have ended.
    pub fn suspend(&mut self, reason: Reason, cause: &str) {
        self.halt.get_or_insert_with(|| (reason, cause.to_owned()));
    }

    pub fn hand_over(&mut self, handover: Handover) {
        self.handover = self.handover.max(handover);
    }

    pub fn handover(&self) -> Handover {
        self.handover
    }

    /// Frees spare capacity, for a run that may wait for long.
    pub fn shrink(&mut self) {
        self.due.shrink_to_fit();
        for queue in [&mut self.agents, &mut self.tools] {
            queue.ready = std::mem::take(&mut queue.ready).into_iter().collect();
        }
        self.ledger.state.calls.shrink_to_fit();
        self.admission.shrink();
    }

    fn context(&self, seq: Seq) -> Hash {
        self.admission.get(seq).and_then(|admitted| admitted.context).unwrap_or_default()
    }

    /// Queues, settles or holds an eligible call that has no attempt running.
    fn consider(&mut self, seq: Seq) {
        let AdmittedCall { options, terms, context } = self.admission.get(seq).expect("an eligible call");
        let call = self.ledger.state.call(seq);
        let reason = match next_action(call, options, terms.human) {
            Action::Settle(verdict) => return self.due.push_back(Due::Call(seq, verdict, Box::default())),
            Action::Try(mode) if terms.missing.is_empty() => {
                // A later call of a session or a worktree needs more from this one than its answer.
                let stands_alone = options.session.is_none() && options.worktree.is_none();
                if self.abilities.looks_up_calls && stands_alone && call.attempts.is_empty() {
                    return self.to_look_up.push_back(seq);
                }
                return self.enqueue(seq, mode);
            }
            Action::Try(_) => {
                let message = format!("{} needs the grant {}", call.name(), grant_list(&terms.missing.grants));
                self.halt.get_or_insert((Reason::NeedsGrant, message));
                self.missing.add(&terms.missing);
                Reason::NeedsGrant
            }
            Action::Hold(Reason::NeedsReview) if self.retry_interrupted => {
                self.ledger.push(Record::Decided(Decided { seq, decision: Decision::Retry }));
                return self.consider(seq);
            }
            Action::Hold(reason) => reason,
        };
        match reason {
            Reason::NeedsReview => self.needs_review.push(seq),
            Reason::NeedsAnswer => self.needs_answer.push(seq),
            _ => {}
        }
        self.ledger.push(Record::Held(Held { seq, context: context.unwrap_or_default(), reason }));
    }

    fn next_outcome(&mut self) -> Option<Outcome> {
        while let Some(due) = self.rejected.pop_front().or_else(|| self.due.pop_front()) {
            match due {
                Due::Call(seq, verdict, cost) => {
                    let has_session = self.admission.get(seq).is_some_and(|call| call.options.session.is_some());
                    let outcome = self.ledger.settle(seq, verdict, *cost, None);
                    let state = &mut self.ledger.state;
                    self.admission.settled(state.call(seq), state);
                    if !has_session {
                        state.forget_messages(seq);
                    }
                    return Some(outcome);
                }
                Due::Reused(seq, recorded) => {
                    let Recorded { answer, cost, origin } = *recorded;
                    let context = self.context(seq);
                    let origin = Some(origin);
                    let started = Started {
                        seq,
                        attempt: 1,
                        context,
                        writes: false,
                        continues: false,
                        origin: origin.clone(),
                        why: None,
                    };
                    self.ledger.push(Record::Started(started));
                    let outcome = self.ledger.settle(seq, Verdict::Ok(answer), cost, origin);
                    self.admission.settled(self.ledger.state.call(seq), &self.ledger.state);
                    return Some(outcome);
                }
                Due::Timer(id) if !self.ledger.state.timers.is_pending(id) => {}
                Due::Timer(id) if self.holds_a_call_back() => self.postponed_timers.push(id),
                Due::Timer(id) => return Some(self.ledger.deliver(Record::TimerFired(TimerId { id }))),
            }
        }
        None
    }

    /// No timer fires while this is so. A timeout that won its race then would let the script see the interruption.
    fn holds_a_call_back(&self) -> bool {
        let is_any_ready = !self.agents.ready.is_empty() || !self.tools.ready.is_empty() || !self.to_look_up.is_empty();
        match self.handover {
            Handover::Interrupting => true,
            Handover::Finishing if is_any_ready => true,
            _ => self.obstacle().is_some() || self.quota.is_out(),
        }
    }

    /// The script has ended. This stops what is still running, records its cost, and ends the run.
    fn end_run(&mut self) -> Step {
        for due in std::mem::take(&mut self.due) {
            if let Due::Call(seq, verdict, cost) = due
                && self.ledger.state.call(seq).stage == Stage::Running
            {
                let fault = Fault::new(FaultKind::Interrupted, "the script ended before the answer reached it");
                let unclaimed = match verdict {
                    Verdict::Ok(answer) => Some(answer),
                    _ => None,
                };
                self.ledger
                    .push(Record::Faulted(Faulted { seq, fault, cost: *cost, unclaimed, last_seen: None }.into()));
            }
        }
        if self.running() > 0 {
            return Step::Drain;
        }
        if self.abilities.notes_workspace {
            return Step::NoteWorkspace;
        }
        let ended = self.ledger.state.ending(self.ledger.ending.as_ref().expect("the script has ended"));
        self.ledger.push(Record::Ended(ended.into()));
        Step::Done
    }
}
