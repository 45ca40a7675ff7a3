//! Says what a request would cost, from a trial on simulated answers and from an earlier run of its workflow.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wfx_agents::Agents;
use wfx_core::{Call, Dollars, Options, RunId, State, Status};

use crate::graph::Graph;
use crate::run::fan_out::guess;
use crate::start::RunSpec;
use crate::trial::Trial;
use crate::{Engine, Error, Request};

/// The range reaches this factor below and above the likely cost, which keeps a measured one within threefold.
const MEASURED_SPREAD: f64 = 1.7;
const GUESSED_SPREAD: f64 = 5.0;
/// How many of the newest runs are searched for an earlier one of the workflow.
const RUNS_SEARCHED: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Estimate {
    /// The calls of agents that would run.
    pub calls: u32,
    /// The calls of agents that would be reused.
    pub reused: u32,
    /// The models that gave those answers.
    pub reused_models: BTreeSet<String>,
    /// The run that it would go on from.
    pub reused_run: Option<RunId>,
    pub phases: Vec<PhaseEstimate>,
    /// This is `None` if a model has no price.
    pub cost: Option<Range>,
    /// The run whose calls the prices rest on.
    pub earlier_run: Option<RunId>,
    /// What the figures rest on, in sentences.
    pub basis: Vec<String>,
    /// What the run would say before any call starts.
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PhaseEstimate {
    pub title: Option<String>,
    pub calls: u32,
    pub cost: Option<Range>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Range {
    pub low: Dollars,
    pub high: Dollars,
}

impl Engine {
    pub(crate) async fn estimate_of(&self, request: &Request) -> Result<Estimate, Error> {
        let (trial, agents, notices) = self.trial(request).await?;
        let earlier = match &request.resume {
            Some(id) => Some(self.journal(id).await?.state).filter(|run| !answered(run, &agents).is_empty()),
            None => None,
        };
        let earlier = match earlier {
            Some(run) => Some(run),
            None => self.latest_completed(&trial.meta.name, &agents).await?,
        };
        let is_reused = |call: &&Call| call.verdict().is_some() && call.attempts.iter().all(|it| it.is_reused);
        let (reused, live): (Vec<_>, Vec<_>) = paid(&trial, &agents).into_iter().partition(is_reused);
        let mut basis = vec!["The calls are counted in a rehearsal on simulated answers.".to_owned()];
        if trial.status() != Status::Completed {
            basis.push(format!("The rehearsal was {} and not completed, so there may be more.", trial.status()));
        }

        // Real answers fan out more or less than simulated ones. The earlier run, and a rehearsal on its args, say
        // how much. A trial that reuses has had real answers already.
        let mut control = None;
        if let Some(earlier) = &earlier
            && request.resume.is_none()
            && reused.is_empty()
        {
            let same = Request { args: earlier.header.args.clone(), fresh: true, ..request.clone() };
            control = self.trial(&same).await.ok().map(|(state, ..)| state);
        }
        let measured = earlier.as_ref().map(|run| answered(run, &agents)).unwrap_or_default();
        let rehearsed = control.as_ref().map(|run| paid(run, &agents));
        let unseen = if rehearsed.is_some() { measured.as_slice() } else { &[] };
        let mut phases = Vec::<PhaseEstimate>::new();
        for call in live.iter().chain(unseen) {
            let title = &call.issued.phase;
            if phases.iter().all(|phase| phase.title != *title) {
                let sample = Sample { measured: &measured, run: earlier.as_ref(), rehearsed: rehearsed.as_deref() };
                phases.push(sample.estimate(title, &in_phase(&live, title), &agents));
            }
        }
        phases.retain(|phase| phase.calls > 0);
        basis.push(match &earlier {
            Some(run) => format!("Their cost rests on the {} answered calls of run {}.", measured.len(), run.id()),
            None => "No earlier run of this workflow is here, so their cost is a guess from their prompts.".into(),
        });
        if rehearsed.is_some() {
            basis.push("The counts are corrected by how that run differed from a rehearsal on its args.".into());
        }
        Ok(Estimate {
            calls: phases.iter().map(|phase| phase.calls).sum(),
            reused: reused.len() as u32,
            reused_models: reused.iter().filter_map(|call| call.model()).map(Into::into).collect(),
            reused_run: trial.header.forked_from.clone(),
            cost: phases.iter().try_fold(Range::default(), |sum, phase| Some(sum.plus(phase.cost?))),
            phases,
            earlier_run: earlier.map(|run| run.id().clone()),
            basis,
            notices,
        })
    }

    /// The run that the request would make if every new answer were simulated, its real agents and its notices.
    async fn trial(&self, request: &Request) -> Result<(State, Arc<Agents>, Vec<String>), Error> {
        let adjust = |spec: &mut RunSpec| {
            spec.setup.max_cost = None;
            spec.lower_fuel();
        };
        let (spec, guest, ledger) = match self.reused_run(request).await? {
            Some(id) => {
                let (spec, walked) = self.walk_for_trial(request, &id, adjust).await?;
                (spec, walked.guest, walked.ledger)
            }
            None => {
                let mut spec = self.specify_start(request).await?.0;
                adjust(&mut spec);
                let (guest, ledger) = spec.begin_in_memory().await?;
                (spec, guest, ledger)
            }
        };
        let agents = spec.agents.clone();
        let notices = spec.notices.clone();
        let trial = Trial { passes_holds: true };
        Ok((Box::pin(trial.run(spec, ledger, guest)).await?, agents, notices))
    }

    /// The run that the request goes on from. A JSON workflow goes on from its latest run unless it is told not to.
    async fn reused_run(&self, request: &Request) -> Result<Option<RunId>, Error> {
        if request.resume.is_some() || request.fresh || self.policy.is_for_tenant() {
            return Ok(request.resume.clone());
        }
        match self.specify_start(request).await? {
            (spec, Some(graph)) => self.latest_of_graph(&graph, &spec.setup).await,
            (_, None) => Ok(None),
        }
    }

    async fn specify_start(&self, request: &Request) -> Result<(RunSpec, Option<Graph>), Error> {
        let source = self.required_source(request).await?;
        let options = self.options_for(request, &source, None).await?;
        Ok((self.specify(&source, &options)?, source.graph))
    }

    /// The newest run of the workflow that reached its end on a real model.
    async fn latest_completed(&self, name: &str, agents: &Agents) -> Result<Option<State>, Error> {
        for id in self.store.ids("", None, RUNS_SEARCHED).await? {
            if let Ok(Some(run)) = self.store.summary(&id).await
                && run.name == name
                && !run.simulated
                && matches!(run.status, Status::Completed | Status::Degraded)
                && let Ok(journal) = self.journal(&id).await
                && !answered(&journal.state, agents).is_empty()
            {
                return Ok(Some(journal.state));
            }
        }
        Ok(None)
    }
}

/// What is known from the earlier run.
struct Sample<'a> {
    run: Option<&'a State>,
    measured: &'a [&'a Call],
    /// The calls of a rehearsal on its args.
    rehearsed: Option<&'a [&'a Call]>,
}

