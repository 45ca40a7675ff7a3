//! What a call may do: the operator's grants, narrowed by the user's deny rules, the call's options and its definition.

mod command_line;
mod commands;
mod rule;
mod tool;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use wfx_core::{Grant, Grants, grant_list};

use self::command_line::CommandLine;
pub use self::rule::{BasePaths, Rule, Subject};
pub use self::tool::Tool;

/// Why a use of a tool is not allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No grant would change it.
    Forbidden(String),
    Ungranted {
        grants: Grants,
        why: String,
    },
}

/// A list of rules. Each use of a tool that the list applies to must be allowed by one of them.
#[derive(Clone, Debug)]
pub struct AllowList {
    pub applies_to: AppliesTo,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppliesTo {
    AllTools,
    Bash,
    Mcp,
}

/// The restrictions that a call and its definition ask for.
#[derive(Clone, Debug, Default)]
pub struct Restrictions {
    pub allow_lists: Vec<AllowList>,
    pub denials: Vec<Rule>,
    /// The call changes nothing, whatever is granted.
    pub read_only: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Permissions {
    /// The built-in tools that the call is offered.
    pub usable: BTreeSet<Tool>,
    grants: Grants,
    own: Restrictions,
    user_denials: Arc<[Rule]>,
}

impl Permissions {
    /// `reads_git` says whether Bash is offered with no grant at all.
    pub fn new(grants: &Grants, reads_git: bool, own: Restrictions, user_denials: Arc<[Rule]>) -> Self {
        let grants = if own.read_only {
            [Grant::Net, Grant::Secrets].into_iter().filter(|grant| grant.is_in(grants)).collect()
        } else {
            grants.clone()
        };
        let mut permissions = Self { usable: BTreeSet::new(), grants, own, user_denials };
        let is_granted = |tool: Tool| match tool {
            // A call that may not read files must not read them through git.
            Tool::Bash => permissions.has_side_effects(tool) || (reads_git && !permissions.is_denied(Tool::Read)),
            _ => tool.grant().is_none_or(|grant| permissions.has(&grant)),
        };
        permissions.usable = Tool::all().filter(|&tool| permissions.lists(tool) && is_granted(tool)).collect();
        permissions
    }

    pub fn has(&self, grant: &Grant) -> bool {
        grant.is_in(&self.grants)
    }

    /// Whether the grant would let this call do more than it can now.
    pub fn would_benefit_from(&self, grant: &Grant) -> bool {
        let lists_any = |tools: &[Tool]| tools.iter().any(|&tool| self.lists(tool));
        let runs_commands = self.lists(Tool::Bash) && !self.own.read_only;
        let is_of_use = match grant {
            Grant::Write | Grant::Net | Grant::Shell | Grant::Git | Grant::Github => runs_commands,
            Grant::Secrets => lists_any(&[Tool::Read, Tool::Grep, Tool::Bash]),
            Grant::Mcp(server) => self.lists_server(server),
            Grant::All => false,
        };
        let gives_tool = |tool: Tool| tool != Tool::Bash && tool.grant().as_ref() == Some(grant) && self.lists(tool);
        (is_of_use || Tool::all().any(gives_tool)) && !self.has(grant)
    }

    fn denials(&self) -> impl Iterator<Item = &Rule> {
        self.own.denials.iter().chain(self.user_denials.iter())
    }

    fn is_denied(&self, tool: Tool) -> bool {
        self.denials().any(|rule| rule.is_about(tool) && rule.is_whole())
    }

    /// For each allow list that applies to the tool, its rules about that tool.
    fn allowances(&self, tool: Tool) -> impl Iterator<Item = Vec<&Rule>> {
        let applies_to = move |list: &&AllowList| match list.applies_to {
            AppliesTo::AllTools => true,
            AppliesTo::Bash => tool == Tool::Bash,
            AppliesTo::Mcp => false,
        };
        let lists = self.own.allow_lists.iter().filter(applies_to);
        lists.map(move |list| list.rules.iter().filter(|rule| rule.is_about(tool)).collect())
    }

    /// Whether the rules allow this tool, whether or not it is granted.
    pub fn lists(&self, tool: Tool) -> bool {
        let is_ruled_out = self.is_denied(tool) || (self.own.read_only && tool.edits_files());
        !is_ruled_out && self.allowances(tool).all(|rules| !rules.is_empty())
    }

