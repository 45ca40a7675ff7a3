//! What the operator allows, and the one place where that, a request and a resumed run decide a run's options.
//!
//! A value comes from the request, or else from the run that is resumed, the policy, the settings or the default.

use std::fmt::Display;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use wfx_agents::{Agents, BackendChoice, Config, Settings};
use wfx_core::{Dialect, Dollars, Grants, Input, Json, Script, Setup, Signer, State};

use crate::graph::{self, Graph};
use crate::{Error, Request};

const DEFAULT_MAX_CALLS: u32 = 1000;
/// An assistant gets no more than this unless the operator says so, since each call may be a large process.
const MOST_AT_ONCE_FOR_ASSISTANTS: u32 = 16;
/// Each is looked for among all the calls of the run.
const MOST_REDONE: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    pub requester: Requester,
    pub reach: Reach,
    /// The model of a run whose request names none.
    pub model: Option<String>,
    /// The fallback model of a run that has none of its own.
    pub fallback_model: Option<String>,
    /// Whether every run sleeps through a quota, asked or not.
    pub waits_for_quota: bool,
    /// Suspends a run before a fan-out that is likely to cost more, for a front end that can ask the user.
    pub ask_over: Option<Dollars>,
    pub caps: Caps,
    /// The files that wfx's own output goes to, or that its args come from. A change to one is no outside change.
    pub own_files: Vec<PathBuf>,
    /// The keys besides the user's own whose runs an incremental run may take answers from.
    pub trusted: Vec<Signer>,
}

/// Who makes the requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Requester {
    /// The operator, on the command line. A resumed run fills in the reach that they leave open.
    #[default]
    Operator,
    /// The operator, in a browser. The reach is for new runs, and a resumed run keeps its own.
    Panel,
    /// A model. Every run has exactly the policy's reach, and a value over a cap is lowered to it.
    Assistant,
    /// A stranger. Every run has exactly the policy's reach, and its journal says nothing of the machine.
    Tenant,
}

/// What carries out calls, and what it may touch. No request can change this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reach {
    #[serde(serialize_with = "by_name")]
    pub backend: Option<BackendChoice>,
    pub grants: Option<Grants>,
    /// More folders for every tool, as absolute paths.
    pub add_dirs: Option<Vec<PathBuf>>,
    /// Files that define MCP servers, as absolute paths.
    pub mcp_configs: Option<Vec<PathBuf>>,
}

/// The most that a request may ask for, and what a new run has if it asks for nothing.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Caps {
    pub concurrency: Option<u32>,
    pub max_calls: Option<u32>,
    pub budget: Option<u64>,
    pub max_cost: Option<Dollars>,
}

/// A run that is being resumed, and how far it can be trusted.
#[derive(Clone, Copy)]
pub(crate) struct OldRun<'a> {
    pub state: &'a State,
    /// Whether this user's key signed its latest opening.
    pub is_own: bool,
    /// Whether it goes on in the workspace that it ran in.
    pub is_in_its_workspace: bool,
}

/// A run's options, with nothing left open.
#[derive(Clone)]
pub(crate) struct RunOptions {
    pub backend: BackendChoice,
    pub model: Option<String>,
    pub grants: Grants,
    pub add_dirs: Vec<PathBuf>,
    pub mcp_configs: Vec<PathBuf>,
    pub args: Option<Json>,
    pub dialect: Dialect,
    /// This is `None` if the back end decides, up to `most_at_once`.
    pub concurrency: Option<u32>,
    pub most_at_once: Option<u32>,
    pub max_cost: Option<Dollars>,
    pub fallback_model: Option<String>,
    pub waits: bool,
    pub max_calls: u32,
    pub follows_quota: bool,
    pub budget: Option<u64>,
    pub fresh: bool,
    pub incremental: bool,
    /// A sentence for each value that was lowered to its cap.
    pub notes: Vec<String>,
}

fn by_name<S: serde::Serializer>(backend: &Option<BackendChoice>, serializer: S) -> Result<S::Ok, S::Error> {
    backend.as_ref().map(ToString::to_string).serialize(serializer)
}

impl Policy {
    pub fn is_for_tenant(&self) -> bool {
        self.requester == Requester::Tenant
    }

