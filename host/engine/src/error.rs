//! Why the engine could not do what it was asked. A script's own failure is not among these: that is an ending.

use wfx_core::{Diagnostic, Mismatch, RunId, Summary};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot be met as it stands. The message says how to mend it.
    #[error("{0}")]
    Refused(String),
    /// The request makes no sense, whatever the state of things.
    #[error("{0}")]
    Malformed(String),
    /// The request asks for more than the policy allows.
    #[error("{0}")]
    Forbidden(String),
    #[error("run {0} is running with just what was asked for, so there is nothing to do")]
    Unchanged(RunId),
    /// A resume asks what to do, and has changed nothing. Front ends show the summary as that of a suspended run.
    #[error("{}", .0.error.as_deref().unwrap_or_default())]
    WorkspaceChanged(Box<Summary>),
    /// Changes cannot be undone without losing others, and nothing was changed.
    #[error("{0}")]
    Conflict(String),
    #[error("cannot work on the workspace's files: {0}")]
    Files(std::io::Error),
    #[error("stopped before the run began")]
    Stopped,
    /// The process that was to hold the run could not open it. `is_usage` says that the request was at fault.
    #[error("{message}")]
    Elsewhere { message: String, is_usage: bool },
    #[error("wfx failed while it held the run; please report this")]
    Panicked,
    #[error(transparent)]
    NoRoom(#[from] wfx_share::NoRoom),
    #[error("{0}")]
    NotFound(String),
    /// The script or its args cannot be loaded.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"))]
    Invalid(Vec<Diagnostic>),
    #[error("journal.jsonl, {0}")]
    Mismatch(#[from] Mismatch),
    #[error(transparent)]
    Store(#[from] wfx_store::Error),
    #[error(transparent)]
    Sandbox(#[from] wfx_sandbox::Error),
    #[error(transparent)]
    Agents(#[from] wfx_agents::Error),
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Invalid(vec![diagnostic])
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Files(error)
    }
}

impl Error {
    /// Whether a tenant's share of the memory had no room for the work.
    pub fn is_no_room(&self) -> bool {
        matches!(
            self,
            Self::NoRoom(_) | Self::Store(wfx_store::Error::NoRoom(_)) | Self::Sandbox(wfx_sandbox::Error::Outgrown(_))
        )
    }

    /// Whether the request was at fault, and not the machine.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Store(wfx_store::Error::Io { .. } | wfx_store::Error::TooLarge)
            | Self::Sandbox(_)
            | Self::Conflict(_)
            | Self::Files(_)
            | Self::Panicked => false,
            Self::Elsewhere { is_usage, .. } => *is_usage,
            _ => true,
        }
    }
}
