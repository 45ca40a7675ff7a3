//! The reasons for which a change to the workspace can put an answer in doubt.

/// Why an old answer may not hold any more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// It read this, which has changed.
    ReadChanged(String),
    /// Its edit to this file was changed or discarded.
    EditChanged(String),
    UnknownReads,
    /// It is a command that takes as long to check as to run.
    AlwaysRun,
}

impl Doubt {
    /// The reason that a preview gives for running the call again.
    pub fn explain(&self) -> String {
        match self {
            Self::ReadChanged(what) => format!("{what} has changed"),
            Self::EditChanged(path) => format!("its edit to {path} was changed or discarded"),
            Self::UnknownReads => "the workspace has changed, and what it read is not known".into(),
            Self::AlwaysRun => "a command that does more than read always runs".into(),
        }
    }
}
