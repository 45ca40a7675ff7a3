//! What a call read and what it could have affected, which decides whether its answer still holds.

use serde::{Deserialize, Serialize};

use crate::{Hash, Json, is_default};

/// The footprint of one attempt. An attempt that has none may have read anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Footprint {
    /// A digest of the back end, the default model and the grants. It is left out for a step, which depends on none.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<Hash>,
    #[serde(skip_serializing_if = "is_default")]
    pub observations: Vec<Observation>,
    /// The files that it wrote with a file tool, ignored ones and those outside the workspace included.
    #[serde(skip_serializing_if = "is_default")]
    pub written: Vec<String>,
    /// Whether it may have read something that is not among the observations.
    #[serde(skip_serializing_if = "is_default")]
    pub has_unknown_reads: bool,
    /// Whether it used a file tool to write, ran a command that could write, or could reach beyond the files: the
    /// network, an MCP server or a command that is not confined.
    #[serde(skip_serializing_if = "is_default")]
    pub has_effects: bool,
}

/// One thing that an attempt read: the request, and the hash of what came back. To check it, make it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observation {
    pub kind: ObservationKind,
    /// The tool that was called. It is empty for the instructions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub arguments: Option<Json>,
    /// The file that was read or the folder that was searched. It is relative if it is in the workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
    pub hash: Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ObservationKind {
    File,
    /// A search or a listing.
    Search,
    /// A command that only reads the repository, such as `git diff`.
    Repository,
    /// Any other command that ran confined and offline.
    Command,
    /// The project's instructions, or a skill.
    Instructions,
}

impl ObservationKind {
    pub fn is_command(self) -> bool {
        matches!(self, Self::Repository | Self::Command)
    }
}

impl Observation {
    /// How a message refers to what was read.
    pub fn describe(&self) -> String {
        let arguments = self.arguments.as_ref().map_or("", Json::as_str);
        match self.kind {
            ObservationKind::File => self.path.clone(),
            ObservationKind::Search | ObservationKind::Repository | ObservationKind::Command => {
                format!("the result of {} {arguments:.120}", self.tool)
            }
            ObservationKind::Instructions if self.tool.is_empty() => "the instructions or the list of skills".into(),
            ObservationKind::Instructions => format!("the skill {arguments:.120}"),
        }
    }
}
