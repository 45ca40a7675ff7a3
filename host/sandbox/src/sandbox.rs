//! Runs one script, a turn at a time, within its fuel.

use tokio::sync::OwnedSemaphorePermit;
use wasmtime::Store;
use wfx_core::{Checked, Dialect, Input, Outcome, Script, Turn};

use crate::guest::State;
use crate::stop::Stop;
use crate::{Error, wit};

/// A turn lets other tasks run each time it has burnt this much fuel, which takes a millisecond or two.
const YIELD_FUEL: u64 = 10_000_000;

/// One script's instance of the runtime. If a turn's future is dropped, the sandbox takes no further turn.
pub struct Sandbox {
    /// Gone once the script has ended, which frees its memory and its slot.
    instance: Option<Instance>,
    fuel_used: u64,
}

struct Instance {
    store: Store<State>,
    guest: wit::Guest,
    // After the store, so that the slot is empty by the time it is given up.
    _slot: OwnedSemaphorePermit,
}

impl Sandbox {
    pub(crate) async fn new(
        guest: &wit::GuestPre<State>,
        state: State,
        slot: OwnedSemaphorePermit,
    ) -> Result<Self, Stop> {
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

    /// The fuel that all turns so far have burnt.
    pub fn fuel_used(&self) -> u64 {
        self.fuel_used
    }

    /// Delivers one outcome and runs the turn that it starts.
    pub async fn settle(&mut self, outcome: &Outcome) -> Result<Turn, Error> {
        if !self.instance.as_mut().is_some_and(|instance| instance.store.data_mut().stop_awaiting(outcome)) {
            return Err(Error::NotAwaited);
        }
        let mut instance = self.instance.take().ok_or(Error::NotAwaited)?;
        let ending = async {
            let outcome = instance.store.data().admit(outcome)?;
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
                args: instance.store.data().admit_args(input.args.as_ref())?,
                budget: input.budget,
                peri: input.dialect == Dialect::Peri,
                max_items: input.limits.items,
            };
            let fuel = instance.refuel(0)?;
            let ending = instance.guest.call_start(&mut instance.store, &input).await;
            instance.meter(ending, fuel, &mut self.fuel_used)
        };
        let ending = ending.await;
        let loaded = instance.store.data().has_loaded();
        self.end_turn(instance, ending.map_err(|stop| if loaded { stop } else { stop.while_loading(&input.script) }))
    }

    pub(crate) async fn check(self, script: &Script) -> Result<Checked, Stop> {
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

    pub(crate) async fn evaluate_bare(self, expression: &str) -> Result<String, Stop> {
        let mut instance = self.instance.expect("a new sandbox");
        let fuel = instance.refuel(0)?;
        let value = instance.guest.call_evaluate_bare(&mut instance.store, expression).await;
        instance.meter(value, fuel, &mut 0)
    }

    fn end_turn(&mut self, mut instance: Instance, ending: Result<Option<wit::Ending>, Stop>) -> Result<Turn, Error> {
        let turn = match ending.and_then(|ending| instance.store.data_mut().commit(ending)) {
            Ok(turn) => turn,
            Err(stop) => Turn { commands: Vec::new(), ending: Some(stop.into_ending()?) },
        };
        self.instance = turn.ending.is_none().then_some(instance);
        Ok(turn)
    }
}

impl Instance {
    /// Grants, and returns, the fuel for one turn of a run that has burnt `used`.
    fn refuel(&mut self, used: u64) -> wasmtime::Result<u64> {
        let limits = &self.store.data().limits;
        let fuel = limits.turn_fuel.min(limits.run_fuel.saturating_sub(used));
        self.store.set_fuel(fuel).map(|()| fuel)
    }

    /// Adds what a call burnt of its `fuel` to `used`, and explains its trap if it had one.
    fn meter<T>(&self, result: wasmtime::Result<T>, fuel: u64, used: &mut u64) -> Result<T, Stop> {
        *used += fuel - self.store.get_fuel()?;
        result.map_err(|error| Stop::from_call(error, fuel, &self.store.data().limits))
    }
}
