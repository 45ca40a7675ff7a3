//! The entry point for every `agent()` and `tool()` call, which applies the rules that all back ends share.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio_util::sync::CancellationToken;
use wfx_core::{
    Attempt, AttemptResult, CallId, Cost, Doubt, Fault, FaultKind, Footprint, Grant, Grants, Hash, Json, Missing,
    Observation, Options, Terms, ToolError,
};

use crate::backends::providers::Providers;
use crate::backends::{self, Backend, BackendKind, cli, models};
use crate::call_spec::{CallKind, CallSpec};
use crate::context::RunContext;
use crate::fault::{fatal, interrupted, unavailable};
use crate::job::{Job, memory_to_begin};
use crate::paths::resolve_links;
use crate::process::{Scratch, allow_more_files};
use crate::project::Project;
use crate::recheck::{Rechecker, is_always_run};
use crate::schema::{Schema, TOO_COSTLY};
use crate::services::Services;
use crate::tools::{merge, observe, route, step};
use crate::workspace::{Site, Workspace};
use crate::{BackendChoice, Config, Error, Link, Note, secrets};

/// Carries out the calls of one run.
pub struct Agents {
    backend: Arc<dyn Backend>,
    pub(crate) run: RunContext,
    workspace: Workspace,
    rechecker: Rechecker,
}

impl Agents {
    pub fn new(mut config: Config) -> Result<Self, Error> {
        allow_more_files();
        config.check()?;
        let settings = config.settings.clone();
        if let BackendChoice::Auto = config.backend {
            config.backend = models::choose_backend(config.model.as_deref().or(settings.model.as_deref()), &settings)?;
        }
        let providers = Providers::new(&settings);
        for provider in providers.0.values() {
            provider.register_secrets();
        }
        let backend = backends::create(&config)?;
        config.model = backend.model(&config, &providers)?;
        let workspace = resolve_links(&config.workspace);
        if matches!(backend.kind(), BackendKind::Confined | BackendKind::Sandboxed)
            && config.protected.iter().any(|folder| resolve_links(folder) == workspace)
        {
            return Err(Error::ProtectedWorkspace(workspace));
        }
        config.protect_changes();
        let workspace = Workspace::new(&config);
        let services = Services::new(providers, &config);
        let project = Project::load(&config)?;
        let run = RunContext::new(config.into(), project.into(), services.into(), backend.kind())?;
        Ok(Self { backend: backend.into(), run, workspace, rechecker: Rechecker::default() })
    }

    /// Shares this one's connections and back-off, but looks at the workspace afresh and starts its own MCP servers.
    pub fn for_another_run(&self) -> Result<Self, Error> {
        let RunContext { config, project, services, backend_kind, .. } = &self.run;
        let run = RunContext::new(config.clone(), project.reload(config)?.into(), services.clone(), *backend_kind)?;
        Ok(Self {
            backend: self.backend.clone(),
            run,
            workspace: self.workspace.clone(),
            rechecker: Rechecker::default(),
        })
    }

    /// The files that the run works on.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// The back end that answers the run's calls. It is never `Auto`, which has been resolved by now.
    pub fn backend(&self) -> &BackendChoice {
        &self.run.config.backend
    }

    /// The run's default model.
    pub fn model(&self) -> Option<&str> {
        self.run.config.model.as_deref()
    }

    /// Describes the back end, the model, the grants and the instructions, for the first line of progress.
    pub fn describe(&self) -> String {
        let config = &self.run.config;
        let grants: String = config.grants.iter().map(|grant| format!(", {grant}")).collect();
        let is_unconfined = config.settings.shell.unconfined && config.grants.contains(&Grant::Shell);
        let caveat = match self.run.backend_kind {
            BackendKind::Simulated => " (answers are simulated)",
            BackendKind::Unconfined => " (wfx cannot confine a command)",
            BackendKind::Sandboxed if config.waives_confinement() => " (the agent is not confined)",
            _ if is_unconfined || config.grants.contains(&Grant::All) => " (the shell is not confined)",
            _ => "",
        };
        let model = self.model().unwrap_or("default");
        let mut line = format!("agent {}; model {model}; grants read{grants}{caveat}", self.backend());
        for folder in &config.add_dirs {
            line += &format!("; also in {}", folder.display());
        }
        let instructions = &self.run.project.instructions().names;
        if !instructions.is_empty() && self.run.backend_kind != BackendKind::Hosted {
            line += &format!("; instructions {}", instructions.join(", "));
        }
        secrets::scrubbed(line)
    }

