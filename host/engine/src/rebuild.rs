//! Gets a sandbox to where a journal leaves off. Audit, resume, eviction and failover are all this.

use wfx_core::{Input, Limit, Outcome, Replay, State, Turn};
use wfx_sandbox::{ENGINE, Sandbox, Sealed};
use wfx_store::Journal;

use crate::share::Resident;
use crate::{Engine, Error};

/// Fuel costs vary between versions of wasmtime.
const FUEL_HEADROOM: u64 = 4;

/// A running script.
pub(crate) struct Guest {
    pub sandbox: Sandbox,
    _resident: Resident,
}

impl Engine {
    pub(crate) async fn boot(&self, sealed: &Sealed, input: &Input) -> Result<(Guest, Turn), Error> {
        let runtime = self.installation.runtime(sealed)?;
        let resident = self.admit().await;
        let (sandbox, turn) = self.paced(runtime.start(input)).await?;
        Ok((Guest { sandbox, _resident: resident }, turn))
    }

    pub(crate) async fn turn(&self, guest: &mut Guest, outcome: &Outcome) -> Result<Turn, Error> {
        Ok(self.paced(guest.sandbox.settle(outcome)).await?)
    }

    /// Runs the script against its journal, comparing every command and the ending.
    pub(crate) async fn rebuild(&self, sealed: &Sealed, journal: &Journal) -> Result<(Guest, Replay), Error> {
        let Journal { source, entries, state, .. } = journal;
        let mut input = state.header.input(source.clone());
        let out_of_fuel = state.ended.as_ref().is_some_and(|ended| ended.limit == Some(Limit::Fuel));
        if state.header.engine != ENGINE && !out_of_fuel {
            input.limits.turn_fuel = input.limits.turn_fuel.saturating_mul(FUEL_HEADROOM);
            input.limits.run_fuel = input.limits.run_fuel.saturating_mul(FUEL_HEADROOM);
        }
        let (mut guest, turn) = self.boot(sealed, &input).await?;
        let mut replay = Replay::new(State::of(&entries[..1]).map_err(wfx_store::Error::from)?, turn);
        for entry in &entries[1..] {
            if let Some(outcome) = replay.check(entry)? {
                replay.turn(self.turn(&mut guest, &outcome).await?);
            }
        }
        Ok((guest, replay))
    }
}
