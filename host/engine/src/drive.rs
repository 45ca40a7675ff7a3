//! The one loop that does a run's IO. It steps the machine, makes the records durable, and only then dispatches.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use wfx_agents::{Agents, Note};
use wfx_core::{Attempt, Entry, Ledger, Machine, Outcome, Reason, RunId, Seq, Step, Summary};
use wfx_sandbox::Sealed;

use crate::crew::Crew;
use crate::library::Children;
use crate::pen::{Home, Pen};
use crate::rebuild::Guest;
use crate::share::{Slot, Squeeze};
use crate::{Engine, Error, now};

/// The longest that a record stays unflushed to share a flush: an answer with its turn, a message with its answer.
const LINGER: Duration = Duration::from_millis(20);

/// A run that this process holds.
pub struct Run {
    engine: Engine,
    machine: Machine,
    /// `None` while the run is evicted.
    guest: Option<Guest>,
    agents: Arc<Agents>,
    children: Children,
    pen: Pen,
    /// What the machine last said, once it had nothing more to do. `None` before the script's first turn.
    resting: Option<Step>,
    /// Attempts that go out after the next flush.
    starts: Vec<(Attempt, Option<Slot>)>,
    spare_slot: Option<Slot>,
    timers: BTreeSet<(Instant, u32)>,
    noticed: BTreeSet<String>,
    leaving: bool,
}

/// Tells runs that their process is going away.
#[derive(Clone, Default)]
pub struct Handover {
    /// Start nothing more, and let go once the running attempts have ended.
    pub begin: CancellationToken,
    /// Interrupt them.
    pub hurry: CancellationToken,
}

/// A run that is ready to go and not yet stored.
pub(crate) struct Prepared {
    pub ledger: Ledger,
    pub guest: Option<Guest>,
    pub agents: Arc<Agents>,
    pub children: Children,
    pub home: Home,
    pub retry_interrupted: bool,
    /// What the operator is told before any call starts.
    pub notices: Vec<String>,
}

impl Run {
    /// Takes the run as far as it goes without IO, so that one flush covers its start and its first calls.
    pub(crate) async fn open(
        engine: Engine,
        Prepared { ledger, guest, agents, children, home, retry_interrupted, notices }: Prepared,
        events: Option<mpsc::UnboundedSender<Vec<Entry>>>,
    ) -> Result<Self, Error> {
        let pen = Pen::new(&engine, ledger.state().id(), home, events)?;
        let machine = Machine::new(ledger, retry_interrupted);
        let (starts, timers, noticed, leaving) = Default::default();
        let mut run = Self {
            engine,
            machine,
            guest,
            agents,
            children,
            pen,
            resting: None,
            starts,
            spare_slot: None,
            timers,
            noticed,
            leaving,
        };
        notices.into_iter().for_each(|text| run.notice(text));
        if run.guest.is_some() {
            run.advance().await?;
        }
        run.flush().await?;
        Ok(run)
    }

    pub fn id(&self) -> &RunId {
        self.machine.ledger.state().id()
    }

    pub fn summary(&self) -> Summary {
        self.machine.ledger.state().summary()
    }

    /// Goes on until the run ends or pauses. After an error the journal is whole, and no agent is left running.
    pub async fn drive(self, stop: CancellationToken) -> Result<Summary, Error> {
        Box::new(self).drive_until(stop, &Handover::default()).await
    }

    /// The same, but after a handover it returns with the run still `running`, for another process to continue.
    /// The box keeps the future from holding the run twice.
    pub async fn drive_until(
        mut self: Box<Self>,
        stop: CancellationToken,
        handover: &Handover,
    ) -> Result<Summary, Error> {
        let state = self.machine.ledger.state();
        let caps = wfx_agents::Caps { nanodollars: None, output_tokens: state.header.budget };
        let mut crew = Crew::new(stop.child_token(), wfx_agents::Meter::new(caps, state.usage));
        let driven = self.work(&stop, handover, &mut crew).await;
        // This wakes agents that wait for a flush which will not come.
        self.pen.saving.clear();
        crew.dismiss().await;
        driven.map(|()| self.summary())
    }

