//! Runs one script, a turn at a time, within its fuel.

use tokio::sync::OwnedSemaphorePermit;
use wasmtime::Store;
use wfx_core::{Checked, Dialect, Input, Outcome, Script, Turn};

use crate::abort::Abort;
use crate::error::Error;
use crate::state::GuestState;
use crate::wit;

/// A turn lets other tasks run each time it has used this much fuel, which takes a millisecond or two.
const YIELD_FUEL: u64 = 10_000_000;

/// One script's instance of the runtime. If a turn's future is dropped, the sandbox takes no further turn.
pub struct Sandbox {
    /// This is `None` once the script has ended, which frees its memory and its slot.
    instance: Option<Instance>,
    fuel_used: u64,
}

struct Instance {
    store: Store<GuestState>,
    guest: wit::Guest,
    // Fields are dropped in order, so the store has left its slot by the time this permit is released.
    _slot: OwnedSemaphorePermit,
}

impl Sandbox {
    pub(crate) async fn new(
        guest: &wit::GuestPre<GuestState>,
        state: GuestState,
        slot: OwnedSemaphorePermit,
    ) -> Result<Self, Abort> {
        let mut store = Store::new(guest.engine(), state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(usize::try_from(store.data().limits.memory).unwrap_or(usize::MAX));
        store.fuel_async_yield_interval(Some(YIELD_FUEL))?;
        store.set_fuel(YIELD_FUEL)?;
        let guest = guest.instantiate_async(&mut store).await?;
        Ok(Self { instance: Some(Instance { store, guest, _slot: slot }), fuel_used: 0 })
    }

    pub(crate) fn ended() -> Self {
        Self { instance: None, fuel_used: 0 }
    }

    /// The fuel that all turns so far have used.
    pub fn fuel_used(&self) -> u64 {
        self.fuel_used
    }

    /// The memory that it needs until its next turn.
    pub fn bytes(&self) -> u64 {
        self.instance.as_ref().map_or(0, |instance| instance.store.data().footprint.at_rest())
    }

    /// Delivers one outcome and runs the turn that it starts.
    pub async fn settle(&mut self, outcome: &Outcome) -> Result<Turn, Error> {
        let Some(instance) = &mut self.instance else { return Err(Error::NotAwaited) };
        if !instance.store.data_mut().remove_pending(outcome) {
            return Err(Error::NotAwaited);
        }
        // The turn owns the instance, so dropping its future cannot leave a half-finished turn behind.
        let mut instance = self.instance.take().ok_or(Error::NotAwaited)?;
        instance.store.data_mut().footprint.begin_turn();
        let ending = async {
            let outcome = instance.store.data().encode_outcome(outcome)?;
            let fuel = instance.refuel(self.fuel_used)?;
            let ending = instance.guest.call_settle(&mut instance.store, &outcome).await;
            instance.meter(ending, fuel, &mut self.fuel_used)
        };
        let ending = ending.await;
        self.end_turn(instance, ending)
    }

    pub(crate) async fn start(&mut self, input: &Input) -> Result<Turn, Error> {
        let mut instance = self.instance.take().ok_or(Error::NotAwaited)?;
        let ending = async {
            let input = wit::Input {
                script: (&input.script).into(),
                args: instance.store.data().encode_args(input.args.as_ref())?,
                budget: input.budget,
                peri: input.dialect == Dialect::Peri,
                max_items: input.limits.items,
            };
            let fuel = instance.refuel(0)?;
            let ending = instance.guest.call_start(&mut instance.store, &input).await;
            instance.meter(ending, fuel, &mut self.fuel_used)
        };
        let mut ending = ending.await;
        if !instance.store.data().has_loaded() {
            ending = ending.map_err(|abort| abort.while_loading(&input.script));
        }
        self.end_turn(instance, ending)
    }

    pub(crate) async fn check(self, script: &Script) -> Result<Checked, Abort> {
        let mut instance = self.instance.expect("a new sandbox");
        let fuel = instance.refuel(0)?;
        let checked = instance.guest.call_check(&mut instance.store, &script.into()).await;
        let wit::Checked { meta, errors, warnings } = instance.meter(checked, fuel, &mut 0)?;
        Ok(Checked {
            meta: wit::meta(Some(meta), &script.file),
            errors: errors.into_iter().map(Into::into).collect(),
            warnings: warnings.into_iter().map(Into::into).collect(),
            calls: instance.store.data_mut().take_calls(),
        })
    }

    pub(crate) async fn evaluate_bare(self, expression: &str) -> Result<String, Abort> {
        let mut instance = self.instance.expect("a new sandbox");
        let fuel = instance.refuel(0)?;
        let value = instance.guest.call_evaluate_bare(&mut instance.store, expression).await;
        instance.meter(value, fuel, &mut 0)
    }

    fn end_turn(&mut self, mut instance: Instance, ending: Result<Option<wit::Ending>, Abort>) -> Result<Turn, Error> {
        let turn = match ending.and_then(|ending| instance.store.data_mut().commit(ending)) {
            Ok(turn) => turn,
            Err(abort) => Turn { commands: Vec::new(), ending: Some(abort.into_ending()?) },
        };
        if turn.ending.is_none() {
            self.instance = Some(instance);
        }
        Ok(turn)
    }
}

impl Instance {
    /// Gives the store the fuel for one turn, and returns that amount. `used` is what the run has used so far.
    fn refuel(&mut self, used: u64) -> wasmtime::Result<u64> {
        let limits = &self.store.data().limits;
        let fuel = limits.turn_fuel.min(limits.run_fuel.saturating_sub(used));
        self.store.set_fuel(fuel)?;
        Ok(fuel)
    }

    /// Adds the fuel that a call into the guest consumed to `used`, and classifies its trap if it had one. `fuel` is
    /// what the call was given.
    fn meter<T>(&self, result: wasmtime::Result<T>, fuel: u64, used: &mut u64) -> Result<T, Abort> {
        *used += fuel - self.store.get_fuel()?;
        result.map_err(|error| Abort::from_call(error, fuel, &self.store.data().limits))
    }
}
