//! The attempts that a run has in flight, and what they have to tell it.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;
use wfx_agents::{Agents, Link, Meter, Note};
use wfx_core::{Attempt, Report, Seq};

use crate::share::{Share, Slot};

type Notes = Vec<(Seq, Note)>;
type Reports = Vec<(Seq, Report)>;

pub(crate) struct Crew {
    /// Tells every attempt to end.
    pub stop: CancellationToken,
    meter: Meter,
    attempts: JoinSet<(Seq, Report)>,
    /// Only while attempts run, because a channel is the larger part of a waiting run's memory.
    line: Option<(Link, mpsc::UnboundedReceiver<(Seq, Note)>)>,
    notes: Notes,
    reports: Reports,
}

impl Crew {
    pub fn new(stop: CancellationToken, meter: Meter) -> Self {
        Self { stop, meter, attempts: JoinSet::new(), line: None, notes: Vec::new(), reports: Vec::new() }
    }

    pub fn is_idle(&self) -> bool {
        self.attempts.is_empty()
    }

    pub fn dispatch(&mut self, agents: Arc<Agents>, attempt: Attempt, slot: Option<Slot>, share: Option<Arc<Share>>) {
        let (link, _) = self.line.get_or_insert_with(|| {
            let (notes, inbox) = mpsc::unbounded_channel();
            (Link { stop: self.stop.clone(), notes, meter: self.meter.clone() }, inbox)
        });
        let link = link.clone();
        self.attempts.spawn(async move {
            let _slot = slot;
            let _tool_slot = match share.filter(|_| attempt.call.tool.is_some()) {
                Some(share) => link.stop.run_until_cancelled(share.tool_slot()).await,
                None => None,
            };
            (attempt.call.seq, agents.attempt(attempt, link).await)
        });
    }

    /// Resolves when there is something to take. Safe to cancel.
    pub async fn news(&mut self) {
        let note = OptionFuture::from(self.line.as_mut().map(|(_, inbox)| inbox.recv()));
        tokio::select! {
            biased;
            Some(joined) = self.attempts.join_next() => self.reports.push(unwind(joined)),
            Some(Some(note)) = note => self.notes.push(note),
            else => std::future::pending().await,
        }
    }

    /// The notes come before the reports: an attempt's last note is never left behind its report.
    pub fn take(&mut self) -> (Notes, Reports) {
        self.reports.extend(std::iter::from_fn(|| self.attempts.try_join_next()).map(unwind));
        if let Some((_, inbox)) = &mut self.line {
            self.notes.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
        }
        if self.is_idle() {
            self.line = None;
        }
        (std::mem::take(&mut self.notes), std::mem::take(&mut self.reports))
    }

    /// Stops what is still running, and waits for it.
    pub async fn dismiss(mut self) {
        self.stop.cancel();
        self.line = None;
        while self.attempts.join_next().await.is_some() {}
    }
}

/// A back end's panic is the run's.
fn unwind<T>(joined: Result<T, JoinError>) -> T {
    joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