    /// Returns `for_operator`, unless the run is a tenant's, who can use neither flags nor settings.
    pub fn advice(&self, for_operator: impl Into<String>) -> String {
        self.run.config.advice(for_operator)
    }

    pub fn reports_usage(&self) -> bool {
        !self.run.backend_kind.has_own_tools()
    }

    /// Says what a call needs and whether it could change anything. This is cheap enough for an async thread, since it
    /// compiles no schema. The error is the message that the call rejects with.
    pub fn terms(&self, options: &Options) -> Result<Terms, String> {
        if self.run.backend_kind == BackendKind::Hosted {
            // Running the step in the checkout instead would change the wrong files.
            if options.tool.is_some() && options.worktree.is_some() {
                return Err("the program that carries out this run's calls has no named worktrees".into());
            }
            let writes = options.allowed_tools.as_ref().is_none_or(|tools| !tools.is_empty());
            return Ok(Terms { writes, ..Terms::default() });
        }
        let spec = CallSpec::new(&self.run, options)?;
        let human = matches!(spec.kind, CallKind::Human) && !spec.is_simulated;
        let context = match &self.run.canned {
            Some(canned) => Hash::of_parts(&[&spec.context().0, &canned.digest.0]),
            None => spec.context(),
        };
        // A simulated step does nothing, so it needs no grant.
        let missing = if spec.is_step() && spec.is_simulated { Missing::default() } else { spec.missing };
        Ok(Terms { context, writes: spec.writes, missing, human })
    }

    /// The grants that this call lacks. A run that is not simulated would be suspended for them.
    pub fn lacking(&self, options: &Options) -> Grants {
        CallSpec::new(&self.run, options).map(|spec| spec.missing.grants).unwrap_or_default()
    }

    /// Call this for each recorded answer that a resumed or forked run is given again. If one holds `[redacted]`, the
    /// file tools refuse to write that mark, as they did in the process that replaced the credential.
    pub fn note_replayed_answer(&self, answer: &Json) {
        if answer.as_str().contains(secrets::MARK) {
            self.run.has_redacted.store(true, Ordering::Relaxed);
        }
    }

    /// Makes one attempt. When it returns, even after `link.stop`, nothing that it started is alive but MCP servers.
    pub async fn attempt(&self, attempt: Attempt, link: Link) -> AttemptResult {
        if let BackendChoice::Host(host) = self.backend() {
            return host(attempt, link).await;
        }
        let mut cost = Cost::default();
        let mut answer = self.execute(&attempt, &link, &mut cost).await;
        if let Err(fault) = &mut answer {
            secrets::scrub_fault(fault);
        }
        AttemptResult { answer, cost }
    }

