//! The built-in tools, and the grant that each one takes.

use serde::Serialize;
use wfx_core::Grant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Tool {
    Read,
    Grep,
    Glob,
    Edit,
    Write,
    Bash,
    WebFetch,
    WebSearch,
    Skill,
}

impl Tool {
    pub const ALL: [Self; 9] = [
        Self::Read,
        Self::Grep,
        Self::Glob,
        Self::Edit,
        Self::Write,
        Self::Bash,
        Self::WebFetch,
        Self::WebSearch,
        Self::Skill,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "Read",
            Self::Grep => "Grep",
            Self::Glob => "Glob",
            Self::Edit => "Edit",
            Self::Write => "Write",
            Self::Bash => "Bash",
            Self::WebFetch => "WebFetch",
            Self::WebSearch => "WebSearch",
            Self::Skill => "Skill",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let others = [("LS", Self::Glob), ("MultiEdit", Self::Edit), ("shell", Self::Bash)];
        let mut names = Self::ALL.into_iter().map(|tool| (tool.name(), tool)).chain(others);
        names.find(|(known, _)| known.eq_ignore_ascii_case(name.trim())).map(|(_, tool)| tool)
    }

    /// The grant that gives the whole tool. Without `shell`, Bash still runs some commands.
    pub fn grant(self) -> Option<Grant> {
        match self {
            Self::Read | Self::Grep | Self::Glob | Self::Skill => None,
            Self::Edit | Self::Write => Some(Grant::Write),
            Self::Bash => Some(Grant::Shell),
            Self::WebFetch | Self::WebSearch => Some(Grant::Net),
        }
    }

    pub fn reads_files(self) -> bool {
        matches!(self, Self::Read | Self::Grep | Self::Glob)
    }

    pub fn edits_files(self) -> bool {
        matches!(self, Self::Edit | Self::Write)
    }
}
