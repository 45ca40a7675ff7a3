//! The door to every back end, and the rules that hold for all of them.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use wfx_core::{Attempt, CallId, Cost, Fault, FaultKind, Grant, Grants, Json, Options, Report, Terms};

use crate::definitions::{Definition, Definitions};
use crate::job::{Job, fatal};
use crate::plan::{Kind, Plan};
use crate::process::{Keepers, Scratch, allow_more_files};
use crate::providers::{Providers, is_model_name};
use crate::schema::{Schemas, TOO_COSTLY};
use crate::toolset::{Lists, Toolset};
use crate::worktree::Tree;
use crate::{Backend, Error, Link, Provider, Settings, api, cli, command, confine, models, secrets, simulate};

/// What the operator chose. Nothing in it comes from a script or from a file of the workspace.
#[derive(Clone, Debug)]
pub struct Config {
    pub backend: Backend,
    pub model: Option<String>,
    pub grants: Grants,
    pub workspace: PathBuf,
    /// Folders that no agent may read or write, even inside the workspace.
    pub protected: Vec<PathBuf>,
    /// Where `.claude/agents` is looked for after the workspace.
    pub home: Option<PathBuf>,
    pub settings: Arc<Settings>,
}

pub struct Agents {
    config: Config,
    definitions: OnceLock<Definitions>,
    schemas: Schemas,
    providers: Providers,
    clients: api::Clients,
    keepers: Keepers,
}

impl Agents {
    pub fn new(mut config: Config) -> Result<Self, Error> {
        allow_more_files();
        let settings = config.settings.clone();
        settings.providers.values().filter_map(Provider::key).for_each(secrets::add);
        let model = config.model.as_deref().or(settings.model.as_deref());
        if let Backend::Auto = config.backend {
            config.backend = models::choose_backend(model, &settings)?;
        }
        let providers = Providers::new(&settings);
        // The settings' model may be meant for another back end than the one that a flag chose.
        let serves = |maker| model.and_then(|model| providers.split(model)).is_none_or(|(named, _)| named == maker);
        config.model = match config.backend {
            Backend::Api => Some(models::api_default(model, &providers, &settings)?),
            Backend::Claude if serves("anthropic") => model.map(String::from),
            Backend::Codex if serves("openai") => model.map(String::from),
            _ => config.model,
        };
        if let Backend::Api | Backend::Claude | Backend::Codex = config.backend {
            let workspace = confine::real(&config.workspace);
            if config.protected.iter().any(|folder| confine::real(folder) == workspace) {
                return Err(Error::ProtectedWorkspace(workspace));
            }
        }
        let (definitions, schemas, clients, keepers) = Default::default();
        Ok(Self { config, definitions, schemas, providers, clients, keepers })
    }

    /// Never `Auto`.
    pub fn backend(&self) -> &Backend {
        &self.config.backend
    }

    /// The run's default model.
    pub fn model(&self) -> Option<&str> {
        self.config.model.as_deref()
    }

    /// For the first line of progress: the back end, the model, the grants and what they leave open.
    pub fn describe(&self) -> String {
        let grants: String = self.config.grants.iter().map(|grant| format!(", {grant}")).collect();
        let caveat = match self.backend() {
            Backend::Simulate => " (answers are simulated)",
            Backend::Command(_) => " (wfx cannot confine a command)",
            Backend::Codex => " (Codex reads through a shell, and can read outside the workspace)",
            _ if self.config.settings.shell.unconfined && self.config.grants.contains(&Grant::Shell) => {
                " (the shell is not confined)"
            }
            _ => "",
        };
        let mut line = format!(
            "agent {}; model {}; grants read{grants}{caveat}",
            self.backend(),
            self.model().unwrap_or("default")
        );
        secrets::scrub(&mut line);
        line
    }

    pub fn reports_usage(&self) -> bool {
        !matches!(self.backend(), Backend::Command(_))
    }

    /// The error is the message that `agent()` rejects with.
    pub fn terms(&self, options: &Options) -> Result<Terms, String> {
        if let Backend::Host(_) = self.backend() {
            let writes = options.allowed_tools.as_ref().is_none_or(|tools| !tools.is_empty());
            return Ok(Terms { writes, ..Terms::default() });
        }
        let plan = self.plan(options)?;
        let simulated = matches!(self.backend(), Backend::Simulate);
        let writes = match (&plan.kind, self.backend()) {
            (Kind::Human, _) | (_, Backend::Simulate) => false,
            (Kind::Route(_), _) | (_, Backend::Command(_)) => true,
            (Kind::Agent(_), _) => plan.tools.writes(),
        };
        let human = matches!(plan.kind, Kind::Human) && !simulated;
        Ok(Terms { context: plan.context(simulated), writes, missing: plan.tools.missing, human })
    }

