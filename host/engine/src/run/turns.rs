//! Runs the script's turns, and gives a run a sandbox again when it has lost its own.
//!
//! A sandbox is lost to eviction, or because its tenant's share of the memory has no room for a turn. The run then
//! queues for room, holding none, and replays its journal. These are methods of [`Run`], so this file and its parent
//! import each other in a circle.

use std::pin::pin;
use std::sync::Arc;

use tokio::time::timeout;
use wfx_core::{Outcome, Reason};
use wfx_sandbox::Sealed;
use wfx_share::{NoRoom, Reservation};
use wfx_store::Mailbox;

use super::attempts::Updates;
use super::{FLUSH_DELAY, Run};
use crate::Error;
use crate::guest::larger_reservation;

/// A replay holds the journal as text and as records.
const COPIES_OF_JOURNAL: u64 = 2;

impl Run {
    /// Runs the first turn of a run that was accepted without one. It may queue for long, so a stop cuts it short.
    pub(super) async fn run_first_turn(&mut self, mailbox: &Mailbox) -> Result<(), Error> {
        let shutdown = self.engine.shutdown.clone();
        while !self.is_stopping && !shutdown.hand_over.is_cancelled() {
            tokio::select! {
                rebuilt = self.rebuild_guest() => return rebuilt,
                () = mailbox.arrived() => {}
                () = shutdown.stop.cancelled() => {}
                () = shutdown.hand_over.cancelled() => {}
            }
            self.take_in(Updates::default(), mailbox.take())?;
        }
        self.heed_shutdown();
        Ok(())
    }

    /// Runs the script's turn on an outcome that has just been recorded.
    pub(super) async fn deliver(&mut self, outcome: Outcome) -> Result<(), Error> {
        let can_rebuild = self.journal.is_stored();
        if can_rebuild && self.overdraft.is_none() && self.engine.scheduler.share().is_exceeded() {
            self.guest = None;
        }
        let Some(guest) = &mut self.guest else { return self.rebuild_guest().await };
        let turn = {
            let mut turn = pin!(self.engine.turn(guest, &outcome));
            match timeout(FLUSH_DELAY, &mut turn).await {
                Ok(turn) => turn,
                // The answer was paid for, and should not wait for a long turn to be safe.
                Err(_) => {
                    self.journal.flush(&self.engine, &mut self.machine.ledger).await?;
                    turn.await
                }
            }
        };
        if can_rebuild && let Some(larger) = larger_reservation(&turn, &self.state().header.limits) {
            self.guest = None;
            self.sandbox_bytes = larger;
            return self.rebuild_guest().await;
        }
        self.machine.ledger.set_clock(self.engine.scheduler.now());
        self.machine.ledger.turn(turn?);
        Ok(())
    }

    /// Gives the run a sandbox again, by replaying all that it has recorded.
    async fn rebuild_guest(&mut self) -> Result<(), Error> {
        self.flush().await?;
        loop {
            let reservation = self.reserve_for_rebuild().await;
            let journal = self.engine.store.read_reserved(self.state().id()).await?.decode()?;
            let input = journal.state.header.input(journal.source.clone());
            let sealed = Sealed::current();
            let rebuilt = Box::pin(self.engine.rebuild_within(reservation, &sealed, &input, &journal)).await;
            if let Some(larger) = larger_reservation(&rebuilt, &input.limits) {
                self.sandbox_bytes = larger;
                continue;
            }
            let (guest, replay) = rebuilt?;
            self.guest = Some(guest);
            self.machine.ledger.set_clock(self.engine.scheduler.now());
            self.machine.ledger.catch_up(replay);
            return Ok(());
        }
    }

    /// If no room is to be had, the run is suspended, which frees all that it holds. It still needs a sandbox until
    /// then, to take the answers that were paid for.
    async fn reserve_for_rebuild(&mut self) -> Arc<Reservation> {
        if let Some(overdraft) = &self.overdraft {
            return overdraft.clone();
        }
        let share = self.engine.scheduler.share();
        if let Ok(reservation) = share.reserve(self.sandbox_bytes + COPIES_OF_JOURNAL * self.journal.size()).await {
            return reservation.into();
        }
        let overdraft = share.overdraw().await;
        self.machine.suspend_at_once(Reason::Quota, &NoRoom.to_string());
        self.overdraft.insert(overdraft.into()).clone()
    }
}
