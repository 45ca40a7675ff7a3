//! What a tool call gives: its output, or the reason why it failed.

use std::io;

use wfx_core::{Fault, Grants, Json, Media, ToolError};

use crate::permissions::Refusal;

/// About the most bytes that one tool call adds to a history.
pub const MAX_OUTPUT: usize = 40_000;

pub struct Output {
    /// What an agent is given.
    pub text: String,
    pub media: Vec<Media>,
    /// What a script is given, where that is not the text.
    pub data: Option<Json>,
}

pub enum Failure {
    /// The caller is told, and goes on.
    Error(ToolError),
    /// An agent is told, and may ask for the grants. A script's run is suspended.
    Ungranted { grants: Grants, why: String },
    /// The attempt ends.
    Fault(Fault),
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, media: Vec::new(), data: None }
    }
}

impl Failure {
    pub fn error(message: impl ToString) -> Self {
        ToolError::new(ToolError::FAILED, message).into()
    }

    /// Names the path that the failure is about.
    pub fn about(mut self, path: &str) -> Self {
        if let Self::Error(ToolError { message, .. }) | Self::Ungranted { why: message, .. } = &mut self {
            message.insert_str(0, &format!("{path}: "));
        }
        self
    }
}

impl From<ToolError> for Failure {
    fn from(error: ToolError) -> Self {
        Self::Error(error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Forbidden(why) => ToolError::new(ToolError::DENIED, why).into(),
            Refusal::Ungranted { grants, why } => Self::Ungranted { grants, why },
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::error(error)
    }
}

/// One line of a file, short enough that a minified file cannot fill the output.
pub fn clipped(line: &[u8], limit: usize) -> String {
    let line = without_line_end(line);
    let text = String::from_utf8_lossy(&line[..line.len().min(limit)]);
    if line.len() > limit { format!("{} [line cut]", crate::secrets::before_cut(&text)) } else { text.into_owned() }
}

pub fn without_line_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}
