//! Where a command works: its workspace, its runs folder or its server, and the run that an argument names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use wfx_core::{RunId, Summary};
use wfx_engine::agents::Dirs;
use wfx_engine::store::{Archive, Folders, Journal};
use wfx_engine::{Engine, RUNS_DIR, Request};
use wfx_server::Client;

use crate::output::advice::Advice;
use crate::script_args::STDIN_SCRIPT;

#[derive(Args, Clone, Serialize, Deserialize)]
#[command(next_help_heading = "Where")]
pub struct Location {
    /// The folder that agents work in [default: the current one]
    #[arg(long, global = true, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Where runs are kept [default: .claude/workflow-runs in the workspace]
    #[arg(long, global = true, env = "WFX_RUNS_DIR", value_name = "DIR", hide_env_values = true)]
    pub runs_dir: Option<PathBuf>,
    /// Work with the runs on this server, as the tenant whose token is in WFX_TOKEN
    #[arg(long, global = true, env = "WFX_SERVER", value_name = "URL", hide_env_values = true)]
    pub server: Option<String>,
    /// The settings [default: ~/.config/wfx/settings.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub settings: Option<PathBuf>,
    /// The folder of a run that was named by its path.
    #[arg(skip)]
    pub run_folder: Option<PathBuf>,
}

/// The run that an argument names, and the means to reach it.
pub struct NamedRun {
    pub location: Location,
    pub engine: Engine,
    pub id: RunId,
}

impl Location {
    /// With `--server` the engine reads that server's runs, and can act on none.
    pub fn engine(&self) -> anyhow::Result<Engine> {
        let (engine, _) = self.open()?;
        Ok(match self.client()? {
            Some(client) => Engine { store: Arc::new(client), ..engine },
            None => engine,
        })
    }

    pub fn dirs(&self) -> anyhow::Result<Dirs> {
        let named_settings = self.settings.as_deref().map(std::path::absolute).transpose()?;
        Ok(Dirs { named_settings, ..Dirs::of_user()? })
    }

    pub fn client(&self) -> anyhow::Result<Option<Client>> {
        let Some(url) = &self.server else { return Ok(None) };
        let token = std::env::var("WFX_TOKEN").ok().context("--server needs the tenant's token in WFX_TOKEN")?;
        Ok(Some(Client::new(url, token.trim().into())?))
    }

    /// The engine of a command that only works on this machine.
    pub fn local(&self) -> anyhow::Result<Engine> {
        ensure!(self.server.is_none(), "this command does not work with --server");
        self.engine()
    }

    pub async fn find_run(&self, name: &str) -> anyhow::Result<NamedRun> {
        if !is_path(name) {
            let engine = self.engine()?;
            return Ok(NamedRun { id: engine.resolve(name).await?, engine, location: self.clone() });
        }
        ensure!(self.server.is_none(), "a run on a server is named by its id, not by a path");
        let path = Path::new(name).canonicalize().with_context(|| format!("there is no run at {name}"))?;
        ensure!(
            path.is_dir(),
            "{name} is a file, and this command needs a run folder. To make one of a bundle: mkdir run && tar -xf {name} -C run"
        );
        let location = Self { run_folder: Some(path), ..self.clone() };
        let (engine, id) = location.open()?;
        Ok(NamedRun { location, engine, id: id.expect("the run in `run_folder`") })
    }

    /// Reads the run or the bundle that `name` means.
    pub async fn read_run(&self, name: &str) -> anyhow::Result<(Journal, Summary)> {
        if is_path(name) && Path::new(name).is_file() {
            let journal = Archive::open_bundle(Path::new(name)).and_then(|archive| archive.decode());
            let journal = journal.context(name.to_owned())?;
            let summary = journal.state.summary();
            return Ok((journal, summary));
        }
        let NamedRun { engine, id, .. } = self.find_run(name).await?;
        let (journal, mut summary) = engine.read(&id).await?;
        if self.server.is_some() && summary.pause.is_some() {
            // Only the server knows what this tenant could do about the pause.
            summary = engine.summary(&id).await?;
        }
        Ok((journal, summary))
    }

    /// Adds the workflow that a `FILE|NAME|-` argument means to a request.
    pub fn with_workflow(&self, engine: &Engine, request: Request, name: &str) -> Result<Request, wfx_engine::Error> {
        let limits = &engine.settings.limits;
        if name == "-" {
            request.with_reader(STDIN_SCRIPT, std::io::stdin(), limits)
        } else if name.contains('/') || Path::new(name).is_file() {
            request.with_file(Path::new(name), limits)
        } else {
            Ok(Request { name: Some(name.into()), ..request })
        }
    }

    /// A server cannot read this machine's files, so a request to one carries those that its script imports.
    pub async fn with_imports(&self, engine: &Engine, request: Request) -> Result<Request, wfx_engine::Error> {
        if self.server.is_none() || !request.script.as_ref().is_some_and(|script| script.contains("import")) {
            return Ok(request);
        }
        Ok(Request { imports: engine.required_source(&request).await?.script.imports, ..request })
    }

    /// Advice whose commands have the flags that lead here.
    pub fn advice(&self, engine: &Engine) -> Advice {
        let mut advice = Advice::default();
        if let Some(url) = &self.server {
            advice.add_flag("server", url);
            return advice;
        }
        if let Some(settings) = &self.settings {
            advice.add_flag("settings", &settings.to_string_lossy());
        }
        if self.workspace.is_some() {
            advice.add_flag("workspace", &engine.workspace.to_string_lossy());
        }
        if let Some(runs) = engine.runs_dir.as_ref().filter(|runs| **runs != engine.workspace.join(RUNS_DIR)) {
            advice.add_flag("runs-dir", &runs.to_string_lossy());
        }
        advice
    }

    /// The engine of this machine's runs, and the id of the run in `run_folder`.
    fn open(&self) -> anyhow::Result<(Engine, Option<RunId>)> {
        let workspace = match &self.workspace {
            Some(dir) => {
                dir.canonicalize().with_context(|| format!("cannot use {} as the workspace", dir.display()))?
            }
            None => std::env::current_dir().context("cannot find the current folder")?,
        };
        let root = self.runs_dir.as_deref().map_or_else(|| Ok(workspace.join(RUNS_DIR)), std::path::absolute)?;
        let folders = Folders::new(root.clone());
        let (mut engine, id) = match &self.run_folder {
            None => (Engine::in_dirs(self.dirs()?, workspace, folders)?, None),
            Some(path) => {
                let (folders, id) = folders.with_folder(path)?;
                let mut engine = Engine::in_dirs(self.dirs()?, workspace, folders)?;
                engine.protected.push(path.clone());
                engine.uses_recorded_workspace |= path.parent() != Some(&root);
                (engine, Some(id))
            }
        };
        engine.uses_recorded_workspace &= self.workspace.is_none();
        Ok((engine, id))
    }
}

/// Whether a `RUN` argument names a folder or a bundle.
pub fn is_path(name: &str) -> bool {
    let path = Path::new(name);
    name.contains('/') || (name != "latest" && (path.is_file() || path.join("journal.jsonl").exists()))
}