    async fn work(&mut self, stop: &CancellationToken, handover: &Handover, crew: &mut Crew) -> Result<(), Error> {
        let mut stop_requested = self.pen.writer.as_ref().map(|writer| writer.stop_requested());
        let mut slot: Option<BoxFuture<Slot>> = None;
        let mut stopping = false;
        if self.resting.is_none() {
            Box::pin(self.restore()).await?;
            self.advance().await?;
        }
        let mut flush_by = None;
        loop {
            if flush_by.is_none() {
                self.flush().await?;
            }
            // A server that wakes from a pause may have lost its lease during the flush.
            if handover.hurry.is_cancelled() {
                self.leaving = true;
                crew.stop.cancel();
            }
            for (attempt, slot) in std::mem::take(&mut self.starts) {
                crew.dispatch(self.agents.clone(), attempt, slot, self.engine.share.clone());
            }
            match self.resting {
                Some(Step::Done) => return Ok(()),
                Some(Step::Drain) => crew.stop.cancel(),
                _ => {}
            }
            if self.leaving && crew.is_idle() {
                return Ok(());
            }

            let share = self.engine.share.clone();
            let wanted = share.clone().filter(|_| self.machine.wants_slot() && !self.leaving);
            slot = wanted.map(|share| slot.take().unwrap_or_else(|| Box::pin(share.slot())));
            let shrunk = self.guest.as_ref().map(|guest| !guest.sandbox.can_shrink());
            let squeezed = share.as_ref().zip(shrunk).map(|(share, shrunk)| Box::pin(share.squeeze(shrunk)));
            let timer = self.timers.first().map(|&(due, _)| due).into_iter().chain(flush_by).min().map(sleep_until);
            let interrupted = crew.stop.is_cancelled();
            tokio::select! {
                biased;
                () = stop.cancelled(), if !stopping => {}
                () = handover.begin.cancelled(), if !self.leaving => self.leaving = true,
                () = handover.hurry.cancelled(), if !interrupted => self.leaving = true,
                () = crew.news() => {}
                Some(()) = OptionFuture::from(stop_requested.as_mut()) => {
                    stop_requested = None;
                    stop.cancel();
                }
                Some(()) = OptionFuture::from(timer) => {}
                Some(taken) = OptionFuture::from(slot.as_mut()) => (slot, self.spare_slot) = (None, Some(taken)),
                Some(squeeze) = OptionFuture::from(squeezed) => self.squeeze(squeeze),
            }

            // Take in all that is ready, so that one flush covers it.
            let (notes, reports) = crew.take();
            let (noted, reported) = (!notes.is_empty(), !reports.is_empty());
            self.machine.ledger.set_clock(now());
            notes.into_iter().for_each(|(seq, note)| self.note(seq, note));
            if stop.is_cancelled() && !std::mem::replace(&mut stopping, true) {
                self.machine.stop();
            }
            for (seq, report) in reports {
                self.engine.share.iter().for_each(|share| share.count(report.cost.usage));
                self.machine.report(seq, report);
            }
            while let Some((_, id)) = self.timers.first().copied().filter(|&(due, _)| due <= Instant::now()) {
                self.timers.pop_first();
                self.machine.timer_due(id);
            }
            self.advance().await?;

            // Messages that nothing waits for can share the flush of the answer that is about to follow them.
            let quiet =
                self.starts.is_empty() && self.pen.saving.is_empty() && matches!(self.resting, Some(Step::Wait));
            let due = flush_by.unwrap_or_else(|| Instant::now() + LINGER);
            flush_by = (noted && !reported && quiet && !self.leaving && Instant::now() < due).then_some(due);
        }
    }

    fn squeeze(&mut self, squeeze: Squeeze) {
        self.machine.shrink();
        match squeeze {
            Squeeze::Shrink => self.guest.iter_mut().for_each(|guest| guest.sandbox.shrink()),
            Squeeze::Evict => self.guest = None,
        }
    }

    fn note(&mut self, seq: Seq, note: Note) {
        match note {
            Note::Said { message, usage, saved } => {
                self.machine.said(seq, message, usage);
                self.pen.saving.extend(saved);
            }
            Note::Notice(text) => self.notice(text),
            Note::Waiting { .. } => {}
        }
    }

    /// Tells the operator something, once.
    fn notice(&mut self, text: String) {
        if self.noticed.insert(text.clone()) {
            self.machine.ledger.notice(text);
        }
    }

    /// Steps the machine until it has to wait.
    async fn advance(&mut self) -> Result<(), Error> {
        if let Some(cause) = self.engine.share.as_ref().and_then(|share| share.exhausted()) {
            self.machine.suspend(Reason::Quota, cause);
        }
        let mut turn_began = Instant::now();
        loop {
            let mut slot = None;
            let take_slot = || {
                !self.leaving
                    && self.engine.share.as_ref().is_none_or(|share| {
                        slot = self.spare_slot.take().or_else(|| share.try_slot());
                        slot.is_some()
                    })
            };
            let outcome = match self.machine.step(&|_, options| self.agents.terms(options), take_slot) {
                Step::Deliver(outcome) => outcome,
                Step::Load { id, child } => {
                    let loaded = Box::pin(self.children.load(&self.engine, child)).await;
                    self.machine.ledger.child_loaded(id, loaded)
                }
                Step::Start(attempt) => {
                    self.starts.push((attempt, slot));
                    continue;
                }
                // Timers of one turn count from one instant, so they fire in the order of their delays.
                Step::Arm(timer) => {
                    self.timers.insert((turn_began + Duration::from_millis(timer.ms), timer.id));
                    continue;
                }
                rest => {
                    (self.resting, self.spare_slot) = (Some(rest), None);
                    return Ok(());
                }
            };
            // Boxed, as are the other rare or brief futures here, to keep a waiting run small.
            Box::pin(self.deliver(outcome)).await?;
            turn_began = Instant::now();
        }
    }

    async fn deliver(&mut self, outcome: Outcome) -> Result<(), Error> {
        let Some(guest) = &mut self.guest else { return self.restore().await };
        let mut turn = pin!(self.engine.turn(guest, &outcome));
        let turn = match timeout(LINGER, &mut turn).await {
            Ok(turn) => turn,
            Err(_) => {
                self.pen.flush(&self.engine, &mut self.machine.ledger).await?;
                turn.await
            }
        };
        self.machine.ledger.set_clock(now());
        self.machine.ledger.turn(turn?);
        Ok(())
    }

    /// Gives the run a sandbox again, by replaying all that it has recorded.
    async fn restore(&mut self) -> Result<(), Error> {
        self.flush().await?;
        let journal = self.engine.store.read(self.id()).await?.decode()?;
        let (guest, replay) = Box::pin(self.engine.rebuild(&Sealed::current(), &journal)).await?;
        self.guest = Some(guest);
        self.machine.ledger.catch_up(replay);
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.pen.flush(&self.engine, &mut self.machine.ledger).await
    }
}
