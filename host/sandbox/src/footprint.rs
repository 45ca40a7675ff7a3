//! Keeps a sandbox's reservation as large as the memory that it uses.

use std::sync::Arc;

use wfx_share::Reservation;

use crate::abort::Abort;

/// What a new sandbox is taken to use. Its first memory is shared with all others until it is written to.
pub const NEW_SANDBOX_BYTES: u64 = 2 << 20;
/// A reservation grows in steps of this size.
const STEP: u64 = 256 << 10;
/// The host holds a command as a record, and once more as journal text while it is flushed.
const COPIES: u64 = 2;
/// What the host holds for a command besides its texts.
const BYTES_PER_COMMAND: u64 = 512;

#[derive(Default)]
pub(crate) struct Footprint {
    pub reservation: Arc<Reservation>,
    /// How far the guest's memory has grown.
    grown: u64,
    /// What the host holds of the latest turn's commands. Those of earlier turns are on the heap, and counted there.
    commands: u64,
}

impl Footprint {
    pub fn grow(&mut self, bytes: u64) -> Result<(), Abort> {
        self.grown += bytes;
        self.reserve()
    }

    pub fn begin_turn(&mut self) {
        self.commands = 0;
    }

    pub fn add_command(&mut self, text_bytes: u64) -> Result<(), Abort> {
        self.commands += COPIES * (text_bytes + BYTES_PER_COMMAND);
        self.reserve()
    }

    /// What the sandbox needs between turns.
    pub fn at_rest(&self) -> u64 {
        NEW_SANDBOX_BYTES + self.grown / STEP * STEP
    }

    fn reserve(&self) -> Result<(), Abort> {
        let bytes = self.at_rest() + self.commands / STEP * STEP;
        self.reservation.grow_to(bytes).map_err(|_| Abort::Outgrown(bytes))
    }
}
