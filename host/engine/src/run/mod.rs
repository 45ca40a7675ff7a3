//! The one loop that does a run's IO. Live runs, rehearsals and the seeded simulation all go through it.
//!
//! Each round of the loop does four things:
//!
//! 1. It makes the new records durable. Nothing leaves the process before that.
//! 2. It dispatches the attempts that those records began.
//! 3. It waits for something to happen, and then gives the machine all that is ready, so that one flush covers it.
//! 4. It steps the machine, running the script's turns, until the machine comes to one of the [`Phase`]s.

mod attempts;
mod deadlines;
pub(crate) mod fan_out;
mod journal_writer;
mod turns;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture, join};
use tokio::time::{Instant, sleep, sleep_until};
use wfx_agents::{Caps, Meter, Note};
use wfx_core::{Abilities, Dispatch, Handover, Ledger, Machine, Reason, State, Step};
use wfx_sandbox::NEW_SANDBOX_BYTES;
use wfx_share::Reservation;
use wfx_store::{Mailbox, Signal};

use self::attempts::{RunningAttempts, Updates};
use self::deadlines::Deadlines;
use self::fan_out::FanOuts;
pub(crate) use self::journal_writer::{Destination, JournalWriter};
use crate::guest::Guest;
use crate::library::Children;
use crate::lookup::Lookup;
use crate::outside::Observer;
use crate::subscription::Publisher;
use crate::{Engine, Error, Executor, Permit};

/// The longest that a record stays unflushed to share a flush: an answer with its turn, a message with its answer.
const FLUSH_DELAY: Duration = Duration::from_millis(20);
/// A sleeping run looks at the clock this often, since timers stand still while the computer is suspended.
const LONGEST_NAP_MS: u64 = 60_000;
const JOURNAL_FULL: &str = "the run's prompts and answers come to over 3 GiB, and wfx could not open a journal of over \
                            4 GiB; split the work into several runs";

/// The step at which the machine last stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The run was accepted before its script's first turn, which has yet to be run.
    Unstarted,
    /// Attempts are running, a timer is pending, or a call waits for a slot.
    Waiting,
    /// The script has ended, or the run is being stopped or interrupted. Its attempts are told to end, and what they
    /// report is still recorded.
    Draining,
    /// The run has ended, has paused, or is left to another process. The loop ends after one more flush.
    Done,
}

/// A run that is ready to go, and whose latest records are not yet stored.
pub(crate) struct Prepared {
    pub engine: Engine,
    pub ledger: Ledger,
    pub guest: Option<Guest>,
    pub executor: Arc<dyn Executor>,
    pub children: Children,
    pub destination: Destination,
    pub retry_interrupted: bool,
    /// What the operator is told before any call starts.
    pub notices: Vec<String>,
    pub lookup: Option<Arc<Lookup>>,
    pub observer: Option<Observer>,
}

/// A run that this process holds.
pub(crate) struct Run {
    engine: Engine,
    machine: Machine,
    phase: Phase,
    /// This is `None` while the run is evicted.
    guest: Option<Guest>,
    /// The memory to reserve for its next sandbox.
    sandbox_bytes: u64,
    /// This is held from when its tenant's memory has no room for the run until the run is at rest.
    overdraft: Option<Arc<Reservation>>,
    executor: Arc<dyn Executor>,
    lookup: Option<Arc<Lookup>>,
    observer: Option<Observer>,
    children: Children,
    journal: JournalWriter,
    attempts: RunningAttempts,
    /// The attempts that go out after the next flush, each with its slot.
    undispatched: Vec<(Box<Dispatch>, Permit)>,
    /// The run's place in the scheduler's queue for a slot.
    slot_request: Option<BoxFuture<'static, Permit>>,
    /// The slot that it was given there, until the machine takes it.
    granted_slot: Option<Permit>,
    deadlines: Deadlines,
    fan_outs: FanOuts,
    /// The notices that were given, so that each is given once.
    notices: BTreeSet<String>,
    is_stopping: bool,
}

impl Run {
    /// Takes the run as far as it goes without IO and stores it, so that one flush covers its start and its first
    /// calls.
    pub async fn open(prepared: Prepared, publisher: Option<Publisher>) -> Result<Box<Self>, Error> {
        let Prepared { engine, mut ledger, destination, lookup, observer, .. } = prepared;
        // If this process is killed, a resume compares the workspace with this state and the changes after it.
        if let Some(observer) = &observer
            && ledger.ending().is_none()
        {
            ledger.note_workspace(observer.note().await);
        }
        let nanodollars = ledger.state().setup.max_cost.map(|cap| cap.nanodollars);
        // Under any cap on cost, however high, an attempt refuses a model with no price.
        let nanodollars = nanodollars.or(engine.scheduler.needs_prices().then_some(u64::MAX));
        let caps = Caps { nanodollars, output_tokens: ledger.state().header.budget };
        let meter = Meter::new(caps, ledger.state().usage);
        let abilities = Abilities { looks_up_calls: lookup.is_some(), notes_workspace: observer.is_some() };
        let mut deadlines = Deadlines::default();
        let is_trial = matches!(destination, Destination::Nowhere);
        if is_trial {
            deadlines.freeze();
        }
        let mut run = Box::new(Self {
            journal: JournalWriter::new(&engine, ledger.state(), destination, publisher)?,
            fan_outs: FanOuts::new(engine.policy.ask_over),
            engine,
            machine: Machine::new(ledger, prepared.retry_interrupted, abilities),
            phase: Phase::Unstarted,
            guest: prepared.guest,
            sandbox_bytes: NEW_SANDBOX_BYTES,
            overdraft: None,
            executor: prepared.executor,
            lookup,
            observer,
            children: prepared.children,
            attempts: RunningAttempts::new(meter, is_trial),
            undispatched: Vec::new(),
            slot_request: None,
            granted_slot: None,
            deadlines,
            notices: BTreeSet::new(),
            is_stopping: false,
        });
        for text in prepared.notices {
            run.notice(text);
        }
        if run.guest.is_some() {
            run.advance().await?;
        }
        run.flush().await?;
        Ok(run)
    }