    /// The caps that hold. An assistant has some even where the operator gave none.
    pub fn caps(&self, settings: &Settings) -> Caps {
        let mut caps = self.caps;
        if self.requester == Requester::Assistant {
            caps.concurrency = caps.concurrency.or(settings.concurrency);
            if !self.reach.backend.as_ref().is_some_and(|backend| backend.is("simulate")) {
                caps.concurrency.get_or_insert(MOST_AT_ONCE_FOR_ASSISTANTS);
            }
            caps.max_calls = Some(caps.max_calls.or(settings.max_calls).unwrap_or(DEFAULT_MAX_CALLS));
        }
        caps
    }

    /// The models that a request may name, or `None` if it may name any.
    pub fn models(&self, settings: &Settings) -> Option<Vec<String>> {
        let mut models = match self.requester {
            Requester::Operator | Requester::Panel => return None,
            Requester::Assistant => settings.models.clone()?,
            Requester::Tenant => settings.models.clone().unwrap_or_default(),
        };
        if let Some(model) = &self.model
            && !models.contains(model)
        {
            models.push(model.clone());
        }
        Some(models)
    }

    /// `graph` is the workflow, if that is a JSON one.
    pub(crate) fn resolve(
        &self,
        settings: &Settings,
        request: &Request,
        graph: Option<&Graph>,
        old: Option<OldRun>,
    ) -> Result<RunOptions, Error> {
        check_fields(request)?;
        let reach = self.reach_for(old)?;
        let backend = reach.backend.unwrap_or_default();
        let old_header = old.map(|old| &old.state.header);
        let own_setup = old.filter(|old| old.is_own).map(|old| &old.state.setup);

        let caps = self.caps(settings);
        let mut notes = Vec::new();
        let inherited = own_setup.filter(|setup| !setup.adaptive).map(|setup| setup.concurrency);
        let inherited = inherited.or(graph.and_then(|graph| graph.concurrency));
        let concurrency = self.within("calls at once", request.concurrency, inherited, caps.concurrency, &mut notes)?;
        let concurrency = match (concurrency.or(self.caps.concurrency), graph) {
            (Some(0), _) => return Err(Error::Refused("concurrency must be at least 1".into())),
            (_, Some(_)) => Some(graph::concurrency(concurrency).map_err(Error::Refused)?),
            (chosen, None) => chosen.or(settings.concurrency),
        };
        // An assistant cannot ask for more calls, so its runs always have as many as the operator now allows.
        let inherited = match self.requester {
            Requester::Assistant => None,
            _ => own_setup.filter(|setup| !setup.follows_quota).map(|setup| setup.max_calls),
        };
        let max_calls = self.within("calls", request.max_calls, inherited, caps.max_calls, &mut notes)?;
        let inherited = old_header.and_then(|header| header.budget);
        let budget = self.within("output tokens", request.budget, inherited, caps.budget, &mut notes)?;
        let inherited = old.and_then(|old| old.state.setup.max_cost);
        let max_cost = self.within("to spend", request.max_cost, inherited, caps.max_cost, &mut notes)?;
        let was_waiting = request.is_takeover && own_setup.is_some_and(|setup| setup.waits);

        // The args of a JSON workflow's run are its graph, which are of no use to another workflow.
        let old_args = match old_header {
            Some(header) if graph.is_none() && Graph::of(header).is_none() => header.args.clone(),
            _ => None,
        };
        let dialect = request.dialect.or(old_header.map(|header| header.dialect));
        Ok(RunOptions {
            model: self.model_for(settings, request, &backend, old)?,
            fallback_model: self.fallback_for(settings, request, &backend, old)?,
            waits: request.wait_for_quota || self.waits_for_quota || was_waiting,
            max_cost: max_cost.or(caps.max_cost),
            most_at_once: caps.concurrency,
            backend,
            grants: reach.grants.unwrap_or_default(),
            add_dirs: reach.add_dirs.unwrap_or_default(),
            mcp_configs: reach.mcp_configs.unwrap_or_default(),
            args: args_after(request, old_args),
            dialect: if graph.is_some() { Dialect::Claude } else { dialect.unwrap_or_default() },
            concurrency,
            max_calls: max_calls.or(caps.max_calls).or(settings.max_calls).unwrap_or(DEFAULT_MAX_CALLS),
            follows_quota: max_calls.is_none() && self.is_for_tenant(),
            budget: budget.or(caps.budget),
            // A tenant can have millions of runs, which are not searched for the latest of a JSON workflow.
            fresh: request.fresh || self.is_for_tenant(),
            incremental: match own_setup {
                _ if request.fresh || !request.redo.is_empty() => false,
                Some(setup) => request.incremental || setup.incremental,
                None => request.incremental || settings.incremental,
            },
            notes,
        })
    }

