//! Runs the prelude in the guest and snapshots the result. This is the only place where WASI exists.

use anyhow::{Context, Result, anyhow};
use wasmi::{Caller, Engine, Error, Extern, ExternType, Instance, Linker, Module, Store, Val};
use wasmtime_wizer::{InstanceState, SnapshotVal, ValType, Wizer};

pub fn take(guest: &[u8], prelude: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut wizer = Wizer::new();
    wizer.init_func("install");
    let (context, instrumented) = wizer.instrument(guest).map_err(|error| anyhow!("{error:?}"))?;

    let engine = Engine::default();
    let module = Module::new(&engine, instrumented)?;
    let mut linker = Linker::new(&engine);
    for import in module.imports() {
        let (ExternType::Func(ty), name) = (import.ty(), import.name().to_owned()) else { continue };
        linker.func_new(import.module(), import.name(), ty.clone(), move |caller, args, results| {
            serve(caller, &name, args)?;
            results.fill(Val::I32(0));
            Ok(())
        })?;
    }
    let mut store = Store::new(&engine, ());
    let instance = linker.instantiate_and_start(&mut store, &module)?;

    let memory = instance.get_memory(&store, "memory").context("the guest has no memory")?;
    let allocate = instance.get_typed_func::<(u32, u32, u32, u32), u32>(&store, "cabi_realloc")?;
    let install = instance.get_typed_func::<(u32, u32), ()>(&store, "install")?;
    for file in prelude {
        let length = u32::try_from(file.len())?;
        let address = allocate.call(&mut store, (0, 0, 1, length))?;
        memory.write(&mut store, address as usize, file)?;
        install.call(&mut store, (address, length))?;
    }
    pollster::block_on(wizer.snapshot(&context, &mut Started { store, instance })).map_err(|error| anyhow!("{error:?}"))
}

/// Serves the few imports that starting an engine needs, with zeros for the time and for random bytes.
fn serve(mut caller: Caller<()>, name: &str, args: &[Val]) -> Result<(), Error> {
    let memory = caller.get_export("memory").and_then(Extern::into_memory).ok_or_else(|| Error::new("no memory"))?;
    let memory = memory.data_mut(&mut caller);
    let arg = |index: usize| args[index].i32().unwrap_or_default() as usize;
    match name {
        "clock_time_get" => memory[arg(2)..][..8].fill(0),
        "random_get" => memory[arg(0)..][..arg(1)].fill(0),
        "environ_sizes_get" => [arg(0), arg(1)].into_iter().for_each(|at| memory[at..][..4].fill(0)),
        // Only a panic writes, so show what it says.
        "fd_write" => {
            let word = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|byte| memory[at + byte]));
            let (address, length) = (word(arg(1)), word(arg(1) + 4));
            eprint!("{}", String::from_utf8_lossy(&memory[address as usize..][..length as usize]));
            memory[arg(3)..][..4].copy_from_slice(&length.to_le_bytes());
        }
        _ => return Err(Error::new(format!("the guest called `{name}` before it was sealed"))),
    }
    Ok(())
}

struct Started {
    store: Store<()>,
    instance: Instance,
}

impl InstanceState for Started {
    async fn global_get(&mut self, name: &str, _: ValType) -> SnapshotVal {
        let global = self.instance.get_global(&self.store, name).expect("wizer exports each global");
        SnapshotVal::I32(global.get(&self.store).i32().expect("the guest's globals are addresses"))
    }

    async fn memory_contents(&mut self, name: &str, contents: impl FnOnce(&[u8]) + Send) {
        contents(self.instance.get_memory(&self.store, name).expect("wizer exports each memory").data(&self.store));
    }
}
