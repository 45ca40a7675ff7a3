//! The JavaScript engine: set up once before the snapshot, then driven a turn at a time.

use std::ffi::CString;

use javy::quickjs::convert::Coerced;
use javy::quickjs::function::IntoArgs;
use javy::quickjs::{Ctx, Error, Function, Object, Persistent, Result, Value, qjs};
use javy::{Config, Runtime};

use crate::native::Text;
use crate::{Diagnostic, Ending, native};

/// The file name of the prelude's stack frames, which scripts never see.
const PRELUDE: &str = "<wfx>";

/// Cycles are first collected at this size of heap, and after that whenever it has grown by half.
const FIRST_COLLECTION: usize = 16 << 20;

// From `quickjs/heap.h` and `quickjs/hooks.h`.
unsafe extern "C" {
    safe fn wfx_forget_free_blocks();
    safe fn wfx_begin_turn();
}

struct Engine {
    runtime: Runtime,
    /// The object through which Rust and the files of the prelude call each other. `prelude/shared.d.ts` describes it.
    shared: Persistent<Object<'static>>,
}

thread_local! {
    static ENGINE: Engine = Engine::new();
    static BARE: Runtime = runtime();
}

fn runtime() -> Runtime {
    let mut config = Config::default();
    config.gc_threshold(FIRST_COLLECTION).weak_ref(true);
    Runtime::new(config).expect("the engine starts")
}

impl Engine {
    fn new() -> Self {
        let runtime = runtime();
        let shared = runtime.context().with(|ctx| Persistent::save(&ctx, native::functions(&ctx).expect("functions")));
        let context = runtime.context();
        context.runtime().set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, handled| {
            let _ = Driver::of(&ctx).call("trackRejection", (promise, reason, handled));
        })));
        Self { runtime, shared }
    }
}

/// Runs one file of the prelude, which is a function of the shared object. Only the sealing tool calls this.
///
/// # Safety
///
/// `source` and `length` describe UTF-8 in this module's memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn install(source: *const u8, length: usize) {
    // SAFETY: the caller guarantees that this is valid UTF-8.
    let source = unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(source, length)) };
    // Starting an engine reads the clock, which it cannot do once it is sealed.
    BARE.with(|_| ());
    with(|ctx| {
        let installed =
            evaluate(&ctx, PRELUDE, source.to_owned()).and_then(|file| file.call::<_, ()>((Driver::of(&ctx).0,)));
        installed.unwrap_or_else(|_| panic!("the prelude failed: {}", exception_text(&ctx)))
    });
    wfx_forget_free_blocks();
}

pub fn with<T>(action: impl for<'js> FnOnce(Ctx<'js>) -> T) -> T {
    ENGINE.with(|engine| engine.runtime.context().with(action))
}

/// Calls the functions with which the prelude runs a turn.
pub struct Driver<'js>(Object<'js>);

impl<'js> Driver<'js> {
    fn of(ctx: &Ctx<'js>) -> Self {
        Self(ENGINE.with(|engine| engine.shared.clone()).restore(ctx).expect("there is one runtime"))
    }

    /// Calls a function of the prelude, which returns the run's ending if there is one.
    pub fn call(&self, name: &str, args: impl IntoArgs<'js>) -> Result<Option<Ending>> {
        self.0.get::<_, Function>(name)?.call(args)
    }
}

/// Runs `begin`, and then every job that it leads to.
pub fn turn(begin: impl for<'js> FnOnce(&Ctx<'js>, &Driver<'js>) -> Result<Option<Ending>>) -> Option<Ending> {
    wfx_begin_turn();
    with(|ctx| {
        let driver = Driver::of(&ctx);
        let mut ending = begin(&ctx, &driver);
        if matches!(ending, Ok(None)) {
            while ctx.execute_pending_job() {}
            ending = driver.call("endTurn", ());
        }
        ending.unwrap_or_else(|_| Some(Ending::Threw(describe_exception(&ctx))))
    })
}

/// Evaluates `source`, a function expression, as strict code.
pub fn evaluate<'js>(ctx: &Ctx<'js>, file: &str, mut source: String) -> Result<Function<'js>> {
    let (file, length) = (CString::new(file)?, source.len());
    // Unlike `Ctx::eval`, this takes a source with a NUL character in it.
    source.push('\0');
    let flags = qjs::JS_EVAL_TYPE_GLOBAL | qjs::JS_EVAL_FLAG_STRICT;
    // SAFETY: both texts end in NUL and outlive the call, and the value returned is ours to own.
    let value = unsafe {
        let value = qjs::JS_Eval(ctx.as_raw().as_ptr(), source.as_ptr().cast(), length as _, file.as_ptr(), flags as _);
        Value::from_raw(ctx.clone(), value)
    };
    if value.is_exception() { Err(Error::Exception) } else { value.get() }
}

pub fn evaluate_bare(expression: String) -> String {
    BARE.with(|runtime| {
        runtime.context().with(|ctx| match ctx.eval::<Coerced<String>, _>(expression) {
            Ok(text) => text.0,
            Err(_) => exception_text(&ctx),
        })
    })
}

/// Takes the pending exception, with its position.
pub fn describe_exception(ctx: &Ctx) -> Diagnostic {
    let exception = ctx.catch();
    let described = Driver::of(ctx).0.get::<_, Function>("describe").and_then(|describe| describe.call((exception,)));
    described.unwrap_or_else(|_| Diagnostic { message: exception_text(ctx), position: None, help: None })
}

/// Takes the pending exception, as text.
fn exception_text(ctx: &Ctx) -> String {
    ctx.catch().get::<Text>().map_or_else(|_| "an exception that cannot be shown".into(), |text| text.0)
}