    async fn execute(&self, attempt: &Attempt, link: &Link, cost: &mut Cost) -> Result<Json, Fault> {
        let reservation = link.stop.run_until_cancelled(self.run.config.share.reserve(memory_to_begin(attempt))).await;
        let reservation = reservation.ok_or_else(interrupted).and_then(|reserved| reserved.map_err(unavailable));
        let reservation = reservation.inspect_err(|_| cost.not_begun = true)?;
        let spec = CallSpec::new(&self.run, &attempt.options).map_err(fatal)?;
        let supervisors = &self.run.services.supervisors;
        let workspace = &self.workspace.timeline;
        let site = if spec.isolated {
            let entered = Box::pin(Site::in_worktree(workspace, &self.run.project, supervisors, attempt, &link.stop));
            entered.await.inspect_err(|_| cost.not_begun = true)?
        } else {
            Site::in_workspace(workspace, attempt)
        };
        site.begin(attempt, self.is_opaque(&spec)).await;
        let answer = {
            let job = Job::new(&self.run, attempt, &spec, site.dir(), link);
            *job.reservation.lock() = reservation;
            job.tool_state.lock().recorder = Some(site.recorder.clone());
            job.tool_state.lock().dependencies = site.dependencies.clone();
            let mut answer = job.supervise(self.ask(&job, &site)).await;
            if let Ok(text) = &mut answer {
                job.scrub(text);
            }
            *cost = job.cost().clone();
            cost.footprint = self.footprint(&job).map(Box::new);
            answer
        };
        let closed = Box::pin(site.close(supervisors, attempt, spec.writes, cost)).await;
        if spec.writes {
            self.rechecker.forget();
        }
        let notice = |text| _ = link.notes.send((attempt.call.seq, Note::Notice(text)));
        if let Err(error) = closed {
            notice(format!("the files in the worktree of call {} are not committed: {error}", attempt.call.seq));
        }
        if let Some(why) = cost.change.as_ref().and_then(|change| change.incomplete.as_ref()) {
            notice(format!("what commands change is not recorded, so it cannot be undone: {why}"));
        }
        self.accept(answer?, &spec, attempt.max_answer).await
    }

    /// What an attempt that has ended read and affected. There is none if its work did not go through wfx's tools.
    fn footprint(&self, job: &Job) -> Option<Footprint> {
        let mut footprint = std::mem::take(&mut job.tool_state.lock().footprint);
        match (&job.spec.kind, self.run.backend_kind) {
            (CallKind::Step(_, None), _) | (CallKind::Agent(_), BackendKind::Simulated) => {}
            (CallKind::Agent(_), BackendKind::Confined) => footprint.observations.push(observe::instructions(job)),
            _ => return None,
        }
        // What was read in a worktree cannot be checked against the workspace.
        if job.spec.isolated {
            footprint.observations.clear();
            footprint.has_unknown_reads = true;
        }
        Some(Footprint { agent: self.identity(&job.attempt.options), ..footprint })
    }

    /// A digest of the operator's choices that shape an agent's answer. A step depends on none of them.
    pub fn identity(&self, options: &Options) -> Option<Hash> {
        if options.tool.is_some() {
            return None;
        }
        let Config { backend, model, grants, settings, .. } = &*self.run.config;
        Some(Hash::of(Json::of(&(backend.without_credentials(), model, grants, &settings.aliases)).as_str()))
    }

