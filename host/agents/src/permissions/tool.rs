//! The built-in tools, and the grant that each one takes.

use serde::Serialize;
use wfx_core::{Grant, ToolError};

use crate::Config;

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

/// What a tool does to the files of the workspace, which decides the rules on paths that bind it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FileUse {
    None,
    Reads,
    Edits,
}

/// Each tool with its name, the grant that gives it, and its use of files, in the order of the variants.
static TOOLS: &[(Tool, &str, Option<Grant>, FileUse)] = &[
    (Tool::Read, "Read", None, FileUse::Reads),
    (Tool::Grep, "Grep", None, FileUse::Reads),
    (Tool::Glob, "Glob", None, FileUse::Reads),
    (Tool::Edit, "Edit", Some(Grant::Write), FileUse::Edits),
    (Tool::Write, "Write", Some(Grant::Write), FileUse::Edits),
    (Tool::Bash, "Bash", Some(Grant::Shell), FileUse::None),
    (Tool::WebFetch, "WebFetch", Some(Grant::Net), FileUse::None),
    (Tool::WebSearch, "WebSearch", Some(Grant::Net), FileUse::None),
    (Tool::Skill, "Skill", None, FileUse::None),
];

/// Other names that definitions and models use for a tool.
const ALIASES: [(&str, Tool); 3] = [("LS", Tool::Glob), ("MultiEdit", Tool::Edit), ("shell", Tool::Bash)];

impl Tool {
    pub fn all() -> impl Iterator<Item = Self> {
        TOOLS.iter().map(|&(tool, ..)| tool)
    }

    pub fn name(self) -> &'static str {
        let (_, name, ..) = TOOLS[self as usize];
        name
    }

    pub fn named(name: &str) -> Option<Self> {
        let mut names = Self::all().map(|tool| (tool.name(), tool)).chain(ALIASES);
        names.find(|(known, _)| known.eq_ignore_ascii_case(name.trim())).map(|(_, tool)| tool)
    }

    /// The grant that gives the whole tool. Without `shell`, Bash still runs some commands.
    pub fn grant(self) -> Option<Grant> {
        let (_, _, grant, _) = &TOOLS[self as usize];
        grant.clone()
    }

    pub fn reads_files(self) -> bool {
        matches!(TOOLS[self as usize], (.., FileUse::Reads))
    }

    pub fn edits_files(self) -> bool {
        matches!(TOOLS[self as usize], (.., FileUse::Edits))
    }

    /// The error for a name that is neither a built-in tool nor a tool of a known MCP server.
    pub fn not_found(name: &str, config: &Config) -> ToolError {
        let advice = if name.starts_with("mcp__") {
            config.advice("define its server under [mcp.NAME] in the settings, or pass --mcp-config FILE")
        } else {
            let names: Vec<_> = Self::all().map(Self::name).collect();
            format!("wfx has {}, MCP tools and routes", names.join(", "))
        };
        ToolError::new(ToolError::NOT_FOUND, format!("there is no tool named {name:.100}; {advice}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Tool;

    #[test]
    fn the_table_is_in_the_order_of_the_variants() {
        for tool in Tool::all() {
            assert_eq!(tool.name(), format!("{tool:?}"));
        }
    }
}
