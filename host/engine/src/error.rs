//! Why the engine could not do what it was asked. A script's own failure is not among these: that is an ending.

use wfx_core::{Diagnostic, Mismatch};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot be met as it stands. The message says how to mend it.
    #[error("{0}")]
    Refused(String),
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
