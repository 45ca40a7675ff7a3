//! The attempts that a run has in flight, and what they have to tell it.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;
use wfx_agents::{Link, Meter, Note};
use wfx_core::{Attempt, AttemptResult, Found, Hash, Meta, Seq};

use crate::lookup::Lookup;
use crate::{Executor, Permit, Scheduler};

/// What attempts have sent since the run last looked.
#[derive(Default)]
pub struct Updates {
    /// Apply these first: an attempt's last note comes before its report.
    pub notes: Vec<(Seq, Note)>,
    pub reports: Vec<(Seq, AttemptResult)>,
    pub lookups: Vec<(Seq, Found)>,
}

#[derive(Default)]
pub struct RunningAttempts {
    stop: CancellationToken,
    meter: Meter,
    tasks: JoinSet<(Seq, AttemptResult)>,
    lookups: JoinSet<(Seq, Found)>,
    /// In a trial, reports wait until no look-up is left, as real answers take longer than look-ups do.
    are_lookups_first: bool,
    /// This exists only while attempts run, because a channel is the larger part of a waiting run's memory.
    channel: Option<(Link, mpsc::UnboundedReceiver<(Seq, Note)>)>,
    updates: Updates,
}

impl RunningAttempts {
    pub fn new(meter: Meter, are_lookups_first: bool) -> Self {
        Self { meter, are_lookups_first, ..Self::default() }
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.lookups.is_empty()
    }

    pub fn spawn(
        &mut self,
        attempt: Attempt,
        slot: Permit,
        executor: Arc<dyn Executor>,
        scheduler: Arc<dyn Scheduler>,
    ) {
        let (link, _) = self.channel.get_or_insert_with(|| {
            let (notes, inbox) = mpsc::unbounded_channel();
            (Link { stop: self.stop.clone(), notes, meter: self.meter.clone() }, inbox)
        });
        let link = link.clone();
        self.tasks.spawn(async move {
            // A step waits for its slot here, so that it holds up no agent.
            let _slot = match attempt.call.tool {
                Some(_) => link.stop.run_until_cancelled(scheduler.tool_slot()).await,
                None => Some(slot),
            };
            (attempt.call.seq, executor.attempt(attempt, link).await)
        });
    }

    pub fn look_up(&mut self, lookup: Arc<Lookup>, attempt: Box<Attempt>, context: Hash, workflow: Arc<Meta>) {
        let stop = self.stop.clone();
        self.lookups
            .spawn(async move { (attempt.call.seq, lookup.find(&attempt, context, &workflow.name, &stop).await) });
    }

    /// Tells every attempt, running or yet to be spawned, to end.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    fn takes_reports(&self) -> bool {
        !self.are_lookups_first || (self.lookups.is_empty() && self.updates.lookups.is_empty())
    }

    /// Resolves when there is something to take. It is safe to cancel.
    pub async fn updated(&mut self) {
        let takes_reports = self.takes_reports();
        let note = OptionFuture::from(self.channel.as_mut().map(|(_, inbox)| inbox.recv()));
        tokio::select! {
            biased;
            Some(joined) = self.tasks.join_next(), if takes_reports => self.updates.reports.push(unwind(joined)),
            Some(joined) = self.lookups.join_next() => self.updates.lookups.push(unwind(joined)),
            Some(Some(note)) = note => self.updates.notes.push(note),
            else => std::future::pending().await,
        }
    }

    pub fn take_updates(&mut self) -> Updates {
        while self.takes_reports()
            && let Some(joined) = self.tasks.try_join_next()
        {
            self.updates.reports.push(unwind(joined));
        }
        while let Some(joined) = self.lookups.try_join_next() {
            self.updates.lookups.push(unwind(joined));
        }
        if let Some((_, inbox)) = &mut self.channel {
            while let Ok(note) = inbox.try_recv() {
                self.updates.notes.push(note);
            }
        }
        if self.is_empty() {
            self.channel = None;
        }
        // A reused answer counts towards the caps, as it does in a fork.
        for (_, found) in &self.updates.lookups {
            if let Found::Answer(recorded) = found {
                self.meter.add(recorded.cost.usage);
            }
        }
        std::mem::take(&mut self.updates)
    }

    /// Stops what is still running, and waits for it.
    pub async fn stop_and_wait(&mut self) {
        self.stop();
        self.channel = None;
        self.updates = Updates::default();
        while self.tasks.join_next().await.is_some() {}
        while self.lookups.join_next().await.is_some() {}
    }
}

/// A back end's panic becomes the run's.
fn unwind<T>(joined: Result<T, JoinError>) -> T {
    joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
