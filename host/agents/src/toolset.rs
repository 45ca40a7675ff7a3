//! Which tools a call has: its request ∩ its definition ∩ the grants.

use std::collections::BTreeSet;

use serde::Serialize;
use wfx_core::{Grant, Grants};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Tool {
    Read,
    Grep,
    Glob,
    Edit,
    Write,
    Bash,
    WebFetch,
}

impl Tool {
    pub const ALL: [Self; 7] =
        [Self::Read, Self::Grep, Self::Glob, Self::Edit, Self::Write, Self::Bash, Self::WebFetch];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "Read",
            Self::Grep => "Grep",
            Self::Glob => "Glob",
            Self::Edit => "Edit",
            Self::Write => "Write",
            Self::Bash => "Bash",
            Self::WebFetch => "WebFetch",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let others = [("LS", Self::Glob), ("MultiEdit", Self::Edit), ("shell", Self::Bash)];
        let mut names = Self::ALL.into_iter().map(|tool| (tool.name(), tool)).chain(others);
        names.find(|(known, _)| known.eq_ignore_ascii_case(name.trim())).map(|(_, tool)| tool)
    }

    pub fn grant(self) -> Option<Grant> {
        match self {
            Self::Read | Self::Grep | Self::Glob => None,
            Self::Edit | Self::Write => Some(Grant::Write),
            Self::Bash => Some(Grant::Shell),
            Self::WebFetch => Some(Grant::Net),
        }
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Edit | Self::Write | Self::Bash)
    }
}

/// A request's or a definition's say on tools.
#[derive(Clone, Copy, Default)]
pub struct Lists<'a> {
    pub allowed: Option<&'a [String]>,
    pub disallowed: &'a [String],
}

impl Lists<'_> {
    /// A rule such as `Bash(git:*)` cannot be enforced on every back end, so it never allows and always forbids.
    fn permits(&self, tool: Tool) -> bool {
        let names = |name: &str| name.trim() == "*" || Tool::named(name) == Some(tool);
        self.allowed.is_none_or(|allowed| allowed.iter().any(|name| names(name)))
            && !self.disallowed.iter().any(|rule| names(unscoped(rule)))
    }

    fn caveats(&self) -> impl Iterator<Item = String> {
        let rules = self.allowed.unwrap_or_default().iter().chain(self.disallowed);
        let scoped = rules.filter(|rule| rule.contains('(')).filter_map(|rule| {
            let tool = Tool::named(unscoped(rule))?.name();
            Some(format!("wfx cannot enforce the rule `{rule}`, so calls that depend on it go without {tool}"))
        });
        let unknown = self.allowed.unwrap_or_default().iter();
        let unknown = unknown.filter(|name| name.trim() != "*" && Tool::named(unscoped(name)).is_none());
        scoped.chain(unknown.map(|name| format!("wfx has no tool `{name}`, so calls that list it go without")))
    }
}

fn unscoped(rule: &str) -> &str {
    rule.split_once('(').map_or(rule, |(name, _)| name)
}

#[derive(Clone, Debug, Default)]
pub struct Toolset {
    pub usable: BTreeSet<Tool>,
    /// What the call would also have with more grants.
    pub ungranted: BTreeSet<Tool>,
    /// The grants behind the ungranted tools that the call asks for by name.
    pub missing: Grants,
    /// What the user should know about names that could not be honoured.
    pub caveats: Vec<String>,
}

impl Toolset {
    pub fn of(request: Lists, definition: Lists, grants: &Grants) -> Self {
        let permitted = Tool::ALL.into_iter().filter(|&tool| request.permits(tool) && definition.permits(tool));
        let (usable, ungranted): (BTreeSet<_>, BTreeSet<_>) =
            permitted.partition(|tool| tool.grant().is_none_or(|grant| grants.contains(&grant)));
        let named = request.allowed.unwrap_or_default().iter().filter_map(|name| Tool::named(name));
        let missing = named.filter(|tool| ungranted.contains(tool)).filter_map(Tool::grant).collect();
        Self { usable, ungranted, missing, caveats: request.caveats().chain(definition.caveats()).collect() }
    }

    /// Whether the agent is offered a way to ask for a grant. One with no tools at all is not.
    pub fn may_ask(&self) -> bool {
        !self.usable.is_empty() || !self.ungranted.is_empty()
    }

    pub fn writes(&self) -> bool {
        self.usable.iter().any(|tool| tool.writes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(allowed: &[&str], disallowed: &[&str], defined: Option<&[&str]>, grants: &[Grant]) -> Toolset {
        let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
        Toolset::of(
            Lists { allowed: Some(&owned(allowed)), disallowed: &owned(disallowed) },
            Lists { allowed: defined.map(owned).as_deref(), disallowed: &[] },
            &grants.iter().copied().collect(),
        )
    }

    #[test]
    fn tools_are_the_intersection_of_request_definition_and_grants() {
        let set = of(&["read", "GREP", "Write", "Bash"], &["grep"], Some(&["Read", "Grep", "Bash"]), &[Grant::Write]);
        assert_eq!(set.usable, [Tool::Read].into());
        assert_eq!(set.missing, [Grant::Shell].into());
    }

    #[test]
    fn a_wildcard_asks_for_no_grant() {
        let set = of(&["*"], &[], None, &[]);
        assert_eq!(set.usable, [Tool::Read, Tool::Grep, Tool::Glob].into());
        assert!(set.missing.is_empty());
    }

    #[test]
    fn a_scoped_rule_withholds_the_tool_and_says_so() {
        for set in [of(&["Bash(git:*)"], &[], None, &[Grant::Shell]), of(&["Bash"], &["Bash(rm:*)"], None, &[])] {
            assert!(set.usable.is_empty() && set.ungranted.is_empty());
            assert!(set.caveats[0].contains("without Bash"));
        }
    }
}
