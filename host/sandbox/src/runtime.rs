//! Configures the engine, and makes sandboxes from a compiled runtime.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Semaphore;
use wasmtime::component::{Component, HasSelf, Linker, WasmList};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig};
use wfx_core::{Checked, Diagnostic, Ending, Input, Limits, Outline, Script, Turn};
use wfx_share::Reservation;

use crate::abort::Abort;
use crate::error::Error;
use crate::packaged::{self, Unusable};
use crate::sandbox::{Linked, Sandbox};
use crate::sealed::Sealed;
use crate::state::{GuestState, check_source_size};
use crate::{cache, wit};

/// The native stack is so large that the guest's own stack, which lies in its memory, always overflows first. The depth
/// that a script can reach is then the same on every machine. Only the pages that are touched take up memory.
const NATIVE_STACK: usize = 32 << 20;
/// The extra room on that stack for the host's own frames.
const HOST_STACK: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// A folder for the runtime's native code, which is trusted: no agent may be able to write there. Without one,
    /// each load compiles the runtime again.
    pub cache: Option<PathBuf>,
    /// Reserve this many slots for sandboxes, and allow no more at once. Each reserves over 4 GiB of address space.
    pub pool: Option<u32>,
}

/// A sealed runtime, compiled for this machine.
#[derive(Clone)]
pub struct Runtime {
    guest: Linked,
    slots: Arc<Semaphore>,
    reservation: Arc<Reservation>,
}

impl Runtime {
    pub fn load(sealed: &Sealed, config: &Config) -> Result<Self, Error> {
        let guest = link(sealed, config).map_err(Error::Load)?;
        let slots = config.pool.map_or(Semaphore::MAX_PERMITS, |slots| slots as usize);
        Ok(Self { guest, slots: Arc::new(Semaphore::new(slots)), reservation: Arc::default() })
    }

    /// The same runtime for one sandbox, whose memory is held to `reservation`.
    pub fn within(self, reservation: Arc<Reservation>) -> Self {
        Self { reservation, ..self }
    }

    /// Finds a script's `meta`, errors and warnings, and runs none of it.
    pub async fn check(&self, script: &Script, limits: &Limits) -> Result<Checked, Error> {
        let checked = async { self.new_sandbox(script, limits).await?.check(script).await };
        let errors = match checked.await {
            Ok(checked) => return Ok(checked),
            Err(abort) => match abort.while_loading(script).into_ending()? {
                Ending::Invalid(errors) => errors,
                Ending::Threw(error) | Ending::ThrewWithResult(error, _) => vec![error],
                Ending::Exceeded { message, .. } => vec![Diagnostic::from(message)],
                Ending::Returned(_) => Vec::new(),
            },
        };
        Ok(Checked { meta: wit::meta(None, &script.file), errors, ..Checked::default() })
    }

    /// Parses one file, without its imports. Whatever is wrong with it is left for `check` or `start` to report.
    pub async fn outline(&self, script: &Script, is_imported: bool, limits: &Limits) -> Result<Outline, Error> {
        let outline = async { self.new_sandbox(script, limits).await?.outline(script, is_imported).await };
        match outline.await {
            Ok(outline) => Ok(outline),
            Err(abort) => {
                abort.into_ending().map(|_| Outline { meta: wit::meta(None, &script.file), ..Outline::default() })
            }
        }
    }

    /// Runs a script's first turn. With a full pool, it waits for a slot.
    pub async fn start(&self, input: &Input) -> Result<(Sandbox, Turn), Error> {
        match self.new_sandbox(&input.script, &input.limits).await {
            Ok(mut sandbox) => {
                let turn = sandbox.start(input).await?;
                Ok((sandbox, turn))
            }
            Err(abort) => Ok((Sandbox::ended(), Turn { ending: Some(abort.into_ending()?), ..Turn::default() })),
        }
    }

