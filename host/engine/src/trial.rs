//! Carries a run on in memory, with its real look-ups and with made-up answers. Previews and estimates rest on that.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use wfx_agents::{Agents, BackendChoice, Link};
use wfx_core::{Attempt, AttemptResult, Cost, Fault, FaultKind, Ledger, Missing, Options, State, Terms};
use wfx_share::Share;

use crate::guest::Guest;
use crate::policy::RunOptions;
use crate::run::{Destination, Run};
use crate::start::RunSpec;
use crate::{Error, Executor, Permit, Policy, Request, Scheduler};

/// A script that loops until a real answer says otherwise never ends in a trial, which then stops where it has got to.
const MOST_ATTEMPTS: usize = 20_000;
const LONGEST_TRIAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) struct Trial {
    /// Whether to go on where the run would wait for a grant or a person.
    pub passes_holds: bool,
}

/// Simulated answers under the real back end's terms, so that a trial reuses just what the real run would.
struct StandIn {
    real: Arc<dyn Executor>,
    simulated: Agents,
    passes_holds: bool,
    attempts: AtomicUsize,
}

/// Shares the cores and the memory as the real scheduler does. A trial takes no slot, is charged nothing and is never
/// evicted, and its agents are its own, because a server would hand it a tenant's real ones.
struct TrialScheduler(Arc<dyn Scheduler>);

#[async_trait]
impl Executor for StandIn {
    fn terms(&self, options: &Options) -> Result<Terms, String> {
        let terms = self.real.terms(options)?;
        Ok(if self.passes_holds { Terms { missing: Missing::default(), human: false, ..terms } } else { terms })
    }

    async fn attempt(&self, attempt: Attempt, link: Link) -> AttemptResult {
        if self.attempts.fetch_add(1, Ordering::Relaxed) >= MOST_ATTEMPTS {
            let fault = Fault::new(FaultKind::Unavailable, "the trial has made all the calls that it may");
            return AttemptResult { answer: Err(fault), cost: Cost::default() };
        }
        self.simulated.attempt(attempt, link).await
    }
}

#[async_trait]
impl Scheduler for TrialScheduler {
    fn now(&self) -> u64 {
        self.0.now()
    }

    fn share(&self) -> Share {
        self.0.share()
    }

    async fn tool_slot(&self) -> Permit {
        self.0.tool_slot().await
    }

    async fn check(&self) -> Permit {
        self.0.check().await
    }

    async fn core(&self) -> Permit {
        self.0.core().await
    }
}

impl Trial {
    /// The state in which the run would come to rest. Nothing is stored, and no agent runs.
    pub async fn run(self, mut spec: RunSpec, ledger: Ledger, guest: Guest) -> Result<State, Error> {
        let engine = &mut spec.engine;
        engine.scheduler = Arc::new(TrialScheduler(engine.scheduler.clone()));
        engine.policy = Policy { ask_over: None, ..Policy::clone(&engine.policy) }.into();
        let options = engine.policy.resolve(&engine.settings, &Request::default(), None, None)?;
        let simulated = engine.agents(&RunOptions { backend: BackendChoice::SIMULATE, ..options })?;
        let real = spec.executor.clone();
        spec.executor = Arc::new(StandIn { real, simulated, passes_holds: self.passes_holds, attempts: 0.into() });
        spec.observer = None;

        let mut run = Run::open(spec.prepared(ledger, Some(guest), Destination::Nowhere), None).await?;
        match tokio::time::timeout(LONGEST_TRIAL, run.run_to_end()).await {
            // A stored run would be replayed into a larger sandbox. A trial has no journal for that, and ends there.
            Ok(Ok(()) | Err(Error::Sandbox(wfx_sandbox::Error::Outgrown(_)))) | Err(_) => Ok(run.state().clone()),
            Ok(Err(error)) => Err(error),
        }
    }
}
