//! The guest: QuickJS, through Javy, behind the WIT world in `wit/`.
//!
//! wit-bindgen generates the world's types in this file, which is why the modules below import from it.

mod calls;
mod collate;
mod engine;
mod exports;
mod imports;
mod lint;
mod math;
mod meta;
mod native;
mod parse;
mod script;
mod source;
mod typescript;

wit_bindgen::generate!({ path: "../wit", world: "current" });

use std::collections::BTreeSet;
use std::sync::Mutex;

use script::{Loaded, Role};
use wfx::workflow::host;

struct Component;

export!(Component);

impl Guest for Component {
    fn check(script: Script) -> Checked {
        engine::with(|ctx| {
            let Loaded { checked, args_schema, calls, .. } = script::load(&ctx, script, Role::Checked);
            if checked.errors.is_empty() {
                emit_meta(checked.meta.clone(), args_schema);
                calls.into_iter().for_each(|call| host::emit(&host::Command::Agent(call)));
            }
            checked
        })
    }

    fn start(input: Input) -> Option<Ending> {
        engine::turn(|ctx, driver| {
            let Loaded { checked, args_schema, functions, .. } = script::load(ctx, input.script, Role::Main);
            let Checked { meta, errors, warnings } = checked;
            if !errors.is_empty() {
                return Ok(Some(Ending::Invalid(errors)));
            }
            let args = input.args.map(|args| ctx.json_parse(args)).transpose()?;
            emit_meta(meta, args_schema.clone());
            warn(warnings);
            let budget = input.budget.map(|tokens| tokens as f64);
            driver.call("start", (functions, args_schema, args, budget, input.peri, input.max_items as f64))
        })
    }

    fn settle(outcome: Outcome) -> Option<Ending> {
        engine::turn(|ctx, driver| match outcome {
            Outcome::Answer(answer) => driver.call("answer", (answer.seq, answer.value, answer.output_tokens as f64)),
            Outcome::Rejection((seq, message)) => driver.call("rejectCall", (seq, message)),
            Outcome::Timer(id) => driver.call("fireTimer", (id,)),
            Outcome::Child((id, Err(message))) => driver.call("rejectChild", (id, message)),
            Outcome::Child((id, Ok(script))) => {
                let Loaded { checked, args_schema, functions, .. } = script::load(ctx, script, Role::Child);
                if !checked.errors.is_empty() {
                    return driver.call("rejectChild", (id, source::summary(&checked.errors)));
                }
                warn(checked.warnings);
                driver.call("startChild", (id, functions, args_schema))
            }
        })
    }

    fn evaluate_bare(expression: String) -> String {
        engine::evaluate_bare(expression)
    }

    fn read_outline(file: String, source: String, is_imported: bool) -> host::Outline {
        script::outline(file, source, is_imported)
    }

    fn provide(files: Vec<(String, String)>) {
        script::provide(files);
    }
}

fn emit_meta(meta: Meta, args_schema: Option<String>) {
    host::emit(&host::Command::Meta(meta));
    if let Some(schema) = args_schema {
        host::emit_remark(&host::Remark::ArgsSchema(schema));
    }
}

/// Emits the warning for each location only once, however often its script runs as a child.
fn warn(warnings: Vec<Diagnostic>) {
    static WARNED: Mutex<BTreeSet<Option<(String, u32, u32)>>> = Mutex::new(BTreeSet::new());
    for warning in warnings {
        let location = warning.position.as_ref().map(|at| (at.file.clone(), at.line, at.column));
        if WARNED.lock().is_ok_and(|mut warned| warned.insert(location)) {
            host::emit(&host::Command::Warning(warning));
        }
    }
}