    fn plan(&self, options: &Options) -> Result<Plan, String> {
        if let Some(other) = options.isolation.as_deref().filter(|&isolation| isolation != "worktree") {
            return Err(format!("unknown isolation '{other}': the only one is 'worktree'"));
        }
        // git is not confined, and could find a repository around a tenant's folder.
        let encloses = |folder: &PathBuf| confine::real(&self.config.workspace).starts_with(confine::real(folder));
        let isolated = options.isolation.is_some() && !matches!(self.backend(), Backend::Simulate);
        if isolated && self.config.protected.iter().any(encloses) {
            return Err("isolation: 'worktree' is not available on a server, or inside a protected folder".into());
        }
        let schema = options.schema.as_ref().map(|schema| self.schemas.get(schema)).transpose()?;
        // The operator's routes come first, so that no file of the workspace can stand in for one.
        let kind = match options.agent_type.as_deref() {
            None => Kind::Agent(Arc::<Definition>::default()),
            Some(name) if let Some(command) = self.config.settings.routes.get(name) => Kind::Route(command.clone()),
            Some(name) if name.eq_ignore_ascii_case("human") => Kind::Human,
            Some(name) => Kind::Agent(self.definitions().find(name)?),
        };
        let request = Lists { allowed: options.allowed_tools.as_deref(), disallowed: &options.disallowed_tools };
        let tools = match &kind {
            Kind::Agent(definition) => Toolset::of(request, definition.lists(), &self.config.grants),
            Kind::Route(_) | Kind::Human => Toolset::default(),
        };
        let plan = Plan { kind, tools, schema, isolated };
        match plan.model(options) {
            Some(model) if !is_model_name(model) => Err(format!("'{model:.80}' cannot be the name of a model")),
            _ => Ok(plan),
        }
    }

    fn definitions(&self) -> &Definitions {
        self.definitions.get_or_init(|| Definitions::load(&self.config.workspace, self.config.home.as_deref()))
    }

    /// Makes one attempt. When it returns, even after `link.stop`, nothing that it started is alive.
    pub async fn attempt(&self, attempt: Attempt, link: Link) -> Report {
        if let Backend::Host(host) = self.backend() {
            return host(attempt, link).await;
        }
        let mut cost = Cost::default();
        let mut answer = self.carry_out(&attempt, &link, &mut cost).await;
        if let Err(fault) = &mut answer {
            secrets::scrub(&mut fault.message);
        }
        Report { answer, cost }
    }

    async fn carry_out(&self, attempt: &Attempt, link: &Link, cost: &mut Cost) -> Result<Json, Fault> {
        let plan = self.plan(&attempt.options).map_err(fatal)?;
        let tree = if plan.isolated { Some(Tree::open(&self.config.workspace, &attempt.id).await?) } else { None };
        let dir = tree.as_ref().map_or(&self.config.workspace, |tree| &tree.dir);
        let answer = {
            let job = Job::new(&self.config, &self.keepers, attempt, &plan, dir, link);
            let answer = job.supervise(self.ask(&job)).await;
            *cost = job.cost().clone();
            answer
        };
        if let Some(tree) = tree {
            cost.worktree = tree.close().await;
            cost.wrote |= cost.worktree.is_some();
        }
        accept(answer?, &plan, attempt.max_answer)
    }

    /// The back end's answer as text. Each is boxed so that a waiting call holds the state of its own back end only.
    async fn ask(&self, job: &Job<'_>) -> Result<String, Fault> {
        job.plan.tools.caveats.iter().for_each(|caveat| job.notice(caveat.clone()));
        match (&job.plan.kind, self.backend()) {
            (_, Backend::Simulate) => Ok(simulate::answer(job)),
            (Kind::Route(line), _) => Box::pin(command::route(job, line)).await,
            (Kind::Agent(_), Backend::Command(line)) => Box::pin(command::answer(job, line)).await,
            (Kind::Agent(_), Backend::Api) => Box::pin(api::answer(job, &self.providers, &self.clients)).await,
            (Kind::Agent(_), Backend::Claude) => Box::pin(cli::claude::answer(job)).await,
            (Kind::Agent(_), Backend::Codex) => Box::pin(cli::codex::answer(job)).await,
            _ => Err(fatal("no back end answers this call")),
        }
    }

    /// For the fuzz targets: what an attempt on `claude` or `codex` comes to if the CLI prints these pieces. `None`
    /// means that the CLI would be launched again.
    #[doc(hidden)]
    pub fn interpret(&self, attempt: &Attempt, link: &Link, pieces: &[&[u8]]) -> Result<Option<Json>, Fault> {
        let plan = self.plan(&attempt.options).map_err(fatal)?;
        let job = Job::new(&self.config, &self.keepers, attempt, &plan, &self.config.workspace, link);
        cli::interpret(&job, pieces)?.map(|text| accept(text, &plan, attempt.max_answer)).transpose()
    }

    /// Returns once nothing that an earlier, killed wfx started for this call is alive.
    pub async fn outlast(&self, id: &CallId) {
        Scratch::outlast(id).await;
    }
}

fn accept(mut text: String, plan: &Plan, limit: u64) -> Result<Json, Fault> {
    secrets::scrub(&mut text);
    // The run measures prose as a JSON string too, and would fail as a whole on one that is too large.
    let is_prose = plan.schema.is_none() && !matches!(plan.kind, Kind::Route(_));
    let prose = is_prose.then(|| Json::of(&text));
    let size = prose.as_ref().map_or(text.len(), |json| json.as_str().len());
    if size as u64 > limit {
        return Err(fatal(format!("the answer has {size} bytes as JSON, and the limit is {limit}")));
    }
    match (&plan.kind, &plan.schema) {
        (Kind::Route(_), _) | (_, None) => prose.map_or_else(|| Json::parse(&text).map_err(fatal), Ok),
        (_, Some(schema)) => {
            schema.check(&text).map_err(|message| {
                // Another answer would be paid for, and would fare no better.
                let kind = if message == TOO_COSTLY { FaultKind::Fatal } else { FaultKind::Invalid };
                Fault { kind, message, raw: Some(text) }
            })
        }
    }
}
