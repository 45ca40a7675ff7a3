//! What the operator chooses for a run, and where each choice comes from when they do not.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::mpsc;
use wfx_agents::{Agents, BackendChoice, Config};
use wfx_core::{Dialect, Entry, Grants, Json, Setup, State};

use crate::{Engine, Error, Source, graph};

const DEFAULT_CONCURRENCY: u32 = 3;
pub const DEFAULT_MAX_CALLS: u32 = 1000;

/// `None` takes a resumed run's own value, or else the settings', or else the default.
#[derive(Clone, Default)]
pub struct Choices {
    pub args: Option<Json>,
    pub budget: Option<u64>,
    pub dialect: Option<Dialect>,
    pub backend: Option<BackendChoice>,
    pub model: Option<String>,
    pub grants: Option<Grants>,
    /// More folders for every tool. They are absolute, as are the files below.
    pub add_dirs: Option<Vec<PathBuf>>,
    /// Files that define MCP servers.
    pub mcp_configs: Option<Vec<PathBuf>>,
    pub concurrency: Option<u32>,
    pub max_calls: Option<u32>,
    /// Run a JSON workflow without reusing its latest run.
    pub fresh: bool,
    /// Is sent each batch of records once it is durable. The first begins with the journal's first record.
    pub events: Option<mpsc::UnboundedSender<Vec<Entry>>>,
}

impl Engine {
    /// Fills the choices that were left open from a stored run, and gives the engine for the workspace to go on in.
    pub(crate) fn inherit(&self, old: &State, choices: &mut Choices) -> Result<Self, Error> {
        let (header, setup) = (&old.header, &old.setup);
        choices.budget = choices.budget.or(header.budget);
        choices.dialect = choices.dialect.or(Some(header.dialect));

        let signed = self.installation.is_own(old.opener)?;
        let recorded = setup.workspace.as_ref().map(PathBuf::from);
        let own = recorded.clone().filter(|recorded| signed && self.roaming && recorded.is_dir());
        let engine = Self { workspace: own.unwrap_or_else(|| self.workspace.clone()), ..self.clone() };
        if signed {
            choices.concurrency = choices.concurrency.or(Some(setup.concurrency));
            choices.max_calls = choices.max_calls.or(Some(setup.max_calls));
        }
        // A command or a grant was chosen for one folder. A copy of the run elsewhere must not take it along.
        let trusted = signed && recorded.is_none_or(|recorded| recorded == engine.workspace);
        if choices.backend.is_none() {
            let why = if signed { "was made in another folder" } else { "was not signed by your wfx" };
            let refused = || {
                Error::Refused(format!(
                    "run {} {why}, so its back end and grants are not reused; choose them with --agent and --allow",
                    old.id()
                ))
            };
            let backend = setup.backend.parse().ok().filter(|_| trusted || old.is_simulated());
            // A run that needed no agent may need one after an edit.
            choices.backend = Some(backend.ok_or_else(refused)?).filter(|backend: &BackendChoice| !backend.is("none"));
            if choices.backend.as_ref().is_some_and(BackendChoice::lacks_credentials) {
                return Err(Error::Refused(format!(
                    "the command of run {} holds a credential, which was not recorded; give it again with --agent, \
                     best with a $VARIABLE in the credential's place",
                    old.id()
                )));
            }
        }
        if trusted {
            choices.grants = choices.grants.take().or_else(|| Some(setup.grants.clone()));
            let paths = |recorded: &[String]| Some(recorded.iter().map(PathBuf::from).collect());
            choices.add_dirs = choices.add_dirs.take().or_else(|| paths(&setup.add_dirs));
            choices.mcp_configs = choices.mcp_configs.take().or_else(|| paths(&setup.mcp_configs));
            let same = |backend: &BackendChoice| {
                matches!(backend, BackendChoice::Auto) || backend.without_credentials() == setup.backend
            };
            if choices.backend.as_ref().is_some_and(same) {
                // A tenant may have lost the model since.
                let allowed = |model: &String| {
                    self.share.is_none() || self.settings.models.iter().flatten().any(|own| own == model)
                };
                choices.model = choices.model.take().or_else(|| setup.model.clone().filter(allowed));
            }
        }
        Ok(engine)
    }

    /// The back end for these choices, and the record of them.
    pub(crate) fn set_up(&self, source: &Source, choices: &Choices) -> Result<(Arc<Agents>, Setup), Error> {
        let agents = match self.agents(choices) {
            Err(Error::Agents(wfx_agents::Error::NoBackend)) if source.only_calls_tools() => {
                self.agents(&Choices { backend: Some(BackendChoice::NONE), ..choices.clone() })?
            }
            agents => agents?,
        };
        if choices.budget.is_some() && !agents.reports_usage() {
            let why =
                "this back end reports no token usage, so --budget could not be kept; cap the run with --max-calls";
            return Err(Error::Refused(why.into()));
        }
        let concurrency = match &source.graph {
            Some(graph) => graph::concurrency(choices.concurrency.or(graph.concurrency)).map_err(Error::Refused)?,
            None => choices.concurrency.or(self.settings.concurrency).unwrap_or(DEFAULT_CONCURRENCY),
        };
        if concurrency == 0 {
            return Err(Error::Refused("concurrency must be at least 1".into()));
        }
        // A tenant's journal says nothing of the server's folders or commands.
        let local = self.share.is_none();
        let quota = self.settings.max_calls.filter(|_| !local).unwrap_or(u32::MAX);
        let backend = agents.backend().without_credentials();
        let kind = backend.split(':').next().unwrap_or_default().to_owned();
        let shown = |paths: &Option<Vec<PathBuf>>| paths.iter().flatten().map(|it| it.display().to_string()).collect();
        let setup = Setup {
            description: if local { agents.describe() } else { kind.clone() },
            backend: if local { backend } else { kind },
            model: agents.model().map(Into::into),
            grants: choices.grants.clone().unwrap_or_default(),
            workspace: local.then(|| self.workspace.display().to_string()),
            add_dirs: shown(&choices.add_dirs),
            mcp_configs: shown(&choices.mcp_configs),
            path: source.path.as_ref().filter(|_| local).map(|path| path.display().to_string()),
            concurrency,
            max_calls: choices.max_calls.or(self.settings.max_calls).unwrap_or(DEFAULT_MAX_CALLS).min(quota),
        };
        Ok((agents, setup))
    }

    pub fn agents(&self, choices: &Choices) -> Result<Arc<Agents>, Error> {
        let make = || {
            Agents::new(Config {
                fallback_model: None,
                backend: choices.backend.clone().unwrap_or(BackendChoice::Auto),
                model: choices.model.clone(),
                grants: choices.grants.clone().unwrap_or_default(),
                workspace: self.workspace.clone(),
                add_dirs: choices.add_dirs.clone().unwrap_or_default(),
                mcp_configs: choices.mcp_configs.clone().unwrap_or_default(),
                is_tenant: self.share.is_some(),
                protected: self.protected.clone(),
                home: self.home.clone(),
                settings: self.settings.clone(),
            })
        };
        let agents = match &self.share {
            Some(share) => share.agents(&choices.model, make)?,
            None => make()?,
        };
        Ok(agents.into())
    }
}
