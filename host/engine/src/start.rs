//! Gets ready all that a run needs, and begins a new run's journal.

use std::sync::Arc;

use wfx_agents::{Agents, BackendChoice, Config};
use wfx_core::{Ending, Hash, Header, Input, Ledger, RunId, Setup, Turn};
use wfx_sandbox::Sealed;

use crate::guest::{Guest, current_versions};
use crate::library::Children;
use crate::lookup::{Lookup, Resumed};
use crate::outside::Observer;
use crate::policy::RunOptions;
use crate::run::{Destination, Prepared};
use crate::{Engine, Error, Executor, Request, Requester, Source};

/// The fuel of a run in memory. It is several times what a heavy script uses, and an endless loop soon spends it.
const FUEL_IN_MEMORY: u64 = 5_000_000_000;

/// All that a run is made from.
pub(crate) struct RunSpec {
    pub engine: Engine,
    pub agents: Arc<Agents>,
    pub executor: Arc<dyn Executor>,
    pub setup: Setup,
    pub input: Input,
    pub children: Children,
    /// What the operator is told before any call starts.
    pub notices: Vec<String>,
    /// This is `None` if the run's calls do not work on the workspace.
    pub observer: Option<Observer>,
    /// The pure calls of the runs that a resume goes on from.
    pub resumed: Resumed,
    /// Whether the calls that are in doubt when the run is opened run again without review.
    pub retry_interrupted: bool,
}

impl Engine {
    /// The agents of a new run that asks for nothing.
    pub fn default_agents(&self) -> Result<Agents, Error> {
        self.agents(&self.policy.resolve(&self.settings, &Request::default(), None, None)?)
    }

    pub(crate) fn agents(&self, options: &RunOptions) -> Result<Agents, Error> {
        let machine = Config {
            workspace: self.workspace.clone(),
            is_tenant: self.policy.is_for_tenant(),
            protected: self.protected.clone(),
            home: self.home.clone(),
            settings: self.settings.clone(),
            share: self.scheduler.share(),
            ..Config::default()
        };
        let mut config = options.agent_config(machine);
        // A run's model sways what `auto` stands for, and an assistant must not choose the back end in that way.
        if self.policy.requester == Requester::Assistant && matches!(config.backend, BackendChoice::Auto) {
            let operators = Config { model: self.policy.model.clone(), ..config.clone() };
            config.backend = Agents::new(operators)?.backend().clone();
        }
        Ok(self.scheduler.agents(config)?)
    }

    /// The ledger of a new run.
    pub(crate) fn begin(&self, id: RunId, input: &Input, setup: Setup, forked_from: Option<RunId>) -> Ledger {
        let versions = current_versions();
        let header = Header {
            format: versions.format,
            id,
            runtime: versions.runtime,
            engine: versions.engine,
            script: Hash::of(&input.script.source),
            file: input.script.file.clone(),
            imports: input.script.imports.clone(),
            args: input.args.clone(),
            budget: input.budget,
            dialect: input.dialect,
            limits: input.limits,
            forked_from,
        };
        Ledger::begin(header, setup, self.scheduler.now())
    }

    pub(crate) fn specify(&self, source: &Source, options: &RunOptions) -> Result<RunSpec, Error> {
        let agents = Arc::new(match self.agents(options) {
            Err(Error::Agents(wfx_agents::Error::NoBackend)) if source.only_calls_tools() => {
                self.agents(&RunOptions { backend: BackendChoice::NONE, ..options.clone() })?
            }
            agents => agents?,
        });
        if options.budget.is_some() && !agents.reports_usage() {
            let advice = agents.advice("cap the run with --max-calls in place of --budget");
            return Err(Error::Refused(format!(
                "this back end reports no token usage, so a budget could not be kept; {advice}"
            )));
        }
        if options.max_cost.is_some() || self.scheduler.needs_prices() {
            check_prices(&agents, options)?;
        }
        let mut setup = options.setup(&agents);
        if self.policy.is_for_tenant() {
            // A tenant's journal says nothing of the server's folders or commands.
            setup.backend.truncate(setup.backend.find(':').unwrap_or(setup.backend.len()));
            setup.description = setup.backend.clone();
        } else {
            setup.description = agents.describe();
            setup.workspace = Some(self.workspace.display().to_string());
            setup.settings = self.settings.named_file.as_ref().map(|path| path.display().to_string());
            setup.path = source.path.as_ref().map(|path| path.display().to_string());
        }
        Ok(RunSpec {
            observer: Observer::new(self, &agents, &setup, &self.import_paths(source)),
            resumed: Resumed::default(),
            retry_interrupted: false,
            engine: self.clone(),
            executor: self.executor.clone().unwrap_or_else(|| agents.clone()),
            agents,
            setup,
            input: options.input(source.script.clone(), self.args_of(source, options.args.clone())?, &self.settings),
            children: Children::default(),
            notices: Vec::new(),
        })
    }
}