    /// Evaluates `expression` in an engine that has had no prelude, and returns `None` if that traps. This lets anyone
    /// check that no clock or random source exists, whatever JavaScript does.
    pub async fn evaluate_bare(&self, expression: &str) -> Result<Option<String>, Error> {
        let script = Script::new("", expression);
        let value = async { self.new_sandbox(&script, &Limits::default()).await?.evaluate_bare(expression).await };
        match value.await {
            Ok(value) => Ok(Some(value)),
            Err(abort) => abort.into_ending().map(|_| None),
        }
    }

    /// The compiled component, whose type lists all that it imports.
    pub fn component(&self) -> &Component {
        self.guest.instance.component()
    }

    async fn new_sandbox(&self, script: &Script, limits: &Limits) -> Result<Sandbox, Abort> {
        check_source_size(script, limits).map_err(Abort::invalid)?;
        let slot = self.slots.clone().acquire_owned().await.expect("the semaphore is never closed");
        let mut state = GuestState::new(script, limits);
        state.footprint.reservation = self.reservation.clone();
        Sandbox::new(&self.guest, state, slot).await
    }
}

fn link(sealed: &Sealed, config: &Config) -> wasmtime::Result<Linked> {
    let engine = engine(config.pool)?;
    let component = match &config.cache {
        Some(folder) => cache::load(&engine, sealed, folder)?,
        None => cache::compile(&engine, sealed)?,
    };
    let mut linker = Linker::new(&engine);
    wit::host::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    // Released runtimes import this function and call it after each turn. It returns nothing, so ignoring the call
    // cannot change a replay. `WasmList` avoids copying the argument, which is the guest's whole heap.
    linker.instance("wfx:workflow/memory@0.1.0")?.func_wrap("heap", |_, _: (WasmList<u8>,)| Ok(()))?;
    let instance = linker.instantiate_pre(&component)?;
    Ok(Linked { exports: wit::GuestIndices::new(&instance)?, instance })
}

/// Compiles the current runtime for every processor of this architecture, and stores the code beside the binary.
pub fn precompile() -> Result<PathBuf, Error> {
    let sealed = Sealed::current();
    let compile = || {
        // A named target has none of the features that would be detected on this machine.
        let engine = Engine::new(settings().target(&target_lexicon::HOST.to_string())?)?;
        engine.precompile_component(&sealed.component()?)
    };
    packaged::save(&sealed, &compile().map_err(Error::Load)?).map_err(Error::Precompile)
}

/// Says whether the code that [`precompile`] stored would be used.
pub fn check_precompiled() -> Result<(), Unusable> {
    let engine = engine(None).map_err(|_| Unusable::Foreign)?;
    packaged::load(&engine, &Sealed::current()).map(drop)
}

/// The settings that shape the compiled code.
fn settings() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.consume_fuel(true).cranelift_nan_canonicalization(true).wasm_relaxed_simd(false);
    config.max_wasm_stack(NATIVE_STACK).async_stack_size(NATIVE_STACK + HOST_STACK);
    // Errors carry positions in the script, so nothing reads native backtraces, and their tables slow each start.
    config.wasm_backtrace_max_frames(None).generate_address_map(false);
    if cfg!(target_os = "linux") {
        config.native_unwind_info(false);
    }
    config
}

fn engine(pool: Option<u32>) -> wasmtime::Result<Engine> {
    let mut config = settings();
    if let Some(slots) = pool {
        // The component is one core instance with the memory, and up to three small ones that wire up its imports.
        let mut pool = PoolingAllocationConfig::new();
        pool.total_component_instances(slots).total_memories(slots).total_stacks(slots);
        pool.total_core_instances(slots.saturating_mul(4)).total_tables(slots.saturating_mul(2)).table_elements(4096);
        // Resetting the pages that a short run dirtied costs less than faulting them in again for the next.
        pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(512 << 10).table_keep_resident(64 << 10);
        pool.async_stack_keep_resident(16 << 10);
        // Zeroing a stack also frees the pages that a deep recursion touched.
        config.allocation_strategy(pool).async_stack_zeroing(true);
    }
    Engine::new(&config).map_err(|error| match pool {
        Some(slots) => error.context(format!("no room for {slots} sandboxes; lower --sandboxes, or lift the ulimit")),
        None => error,
    })
}
