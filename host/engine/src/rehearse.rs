//! Tries a workflow on simulated answers, in memory: nothing is stored, no agent runs and no timer is waited for.

use std::collections::{BTreeSet, VecDeque};

use serde::Serialize;
use tokio::sync::mpsc;
use wfx_agents::{Agents, BackendChoice, Link};
use wfx_core::{Grants, Issued, Machine, Meta, Missing, Options, Reason, Record, State, Step, Terms};
use wfx_sandbox::Sealed;

use crate::library::Children;
use crate::start::{begin, loaded};
use crate::{Choices, Details, Engine, Error, Source};

/// Several times what a heavy script uses, and soon spent by an endless loop.
const FUEL: u64 = 5_000_000_000;
/// One mistake in a fan-out repeats in every slot.
const MOST_PROBLEMS: usize = 5;

/// What a workflow did on one set of made-up answers. Real answers can take it down other branches.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Rehearsal {
    pub meta: Meta,
    pub calls: u32,
    /// Declared phases first. `None` gathers the calls that have no phase.
    pub phases: Vec<PhaseCalls>,
    /// Grants that its calls ask for by name and that were not chosen.
    pub needs: Grants,
    /// Why it does not load, or did not reach its end.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PhaseCalls {
    pub title: Option<String>,
    pub calls: u32,
}

impl Engine {
    pub async fn rehearse(&self, source: Source, choices: &Choices) -> Result<Rehearsal, Error> {
        let choices = Choices { backend: Some(BackendChoice::SIMULATE), ..choices.clone() };
        let (agents, setup) = self.set_up(&source, &choices)?;
        let mut input = self.input(source, &choices)?;
        input.limits.run_fuel = input.limits.run_fuel.min(FUEL);
        let (mut guest, first) = self.boot(&Sealed::current(), &input).await?;
        let mut ledger = begin(&input, setup, None);
        ledger.turn(loaded(first)?);

        let mut machine = Machine::new(ledger, false);
        let granted = |_: &Issued, options: &Options| {
            agents.terms(options).map(|terms| Terms { missing: Missing::default(), ..terms })
        };
        let link = Link { stop: Default::default(), notes: mpsc::unbounded_channel().0, meter: Default::default() };
        let (mut attempts, mut timers, mut clock) = (VecDeque::new(), BTreeSet::new(), 0);
        let mut children = Children::default();
        loop {
            let outcome = match machine.step(&granted, || true) {
                Step::Deliver(outcome) => outcome,
                Step::Load { id, child } => machine.ledger.child_loaded(id, children.load(self, child).await),
                Step::Start(attempt) => {
                    attempts.push_back(attempt);
                    continue;
                }
                Step::Arm(timer) => {
                    timers.insert((clock + timer.ms, timer.id));
                    continue;
                }
                // Answers take no time, and the clock jumps to the next timer once there are none to give.
                Step::Wait | Step::Drain if let Some(attempt) = attempts.pop_front() => {
                    machine.report(attempt.call.seq, agents.attempt(attempt, link.clone()).await);
                    continue;
                }
                Step::Wait if let Some((due, id)) = timers.pop_first() => {
                    clock = due;
                    machine.timer_due(id);
                    continue;
                }
                _ => break,
            };
            machine.ledger.turn(self.turn(&mut guest, &outcome).await?);
        }

        let warnings = machine.ledger.take_batch().into_iter().filter_map(|entry| match entry.record {
            Record::Warning(warning) => Some(warning),
            _ => None,
        });
        Ok(Rehearsal::of(machine.ledger.state(), &agents, briefly(warnings)))
    }
}

impl Rehearsal {
    fn of(state: &State, agents: &Agents, warnings: Vec<String>) -> Self {
        let thrown = state.ended.iter().filter_map(|ended| ended.error.as_ref());
        let slots = state.failed_slots.iter().map(|cause| &**cause);
        let mut errors = briefly(thrown.chain(slots));
        if state.paused.as_ref().is_some_and(|paused| paused.reason == Reason::CallCap) {
            let cap = state.setup.max_calls;
            errors.push(format!("it needs more than the cap of {cap} calls; bound every loop, and fan out less"));
        }
        let options = state.calls.iter().flat_map(|call| Options::of(&call.issued));
        let phases = Details::of(state, state.summary()).by_phase.into_iter();
        Self {
            meta: Meta::clone(&state.meta),
            calls: state.calls.len() as u32,
            phases: phases.map(|phase| PhaseCalls { title: phase.name, calls: phase.calls.total }).collect(),
            needs: options.flat_map(|options| agents.lacking(&options)).collect(),
            errors,
            warnings,
        }
    }
}

/// As much of them as a model should have to read.
fn briefly(problems: impl Iterator<Item = impl ToString>) -> Vec<String> {
    problems.take(MOST_PROBLEMS).map(|problem| format!("{:.2000}", problem.to_string())).collect()
}
