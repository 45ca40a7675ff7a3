//! Where a command works: its workspace, its runs folder, and the run that an argument names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use wfx_core::RunId;
use wfx_engine::store::Folders;
use wfx_engine::{Engine, RUNS_DIR, Source};
use wfx_server::Client;

#[derive(Args, Clone)]
#[command(next_help_heading = "Where")]
pub struct Place {
    /// The folder that agents work in [default: the current one]
    #[arg(long, global = true, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Where runs are kept [default: .claude/workflow-runs in the workspace]
    #[arg(long, global = true, env = "WFX_RUNS_DIR", value_name = "DIR", hide_env_values = true)]
    pub runs_dir: Option<PathBuf>,
    /// Work with the runs on this server, as the tenant whose token is in WFX_TOKEN
    #[arg(long, global = true, env = "WFX_SERVER", value_name = "URL", hide_env_values = true)]
    pub server: Option<String>,
}

impl Place {
    /// With `--server` it reads that server's runs, and can start none.
    pub fn engine(&self) -> anyhow::Result<Engine> {
        let (workspace, folders) = self.folders()?;
        let engine = self.engine_over(workspace, folders, false)?;
        Ok(match self.client()? {
            Some(client) => Engine { store: Arc::new(client), ..engine },
            None => engine,
        })
    }

    pub fn client(&self) -> anyhow::Result<Option<Client>> {
        let Some(url) = &self.server else { return Ok(None) };
        let token = std::env::var("WFX_TOKEN").ok().context("--server needs the tenant's token in WFX_TOKEN")?;
        Ok(Some(Client::new(url, token.trim().into())?))
    }

    /// For a command that only works on this machine.
    pub fn local(&self) -> anyhow::Result<Engine> {
        anyhow::ensure!(self.server.is_none(), "this command does not work with --server");
        let (workspace, folders) = self.folders()?;
        self.engine_over(workspace, folders, false)
    }

    /// The run that `name` means, and an engine that can reach it.
    pub async fn run(&self, name: &str) -> anyhow::Result<(Engine, RunId)> {
        if !is_path(name) {
            let engine = self.engine()?;
            let id = engine.resolve(name).await?;
            return Ok((engine, id));
        }
        anyhow::ensure!(self.server.is_none(), "a run on a server is named by its id, not by a path");
        let (workspace, folders) = self.folders()?;
        let path = Path::new(name).canonicalize().with_context(|| format!("there is no run at {name}"))?;
        anyhow::ensure!(
            path.is_dir(),
            "{name} is a file, and this command needs a run folder. To make one of a bundle: mkdir run && tar -xf {name} -C run"
        );
        let elsewhere = path.parent() != Some(folders.root());
        let (folders, id) = folders.with_folder(&path)?;
        let mut engine = self.engine_over(workspace, folders, elsewhere)?;
        engine.protected.push(path);
        Ok((engine, id))
    }

    fn folders(&self) -> anyhow::Result<(PathBuf, Folders)> {
        let workspace = match &self.workspace {
            Some(dir) => {
                dir.canonicalize().with_context(|| format!("cannot use {} as the workspace", dir.display()))?
            }
            None => std::env::current_dir().context("cannot find the current folder")?,
        };
        let root = self.runs_dir.as_deref().map_or_else(|| Ok(workspace.join(RUNS_DIR)), std::path::absolute)?;
        Ok((workspace, Folders::new(root)))
    }

    /// Completes the commands in a run's message with the flags that lead to the run, so that they work when pasted.
    pub fn complete_commands(&self, engine: &Engine, id: &RunId, message: &str) -> String {
        let flag = |name: &str, value: &str| format!(" --{name} {}", shlex::try_quote(value).unwrap_or_default());
        let mut flags = String::new();
        if let Some(url) = &self.server {
            flags += &flag("server", url);
        } else {
            if self.workspace.is_some() {
                flags += &flag("workspace", &engine.workspace.to_string_lossy());
            }
            if let Some(runs) = engine.runs_dir.as_ref().filter(|runs| **runs != engine.workspace.join(RUNS_DIR)) {
                flags += &flag("runs-dir", &runs.to_string_lossy());
            }
        }
        let complete =
            |text: String, command| text.replace(&format!("wfx {command} {id}"), &format!("wfx {command} {id}{flags}"));
        ["resume", "answer"].into_iter().fold(message.to_owned(), complete)
    }

    fn engine_over(&self, workspace: PathBuf, folders: Folders, elsewhere: bool) -> anyhow::Result<Engine> {
        let engine = Engine::of_user(workspace, folders)?;
        Ok(Engine { roaming: (engine.roaming || elsewhere) && self.workspace.is_none(), ..engine })
    }
}

/// Whether a `RUN` argument names a folder or a bundle.
pub fn is_path(name: &str) -> bool {
    let path = Path::new(name);
    name.contains('/') || (name != "latest" && (path.is_file() || path.join("journal.jsonl").exists()))
}

/// The workflow that a `FILE|NAME|-` argument means.
pub async fn source(engine: &Engine, name: &str) -> anyhow::Result<Source> {
    Ok(match name {
        "-" => Source::from_reader("stdin.js", std::io::stdin(), &engine.settings.limits)?,
        _ => engine.source(name).await?,
    })
}