    fn reach_for(&self, old: Option<OldRun>) -> Result<Reach, Error> {
        match (self.requester, old) {
            (Requester::Operator, Some(old)) => self.reach.clone().or_that_of(old),
            (Requester::Panel, Some(old)) => Reach::default().or_that_of(old),
            _ => Ok(self.reach.clone()),
        }
    }

    fn model_for(
        &self,
        settings: &Settings,
        request: &Request,
        backend: &BackendChoice,
        old: Option<OldRun>,
    ) -> Result<Option<String>, Error> {
        let inherited = old.and_then(|old| old.setup_on(backend)?.model.as_ref());
        if let Some(model) = self.allowed_model(settings, request.model.as_ref(), inherited)? {
            return Ok(Some(model));
        }
        if old.is_some() && self.requester == Requester::Panel {
            return Ok(None);
        }
        Ok(self.model.clone())
    }

    fn fallback_for(
        &self,
        settings: &Settings,
        request: &Request,
        backend: &BackendChoice,
        old: Option<OldRun>,
    ) -> Result<Option<String>, Error> {
        let inherited = old.and_then(|old| old.setup_on(backend)?.fallback_model.as_ref());
        let model = self.allowed_model(settings, request.fallback_model.as_ref(), inherited)?;
        Ok(model.or_else(|| self.fallback_model.clone()))
    }

    /// The model that was asked for, which must be allowed, or else the inherited one if it still is.
    fn allowed_model(
        &self,
        settings: &Settings,
        asked: Option<&String>,
        inherited: Option<&String>,
    ) -> Result<Option<String>, Error> {
        let model = asked.or(inherited);
        match (model, self.models(settings)) {
            (Some(model), Some(allowed)) if !allowed.contains(model) => match asked {
                Some(_) => Err(Error::Forbidden(format!(
                    "that is not one of your models; the operator allows only these models: {}",
                    allowed.join(", ")
                ))),
                None => Ok(None),
            },
            _ => Ok(model.cloned()),
        }
    }

    /// The value that was asked for, or else the inherited one, held to the cap.
    fn within<N: Ord + Copy + Display>(
        &self,
        unit: &str,
        asked: Option<N>,
        inherited: Option<N>,
        cap: Option<N>,
        notes: &mut Vec<String>,
    ) -> Result<Option<N>, Error> {
        let (Some(value), Some(cap)) = (asked.or(inherited), cap) else { return Ok(asked.or(inherited)) };
        match self.requester {
            _ if value <= cap => Ok(Some(value)),
            Requester::Panel | Requester::Tenant if asked.is_some() => {
                Err(Error::Forbidden(format!("your runs may have at most {cap} {unit}")))
            }
            // The operator chose this themselves, when they began the run.
            Requester::Panel => Ok(Some(value)),
            _ => {
                notes.push(format!("The run has {cap} {unit} and not {value}: that is this server's cap."));
                Ok(Some(cap))
            }
        }
    }
}

fn args_after(request: &Request, old_args: Option<Json>) -> Option<Json> {
    let fields_of = |args: &Option<Json>| args.as_ref()?.decode::<IndexMap<String, Json>>().ok();
    if request.keep_other_args
        && let (Some(mut fields), Some(changed)) = (fields_of(&old_args), fields_of(&request.args))
    {
        fields.extend(changed);
        return Some(Json::of(&fields));
    }
    request.args.clone().or(old_args)
}

fn check_fields(request: &Request) -> Result<(), Error> {
    let has_resume_fields = !request.redo.is_empty() || request.keep_failures || request.retry_interrupted;
    if request.resume.is_none() && has_resume_fields {
        return Err(Error::Malformed("`redo`, `keep_failures` and `retry_interrupted` are for a resume".into()));
    }
    if request.resume.is_none() && request.undo {
        return Err(Error::Malformed("`undo` is for a resume".into()));
    }
    if request.max_cost == Some(Dollars::default()) {
        return Err(Error::Malformed("a cap on cost must be more than 0".into()));
    }
    if request.refresh && request.keep_stale {
        return Err(Error::Malformed("give only one of `refresh` and `keep_stale`".into()));
    }
    if request.redo.len() > MOST_REDONE {
        return Err(Error::Malformed(format!("`redo` names at most {MOST_REDONE} calls")));
    }
    Ok(())
}

