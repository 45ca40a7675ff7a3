//! One rule in Claude Code's notation, such as `Read`, `Bash(git diff:*)`, `Edit(src/**)` or `mcp__db__query`.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::Tool;
use crate::paths::resolve_links;
use crate::wildcard::matches;

#[derive(Clone, Debug)]
pub struct Rule {
    /// As it was written.
    pub text: String,
    pub subject: Subject,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    AnyTool,
    Tool(Tool),
    /// The MCP tools whose full names match this pattern.
    Mcp(String),
    AgentType,
    /// A tool that wfx does not have.
    Unknown,
}

#[derive(Clone, Debug)]
pub enum Scope {
    Whole,
    Paths(GlobSet),
    /// Patterns for a command, a domain or a name, in which `*` stands for any text.
    Patterns(Vec<String>),
}

/// What the paths of rules are relative to.
#[derive(Clone, Copy)]
pub struct BasePaths<'a> {
    pub folders: &'a [PathBuf],
    pub home: Option<&'a Path>,
}

impl Rule {
    pub fn parse(text: &str, base_paths: BasePaths) -> Result<Self, String> {
        let text = text.trim();
        let cannot = |why: &str| format!("wfx cannot enforce the rule `{text:.200}`: {why}");
        let (name, specifier) = match text.split_once('(') {
            Some((name, rest)) => (name, rest.strip_suffix(')').ok_or_else(|| cannot("it does not end in `)`"))?),
            None => (text, "*"),
        };
        let subject = Subject::named(name.trim());
        let scope = match (&subject, specifier.trim()) {
            (Subject::Unknown, _) | (_, "*" | "") => Scope::Whole,
            (Subject::Tool(tool), glob) if tool.reads_files() || tool.edits_files() => {
                Scope::Paths(globs(glob, base_paths).map_err(|error| cannot(&error.kind().to_string()))?)
            }
            (Subject::Tool(Tool::Bash | Tool::Skill) | Subject::AgentType, pattern) => {
                Scope::Patterns(word_patterns(pattern))
            }
            (Subject::Tool(Tool::WebFetch), specifier) => match specifier.strip_prefix("domain:") {
                Some(domain) => Scope::Patterns(vec![domain.trim().trim_end_matches('.').to_lowercase()]),
                None => return Err(cannot("write it as `WebFetch(domain:example.com)`")),
            },
            _ => return Err(cannot("that tool takes nothing in brackets")),
        };
        Ok(Self { text: text.to_owned(), subject, scope })
    }

    pub fn whole(subject: Subject, text: &str) -> Self {
        Self { text: text.to_owned(), subject, scope: Scope::Whole }
    }

    pub fn is_about(&self, tool: Tool) -> bool {
        self.subject == Subject::AnyTool || self.subject == Subject::Tool(tool)
    }

    pub fn is_about_mcp(&self, name: &str) -> bool {
        match &self.subject {
            Subject::AnyTool => true,
            Subject::Mcp(pattern) => matches(&pattern.to_lowercase(), &name.to_lowercase()),
            _ => false,
        }
    }

    /// Whether it names at least one tool of the server.
    pub fn touches_server(&self, server: &str) -> bool {
        let prefix = format!("mcp__{server}__").to_lowercase();
        let is_within = matches!(&self.subject, Subject::Mcp(pattern) if pattern.to_lowercase().starts_with(&prefix));
        is_within || self.is_about_mcp(&prefix)
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.scope, Scope::Whole)
    }

    pub fn covers_path(&self, path: &Path) -> bool {
        match &self.scope {
            Scope::Whole => true,
            Scope::Paths(globs) => globs.is_match(path),
            Scope::Patterns(_) => false,
        }
    }

    pub fn covers(&self, text: &str) -> bool {
        self.is_whole() || self.patterns().iter().any(|pattern| matches(pattern, text))
    }

    pub fn patterns(&self) -> &[String] {
        match &self.scope {
            Scope::Patterns(patterns) => patterns,
            Scope::Whole | Scope::Paths(_) => &[],
        }
    }
}

impl Subject {
    pub fn named(name: &str) -> Self {
        if let Some(tool) = Tool::named(name) {
            return Self::Tool(tool);
        }
        match name.to_lowercase().as_str() {
            "*" => Self::AnyTool,
            "agent" | "task" => Self::AgentType,
            lower => match lower.strip_prefix("mcp__") {
                Some(rest) if rest.contains("__") || rest.ends_with('*') => Self::Mcp(name.to_owned()),
                Some(_) => Self::Mcp(format!("{name}__*")),
                None => Self::Unknown,
            },
        }
    }
}

