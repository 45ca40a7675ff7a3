//! What runs cost, the caps on that, the provider's cache, and going on through its limits.

mod cache;
mod caps;
mod cost;
mod estimate;
mod library;
mod limits;
mod outside;
mod provider;
mod runs;
mod unattended;

use std::sync::Barrier;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::support::model::{Model, Reply};
use crate::support::{Output, Project, Running, wait_for};

const SONNET: &str = "anthropic/claude-sonnet-5-6";
const YEAR_2100: u64 = 4_102_444_800_000;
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

/// An amount of a summary, in nanodollars.
fn nanodollars(dollars: &Value) -> u64 {
    (dollars.as_f64().expect("a known amount") * 1e9).round() as u64
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

pub fn usage_limit(resets_at: u64) -> Reply {
    let error = json!({"error": {"type": "usage_limit_reached", "resets_at": resets_at / 1000}});
    Reply::Http(429, String::new(), error.to_string())
}

/// Has `notify` add each summary to a file in the home folder.
fn notify_into_a_file(project: &Project) {
    project.settings("notify = 'cat >> notified'");
}

/// Waits until `notify` has been run, and gives the summaries that it was given.
fn notified(project: &Project) -> Vec<Value> {
    let read = || project.read(project.home().join("notified"));
    wait_for("the notification", || read().ends_with('\n'));
    read().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A web server that gives no page until two have been asked for.
fn pages_in_pairs() -> Model {
    let both = Barrier::new(2);
    Model::start(move |request| {
        both.wait();
        Reply::Http(200, "content-type: text/plain\r\n".into(), format!("page {}", request.path))
    })
}