    fn mcp_lists(&self) -> impl Iterator<Item = &AllowList> {
        self.own.allow_lists.iter().filter(|list| list.applies_to != AppliesTo::Bash)
    }

    /// Whether the rules allow any tool of this server, whether or not it is granted.
    pub fn lists_server(&self, server: &str) -> bool {
        let every_tool = format!("mcp__{server}__*");
        !self.own.read_only
            && !self.denials().any(|rule| rule.is_about_mcp(&every_tool))
            && self.mcp_lists().all(|list| list.rules.iter().any(|rule| rule.touches_server(server)))
    }

    /// Whether the rules could allow some MCP tool. This does not look at which servers exist.
    pub fn may_list_servers(&self) -> bool {
        let names_mcp = |rule: &Rule| matches!(rule.subject, Subject::Mcp(_) | Subject::AnyTool);
        !self.denials().any(|rule| rule.subject == Subject::AnyTool)
            && self.mcp_lists().all(|list| list.rules.iter().any(names_mcp))
    }

    pub fn lists_mcp_tool(&self, name: &str) -> bool {
        !self.own.read_only
            && !self.denials().any(|rule| rule.is_about_mcp(name))
            && self.mcp_lists().all(|list| list.rules.iter().any(|rule| rule.is_about_mcp(name)))
    }

    /// Whether the call or its definition restricts its tools at all.
    pub fn is_restricted(&self) -> bool {
        !self.own.allow_lists.is_empty() || !self.own.denials.is_empty() || self.own.read_only
    }

    /// Whether a rule forbids any use of this tool.
    pub fn has_denials(&self, tool: Tool) -> bool {
        self.denials().any(|rule| rule.is_about(tool))
    }

    pub fn has_user_denials(&self) -> bool {
        !self.user_denials.is_empty()
    }

    /// The first rule of the call or its definition that allows or forbids only some uses of a tool.
    pub fn first_scoped_rule(&self) -> Option<&Rule> {
        let mut rules = self.own.allow_lists.iter().flat_map(|list| &list.rules).chain(&self.own.denials);
        rules.find(|rule| !rule.is_whole() && rule.subject != Subject::AgentType)
    }

    /// Whether a use of this tool could change anything outside the run.
    pub fn has_side_effects(&self, tool: Tool) -> bool {
        match tool {
            Tool::Bash => [Grant::Shell, Grant::Git, Grant::Github].iter().any(|grant| self.has(grant)),
            _ => tool.edits_files(),
        }
    }

    /// The deny rules that keep paths from this tool. A rule on Read also binds the tools that search and edit.
    pub fn path_denials(&self, tool: Tool) -> impl Iterator<Item = &Rule> {
        self.denials().filter(move |rule| match rule.subject {
            _ if rule.is_whole() => false,
            Subject::Tool(Tool::Read) => true,
            Subject::Tool(about) => about == tool || (about.edits_files() && tool.edits_files()),
            _ => false,
        })
    }

    /// `path` is absolute, with no link in it.
    pub fn check_path(&self, tool: Tool, path: &Path) -> Result<(), Refusal> {
        if let Some(rule) = self.path_denials(tool).find(|rule| rule.covers_path(path)) {
            return Err(forbidden_by(rule));
        }
        // Where a list narrows Read, a search must not show the rest.
        let reading = self.allowances(Tool::Read).filter(|rules| tool.reads_files() && !rules.is_empty());
        match self.allowances(tool).chain(reading).find(|rules| !rules.iter().any(|rule| rule.covers_path(path))) {
            Some(rules) => Err(only(&rules)),
            None => Ok(()),
        }
    }

    /// Checks a domain for WebFetch, or a name for Skill.
    pub fn check_name(&self, tool: Tool, name: &str) -> Result<(), Refusal> {
        if let Some(rule) = self.denials().find(|rule| rule.is_about(tool) && rule.covers(name)) {
            return Err(forbidden_by(rule));
        }
        match self.allowances(tool).find(|rules| !rules.iter().any(|rule| rule.covers(name))) {
            Some(rules) => Err(only(&rules)),
            None => Ok(()),
        }
    }

