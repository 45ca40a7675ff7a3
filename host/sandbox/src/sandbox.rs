//! Runs one script, a turn at a time, within its fuel.

use tokio::sync::OwnedSemaphorePermit;
use wasmtime::Store;
use wasmtime::component::{self, InstancePre};
use wfx_core::{Checked, Dialect, Input, Meta, Outcome, Outline, Script, Turn};

use crate::abort::Abort;
use crate::error::Error;
use crate::state::{GuestState, parse_args_schema};
use crate::wit;

/// A turn lets other tasks run each time it has used this much fuel, which takes a millisecond or two.
const YIELD_FUEL: u64 = 10_000_000;

/// One script's instance of the runtime. If a turn's future is dropped, the sandbox takes no further turn.
pub struct Sandbox {
    /// This is `None` once the script has ended, which frees its memory and its slot.
    instance: Option<Instance>,
    fuel_used: u64,
}

/// A compiled runtime whose imports and exports have been resolved.
#[derive(Clone)]
pub(crate) struct Linked {
    pub instance: InstancePre<GuestState>,
    pub exports: wit::GuestIndices,
}

struct Instance {
    store: Store<GuestState>,
    guest: wit::Guest,
    /// For the exports that released runtimes lack.
    component: component::Instance,
    // Fields are dropped in order, so the store has left its slot by the time this permit is released.
    _slot: OwnedSemaphorePermit,
}

impl Sandbox {
    pub(crate) async fn new(linked: &Linked, state: GuestState, slot: OwnedSemaphorePermit) -> Result<Self, Abort> {
        let mut store = Store::new(linked.instance.engine(), state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(usize::try_from(store.data().limits.memory).unwrap_or(usize::MAX));
        store.fuel_async_yield_interval(Some(YIELD_FUEL))?;
        store.set_fuel(YIELD_FUEL)?;
        let component = linked.instance.instantiate_async(&mut store).await?;
        let guest = linked.exports.load(&mut store, &component)?;
        Ok(Self { instance: Some(Instance { store, guest, component, _slot: slot }), fuel_used: 0 })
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
            let encoded = instance.store.data().encode_outcome(outcome)?;
            if let (Outcome::Child { script: Ok(script), .. }, wit::Outcome::Child((_, Ok(_)))) = (outcome, &encoded) {
                instance.provide_imports(script, &mut self.fuel_used).await?;
            }
            let fuel = instance.refuel(self.fuel_used)?;
            let ending = instance.guest.call_settle(&mut instance.store, &encoded).await;
            instance.meter(ending, fuel, &mut self.fuel_used)
        };
        let ending = ending.await;
        self.end_turn(instance, ending)
    }

    pub(crate) async fn start(&mut self, input: &Input) -> Result<Turn, Error> {
        let mut instance = self.instance.take().ok_or(Error::NotAwaited)?;
        let ending = async {
            instance.provide_imports(&input.script, &mut self.fuel_used).await?;
            let input = wit::Input {
                script: (&input.script).into(),
                args: instance.store.data().encode_args(input.args.as_ref())?,
                budget: input.budget,
                peri: input.dialect == Dialect::Peri,
                max_items: input.limits.items,
            };
            let fuel = instance.refuel(self.fuel_used)?;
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
        instance.provide_imports(script, &mut 0).await?;
        let fuel = instance.refuel(0)?;
        let checked = instance.guest.call_check(&mut instance.store, &script.into()).await;
        let wit::Checked { meta, errors, warnings } = instance.meter(checked, fuel, &mut 0)?;
        let (args, calls) = instance.store.data_mut().take_schema_and_calls();
        Ok(Checked {
            meta: Meta { args, ..wit::meta(Some(meta), &script.file) },
            errors: errors.into_iter().map(Into::into).collect(),
            warnings: warnings.into_iter().map(Into::into).collect(),
            calls,
        })
    }

    pub(crate) async fn outline(self, script: &Script, is_imported: bool) -> Result<Outline, Abort> {
        let mut instance = self.instance.expect("a new sandbox");
        let read = instance
            .component
            .get_typed_func::<(&str, &str, bool), (wit::host::Outline,)>(&mut instance.store, "read-outline")?;
        let fuel = instance.refuel(0)?;
        let outline = read.call_async(&mut instance.store, (&script.file, &script.source, is_imported)).await;
        let (wit::host::Outline { meta, args_schema, imports, is_library },) = instance.meter(outline, fuel, &mut 0)?;
        let args = args_schema.as_deref().map(parse_args_schema).transpose()?;
        Ok(Outline {
            meta: Meta { args, ..wit::meta(Some(meta), &script.file) },
            imports: imports.into_iter().map(|(file, at)| (file, at.into())).collect(),
            is_library,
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
            Err(abort) => Turn { ending: Some(abort.into_ending()?), ..Turn::default() },
        };
        if turn.ending.is_none() {
            self.instance = Some(instance);
        }
        Ok(turn)
    }
}

impl Instance {
    /// Gives the guest the files that the next script it loads imports. `used` is the fuel that the run has used.
    async fn provide_imports(&mut self, script: &Script, used: &mut u64) -> Result<(), Abort> {
        if script.imports.is_empty() {
            return Ok(());
        }
        let files: Vec<_> = script.imports.iter().map(|(file, text)| (file.as_str(), text.as_str())).collect();
        let provide = self.component.get_typed_func::<(&[(&str, &str)],), ()>(&mut self.store, "provide")?;
        let fuel = self.refuel(*used)?;
        let provided = provide.call_async(&mut self.store, (&files,)).await;
        self.meter(provided, fuel, used)
    }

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