impl RunSpec {
    /// Begins a run that takes nothing from another.
    pub async fn start(self) -> Result<Prepared, Error> {
        let engine = &self.engine;
        let sealed = Sealed::current();
        let boot = engine.boot(&sealed, &self.input);
        let booted = match engine.scheduler.first_turn_timeout() {
            Some(limit) => match tokio::time::timeout(limit, boot).await {
                Ok(Err(error)) if error.is_no_room() => None,
                booted => booted.ok(),
            },
            None => Some(boot.await),
        };
        let mut ledger = engine.begin(engine.store.next_id().await?, &self.input, self.setup.clone(), None);
        let guest = match booted.transpose()? {
            Some((guest, turn)) => {
                ledger.turn(loaded(turn)?);
                Some(guest)
            }
            // The run is accepted without its first turn, but only if its script can be loaded.
            None => match Box::pin(engine.check(&self.input.script)).await?.errors {
                errors if errors.is_empty() => None,
                errors => return Err(Error::Invalid(errors)),
            },
        };
        let destination = Destination::New(self.input.script.source.clone());
        Ok(self.prepared(ledger, guest, destination))
    }

    /// Holds the script to the fuel of a run in memory.
    pub fn lower_fuel(&mut self) {
        self.input.limits.run_fuel = self.input.limits.run_fuel.min(FUEL_IN_MEMORY);
    }

    /// Runs the first turn of a new run that will never be stored.
    pub async fn begin_in_memory(&self) -> Result<(Guest, Ledger), Error> {
        let (guest, first) = self.engine.boot(&Sealed::current(), &self.input).await?;
        let mut ledger = self.engine.begin(wfx_store::random_id(), &self.input, self.setup.clone(), None);
        ledger.turn(loaded(first)?);
        Ok((guest, ledger))
    }

    pub fn prepared(self, ledger: Ledger, guest: Option<Guest>, destination: Destination) -> Prepared {
        let lookup = Lookup::new(&self.engine, &self.agents, ledger.state(), self.resumed);
        let Self { engine, executor, children, notices, observer, retry_interrupted, .. } = self;
        Prepared {
            engine,
            ledger,
            guest,
            executor,
            children,
            destination,
            retry_interrupted,
            notices,
            lookup,
            observer,
        }
    }
}

/// A cap on cost cannot hold unless the run's models have a price.
fn check_prices(agents: &Agents, options: &RunOptions) -> Result<(), Error> {
    let Some(unpriced) = [None, options.fallback_model.as_deref()].into_iter().find(|model| !agents.has_price(*model))
    else {
        return Ok(());
    };
    let (problem, advice) = match unpriced.or(agents.model()) {
        Some(model) if agents.reports_usage() => {
            (format!("{model} has no price"), format!("set one under [prices.\"{model}\"] in the settings"))
        }
        _ => ("this back end reports no cost".into(), "cap the run with --max-calls".into()),
    };
    Err(Error::Refused(format!("{problem}, so a cap on cost could not be kept; {}", agents.advice(advice))))
}

/// A script that cannot be loaded makes no run.
pub(crate) fn loaded(first: Turn) -> Result<Turn, Error> {
    match first.ending {
        Some(Ending::Invalid(errors)) => Err(Error::Invalid(errors)),
        _ => Ok(first),
    }
}
