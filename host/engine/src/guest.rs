//! Runs a script in a sandbox, and gets a fresh sandbox to where a journal leaves off.
//!
//! Audit, resume, eviction and failover are all [`Engine::rebuild`].

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::poll;
use wfx_core::{FORMAT, Input, Limits, Outcome, Replay, State, Turn, Versions};
use wfx_sandbox::{ENGINE, NEW_SANDBOX_BYTES, Sandbox, Sealed};
use wfx_share::Reservation;
use wfx_store::Journal;

use crate::{Engine, Error, Permit};

/// A running script.
pub(crate) struct Guest {
    sandbox: Sandbox,
    /// How long its turns have computed, which is about what it would cost to rebuild. Time in a queue is not counted.
    pub busy: Duration,
    reservation: Arc<Reservation>,
    _permit: Permit,
}

impl Guest {
    /// Gives back the memory that only its last turn needed, and returns what it keeps.
    pub fn release_spare_memory(&self) -> u64 {
        self.reservation.shrink_to(self.sandbox.bytes());
        self.sandbox.bytes()
    }
}

/// What to reserve before trying again, if `result` says that a sandbox outgrew its reservation. Each try waits its
/// turn and repeats the work, so this leaves much room.
pub(crate) fn larger_reservation<T>(result: &Result<T, Error>, limits: &Limits) -> Option<u64> {
    match result {
        Err(Error::Sandbox(wfx_sandbox::Error::Outgrown(bytes))) => {
            Some((bytes + bytes / 2).max(limits.memory.min(8 * bytes)))
        }
        _ => None,
    }
}

/// What this build writes journals in and runs scripts with.
pub(crate) fn current_versions() -> Versions {
    Versions { format: FORMAT, runtime: Sealed::current().hash(), engine: ENGINE.into() }
}

impl Engine {
    pub(crate) async fn boot(&self, sealed: &Sealed, input: &Input) -> Result<(Guest, Turn), Error> {
        self.boot_within(self.reserve(NEW_SANDBOX_BYTES).await?, sealed, input).await
    }

    pub(crate) async fn reserve(&self, bytes: u64) -> Result<Arc<Reservation>, Error> {
        Ok(self.scheduler.share().reserve(bytes).await?.into())
    }

    pub(crate) async fn boot_within(
        &self,
        reservation: Arc<Reservation>,
        sealed: &Sealed,
        input: &Input,
    ) -> Result<(Guest, Turn), Error> {
        let runtime = self.installation.runtime(sealed)?.within(reservation.clone());
        let permit = self.scheduler.sandbox().await;
        let ((sandbox, turn), busy) = self.in_slices(&reservation, runtime.start(input)).await?;
        Ok((Guest { sandbox, busy, reservation, _permit: permit }, turn))
    }

    pub(crate) async fn turn(&self, guest: &mut Guest, outcome: &Outcome) -> Result<Turn, Error> {
        let (turn, busy) = self.in_slices(&guest.reservation, guest.sandbox.settle(outcome)).await?;
        guest.busy += busy;
        Ok(turn)
    }

    /// Runs the script of `input` against a journal, comparing every command and the ending.
    pub(crate) async fn rebuild(
        &self,
        sealed: &Sealed,
        input: &Input,
        journal: &Journal,
    ) -> Result<(Guest, Replay), Error> {
        let mut bytes = NEW_SANDBOX_BYTES;
        loop {
            let rebuilt = self.rebuild_within(self.reserve(bytes).await?, sealed, input, journal).await;
            match larger_reservation(&rebuilt, &input.limits) {
                Some(larger) => bytes = larger,
                None => return rebuilt,
            }
        }
    }

    pub(crate) async fn rebuild_within(
        &self,
        reservation: Arc<Reservation>,
        sealed: &Sealed,
        input: &Input,
        journal: &Journal,
    ) -> Result<(Guest, Replay), Error> {
        let (mut guest, turn) = self.boot_within(reservation, sealed, input).await?;
        let mut replay = Replay::new(State::of(&journal.entries[..1]).map_err(wfx_store::Error::from)?, turn);
        for entry in &journal.entries[1..] {
            if let Some(outcome) = replay.check(entry)? {
                replay.turn(self.turn(&mut guest, &outcome).await?);
            }
        }
        Ok((guest, replay))
    }

    /// Runs sandbox work a slice at a time, and returns its result and the time of its slices.
    ///
    /// It asks the scheduler for a core before each slice but the first. Most turns end early in that one, and would
    /// spend longer in the queue than in the sandbox.
    pub(crate) async fn in_slices<T>(
        &self,
        reservation: &Reservation,
        work: impl Future<Output = Result<T, wfx_sandbox::Error>>,
    ) -> Result<(T, Duration), wfx_sandbox::Error> {
        let mut work = pin!(work);
        let mut core = Permit::default();
        let mut busy = Duration::ZERO;
        loop {
            // A deep recursion takes memory without asking, and that shows only in the size of the process.
            reservation.check().map_err(|_| wfx_sandbox::Error::Outgrown(reservation.bytes()))?;
            let began = Instant::now();
            let progress = poll!(&mut work);
            busy += began.elapsed();
            if let Poll::Ready(done) = progress {
                return Ok((done?, busy));
            }
            drop(core);
            // This lets sockets and signals be served before the next slice.
            tokio::task::yield_now().await;
            core = self.scheduler.core().await;
        }
    }
}