    pub fn state(&self) -> &State {
        self.machine.ledger.state()
    }

    /// Goes on until the run is [`Phase::Done`]. After an error the journal is whole, and no agent is left running.
    pub async fn run_to_end(&mut self) -> Result<(), Error> {
        let result = self.run_loop().await;
        self.journal.abandon_waiting();
        self.attempts.stop_and_wait().await;
        result
    }

    async fn run_loop(&mut self) -> Result<(), Error> {
        let mailbox = self.journal.mailbox();
        if self.phase == Phase::Unstarted {
            // The rare or brief futures here are boxed, to keep a waiting run small.
            Box::pin(self.run_first_turn(&mailbox)).await?;
            self.advance().await?;
        }
        // While this is set, the records in hand are messages that nothing waits for, and their flush is put off.
        let mut flush_by = None;
        loop {
            if flush_by.is_none() {
                self.flush().await?;
            }
            if self.phase == Phase::Done {
                return Ok(());
            }
            // A server that wakes from a pause may have lost its lease during the flush.
            if self.phase == Phase::Draining || self.engine.shutdown.interrupt.is_cancelled() {
                self.attempts.stop();
            }
            Box::pin(self.dispatch()).await?;

            self.wait(&mailbox, flush_by).await;
            let updates = self.attempts.take_updates();
            let has_only_notes = !updates.notes.is_empty() && updates.reports.is_empty() && updates.lookups.is_empty();
            let signals = mailbox.take();
            let is_signalled = !signals.is_empty();
            self.take_in(updates, signals)?;
            self.advance().await?;

            let deadline = flush_by.unwrap_or_else(|| Instant::now() + FLUSH_DELAY);
            let can_wait = has_only_notes && !is_signalled && !self.is_flush_awaited() && Instant::now() < deadline;
            flush_by = if can_wait { Some(deadline) } else { None };
        }
    }

    fn is_flush_awaited(&self) -> bool {
        !self.undispatched.is_empty() || self.journal.is_awaited() || self.phase != Phase::Waiting
    }

    async fn dispatch(&mut self) -> Result<(), Error> {
        for (mut dispatch, slot) in std::mem::take(&mut self.undispatched) {
            if self.journal.is_stored() {
                for call in &mut dispatch.history {
                    self.engine.store.transcripts(self.state().id()).load(call).await?;
                }
            }
            self.attempts.spawn(dispatch.into_attempt(), slot, self.executor.clone(), self.engine.scheduler.clone());
        }
        Ok(())
    }

    /// Waits for anything that the machine should hear of.
    async fn wait(&mut self, mailbox: &Mailbox, flush_by: Option<Instant>) {
        let (scheduler, shutdown) = (&self.engine.scheduler, &self.engine.shutdown);
        if !self.machine.wants_slot() {
            self.slot_request = None;
        } else if self.slot_request.is_none() {
            let scheduler = scheduler.clone();
            self.slot_request = Some(Box::pin(async move { scheduler.slot().await }));
        }
        let mut eviction = None;
        if let Some(guest) = &self.guest
            && self.journal.is_stored()
        {
            self.sandbox_bytes = guest.release_spare_memory().max(NEW_SANDBOX_BYTES);
            eviction = Some(scheduler.eviction(guest.busy));
        }
        let handover = self.machine.handover();
        let is_idle = self.attempts.is_empty();
        let nap = self.machine.asleep_until().map(|until| until.saturating_sub(scheduler.now()).min(LONGEST_NAP_MS));
        tokio::select! {
            biased;
            () = shutdown.stop.cancelled(), if !self.is_stopping => {}
            () = shutdown.hand_over.cancelled(), if handover < Handover::Finishing => {}
            () = shutdown.interrupt.cancelled(), if handover < Handover::Interrupting => {}
            () = self.attempts.updated() => {}
            () = mailbox.arrived() => {}
            () = self.deadlines.next(is_idle) => {}
            Some(()) = OptionFuture::from(flush_by.map(sleep_until)) => {}
            Some(()) = OptionFuture::from(nap.map(|ms| Box::pin(sleep(Duration::from_millis(ms))))) => {}
            Some(slot) = OptionFuture::from(self.slot_request.as_mut()) => {
                self.slot_request = None;
                self.granted_slot = Some(slot);
            }
            Some(()) = OptionFuture::from(eviction) => {
                self.guest = None;
                self.machine.shrink();
            }
        }
    }

