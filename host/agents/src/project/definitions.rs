//! Agent types: the Markdown definitions of the project, the user and plugins, and the built-in ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wfx_core::is_default;

use super::Project;
use super::front_matter::Document;

/// Fields that wfx acts on, or that only describe the agent. They are spelled as [`Document::keys`] gives them.
const KNOWN_FIELDS: &str = "name description color tools allowedtools disallowedtools model maxturns isolation effort \
                            permissionmode skills mcpservers";
/// Hooks of these kinds can forbid a tool call, and wfx runs no command that a definition names.
const GUARDING_HOOKS: [&str; 2] = ["PreToolUse", "PermissionRequest"];

/// Its JSON is hashed into each call's context, so a new field must be left out while it has its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Definition {
    pub prompt: String,
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub isolation: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub effort: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub permission_mode: Option<String>,
    /// Skills that are loaded before the agent starts.
    #[serde(skip_serializing_if = "is_default")]
    pub skills: Vec<String>,
    /// The only MCP servers that the agent has, and which it needs.
    #[serde(skip_serializing_if = "is_default")]
    pub mcp_servers: Option<Vec<String>>,
    /// Marks a built-in type that only reads. Besides `tools`, it has skills and the git commands that read.
    #[serde(skip)]
    pub is_reader: bool,
    /// What the user should know about fields that have no effect.
    #[serde(skip)]
    pub notices: Vec<String>,
}

/// Every agent type by name. A broken file affects only the calls that ask for it.
pub struct Definitions(BTreeMap<String, Result<Arc<Definition>, String>>);

impl Definitions {
    /// The definition that is nearest to the workspace wins.
    pub fn load(project: &Project) -> Self {
        let mut all = BTreeMap::new();
        for source in project.sources("agents") {
            for path in source.markdown_files(project) {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                let (name, definition) = match project.read_text(&path, source.owner) {
                    Ok(text) => parse(&stem, &text),
                    Err(why) => (stem.into(), Err(why)),
                };
                let broken = |why| format!("the agent definition {} cannot be used: {why}", project.shown(&path));
                all.entry(source.qualified(&name)).or_insert(definition.map(Arc::new).map_err(broken));
            }
        }
        for (name, definition) in built_in() {
            all.entry(name.to_owned()).or_insert(Ok(Arc::new(definition)));
        }
        Self(all)
    }

    /// The error is the message that `agent()` rejects with.
    pub fn find(&self, name: &str) -> Result<Arc<Definition>, String> {
        super::find_named(&self.0, name).map(|(_, found)| found.clone()).unwrap_or_else(|| {
            let known = self.0.iter().filter(|(_, found)| found.is_ok()).map(|(known, _)| known.as_str());
            Err(format!(
                "unknown agentType '{name}': define it under .claude/agents/ (not as a link out of the repository) or \
                 ~/.claude/agents/, install its plugin, or use one of {}",
                known.take(40).collect::<Vec<_>>().join(", ")
            ))
        })
    }
}

fn built_in() -> [(&'static str, Definition); 3] {
    let reader = |prompt: &str| Definition {
        prompt: prompt.to_owned(),
        tools: Some(["Read", "Grep", "Glob"].map(String::from).into()),
        is_reader: true,
        ..Definition::default()
    };
    let explore = "You find things in this workspace and change nothing. Search widely, read what matters, and \
                   report what you found with its file and line.";
    let plan = "You plan a change and do not make it. Study the code, then give the steps in order, with the files \
                that each one touches and its risks.";
    [("general-purpose", Definition::default()), ("Explore", reader(explore)), ("Plan", reader(plan))]
}

fn parse(stem: &str, text: &str) -> (String, Result<Definition, String>) {
    let document = Document::parse(text);
    let name = document.get("name").ok().flatten().unwrap_or_else(|| stem.to_owned());
    let definition = definition(&name, &document);
    (name, definition)
}

/// A server is named, or defined in place. Only the operator can define one, so either way just the name counts.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the names of MCP servers")]
enum Servers {
    Name(String),
    List(Vec<Servers>),
    Defined(BTreeMap<String, serde::de::IgnoredAny>),
}

impl Servers {
    fn names(self) -> Vec<String> {
        match self {
            Self::Name(names) => names.split(',').map(|name| name.trim().to_owned()).collect(),
            Self::List(servers) => servers.into_iter().flat_map(Self::names).collect(),
            Self::Defined(servers) => servers.into_keys().collect(),
        }
    }
}

fn definition(name: &str, document: &Document) -> Result<Definition, String> {
    document.require_front_matter()?;
    if let Some(kind) = GUARDING_HOOKS.iter().find(|kind| document.raw("hooks").is_some_and(|it| it.contains(**kind))) {
        return Err(format!(
            "its {kind} hook restricts the agent, and wfx runs no hooks. Use rules under `tools` or `disallowedTools`"
        ));
    }
    let unknown = document.keys().filter(|(key, _)| !KNOWN_FIELDS.split_whitespace().any(|known| known == key));
    Ok(Definition {
        prompt: document.body.clone(),
        tools: document.names("tools")?.or(document.names("allowedTools")?),
        disallowed_tools: document.names("disallowedTools")?.unwrap_or_default(),
        model: document.get::<String>("model")?.filter(|model| model != "inherit"),
        max_turns: document.get("maxTurns")?,
        isolation: document.get("isolation")?,
        effort: document.get("effort")?,
        permission_mode: document.get("permissionMode")?,
        skills: document.names("skills")?.unwrap_or_default(),
        mcp_servers: document.get("mcpServers")?.map(Servers::names),
        is_reader: false,
        notices: unknown.map(|(_, key)| format!("wfx ignores the field `{key}` of the agent type {name}")).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "---\nname: critic\ndescription: Use it: often. user: \"hi\"\ntools: Read, Bash(git log:*)\n\
                         disallowedTools:\n  - Write\nmodel: haiku\nmaxTurns: 4\n---\nBe harsh.\n---\nBe fair.\n";

    #[test]
    fn a_description_that_is_not_yaml_does_no_harm() {
        let expected = Definition {
            prompt: "Be harsh.\n---\nBe fair.".into(),
            tools: Some(vec!["Read".into(), "Bash(git log:*)".into()]),
            disallowed_tools: vec!["Write".into()],
            model: Some("haiku".into()),
            max_turns: Some(4),
            ..Definition::default()
        };
        assert_eq!(parse("file", CLEAN), ("critic".into(), Ok(expected)));
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        assert_eq!(parse("file", &format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"))), parse("file", CLEAN));
    }

    #[test]
    fn a_restriction_holds_however_it_is_spelled() {
        for front in [
            "  name: a\n  tools:\n  - Read",
            "allowed-tools: [Read]",
            "Tools : \"Read\" # only",
            "'tools': Read\n'description': Write",
        ] {
            let (_, definition) = parse("a", &format!("---\n{front}\n---\n"));
            assert_eq!(definition.unwrap().tools, Some(vec!["Read".into()]), "{front}");
        }
    }

    #[test]
    fn a_restriction_that_cannot_be_read_is_an_error() {
        let (name, definition) = parse("file", "---\nname: a\ntools: [Read\n---\n");
        assert_eq!(name, "a");
        assert!(definition.unwrap_err().contains("`tools`"));
    }
}
