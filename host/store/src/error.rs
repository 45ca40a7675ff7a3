//! What can go wrong in a store.

use std::io;
use std::path::Path;

use wfx_core::{FORMAT, OutOfPlace, RunId};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no run {0}")]
    NoRun(String),
    #[error("run {0} is running; stop it first with `wfx stop {0}`")]
    Live(RunId),
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("the run has journal format {0}, and this wfx reads formats up to {FORMAT}; upgrade wfx")]
    NewerFormat(u32),
    #[error("the run's records would come to more than 4 GiB, which is the most that wfx can open")]
    TooLarge,
    #[error("the database: {0}")]
    Database(String),
    #[error("run {0} has been taken over, so this server may no longer write to it")]
    Fenced(RunId),
    #[error(transparent)]
    NoRoom(#[from] wfx_share::NoRoom),
    /// What a server said to a client.
    #[error("{0}")]
    Remote(String),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
}

/// Stored bytes that are not what wfx wrote.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("journal.jsonl, line {line}: {problem}")]
    Line { line: u64, problem: String },
    #[error("{name}: {problem}")]
    File { name: String, problem: String },
}

impl Damage {
    pub(crate) fn file(name: impl ToString, problem: impl ToString) -> Self {
        Self::File { name: name.to_string(), problem: problem.to_string() }
    }
}

impl From<OutOfPlace> for Error {
    fn from(OutOfPlace { line, problem }: OutOfPlace) -> Self {
        Damage::Line { line, problem: problem.into() }.into()
    }
}

/// For `map_err`: says what was being done, and to which path.
pub(crate) fn failed_to(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Io { action: format!("{verb} {}", path.display()), cause }
}
