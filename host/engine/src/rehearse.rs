//! Tries a workflow on simulated answers, in memory: nothing is stored, no agent runs and no timer is waited for.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use serde::Serialize;
use wfx_agents::{Agents, BackendChoice, Link};
use wfx_core::{Attempt, AttemptResult, Grants, Meta, Missing, Options, Reason, Record, State, Terms};

use crate::policy::{OldRun, RunOptions};
use crate::run::{Destination, Run};
use crate::start::RunSpec;
use crate::subscription::{self, Publisher};
use crate::{Details, Engine, Error, Event, Executor, Request, Source};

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

/// Simulated agents that pretend to have every grant, so that a rehearsal gets past what a real run would wait for.
struct AllGranted(Arc<Agents>);

#[async_trait]
impl Executor for AllGranted {
    fn terms(&self, options: &Options) -> Result<Terms, String> {
        Ok(Terms { missing: Missing::default(), ..self.0.terms(options)? })
    }

    async fn attempt(&self, attempt: Attempt, link: Link) -> AttemptResult {
        self.0.attempt(attempt, link).await
    }
}

impl Engine {
    /// Tries the request's workflow with the options that it would run with. If the request is a resume, those include
    /// the old run's, but nothing is reused.
    pub async fn rehearse(&self, request: &Request) -> Result<Rehearsal, Error> {
        let source = self.required_source(request).await?;
        let old = match &request.resume {
            Some(id) => Some(self.journal(id).await?.state),
            None => None,
        };
        // No agent runs, so it does no harm to take a stranger's grants.
        let old = old.as_ref().map(|state| OldRun { state, is_own: true, is_in_its_workspace: true });
        let options = self.options_for(request, &source, old).await?;
        let spec = self.specify_rehearsal(&source, options)?;
        let agents = spec.agents.clone();
        let (publisher, pushed) = subscription::channel();
        let run = self.run_in_memory(spec, Some(publisher)).await?;
        let id = run.state().id().clone();
        let mut rehearsal = Rehearsal::of(run.state(), &agents);
        drop(run);

        let mut warnings = Vec::new();
        let mut events = pushed.into_stream(self.clone(), id);
        while let Some(Event::Records(records)) = events.try_next().await? {
            for entry in records.entries {
                if let Record::Warning(warning) = entry.record {
                    warnings.push(warning);
                }
            }
        }
        rehearsal.warnings = briefly(warnings.into_iter());
        Ok(rehearsal)
    }

    pub(crate) fn specify_rehearsal(&self, source: &Source, options: RunOptions) -> Result<RunSpec, Error> {
        let options = RunOptions { backend: BackendChoice::SIMULATE, incremental: false, ..options };
        let mut spec = self.specify(source, &options)?;
        spec.executor = Arc::new(AllGranted(spec.agents.clone()));
        spec.lower_fuel();
        Ok(spec)
    }

    /// Takes a new run to its end, and stores nothing.
    pub(crate) async fn run_in_memory(&self, spec: RunSpec, publisher: Option<Publisher>) -> Result<Box<Run>, Error> {
        let (guest, ledger) = spec.begin_in_memory().await?;
        let mut run = Run::open(spec.prepared(ledger, Some(guest), Destination::Nowhere), publisher).await?;
        run.run_to_end().await?;
        Ok(run)
    }
}

impl Rehearsal {
    fn of(state: &State, agents: &Agents) -> Self {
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
            warnings: Vec::new(),
        }
    }
}

/// The first few problems, each cut short, since a model may have to read them.
fn briefly(problems: impl Iterator<Item = impl ToString>) -> Vec<String> {
    problems.take(MOST_PROBLEMS).map(|problem| format!("{:.2000}", problem.to_string())).collect()
}
