//! Agent types: the Markdown definitions under `.claude/agents/`, and the built-in ones.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::confine::real;
use crate::toolset::Lists;

const MAX_FILE: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Definition {
    pub prompt: String,
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
}

impl Definition {
    pub fn lists(&self) -> Lists<'_> {
        Lists { allowed: self.tools.as_deref(), disallowed: &self.disallowed_tools }
    }
}

/// Every agent type by name. A broken file troubles only the calls that ask for it.
pub struct Definitions(BTreeMap<String, Result<Arc<Definition>, String>>);

impl Definitions {
    /// The workspace's definitions win. Its links are not followed out of it, or it could read any Markdown file.
    pub fn load(workspace: &Path, home: Option<&Path>) -> Self {
        let mut all = BTreeMap::new();
        for (root, bound) in [(workspace, real(workspace))].into_iter().chain(home.map(|home| (home, "/".into()))) {
            for path in markdown_files(&root.join(".claude/agents"), bound) {
                let (name, definition) = read(&path);
                let shown = path.strip_prefix(root).unwrap_or(&path).display();
                let broken = |why| format!("the agent definition {shown} cannot be used: {why}");
                all.entry(name).or_insert(definition.map(Arc::new).map_err(broken));
            }
        }
        for (name, definition) in built_in() {
            all.entry(name.to_owned()).or_insert(Ok(Arc::new(definition)));
        }
        Self(all)
    }

    /// The error is the message that `agent()` rejects with.
    pub fn find(&self, name: &str) -> Result<Arc<Definition>, String> {
        let bare = name.rsplit(':').next().unwrap_or(name);
        let any_case = || self.0.iter().find(|(known, _)| known.eq_ignore_ascii_case(bare)).map(|(_, found)| found);
        self.0.get(name).or_else(|| self.0.get(bare)).or_else(any_case).cloned().unwrap_or_else(|| {
            let known = self.0.iter().filter(|(_, found)| found.is_ok()).map(|(known, _)| known.as_str());
            Err(format!(
                "unknown agentType '{name}': define it under .claude/agents/ (not as a link out of the workspace) or \
                 ~/.claude/agents/, or use one of {}",
                known.take(40).collect::<Vec<_>>().join(", ")
            ))
        })
    }
}

/// Links are followed as far as they stay in `bound`, and to each folder once.
fn markdown_files(folder: &Path, bound: PathBuf) -> impl Iterator<Item = PathBuf> {
    let seen = Mutex::new(HashSet::new());
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).follow_links(true).max_depth(Some(6)).sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |entry| {
        let place = entry.path().canonicalize();
        place.is_ok_and(|place| place.starts_with(&bound) && (!place.is_dir() || seen.lock().insert(place)))
    });
    let paths = walk.build().flatten().map(ignore::DirEntry::into_path);
    paths.filter(|path| path.is_file() && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md")))
}

fn built_in() -> [(&'static str, Definition); 3] {
    let reader = |prompt: &str| Definition {
        prompt: prompt.to_owned(),
        tools: Some(["Read", "Grep", "Glob"].map(String::from).into()),
        ..Definition::default()
    };
    let explore = "You find things in this workspace and change nothing. Search widely, read what matters, and \
                   report what you found with its file and line.";
    let plan = "You plan a change and do not make it. Study the code, then give the steps in order, with the files \
                that each one touches and its risks.";
    [("general-purpose", Definition::default()), ("Explore", reader(explore)), ("Plan", reader(plan))]
}

fn read(path: &Path) -> (String, Result<Definition, String>) {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE) {
        return (stem.into(), Err("it is larger than 1 MiB".into()));
    }
    match std::fs::read_to_string(path) {
        Ok(text) => parse(&stem, &text),
        Err(error) => (stem.into(), Err(error.to_string())),
    }
}

fn parse(stem: &str, text: &str) -> (String, Result<Definition, String>) {
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').trim_start().lines().collect();
    let mut parts = lines.splitn(3, |line| line.trim_end() == "---");
    let (Some([]), Some(front), Some(body)) = (parts.next(), parts.next(), parts.next()) else {
        return (stem.into(), Err("it must open with front matter between two `---` lines".into()));
    };
    let margin = front
        .iter()
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.len() - line.trim_start_matches(' ').len())
        .min();
    let front: Vec<_> = front.iter().map(|line| line.get(margin.unwrap_or(0)..).unwrap_or_default()).collect();
    if front.iter().any(|line| line.starts_with('{')) {
        return (stem.into(), Err("write its front matter as one `key: value` a line".into()));
    }
    let front = FrontMatter(&front);
    let name = front.get("name").ok().flatten().unwrap_or_else(|| stem.to_owned());
    (name, front.definition(body.join("\n").trim()))
}

struct FrontMatter<'a>(&'a [&'a str]);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected tool names, as a list or with commas between them")]
enum Names {
    List(Vec<String>),
    Line(String),
}

impl FrontMatter<'_> {
    fn definition(&self, prompt: &str) -> Result<Definition, String> {
        Ok(Definition {
            prompt: prompt.to_owned(),
            tools: self.names("tools")?.or(self.names("allowedTools")?),
            disallowed_tools: self.names("disallowedTools")?.unwrap_or_default(),
            model: self.get::<String>("model")?.filter(|model| model != "inherit"),
            max_turns: self.get("maxTurns")?,
        })
    }

    /// Each field is parsed alone, because the `description` of many real definitions is not valid YAML.
    fn get<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<Option<T>, String> {
        let is_key = |line: &str| {
            let name = line.split(':').next().unwrap_or_default();
            name.trim_end().replace(['-', '_', '"', '\''], "").eq_ignore_ascii_case(key) && !line.starts_with('-')
        };
        let Some(start) = self.0.iter().position(|line| is_key(line)) else { return Ok(None) };
        let opens_key = |c: char| c.is_alphanumeric() || "\"'_".contains(c);
        let more = self.0[start + 1..].iter().take_while(|line| !line.starts_with(opens_key)).count();
        let entry: BTreeMap<String, Option<T>> = serde_saphyr::from_str(&self.0[start..=start + more].join("\n"))
            .map_err(|error| format!("`{key}`: {error}"))?;
        Ok(entry.into_values().next().flatten())
    }

    fn names(&self, key: &str) -> Result<Option<Vec<String>>, String> {
        Ok(self.get(key)?.map(|names| match names {
            Names::List(names) => names,
            Names::Line(line) => {
                let mut depth = 0;
                let between = |c: char| {
                    depth += i32::from(c == '(') - i32::from(c == ')');
                    depth == 0 && (c == ',' || c.is_whitespace())
                };
                line.split(between).filter(|name| !name.is_empty()).map(String::from).collect()
            }
        }))
    }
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
