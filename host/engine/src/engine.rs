//! The engine's parts. Its methods are in the file of each job.

use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wfx_agents::{Dirs, Settings};
use wfx_store::{Folders, Store};

use crate::{Error, Executor, Installation, Policy, Scheduler, Unshared};

/// Where a workspace keeps its runs, unless told otherwise.
pub const RUNS_DIR: &str = ".claude/workflow-runs";

/// One user's or tenant's runs, and the place where their agents work. It is cheap to clone.
#[derive(Clone)]
pub struct Engine {
    pub installation: Arc<Installation>,
    pub settings: Arc<Settings>,
    pub policy: Arc<Policy>,
    pub store: Arc<dyn Store>,
    pub scheduler: Arc<dyn Scheduler>,
    /// If this is set, it carries out every call in place of the policy's back end.
    pub executor: Option<Arc<dyn Executor>>,
    pub shutdown: Arc<Shutdown>,
    pub workspace: PathBuf,
    /// The folder of the runs, if that is where they are kept.
    pub runs_dir: Option<PathBuf>,
    /// Whether a resumed run goes on in the workspace that it began in, if that is not this one.
    pub uses_recorded_workspace: bool,
    /// The home folder whose saved workflows, instructions, skills and agent definitions count.
    pub home: Option<PathBuf>,
    /// What no agent may read or write.
    pub protected: Vec<PathBuf>,
}

/// How a process ends the runs that it drives.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Stops each run, as `wfx stop` does, and abandons one that is still being opened.
    pub stop: CancellationToken,
    /// Starts nothing more, and leaves each run to another process once its running attempts have ended.
    pub hand_over: CancellationToken,
    /// Hands over without waiting for the running attempts.
    pub interrupt: CancellationToken,
    /// One task for each run.
    pub runs: TaskTracker,
}

impl Engine {
    /// The engine of whoever runs this process. `workspace` must be absolute.
    pub fn of_user(workspace: PathBuf, folders: Folders) -> Result<Self, Error> {
        Self::in_dirs(Dirs::of_user()?, workspace, folders)
    }

    /// The same, with the settings, the key and the cache where `dirs` has them.
    pub fn in_dirs(dirs: Dirs, workspace: PathBuf, folders: Folders) -> Result<Self, Error> {
        Ok(Self {
            settings: Settings::load(&dirs)?.into(),
            policy: Arc::default(),
            scheduler: Arc::new(Unshared),
            executor: None,
            shutdown: Arc::default(),
            runs_dir: Some(folders.root().into()),
            uses_recorded_workspace: folders.root() != workspace.join(RUNS_DIR),
            home: dirs.home.clone(),
            protected: vec![folders.root().into(), dirs.config.clone(), dirs.data.clone(), dirs.cache.clone()],
            installation: Installation::new(dirs.data, dirs.cache).with_key_from_environment()?.into(),
            store: Arc::new(folders),
            workspace,
        })
    }

    pub fn with_policy(self, policy: Policy) -> Self {
        Self { policy: policy.into(), ..self }
    }

    /// An engine whose runs are stopped when `stop` is cancelled.
    pub fn with_stop(self, stop: CancellationToken) -> Self {
        Self { shutdown: Arc::new(Shutdown { stop, ..Shutdown::default() }), ..self }
    }
}
