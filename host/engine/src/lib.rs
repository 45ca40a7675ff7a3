//! The wfx library: starts, resumes, inspects and audits runs. Every front end is a thin layer over [`Engine`].
//!
//! To follow a run from script to journal, read `start.rs` and then `drive.rs`.

mod audit;
mod choices;
mod control;
mod crew;
mod details;
mod diff;
mod drive;
mod error;
pub mod graph;
mod inspect;
mod installation;
mod kin;
mod library;
mod pen;
mod preflight;
mod rebuild;
mod rehearse;
mod resume;
mod share;
mod source;
mod start;

use std::path::PathBuf;
use std::sync::Arc;

use wfx_agents::Settings;
use wfx_store::{Folders, Store};

pub use audit::{Audit, Finding};
pub use choices::{Choices, DEFAULT_MAX_CALLS};
pub use control::Answer;
pub use details::{CallDetails, CallRow, CallState, Details, Tally};
pub use diff::{CallChange, Change, Diff, Side};
pub use drive::{Handover, Run};
pub use error::Error;
pub use inspect::{Follower, find_call};
pub use installation::Installation;
pub use library::Saved;
pub use rehearse::{PhaseCalls, Rehearsal};
pub use resume::{Foresight, Resume};
pub use share::{Allowance, Capacity, Meter, Share};
pub use source::{Source, read_text};
pub use {wfx_agents as agents, wfx_sandbox as sandbox, wfx_store as store};

/// Where a workspace keeps its runs, unless told otherwise.
pub const RUNS_DIR: &str = ".claude/workflow-runs";

/// One user's or tenant's runs, and the place where their agents work. Cheap to clone.
#[derive(Clone)]
pub struct Engine {
    pub installation: Arc<Installation>,
    pub settings: Arc<Settings>,
    pub store: Arc<dyn Store>,
    pub workspace: PathBuf,
    /// The folder of the runs, if that is where they are kept.
    pub runs_dir: Option<PathBuf>,
    /// Whether the store may hold runs of other workspaces, which then go on in their own.
    pub roaming: bool,
    /// The home folder whose saved workflows, instructions, skills and agent definitions count.
    pub home: Option<PathBuf>,
    /// What no agent may read or write.
    pub protected: Vec<PathBuf>,
    /// Its part of a machine that it shares with other tenants.
    pub share: Option<Arc<Share>>,
}

impl Engine {
    /// The engine of whoever runs this process. `workspace` must be absolute.
    pub fn of_user(workspace: PathBuf, folders: Folders) -> Result<Self, Error> {
        let dirs = wfx_agents::Dirs::of_user()?;
        Ok(Self {
            settings: Settings::load(&dirs)?.into(),
            runs_dir: Some(folders.root().into()),
            roaming: folders.root() != workspace.join(RUNS_DIR),
            home: dirs.home.clone(),
            protected: vec![folders.root().into(), dirs.config.clone(), dirs.data.clone(), dirs.cache.clone()],
            installation: Installation::new(dirs.data, dirs.cache).into(),
            store: Arc::new(folders),
            workspace,
            share: None,
        })
    }
}

/// Milliseconds since 1970.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