    /// Checks a shell command line, and gives the grants to run it with.
    pub fn check_command(&self, text: &str) -> Result<Grants, Refusal> {
        let denials: Vec<_> = self.denials().filter(|rule| rule.is_about(Tool::Bash)).collect();
        let lists: Vec<_> = self.allowances(Tool::Bash).filter(|rules| !rules.iter().any(|it| it.is_whole())).collect();
        let is_free = self.has(&Grant::Shell) && lists.is_empty();
        if is_free && denials.is_empty() {
            return Ok(self.grants.clone());
        }
        let line = CommandLine::parse(text);
        if let Some(rule) = denials.iter().find(|rule| commands::forbids(rule, &line, text)) {
            return Err(forbidden_by(rule));
        }
        for rules in &lists {
            check_each_command(&line, rules)?;
        }
        let needed = commands::grants_for_line(&line);
        if needed.is_empty() && !is_free {
            // A command that is allowed because it only reads runs with no grant that could change anything.
            return Ok(if self.has(&Grant::Secrets) { [Grant::Secrets].into() } else { Grants::new() });
        }
        let lacking: Grants = needed.into_iter().filter(|grant| !self.has(grant)).collect();
        if self.has(&Grant::Shell) || lacking.is_empty() {
            return Ok(self.grants.clone());
        }
        if self.own.read_only {
            return Err(Refusal::Forbidden("this call may only run commands that read, such as `git diff`".into()));
        }
        let why = match line.unclear {
            Some(part) => format!("a command with {part} needs the shell grant"),
            None => format!("this command needs the grant {}", grant_list(&lacking)),
        };
        Err(Refusal::Ungranted { grants: lacking, why })
    }

    /// The missing grants that the tools and commands in `rules` need. What the call's other rules forbid is not
    /// counted.
    pub fn missing_grants(&self, rules: &[Rule]) -> Grants {
        let mut grants = Grants::new();
        for rule in rules {
            match rule.subject {
                Subject::Tool(tool) if !self.lists(tool) => {}
                Subject::Tool(Tool::Bash) if !rule.is_whole() => grants.extend(grants_for_pattern(&rule.patterns()[0])),
                // A clamp or another list may leave only commands that need no grant.
                Subject::Tool(Tool::Bash) if self.allowances(Tool::Bash).flatten().any(|it| !it.is_whole()) => {}
                Subject::Tool(tool) => grants.extend(tool.grant()),
                _ => {}
            }
        }
        grants.retain(|grant| self.would_benefit_from(grant));
        grants
    }
}

/// Whether a command line is made of git commands that read, and of filters.
pub fn only_reads(text: &str) -> bool {
    commands::grants_for_line(&CommandLine::parse(text)).is_empty()
}

/// The paths whose committed content a command line asks git for.
pub fn paths_asked_of_git(text: &str) -> Vec<String> {
    let prints_content = |words: &Vec<String>| {
        let has = |names: &[&str]| words.iter().any(|word| names.contains(&word.as_str()));
        has(&["git"]) && has(&["show", "cat-file", "blame", "annotate"])
    };
    let words = CommandLine::parse(text).commands.into_iter().filter(prints_content).flatten();
    words.filter_map(|word| word.rsplit(':').next().map(String::from)).collect()
}

fn grants_for_pattern(pattern: &str) -> Vec<Grant> {
    let words: Vec<_> = pattern.split(' ').take_while(|word| !word.contains('*')).map(String::from).collect();
    commands::grants_for(&words)
}

fn check_each_command(line: &CommandLine, rules: &[&Rule]) -> Result<(), Refusal> {
    if let Some(part) = &line.unclear {
        return Err(Refusal::Forbidden(format!(
            "wfx cannot check {part} against this call's rules; write it more simply"
        )));
    }
    // Claude Code's own rules take `cd` for granted too.
    let is_allowed = |words: &Vec<String>| {
        words.first().is_some_and(|program| program == "cd") || rules.iter().any(|rule| rule.covers(&words.join(" ")))
    };
    if line.writes_files || !line.commands.iter().all(is_allowed) {
        return Err(only(rules));
    }
    Ok(())
}

pub fn forbidden_by(rule: &Rule) -> Refusal {
    Refusal::Forbidden(format!("the rule `{}` forbids it", rule.text))
}

fn only(rules: &[&Rule]) -> Refusal {
    let rules: Vec<_> = rules.iter().map(|rule| format!("`{}`", rule.text)).collect();
    Refusal::Forbidden(format!("this call may only do what {} allows", rules.join(" or ")))
}
