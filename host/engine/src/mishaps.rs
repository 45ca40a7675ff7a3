//! Rehearses a script many times with failed calls and empty lists mixed in, to find the lines that would throw.
//!
//! First one call at a time goes wrong, so that a report can name it. Then many do, at random but the same each time.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Value, json};
use wfx_agents::{Link, Schemas};
use wfx_core::{
    Attempt, AttemptResult, Call, Cost, Diagnostic, Fault, FaultKind, Hash, Issued, Json, Options, Reason, Seq, State,
    Terms,
};

use crate::policy::RunOptions;
use crate::{Engine, Error, Executor, Request, Source};

/// How many sets of answers are tried with nothing wrong. Each can take the script down other branches.
const PLAIN_ROUNDS: u8 = 4;
/// How many unlike calls go wrong alone.
const MOST_SINGLED_OUT: usize = 32;
const MIXED_ROUNDS: u8 = 48;
/// Out of 256, how many calls fail in the mixed rounds, which take these in turn.
const FAILURE_RATES: [u8; 4] = [24, 64, 128, 224];
/// Out of 256, how many answers of a mixed round have lists emptied, and how many of those lists are left as they are.
const EMPTY_RATE: u8 = 80;
const KEPT_LIST_RATE: u8 = 96;
/// No round begins after this many calls in all.
const MOST_CALLS: usize = 30_000;
/// How many lists of one answer are emptied.
const MOST_LISTS: usize = 16;
/// The errors that the engine and the primitives raise, as opposed to a script's own.
const CRASHES: [&str; 5] = ["TypeError: ", "ReferenceError: ", "RangeError: ", "SyntaxError: ", "WorkflowToolError: "];

#[derive(Clone, Debug, Default, Serialize)]
pub struct Mishaps {
    pub rounds: u32,
    /// One for each line, in the order in which they were found.
    pub throws: Vec<Throw>,
    /// Whether some round stopped at the cap on calls, and so did not try all of the script.
    pub reached_call_cap: bool,
    #[serde(skip)]
    calls: usize,
    #[serde(skip)]
    passed_a_limit: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Throw {
    #[serde(flatten)]
    pub error: Diagnostic,
    /// What had gone wrong, as in "when the call `plan` fails".
    pub when: String,
    /// Whether it is the script's own `throw`, which handles the mishap.
    pub is_deliberate: bool,
}

#[derive(Clone, Copy)]
enum Mishap {
    None,
    Fails(Seq),
    IsEmpty(Seq),
    /// Holds the rate of failures.
    Mixed(u8),
}

/// Simulated agents with which something goes wrong.
struct Unlucky {
    simulated: Arc<dyn Executor>,
    /// Rounds with the same seed get the same answers, but for their mishaps.
    seed: u8,
    mishap: Mishap,
    schemas: Arc<Schemas>,
}

struct Rehearser<'a> {
    engine: &'a Engine,
    source: Source,
    options: RunOptions,
    schemas: Arc<Schemas>,
    found: Mishaps,
}

impl Engine {
    /// Runs no agent and stores nothing.
    pub async fn rehearse_mishaps(&self, request: &Request) -> Result<Mishaps, Error> {
        let source = self.required_source(request).await?;
        // With one call at a time, a call has the same number in each round.
        let options = RunOptions { concurrency: Some(1), ..self.options_for(request, &source, None).await? };
        let mut rehearser =
            Rehearser { engine: self, source, options, schemas: Arc::default(), found: Mishaps::default() };
        let mut kinds = HashSet::new();
        for seed in 0..PLAIN_ROUNDS {
            for call in rehearser.round(seed, Mishap::None, "when every call succeeds").await? {
                if kinds.len() == MOST_SINGLED_OUT || !kinds.insert(kind_of(&call.issued)) {
                    continue;
                }
                let (seq, name) = (call.seq(), call.name());
                rehearser.round(seed, Mishap::Fails(seq), &format!("when {name} fails")).await?;
                if call.answer().is_some_and(|answer| answer.as_str().contains('[')) {
                    rehearser.round(seed, Mishap::IsEmpty(seq), &format!("when {name} gives an empty list")).await?;
                }
            }
        }
        for (seed, rate) in (0..MIXED_ROUNDS).zip(FAILURE_RATES.into_iter().cycle()) {
            rehearser.round(seed, Mishap::Mixed(rate), "when several calls fail or give empty lists").await?;
        }
        Ok(rehearser.found)
    }
}

impl Rehearser<'_> {
    /// Notes what throws in one run of the script, and returns its calls.
    async fn round(&mut self, seed: u8, mishap: Mishap, when: &str) -> Result<Vec<Call>, Error> {
        if self.found.calls > MOST_CALLS || self.found.passed_a_limit {
            return Ok(Vec::new());
        }
        let mut spec = self.engine.specify_rehearsal(&self.source, self.options.clone())?;
        spec.executor = Arc::new(Unlucky { simulated: spec.executor, seed, mishap, schemas: self.schemas.clone() });
        let run = self.engine.run_in_memory(spec, None).await?;
        self.found.add(run.state(), when, self.source.graph.is_some());
        Ok(run.state().calls.clone())
    }
}