impl Sample<'_> {
    fn estimate(&self, title: &Option<String>, live: &[&Call], agents: &Agents) -> PhaseEstimate {
        let measured = in_phase(self.measured, title);
        let calls = match self.rehearsed.map(|rehearsed| in_phase(rehearsed, title).len()) {
            Some(0) => live.len().max(measured.len()),
            Some(rehearsed) if !measured.is_empty() => (live.len() * measured.len()).div_ceil(rehearsed),
            _ => live.len(),
        };
        // A phase that the earlier run did not reach is judged by that run's other calls.
        let alike = if measured.is_empty() { self.measured } else { &measured };
        let (each, spread) = if alike.is_empty() {
            (mean(live.iter().map(|call| guess(call, agents))), GUESSED_SPREAD)
        } else {
            (mean(alike.iter().map(|call| self.cost_now(call, agents))), MEASURED_SPREAD)
        };
        let cost = each.map(|each| Range::around(each * calls as f64, spread));
        PhaseEstimate { title: title.clone(), calls: calls as u32, cost }
    }

    /// What a call of the earlier run would cost on the model that it would have now.
    fn cost_now(&self, call: &Call, agents: &Agents) -> Option<u64> {
        let is_same_model = self.run.is_some_and(|run| run.setup.model.as_deref() == agents.model());
        match call.usage().cost() {
            Some(cost) if is_same_model => Some(cost),
            _ => agents.price(Options::of(&call.issued).ok()?.model.as_deref(), call.usage()),
        }
    }
}

impl Range {
    fn around(nanodollars: f64, spread: f64) -> Self {
        let [low, high] = [nanodollars / spread, nanodollars * spread].map(|end| Dollars::from_nanodollars(end as u64));
        Self { low, high }
    }

    fn plus(self, other: Self) -> Self {
        let sum = |a: Dollars, b: Dollars| Dollars::from_nanodollars(a.nanodollars.saturating_add(b.nanodollars));
        Self { low: sum(self.low, other.low), high: sum(self.high, other.high) }
    }
}

/// The calls that a model answers, as opposed to steps, a person's calls and rejected ones.
fn paid<'a>(run: &'a State, agents: &Agents) -> Vec<&'a Call> {
    let is_for_a_model = |options| agents.terms(&options).is_ok_and(|terms| !terms.human);
    run.calls.iter().filter(|call| !call.is_tool() && Options::of(&call.issued).is_ok_and(is_for_a_model)).collect()
}

/// The paid calls that have an answer from a real model, and say what it used.
fn answered<'a>(run: &'a State, agents: &Agents) -> Vec<&'a Call> {
    let mut calls = paid(run, agents);
    calls.retain(|call| !run.is_simulated() && call.answer().is_some() && call.usage().output_tokens > 0);
    calls
}

fn in_phase<'a>(calls: &[&'a Call], title: &Option<String>) -> Vec<&'a Call> {
    calls.iter().copied().filter(|call| call.issued.phase == *title).collect()
}

/// There is none if any of the costs is unknown.
fn mean(costs: impl ExactSizeIterator<Item = Option<u64>>) -> Option<f64> {
    let count = costs.len().max(1) as f64;
    Some(costs.map(|cost| Some(cost? as f64)).sum::<Option<f64>>()? / count)
}
