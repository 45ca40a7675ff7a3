//! One client's runs: starts each within the server's grants and caps, and waits for it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{bail, ensure};
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use wfx_core::{Json, Record, RunId, State};
use wfx_engine::agents::BackendChoice;
use wfx_engine::{Choices, DEFAULT_MAX_CALLS, Engine, Source};

use super::params::{Wishes, Workflow};
use crate::assist::worker::{self, Work};
use crate::place::Place;

/// Unless the user says otherwise, since each call may be a large process.
const MOST_AT_ONCE: u32 = 16;
/// How often to look at a run that another process started.
const POLL: Duration = Duration::from_millis(25);
const PROGRESS_EVERY: Duration = Duration::from_millis(250);

pub struct Runs {
    pub engine: Engine,
    place: Place,
    /// Whether the runs folder may hold other workspaces' runs.
    shared_folder: bool,
    /// The server's flags.
    granted: Choices,
    /// Each run that this client started, and a token that is cancelled when its process ends.
    pub own: Mutex<BTreeMap<RunId, CancellationToken>>,
    gone: CancellationToken,
}

impl Runs {
    pub fn new(place: &Place, granted: Choices, gone: CancellationToken) -> anyhow::Result<Self> {
        let workspace = place.local()?.workspace;
        // With the workspace named, no resumed run takes its agents to another.
        let place = Place { workspace: Some(workspace), ..place.clone() };
        let shared_folder = place.runs_dir.is_some();
        Ok(Self { engine: place.local()?, place, shared_folder, granted, own: Mutex::default(), gone })
    }

    /// The run that a client names.
    pub async fn resolve(&self, name: &str) -> anyhow::Result<RunId> {
        let id = self.engine.resolve(name).await?;
        ensure!(self.is_here(&id).await?, "run {id} belongs to another workspace than this server's");
        Ok(id)
    }

    pub async fn is_here(&self, id: &RunId) -> Result<bool, wfx_engine::Error> {
        if !self.shared_folder {
            return Ok(true);
        }
        let setup = self.engine.journal(id).await?.state.setup;
        Ok(setup.workspace.as_ref().is_none_or(|recorded| self.engine.workspace == Path::new(recorded)))
    }

