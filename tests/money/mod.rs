//! What runs cost, the caps on that, the provider's cache, and going on through its limits.

mod cache;
mod caps;
mod cost;
mod library;
mod limits;
mod outside;
mod provider;

use std::sync::Barrier;

use serde_json::Value;

use crate::support::model::{Model, Reply};
use crate::support::{Output, Project, Running};

const SONNET: &str = "anthropic/claude-sonnet-5-6";
const COUNT: &str = "{type: 'object', properties: {n: {type: 'integer'}}, required: ['n']}";

/// Fifty calls whose prompts share their first 20,000 tokens.
const FAN_OUT: &str = "const head = 'A line of the shared brief, forty bytes\\n'.repeat(2000)
    return parallel(Array.from({length: 50}, (_, i) => () => agent(`${head}Now review part ${i}.`)))";

fn wfx(project: &Project, model: &Model, args: &[&str]) -> Output {
    Running::of(model.serve(&mut project.command(args))).finish()
}

fn exec(project: &Project, model: &Model, script: &str, flags: &[&str]) -> Output {
    project.write("flow.js", script);
    let named: &[&str] = if flags.contains(&"--model") { &[] } else { &["--model", SONNET] };
    wfx(project, model, &[&["exec", "flow.js", "--json", "--agent", "api"], named, flags].concat())
}

/// The sum of one figure of usage over the attempts in the latest run's journal.
fn journaled(project: &Project, figure: &str) -> u64 {
    let ends = [project.records("faulted"), project.records("settled")].concat();
    ends.iter().filter_map(|record| record["cost"]["usage"][figure].as_u64()).sum()
}

/// The fault of the latest attempt that had one.
fn last_fault(project: &Project) -> Value {
    project.records("faulted").pop().expect("an attempt with a fault")["fault"].take()
}

/// A web server that gives no page until two have been asked for.
fn pages_in_pairs() -> Model {
    let both = Barrier::new(2);
    Model::start(move |request| {
        both.wait();
        Reply::Http(200, "content-type: text/plain\r\n".into(), format!("page {}", request.path))
    })
}