impl Mishaps {
    /// The script of a JSON workflow is built in, and throws only to say which nodes failed.
    fn add(&mut self, state: &State, when: &str, is_graph: bool) {
        self.rounds += 1;
        self.calls += state.calls.len();
        self.reached_call_cap |= state.paused.as_ref().is_some_and(|paused| paused.reason == Reason::CallCap);
        self.passed_a_limit |= state.ended.as_ref().is_some_and(|ended| ended.limit.is_some());
        let slots = state.failed_slots.iter().map(|cause| (&**cause, false));
        let ending = state.ended.iter().filter_map(|ended| Some((ended.error.as_ref()?, ended.result.is_some())));
        for (error, has_result) in slots.chain(ending) {
            let is_deliberate = has_result || is_graph || is_own_throw(error);
            let line = |error: &Diagnostic| error.position.as_ref().map(|at| (at.file.clone(), at.line));
            if !self.throws.iter().any(|seen| line(&seen.error) == line(error) && seen.is_deliberate == is_deliberate) {
                self.throws.push(Throw { error: error.clone(), when: when.into(), is_deliberate });
            }
        }
    }
}

fn is_own_throw(error: &Diagnostic) -> bool {
    let heading = error.message.lines().next().unwrap_or_default();
    let line = error.position.as_ref().map_or("", |at| &at.excerpt);
    !CRASHES.iter().any(|crash| heading.contains(crash))
        && ["throw", "Error(", "super("].iter().any(|it| line.contains(it))
}

/// Calls that one line of a script makes nearly always have these in common.
fn kind_of(call: &Issued) -> (Option<String>, Option<String>, String) {
    let opening = call.prompt.chars().take(16).filter(|letter| !letter.is_ascii_digit()).collect();
    (call.phase.clone(), call.options.as_ref().map(Json::to_string), opening)
}

#[async_trait]
impl Executor for Unlucky {
    fn terms(&self, options: &Options) -> Result<Terms, String> {
        self.simulated.terms(options)
    }

    async fn attempt(&self, mut attempt: Attempt, link: Link) -> AttemptResult {
        let seq = attempt.call.seq;
        // A simulated answer is made from the key, so this gives each round and each repeated call another.
        let key = Hash::of_parts(&[&attempt.call.key.0, &[self.seed], &seq.0.to_le_bytes()]);
        attempt.call = Arc::new(Issued { key, ..Issued::clone(&attempt.call) });
        let [.., failure_roll, empty_roll] = key.0;
        let (fails, is_empty) = match self.mishap {
            Mishap::None => (false, false),
            Mishap::Fails(unlucky) => (unlucky == seq, false),
            Mishap::IsEmpty(unlucky) => (false, unlucky == seq),
            Mishap::Mixed(rate) => (failure_roll < rate, empty_roll < EMPTY_RATE),
        };
        let options = attempt.options.clone();
        if fails && options.tool.is_none() {
            return AttemptResult { answer: Err(Fault::new(FaultKind::Fatal, "rehearsed")), cost: Cost::default() };
        }
        let mut result = self.simulated.attempt(attempt, link).await;
        if (fails || is_empty)
            && let Ok(answer) = &mut result.answer
            && let Ok(mut value) = answer.decode::<Value>()
        {
            // A step that rejects stops a script loudly and by design, so the only failed step is a command's.
            if fails && let Some(code) = value.get_mut("exitCode") {
                *code = json!(1);
            }
            if is_empty {
                self.empty_lists(&mut value, options.schema.as_ref(), key).await;
            }
            *answer = Json::of(&value);
        }
        result
    }
}

impl Unlucky {
    /// Empties the lists that the schema lets be empty. A mixed round leaves some, so that it reaches those inside
    /// them.
    async fn empty_lists(&self, value: &mut Value, schema: Option<&Json>, dice: Hash) {
        let mut pointers = Vec::new();
        find_lists(value, String::new(), &mut pointers);
        for (pointer, roll) in pointers.iter().take(MOST_LISTS).zip(dice.0) {
            if matches!(self.mishap, Mishap::Mixed(_)) && roll < KEPT_LIST_RATE {
                continue;
            }
            let mut emptied = value.clone();
            let Some(list) = emptied.pointer_mut(pointer) else { continue };
            *list = json!([]);
            match schema {
                Some(schema) if self.schemas.check(schema, &emptied.to_string()).await.is_err() => {}
                _ => *value = emptied,
            }
        }
    }
}

/// Adds the JSON pointer of each list, before those of the lists inside it.
fn find_lists(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            pointers.push(pointer.clone());
            for (index, item) in items.iter().enumerate() {
                find_lists(item, format!("{pointer}/{index}"), pointers);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                find_lists(field, format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")), pointers);
            }
        }
        _ => {}
    }
}