    pub async fn source(&self, Workflow { script, script_path, name }: Workflow) -> anyhow::Result<Option<Source>> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        Ok(Some(match (given(script), given(script_path), given(name)) {
            (None, None, None) => return Ok(None),
            (Some(script), None, None) => {
                Source::from_reader("workflow.js", script.as_bytes(), &self.engine.settings.limits)?
            }
            (None, Some(path), None) => self.engine.workspace_source(Path::new(&path))?,
            (None, None, Some(name)) => self.engine.saved_source(&name).await?,
            _ => bail!("give only one of script, scriptPath and name"),
        }))
    }

    /// The choices for a new run. A JSON workflow's own concurrency is a wish like the client's.
    pub fn choices_for(&self, source: &Source, mut wishes: Wishes) -> anyhow::Result<(Choices, Vec<String>)> {
        let own = source.graph.as_ref().map(|graph| graph.concurrency.unwrap_or(1));
        wishes.max_concurrency = wishes.max_concurrency.or(own);
        self.choices(wishes, None)
    }

    /// The client's wishes within the server's flags, and a note of each that was cut down.
    ///
    /// Back end, grants and caps are never left open: an old run would fill them with its own, which may be wider.
    pub fn choices(&self, wishes: Wishes, old: Option<&State>) -> anyhow::Result<(Choices, Vec<String>)> {
        let (granted, settings, mut notes) = (&self.granted, &self.engine.settings, Vec::new());
        let concurrency = wishes.max_concurrency.or(old.map(|old| old.setup.concurrency));
        let budget = wishes.budget_total.or(old.and_then(|old| old.header.budget));
        let choices = Choices {
            args: wishes.args.map(args_of),
            backend: Some(self.backend(wishes.model.as_ref())?),
            model: wishes.model.or(granted.model.clone()),
            grants: Some(granted.grants.clone().unwrap_or_default()),
            add_dirs: Some(granted.add_dirs.clone().unwrap_or_default()),
            mcp_configs: Some(granted.mcp_configs.clone().unwrap_or_default()),
            concurrency: within("maxConcurrency", concurrency, self.most_at_once(), &mut notes).or(granted.concurrency),
            budget: within("budgetTotal", budget, granted.budget, &mut notes).or(granted.budget),
            max_calls: granted.max_calls.or(settings.max_calls).or(Some(DEFAULT_MAX_CALLS)),
            ..Choices::default()
        };
        Ok((choices, notes))
    }

    pub fn most_at_once(&self) -> Option<u32> {
        let starts_agents = !self.granted.backend.as_ref().is_some_and(|backend| backend.is("simulate"));
        self.granted.concurrency.or(self.engine.settings.concurrency).or(starts_agents.then_some(MOST_AT_ONCE))
    }

    /// The back end for a client's model. To the engine a run's model is the operator's word, which is exempt from the
    /// `models` setting and sways what `auto` stands for. A client's must do neither.
    fn backend(&self, model: Option<&String>) -> anyhow::Result<BackendChoice> {
        let flagged = self.granted.backend.clone().unwrap_or_default();
        let Some(model) = model else { return Ok(flagged) };
        if let Some(listed) = &self.engine.settings.models {
            let allowed = listed.contains(model) || self.granted.model.as_ref() == Some(model);
            ensure!(allowed, "the user allows only these models: {}", listed.join(", "));
        }
        Ok(if matches!(flagged, BackendChoice::Auto) {
            self.engine.agents(&self.granted)?.backend().clone()
        } else {
            flagged
        })
    }

    /// Returns once the run is durable. The token is cancelled when it ends or pauses.
    pub async fn launch(&self, work: Work, choices: Choices) -> anyhow::Result<(RunId, CancellationToken)> {
        let (id, mut process) = worker::hand_over(&self.place, work, choices).await?;
        let ended = CancellationToken::new();
        self.own.lock().insert(id.clone(), ended.clone());
        let guard = ended.clone().drop_guard();
        tokio::spawn(async move {
            _ = process.wait().await;
            drop(guard);
        });
        Ok((id, ended))
    }

    /// Returns when nobody holds the run, the time is up, or the client no longer asks.
    pub async fn wait(&self, id: &RunId, seconds: f64, request: &RequestContext<RoleServer>) {
        let own = self.own.lock().get(id).cloned();
        let ended = async {
            if let Some(ended) = own {
                ended.cancelled().await;
            }
            while self.engine.store.is_live(id).await.unwrap_or_default() {
                sleep(POLL).await;
            }
        };
        tokio::select! {
            biased;
            () = ended => {}
            () = sleep(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)) => {}
            () = request.ct.cancelled() => {}
            () = self.gone.cancelled() => {}
            Some(()) = self.tell_progress(id, request) => {}
        }
    }

    /// Never `Some`: it is not for this to end a wait.
    async fn tell_progress(&self, id: &RunId, request: &RequestContext<RoleServer>) -> Option<()> {
        let token = request.meta.get_progress_token()?;
        let mut follower = self.engine.follow(id.clone());
        let (mut issued, mut settled, mut phase, mut told) = (0, 0, String::new(), None);
        loop {
            for entry in follower.next().await.ok()?? {
                match entry.record {
                    Record::Issued(_) => issued += 1,
                    Record::Settled(_) => settled += 1,
                    Record::Phase(title) => phase = format!("{:.200}: ", title.text),
                    _ => {}
                }
            }
            // The protocol wants each notice to count higher than the last.
            if told.replace(settled) != Some(settled) {
                let progress = ProgressNotificationParam::new(token.clone(), settled.into()).with_total(issued.into());
                let progress = progress.with_message(format!("{phase}{settled} of {issued} calls done"));
                request.peer.notify_progress(progress).await.ok()?;
            }
            sleep(PROGRESS_EVERY).await;
        }
    }
}

fn within<N: Ord + std::fmt::Display>(
    name: &str,
    asked: Option<N>,
    cap: Option<N>,
    notes: &mut Vec<String>,
) -> Option<N> {
    match (asked?, cap) {
        (asked, Some(cap)) if asked > cap => {
            notes.push(format!("{name} is {cap} and not {asked}: that is this server's cap."));
            Some(cap)
        }
        (asked, _) => Some(asked),
    }
}

/// Some clients send a parameter that has no declared type as a string of JSON.
fn args_of(args: serde_json::Value) -> Json {
    let encoded = args.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    encoded.and_then(|text| Json::parse(text).ok()).unwrap_or_else(|| Json::of(&args))
}
