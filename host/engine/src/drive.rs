//! The one loop that does a run's IO. It steps the machine, makes the records durable, and only then dispatches.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use wfx_agents::{Agents, Link, Note};
use wfx_core::{Attempt, Entry, Ledger, Machine, Outcome, Reason, Report, RunId, Seq, Step, Summary};
use wfx_sandbox::Sealed;

use crate::library::Children;
use crate::pen::{Home, Pen};
use crate::rebuild::Guest;
use crate::share::Slot;
use crate::{Engine, Error, now};

/// An answer that has been paid for waits no longer than this for its turn to end before it is flushed.
const LONG_TURN: Duration = Duration::from_millis(20);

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
}

/// A run that is ready to go and not yet stored.
pub(crate) struct Prepared {
    pub ledger: Ledger,
    pub guest: Option<Guest>,
    pub agents: Arc<Agents>,
    pub children: Children,
    pub home: Home,
    pub retry_interrupted: bool,
}

impl Run {
    /// Takes the run as far as it goes without IO, so that one flush covers its start and its first calls.
    pub(crate) async fn open(
        engine: Engine,
        Prepared { ledger, guest, agents, children, home, retry_interrupted }: Prepared,
        events: Option<mpsc::UnboundedSender<Vec<Entry>>>,
    ) -> Result<Self, Error> {
        let pen = Pen::new(&engine, ledger.state().id(), home, events)?;
        let machine = Machine::new(ledger, retry_interrupted);
        let (starts, timers, noticed) = Default::default();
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
        };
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
    pub async fn drive(mut self, stop: CancellationToken) -> Result<Summary, Error> {
        let (notes, mut inbox) = mpsc::unbounded_channel();
        let link = Link { stop: stop.child_token(), notes };
        let mut attempts = JoinSet::new();
        let driven = self.work(&stop, &link, &mut inbox, &mut attempts).await;
        link.stop.cancel();
        // Closing these wakes agents that wait for a flush which will not come.
        drop((inbox, std::mem::take(&mut self.pen.saving)));
        while attempts.join_next().await.is_some() {}
        driven.map(|()| self.summary())
    }

    async fn work(
        &mut self,
        stop: &CancellationToken,
        link: &Link,
        inbox: &mut mpsc::UnboundedReceiver<(Seq, Note)>,
        attempts: &mut JoinSet<(Seq, Report)>,
    ) -> Result<(), Error> {
        let mut stop_requested = self.pen.writer.as_ref().map(|writer| writer.stop_requested());
        let mut slot: Option<BoxFuture<Slot>> = None;
        let mut stopping = false;
        if self.resting.is_none() {
            self.restore().await?;
            self.advance().await?;
        }
        loop {
            self.flush().await?;
            for (attempt, slot) in self.starts.drain(..) {
                let (agents, link) = (self.agents.clone(), link.clone());
                attempts.spawn(async move {
                    let _slot = slot;
                    (attempt.call.seq, agents.attempt(attempt, link).await)
                });
            }
            match self.resting {
                Some(Step::Done) => return Ok(()),
                Some(Step::Drain) => link.stop.cancel(),
                _ => {}
            }

            let share = self.engine.share.clone();
            let wanted = share.clone().filter(|_| self.machine.wants_slot());
            slot = wanted.map(|share| slot.take().unwrap_or_else(|| Box::pin(share.slot())));
            let evicted = share.as_ref().filter(|_| self.guest.is_some()).map(|share| share.evicted());
            let timer = self.timers.first().map(|&(due, _)| sleep_until(due));
            let mut finished = None;
            tokio::select! {
                biased;
                () = stop.cancelled(), if !stopping => {}
                Some(joined) = attempts.join_next() => finished = Some(joined),
                Some((seq, note)) = inbox.recv() => self.note(seq, note),
                Some(()) = OptionFuture::from(stop_requested.as_mut()) => {
                    stop_requested = None;
                    stop.cancel();
                }
                Some(()) = OptionFuture::from(timer) => {}
                Some(taken) = OptionFuture::from(slot.as_mut()) => (slot, self.spare_slot) = (None, Some(taken)),
                Some(()) = OptionFuture::from(evicted) => self.guest = None,
            }

            // Take in all that is ready, so that one flush covers it. An attempt's notes come before its report.
            let finished: Vec<_> =
                finished.into_iter().chain(std::iter::from_fn(|| attempts.try_join_next())).collect();
            self.machine.ledger.set_clock(now());
            while let Ok((seq, note)) = inbox.try_recv() {
                self.note(seq, note);
            }
            if stop.is_cancelled() && !std::mem::replace(&mut stopping, true) {
                self.machine.stop();
            }
            for (seq, report) in finished.into_iter().map(unwind) {
                self.machine.report(seq, report);
            }
            while let Some((_, id)) = self.timers.first().copied().filter(|&(due, _)| due <= Instant::now()) {
                self.timers.pop_first();
                self.machine.timer_due(id);
            }
            self.advance().await?;
        }
    }

    fn note(&mut self, seq: Seq, note: Note) {
        match note {
            Note::Said { message, usage, saved } => {
                self.machine.ledger.set_clock(now());
                self.machine.said(seq, message, usage);
                self.pen.saving.extend(saved);
            }
            Note::Notice(text) if self.noticed.insert(text.clone()) => self.machine.ledger.notice(text),
            Note::Notice(_) => {}
        }
    }

    /// Steps the machine until it has to wait.
    async fn advance(&mut self) -> Result<(), Error> {
        if let Some(cause) = self.engine.share.as_ref().and_then(|share| share.exhausted()) {
            self.machine.suspend(Reason::Quota, &cause);
        }
        let mut turn_began = Instant::now();
        loop {
            let mut slot = None;
            let take_slot = || {
                self.engine.share.as_ref().is_none_or(|share| {
                    slot = self.spare_slot.take().or_else(|| share.try_slot());
                    slot.is_some()
                })
            };
            let outcome = match self.machine.step(&|call, options| self.agents.terms(call, options), take_slot) {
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
        let turn = match timeout(LONG_TURN, &mut turn).await {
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

/// A back end's panic is the run's.
fn unwind<T>(joined: Result<T, JoinError>) -> T {
    joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
