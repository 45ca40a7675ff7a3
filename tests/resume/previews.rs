//! A preview says what the resume that follows it does.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{AGENT, project, resume_edited};
use crate::support::model::{Model, Reply};
use crate::support::{Project, Running};

/// A call that quotes has the answer before it in its prompt. One with a session is never looked up.
const STEPS: &str = "
const call = (label, quotes, options) => (before) => agent(quotes ? `${label} ${before}` : label, { label, ...options })
const chain = (...steps) => async (before) => { for (const step of steps) before = await step(before); return before }
const all = (...steps) => async (before) => (await parallel(steps.map((step) => () => step(before)))).join()
";

/// A project on a model that never gives the same answer twice.
struct Bench {
    project: Project,
    model: Model,
}

impl Bench {
    fn new() -> Self {
        let model = Model::start(|request| Reply::text(format!("answer {}", request.number)));
        Self { project: Project::new(), model }
    }

    fn run(&self, body: &str, args: &[&str]) -> Value {
        self.project.write("flow.js", format!("{STEPS}return {body}('')"));
        let args = [args, &["--json", "--agent", "api", "--model", "openai/mock"]].concat();
        Running::of(self.model.serve(&mut self.project.command(&args))).finish().exits(0).json()
    }

    /// Previews a resume with this edit and then carries it out. Returns the calls that were reused, and those that ran.
    #[track_caller]
    fn assert_fork_is_as_previewed(&self, body: &str) -> [BTreeSet<String>; 2] {
        let requests = self.model.requests().len();
        let preview = self.run(body, &["resume", "latest", "--script", "flow.js", "--dry-run"]);
        assert_eq!(self.model.requests().len(), requests, "the preview asked the model");
        let summary = self.run(body, &["resume", "latest", "--script", "flow.js"]);

        let [old, fork] = ["forked_from", "run_id"].map(|run| {
            self.project.wfx(&["status", summary[run].as_str().unwrap(), "--json"]).exits(0).json()["call_list"].clone()
        });
        let old = titles(&old, |_| true);
        let [reused, ran] = [true, false].map(|reused| {
            let actual = titles(&fork, |call| (call["state"] == "reused") == reused);
            let is_meant = |call: &Value| call["reused"] == reused;
            let previewed = &titles(&preview["calls"], is_meant) | &titles(&preview["later"], is_meant);
            assert_eq!(previewed, actual, "{body}\n{preview:#}");
            actual
        });
        assert_eq!(titles(&preview["left_out"], |call| call["was_paid_for"] == true), &old - &reused, "{body}");
        assert_eq!(self.model.requests().len() - requests, ran.len());
        [reused, ran]
    }
}

fn titles(calls: &Value, is_meant: impl Fn(&Value) -> bool) -> BTreeSet<String> {
    let meant = calls.as_array().unwrap().iter().filter(|call| is_meant(call));
    meant.map(|call| call["title"].as_str().unwrap().to_owned()).collect()
}

fn random_call(rng: &mut Rng) -> String {
    let label = format!("c{}", rng.u32(..));
    let options = if rng.u32(..5) == 0 { json!({ "session": label }) } else { json!({}) };
    format!("call('{label}', {}, {options})", rng.u32(..3) == 0)
}

/// Stages that follow each other, each of which runs some chains at once.
fn body(stages: &[Vec<Vec<String>>]) -> String {
    let group = |name: &str, steps: Vec<String>| format!("{name}({})", steps.join(", "));
    let stage = |chains: &Vec<Vec<String>>| group("all", chains.iter().map(|it| group("chain", it.clone())).collect());
    group("chain", stages.iter().map(stage).collect())
}

#[test]
fn over_random_edits_a_preview_names_the_calls_that_the_fork_reuses_runs_and_loses() {
    let (mut reused, mut ran) = (0, 0);
    for seed in 0..std::env::var("WFX_SEEDS").map_or(5, |seeds| seeds.parse().unwrap()) {
        let rng = &mut Rng::with_seed(seed);
        let mut chain = || (0..rng.usize(1..4)).map(|_| random_call(rng)).collect::<Vec<_>>();
        let mut stages = vec![vec![chain()], vec![chain(), chain(), chain()], vec![chain(), chain()]];
        let bench = Bench::new();
        bench.run(&body(&stages), &["exec", "flow.js"]);
        for _ in 0..3 {
            let stage = &mut stages[rng.usize(..3)];
            let chain = rng.usize(..stage.len());
            let calls = &mut stage[chain];
            let at = rng.usize(..calls.len());
            match rng.u32(..4) {
                0 => calls.insert(at, random_call(rng)),
                1 if calls.len() > 1 => drop(calls.remove(at)),
                2 => calls.reverse(),
                _ => calls[at] = random_call(rng),
            }
            let counts = bench.assert_fork_is_as_previewed(&body(&stages)).map(|calls| calls.len());
            reused += counts[0];
            ran += counts[1];
        }
    }
    assert!(reused > ran && ran > 15, "{reused} calls were reused and {ran} ran, which shows too little");
}

#[test]
fn an_edit_at_the_head_of_a_chain_previews_every_call_that_quotes_it() {
    let chain = |first: &str| {
        let rest: String = (2..=5).map(|step| format!("call('{step}', true), ")).collect();
        format!("chain(call('{first}'), {rest}call('apart'))")
    };
    let bench = Bench::new();
    bench.run(&chain("old"), &["exec", "flow.js"]);
    let [reused, ran] = bench.assert_fork_is_as_previewed(&chain("new"));
    assert_eq!((reused, ran.len()), (["apart".to_owned()].into(), 5));
}

#[test]
fn a_preview_gives_the_error_of_a_script_that_throws_before_any_call_runs() {
    let project = project("");
    project.exec("return agent('one')", AGENT, &[]).exits(0);
    let preview =
        resume_edited(&project, "await agent('one'); throw new Error('boom')", &["--dry-run"]).exits(0).json();
    assert!(preview["error"].as_str().unwrap().contains("boom"), "{preview}");
    project.wfx(&["resume", "latest", "--script", "flow.js", "--dry-run"]).says("The script would fail").says("boom");

    // This one throws on a made-up answer, which says nothing of a real one.
    let picky = "if (await agent('two') !== 'two') throw new Error('boom')";
    assert_eq!(resume_edited(&project, picky, &["--dry-run"]).exits(0).json()["error"], Value::Null);
}

#[test]
fn a_preview_says_when_a_cap_would_let_nothing_run() {
    let project = project("");
    project.exec("await agent('one'); return agent('two')", AGENT, &["--max-calls", "1"]).exits(4);
    assert_eq!(project.resume(&["--dry-run"]).exits(0).json()["pause"]["needs"]["max_calls"], 2);
    project.wfx(&["resume", "latest", "--dry-run"]).says("nothing runs").says("the call cap of 1 is reached");
    assert_eq!(project.resume(&["--dry-run", "--max-calls", "2"]).exits(0).json()["pause"], Value::Null);
}