/// `git diff:*` and `git diff *` both match `git diff` and `git diff main`, and not `git difftool`.
fn word_patterns(pattern: &str) -> Vec<String> {
    // Commands are matched by their words, which have no quotes left.
    let words = shlex::split(pattern).unwrap_or_else(|| pattern.split_whitespace().map(String::from).collect());
    let pattern = words.join(" ");
    if let Some(prefix) = pattern.strip_suffix(":*") {
        // `npm run test:*` is also written to mean `npm run test:unit`, and `curl https://x/:*` any path there.
        let rest = if prefix.ends_with('/') { "*" } else { ":*" };
        return vec![prefix.to_owned(), format!("{prefix} *"), format!("{prefix}{rest}")];
    }
    match pattern.strip_suffix(" *") {
        Some(prefix) => vec![prefix.to_owned(), pattern],
        None => vec![pattern],
    }
}

/// Globs on absolute paths, by the rules of `.gitignore`. A pattern that matches a folder matches all that is in it.
fn globs(pattern: &str, base_paths: BasePaths) -> Result<GlobSet, globset::Error> {
    let pattern = pattern.trim_end_matches('/');
    let under = |folders: &[PathBuf], rest: &str| -> Vec<(PathBuf, String)> {
        folders.iter().map(|folder| (folder.clone(), rest.to_owned())).collect()
    };
    let root = [PathBuf::from("/")];
    let places = if let Some(rest) = pattern.strip_prefix("//") {
        under(&root, rest)
    } else if let Some(rest) = pattern.strip_prefix("~/") {
        under(base_paths.home.map(Path::to_owned).as_slice(), rest)
    } else if let Some(rest) = pattern.strip_prefix('/') {
        // Claude Code reads this as relative to the project, and many who write it mean an absolute path.
        [under(base_paths.folders, rest), under(&root, rest)].concat()
    } else if pattern.contains('/') || pattern == "." {
        under(base_paths.folders, pattern)
    } else {
        under(base_paths.folders, &format!("**/{pattern}"))
    };

    let mut set = GlobSetBuilder::new();
    for (folder, rest) in places {
        let parts: Vec<_> = rest.split('/').collect();
        let fixed = parts.iter().take_while(|part| !part.contains(['*', '?', '[', '{'])).count();
        // Paths are matched with their links resolved, so the fixed part of the pattern must be too.
        let start = resolve_links(&folder.join(parts[..fixed].join("/")));
        let start = globset::escape(start.to_string_lossy().trim_end_matches('/'));
        let glob = [&[start.as_str()], &parts[fixed..]].concat().join("/");
        for glob in [format!("{glob}/**"), glob.strip_suffix("/**").unwrap_or(&glob).to_owned()] {
            let mut builder = GlobBuilder::new(&glob);
            set.add(builder.literal_separator(true).case_insensitive(cfg!(target_os = "macos")).build()?);
        }
    }
    set.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(text: &str) -> Result<Rule, String> {
        Rule::parse(text, BasePaths { folders: &["/nowhere/app".into()], home: Some(Path::new("/nowhere/me")) })
    }

    #[test]
    fn a_prefix_ends_at_a_word() {
        for text in ["Bash(git diff:*)", "Bash(git diff *)", " bash( git  diff:* ) "] {
            let rule = rule(text).unwrap();
            assert!(rule.covers("git diff") && rule.covers("git diff main") && !rule.covers("git difftool"), "{text}");
        }
        assert!(rule("Bash(git * main)").unwrap().covers("git push origin main"));
        assert!(!rule("Bash(npm test)").unwrap().covers("npm test -- -u"));
    }

    #[test]
    fn paths_follow_claude_codes_notation() {
        for (text, inside, outside) in [
            ("Read(src/**)", "/nowhere/app/src/a/b.rs", "/nowhere/app/lib/src/b.rs"),
            ("Read(./secrets)", "/nowhere/app/secrets/a", "/nowhere/app/secrets.md"),
            ("Read(*.pem)", "/nowhere/app/a/b.pem", "/nowhere/b.pem"),
            ("Edit(/docs/*.md)", "/nowhere/app/docs/a.md", "/nowhere/app/docs/a/b.md"),
            ("Read(~/notes/)", "/nowhere/me/notes/a", "/nowhere/app/notes/a"),
            ("Read(//nowhere/x)", "/nowhere/x", "/nowhere/app/nowhere/x"),
            ("Read(../shared/**)", "/nowhere/shared/a", "/nowhere/app/shared/a"),
        ] {
            let rule = rule(text).unwrap();
            assert!(rule.covers_path(inside.as_ref()) && !rule.covers_path(outside.as_ref()), "{text}");
        }
    }

    #[test]
    fn a_rule_that_cannot_be_understood_is_an_error() {
        for text in ["Bash(git diff", "WebFetch(example.com)", "WebSearch(rust)", "mcp__db(x)", "Read(a[)"] {
            assert!(rule(text).unwrap_err().contains("cannot enforce"), "{text}");
        }
    }
}