    /// Tells the machine all that has happened.
    fn take_in(&mut self, updates: Updates, signals: Vec<Signal>) -> Result<(), Error> {
        self.machine.ledger.set_clock(self.engine.scheduler.now());
        for (seq, note) in updates.notes {
            match note {
                Note::Said { message, usage, saved } => {
                    self.machine.said(seq, message, usage);
                    if let Some(agent) = saved {
                        self.journal.notify_after_flush(agent);
                    }
                }
                Note::Notice(text) => self.notice(text),
                Note::Waiting { provider, until } => {
                    self.machine.ledger.note_wait(seq, format!("{provider} is limiting requests or failing"), until);
                }
            }
        }
        for signal in signals {
            match signal {
                Signal::Stop => self.stop(),
                Signal::Decide(signed) => {
                    if signed.is_valid(self.state(), &*self.engine.installation.key()?) {
                        self.machine.decide(signed.seq, signed.decision);
                    }
                }
            }
        }
        // A stop comes before the reports, so that a call which it cut short is not tried again.
        self.heed_shutdown();
        for (seq, report) in updates.reports {
            self.machine.report(seq, report);
        }
        for (seq, found) in updates.lookups {
            self.machine.looked_up(seq, found);
        }
        if self.machine.asleep_until().is_some_and(|until| until <= self.engine.scheduler.now()) {
            self.deadlines.clear();
            self.machine.wake();
        }
        while let Some(id) = self.deadlines.take_due() {
            self.machine.timer_due(id);
        }
        Ok(())
    }

    fn heed_shutdown(&mut self) {
        if self.engine.shutdown.stop.is_cancelled() {
            self.stop();
        }
        if self.engine.shutdown.interrupt.is_cancelled() {
            self.machine.hand_over(Handover::Interrupting);
        } else if self.engine.shutdown.hand_over.is_cancelled() {
            self.machine.hand_over(Handover::Finishing);
        }
    }

    fn stop(&mut self) {
        self.is_stopping = true;
        self.machine.stop();
    }

    /// Tells the operator something, once.
    fn notice(&mut self, text: String) {
        if self.notices.insert(text.clone()) {
            self.machine.ledger.notice(text);
        }
    }

    /// Steps the machine until it has to wait.
    async fn advance(&mut self) -> Result<(), Error> {
        if self.journal.is_nearly_full() {
            self.machine.suspend(Reason::Quota, JOURNAL_FULL);
        }
        if self.state().setup.adaptive
            && let Some(width) = self.executor.width(self.attempts.meter())
        {
            self.machine.set_width(width);
        }
        let mut turn_ended = self.deadlines.now();
        self.phase = loop {
            self.journal.charge(&self.engine, self.machine.ledger.state());
            if let Some(quota) = self.engine.scheduler.exhausted_quota() {
                self.machine.suspend(Reason::Quota, quota);
            }
            if let Some(question) = self.fan_outs.question(self.machine.ledger.state(), &*self.executor) {
                self.machine.suspend(Reason::CostlyFanOut, &question);
            }
            let mut slot = None;
            let take_slot = || {
                slot = self.granted_slot.take().or_else(|| self.engine.scheduler.try_slot());
                slot.is_some()
            };
            let outcome = match self.machine.step(&|_, options| self.executor.terms(options), take_slot) {
                Step::Deliver(outcome) => outcome,
                Step::Load { id, child } => {
                    let loaded = Box::pin(self.children.load(&self.engine, child)).await;
                    self.machine.ledger.child_loaded(id, loaded)
                }
                Step::Start(dispatch) => {
                    self.undispatched.push((dispatch, slot.unwrap_or_default()));
                    continue;
                }
                Step::LookUp(attempt, context) => {
                    let lookup = self.lookup.clone().expect("a run that looks calls up");
                    self.attempts.look_up(lookup, attempt, context, self.state().meta.clone());
                    continue;
                }
                Step::NoteWorkspace => {
                    let observer = self.observer.as_ref().expect("a run that notes its workspace");
                    // The last answers were paid for, and noting a large workspace takes a while.
                    let flush = self.journal.flush(&self.engine, &mut self.machine.ledger);
                    let (workspace, flushed) = Box::pin(join(observer.note(), flush)).await;
                    flushed?;
                    self.machine.workspace_noted(workspace);
                    continue;
                }
                // The timers of one turn count from one instant, so they fire in the order of their delays.
                Step::Arm(timer) => {
                    self.deadlines.arm(timer, turn_ended);
                    continue;
                }
                Step::Wait => break Phase::Waiting,
                Step::Drain => break Phase::Draining,
                Step::Done => break Phase::Done,
            };
            Box::pin(self.deliver(outcome)).await?;
            turn_ended = self.deadlines.now();
        };
        self.granted_slot = None;
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.journal.flush(&self.engine, &mut self.machine.ledger).await
    }
}