impl<'a> OldRun<'a> {
    /// Its setup, if the models in that still apply on `backend`.
    fn setup_on(&self, backend: &BackendChoice) -> Option<&'a Setup> {
        let setup = &*self.state.setup;
        let is_same_backend = matches!(backend, BackendChoice::Auto) || backend.without_credentials() == setup.backend;
        (self.is_trusted() && is_same_backend).then_some(setup)
    }

    /// A command or a grant was chosen by one user for one folder. A copy of the run must not take it elsewhere.
    fn is_trusted(&self) -> bool {
        self.is_own && self.is_in_its_workspace
    }

    /// The back end to go on with. `None` leaves it open, since a run that found none may need one after an edit.
    fn backend(&self) -> Result<Option<BackendChoice>, Error> {
        let id = self.state.id();
        let backend = match self.state.setup.backend.parse::<BackendChoice>() {
            Ok(backend) if self.is_trusted() || backend.is("simulate") => backend,
            _ => {
                let why = if self.is_own { "was made in another folder" } else { "was not signed by your wfx" };
                return Err(Error::Refused(format!(
                    "run {id} {why}, so its back end and grants are not reused; choose them with --agent and --allow"
                )));
            }
        };
        if backend.lacks_credentials() {
            return Err(Error::Refused(format!(
                "the command of run {id} holds a credential, which was not recorded; give it again with --agent, \
                 best with a $VARIABLE in the credential's place"
            )));
        }
        Ok(if self.state.setup.found_no_backend { None } else { Some(backend) })
    }
}

impl Reach {
    /// Whether anything at all is chosen.
    pub fn is_given(&self) -> bool {
        self.backend.is_some() || self.grants.is_some() || self.add_dirs.is_some() || self.mcp_configs.is_some()
    }

    fn or_that_of(mut self, old: OldRun) -> Result<Self, Error> {
        if self.backend.is_none() {
            self.backend = old.backend()?;
        }
        if old.is_trusted() {
            let setup = &old.state.setup;
            self.grants.get_or_insert_with(|| setup.grants.clone());
            self.add_dirs.get_or_insert_with(|| setup.add_dirs.iter().map(PathBuf::from).collect());
            self.mcp_configs.get_or_insert_with(|| setup.mcp_configs.iter().map(PathBuf::from).collect());
        }
        Ok(self)
    }
}

impl RunOptions {
    /// What the agents are given. `machine` has the fields that are the same for every run.
    pub fn agent_config(&self, machine: Config) -> Config {
        Config {
            backend: self.backend.clone(),
            model: self.model.clone(),
            fallback_model: self.fallback_model.clone(),
            grants: self.grants.clone(),
            add_dirs: self.add_dirs.clone(),
            mcp_configs: self.mcp_configs.clone(),
            ..machine
        }
    }

    /// What the script sees.
    pub fn input(&self, script: Script, args: Option<Json>, settings: &Settings) -> Input {
        Input { script, args, budget: self.budget, dialect: self.dialect, limits: settings.limits }
    }

    /// What the journal records, but for the paths of the workspace and the script.
    pub fn setup(&self, agents: &Agents) -> Setup {
        let shown = |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect();
        let ceiling = || agents.default_concurrency().min(self.most_at_once.unwrap_or(u32::MAX));
        Setup {
            backend: agents.backend().without_credentials(),
            model: agents.model().map(Into::into),
            grants: self.grants.clone(),
            add_dirs: shown(&self.add_dirs),
            mcp_configs: shown(&self.mcp_configs),
            concurrency: self.concurrency.unwrap_or_else(ceiling),
            adaptive: self.concurrency.is_none(),
            max_cost: self.max_cost,
            fallback_model: self.fallback_model.clone(),
            waits: self.waits,
            max_calls: self.max_calls,
            follows_quota: self.follows_quota,
            found_no_backend: matches!(self.backend, BackendChoice::Auto) && agents.backend().is("none"),
            incremental: self.incremental,
            ..Setup::default()
        }
    }
}
