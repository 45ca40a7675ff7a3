//! The guest: QuickJS, through Javy, behind the WIT world in `wit/`.
//!
//! wit-bindgen generates the world's types in this file, which is why the modules below import from it.

mod calls;
mod collate;
mod engine;
mod lint;
mod math;
mod meta;
mod native;
mod script;
mod source;

wit_bindgen::generate!({ path: "../wit", world: "guest" });

use std::collections::BTreeSet;
use std::sync::Mutex;

use wfx::workflow::host;

struct Component;

export!(Component);

impl Guest for Component {
    fn check(script: Script) -> Checked {
        engine::with(|ctx| script::load(&ctx, script, script::Role::Checked).0)
    }

    fn start(input: Input) -> Option<Ending> {
        engine::turn(|ctx, driver| {
            let (Checked { meta, errors, warnings }, body) = script::load(ctx, input.script, script::Role::Main);
            let Some(body) = body else { return Ok(Some(Ending::Invalid(errors))) };
            let args = input.args.map(|args| ctx.json_parse(args)).transpose()?;
            host::emit(&host::Command::Meta(meta));
            warn(warnings);
            let budget = input.budget.map(|tokens| tokens as f64);
            driver.call("start", (body, args, budget, input.peri, input.max_items as f64))
        })
    }

    fn settle(outcome: Outcome) -> Option<Ending> {
        engine::turn(|ctx, driver| match outcome {
            Outcome::Answer(answer) => driver.call("answer", (answer.seq, answer.value, answer.output_tokens as f64)),
            Outcome::Rejection((seq, message)) => driver.call("rejectCall", (seq, message)),
            Outcome::Timer(id) => driver.call("fireTimer", (id,)),
            Outcome::Child((id, Err(message))) => driver.call("rejectChild", (id, message)),
            Outcome::Child((id, Ok(script))) => match script::load(ctx, script, script::Role::Child) {
                (checked, Some(body)) => {
                    warn(checked.warnings);
                    driver.call("startChild", (id, body))
                }
                (checked, None) => driver.call("rejectChild", (id, source::summary(&checked.errors))),
            },
        })
    }

    fn evaluate_bare(expression: String) -> String {
        engine::evaluate_bare(expression)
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
