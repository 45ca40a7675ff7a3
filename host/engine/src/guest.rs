//! Runs a script in a sandbox, and gets a fresh sandbox to where a journal leaves off.
//!
//! Audit, resume, eviction and failover are all [`Engine::rebuild`].

use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::poll;
use wfx_core::{FORMAT, Input, Outcome, Replay, State, Turn, Versions};
use wfx_sandbox::{ENGINE, Sandbox, Sealed};
use wfx_store::Journal;

use crate::{Engine, Error, Permit};

/// A running script.
pub(crate) struct Guest {
    sandbox: Sandbox,
    /// How long its turns have taken, which is about how long it would take to rebuild.
    pub busy: Duration,
    _permit: Permit,
}

/// What this build writes journals in and runs scripts with.
pub(crate) fn current_versions() -> Versions {
    Versions { format: FORMAT, runtime: Sealed::current().hash(), engine: ENGINE.into() }
}

impl Engine {
    pub(crate) async fn boot(&self, sealed: &Sealed, input: &Input) -> Result<(Guest, Turn), Error> {
        let runtime = self.installation.runtime(sealed)?;
        let permit = self.scheduler.sandbox().await;
        let began = Instant::now();
        let (sandbox, turn) = self.in_slices(runtime.start(input)).await?;
        Ok((Guest { sandbox, busy: began.elapsed(), _permit: permit }, turn))
    }

    pub(crate) async fn turn(&self, guest: &mut Guest, outcome: &Outcome) -> Result<Turn, Error> {
        let began = Instant::now();
        let turn = self.in_slices(guest.sandbox.settle(outcome)).await?;
        guest.busy += began.elapsed();
        Ok(turn)
    }

    /// Runs the script of `input` against a journal, comparing every command and the ending.
    pub(crate) async fn rebuild(
        &self,
        sealed: &Sealed,
        input: &Input,
        journal: &Journal,
    ) -> Result<(Guest, Replay), Error> {
        let (mut guest, turn) = self.boot(sealed, input).await?;
        let mut replay = Replay::new(State::of(&journal.entries[..1]).map_err(wfx_store::Error::from)?, turn);
        for entry in &journal.entries[1..] {
            if let Some(outcome) = replay.check(entry)? {
                replay.turn(self.turn(&mut guest, &outcome).await?);
            }
        }
        Ok((guest, replay))
    }

    /// Runs sandbox work a slice at a time, and asks the scheduler for a core before each slice.
    pub(crate) async fn in_slices<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let _core = self.scheduler.core().await;
            if let Poll::Ready(done) = poll!(&mut work) {
                return done;
            }
            // This lets sockets and signals be served before the next slice.
            tokio::task::yield_now().await;
        }
    }
}