    /// One of `observations` that comes out differently now, if any does. They are made with the attempt's permissions.
    pub async fn find_changed<'o>(
        &self,
        attempt: &Attempt,
        observations: &[&'o Observation],
        stop: &CancellationToken,
    ) -> Option<&'o Observation> {
        self.rechecker.find_changed(&self.run, attempt, observations, stop).await
    }

    /// Why a recorded answer with these observations cannot stand in for the attempt, if it cannot.
    pub async fn doubt(
        &self,
        attempt: &Attempt,
        observations: &[Observation],
        stop: &CancellationToken,
    ) -> Option<Doubt> {
        if is_always_run(&attempt.options) {
            return Some(Doubt::AlwaysRun);
        }
        let changed = self.find_changed(attempt, &Vec::from_iter(observations), stop).await?;
        Some(Doubt::ReadChanged(changed.describe()))
    }

    /// Whether an attempt could change files other than through wfx's own tools, so that all of it must be watched.
    fn is_opaque(&self, spec: &CallSpec) -> bool {
        match &spec.kind {
            _ if !spec.writes => false,
            CallKind::Route(_) | CallKind::Step(_, Some(_)) => true,
            CallKind::Human | CallKind::Step(_, None) => false,
            // Under `all`, Claude Code and Codex use their own tools.
            CallKind::Agent(_) => {
                self.run.backend_kind.has_own_tools()
                    || (spec.permissions.has(&Grant::All) && !self.backend().is(models::API))
            }
        }
    }

    /// Gets the answer as text. Each future is boxed, so that a waiting call holds only the state of its own kind of
    /// work.
    async fn ask(&self, job: &Job<'_>, site: &Site) -> Result<String, Fault> {
        for notice in &job.spec.notices {
            job.notice(notice.clone());
        }
        // This comes before any wait, so that calls take from a sequence in the order in which they start.
        if let Some(answer) = Box::pin(backends::answers::answer(job)).await {
            return answer;
        }
        // A schema that cannot be compiled fails the call before anything is paid for.
        if let Some(schema) = job.spec.answer_schema() {
            if !schema.is_compiled() {
                job.reserve(schema.memory() as u64).await?;
            }
            self.run.services.schemas.ensure_compiled(schema).await.map_err(fatal)?;
        }
        match &job.spec.kind {
            CallKind::Step(..) if job.attempt.options.is_merge() => match site.tree.clone() {
                Some(tree) => {
                    Box::pin(merge::run(job, self.workspace.timeline.clone(), tree, site.recorder.clone())).await
                }
                None => Ok(merge::simulated()),
            },
            CallKind::Step(request, route) => Box::pin(step::run(job, request, route.as_deref())).await,
            CallKind::Route(line) => Box::pin(route::run(job, line, job.attempt.call.prompt.clone())).await,
            CallKind::Agent(_) | CallKind::Human => self.backend.answer(job).await,
        }
    }

    /// The answer as the script gets it, if it is within the limit and fits the schema.
    async fn accept(&self, text: String, spec: &CallSpec, limit: u64) -> Result<Json, Fault> {
        let Some(schema) = spec.answer_schema() else { return accept_without_schema(text, spec, limit) };
        let checked =
            self.run.services.schemas.run_blocking(schema, move |schema| accept_with_schema(text, schema, limit));
        checked.await.map_err(fatal)?
    }

    /// For the fuzz targets. Returns the result that an attempt on `claude` or `codex` would have if the CLI printed
    /// these pieces. `None` means that the CLI would be launched again.
    #[doc(hidden)]
    pub fn interpret(&self, attempt: &Attempt, link: &Link, pieces: &[&[u8]]) -> Result<Option<Json>, Fault> {
        let spec = CallSpec::new(&self.run, &attempt.options).map_err(fatal)?;
        let job = Job::new(&self.run, attempt, &spec, &self.run.project.workspace, link);
        let Some(text) = cli::interpret(&job, pieces)? else { return Ok(None) };
        match spec.answer_schema() {
            Some(schema) => accept_with_schema(text, schema, attempt.max_answer).map(Some),
            None => accept_without_schema(text, &spec, attempt.max_answer).map(Some),
        }
    }

    /// Returns once nothing that an earlier, killed wfx started for this call is alive.
    pub async fn wait_for_orphans(&self, id: &CallId) {
        Scratch::wait_for_supervisors(id).await;
    }
}

fn accept_with_schema(text: String, schema: &Schema, limit: u64) -> Result<Json, Fault> {
    check_size(&text, limit).map_err(fatal)?;
    schema.check(&text).map_err(|message| {
        // After a check that is too costly, another answer would be paid for and would fare no better.
        let kind = if message == TOO_COSTLY { FaultKind::Fatal } else { FaultKind::Invalid };
        Fault { raw: Some(text), ..Fault::new(kind, message) }
    })
}

fn accept_without_schema(text: String, spec: &CallSpec, limit: u64) -> Result<Json, Fault> {
    match spec.kind {
        CallKind::Step(..) => {
            check_size(&text, limit).map_err(|why| ToolError::new(ToolError::FAILED, why))?;
            Json::parse(&text).map_err(fatal)
        }
        CallKind::Route(_) => {
            check_size(&text, limit).map_err(fatal)?;
            Json::parse(&text).map_err(fatal)
        }
        CallKind::Agent(_) | CallKind::Human => {
            // The run measures prose as a JSON string, and would fail as a whole on one that is too large.
            let prose = Json::of(&text);
            check_size(prose.as_str(), limit).map_err(fatal)?;
            Ok(prose)
        }
    }
}

fn check_size(json: &str, limit: u64) -> Result<(), String> {
    if json.len() as u64 > limit {
        return Err(format!("the answer has {} bytes as JSON, and the limit is {limit}", json.len()));
    }
    Ok(())
}
