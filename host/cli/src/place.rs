//! Where a command works: its workspace, its runs folder, and the run that an argument names.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use wfx_core::RunId;
use wfx_engine::store::Folders;
use wfx_engine::{Engine, RUNS_DIR, Source};

#[derive(Args, Clone)]
#[command(next_help_heading = "Folders")]
pub struct Place {
    /// The folder that agents work in [default: the current one]
    #[arg(long, global = true, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Where runs are kept [default: .claude/workflow-runs in the workspace]
    #[arg(long, global = true, env = "WFX_RUNS_DIR", value_name = "DIR", hide_env_values = true)]
    pub runs_dir: Option<PathBuf>,
}

impl Place {
    pub fn engine(&self) -> anyhow::Result<Engine> {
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
        let (workspace, folders) = self.folders()?;
        let path = Path::new(name).canonicalize().with_context(|| format!("there is no run at {name}"))?;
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
