//! Skills: folders with a `SKILL.md`, which an agent knows by name and description until it loads one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::Project;
use super::front_matter::Document;
use crate::paths::resolve_links;

#[derive(Default)]
pub struct Skills {
    pub by_name: BTreeMap<String, Skill>,
    /// The folders that hold them, which every agent may read.
    pub folders: Vec<PathBuf>,
}

pub struct Skill {
    pub description: String,
    /// Whether an agent may choose it. Any skill can be named by a definition or a script.
    pub is_listed: bool,
    pub folder: PathBuf,
    body: String,
    plugin_folder: Option<PathBuf>,
}

impl Skills {
    /// The skill that is nearest to the workspace wins.
    pub fn load(project: &Project) -> Self {
        let mut skills = Self::default();
        for source in project.sources("skills") {
            let entries = fs::read_dir(&source.folder).into_iter().flatten().flatten();
            for (path, folder_name) in entries.map(|entry| (entry.path(), entry.file_name())) {
                let Ok(text) = project.read_text(&path.join("SKILL.md"), source.owner) else { continue };
                let document = Document::parse(&text);
                let name = document.text("name").unwrap_or_else(|| folder_name.to_string_lossy().into());
                let plugin_folder = source.plugin.as_ref().and(source.folder.parent()).map(resolve_links);
                let folder = resolve_links(&path);
                // A skill's folder is opened to agents, so it must not be one that holds the workspace.
                if project.workspace.starts_with(&folder) || project.check_owner(&folder, source.owner).is_err() {
                    continue;
                }
                let is_link = path.is_symlink();
                skills.folders.extend(plugin_folder.clone());
                skills.folders.push(if is_link || project.workspace.starts_with(resolve_links(&source.folder)) {
                    folder.clone()
                } else {
                    folder.with_file_name("")
                });
                skills
                    .by_name
                    .entry(source.qualified(&name))
                    .or_insert_with(|| Skill::of(document, folder, plugin_folder));
            }
        }
        skills.folders.sort();
        skills.folders.dedup_by(|inner, outer| inner.starts_with(outer));
        skills
    }

    /// The skill, and its full name.
    pub fn find(&self, name: &str) -> Result<(&String, &Skill), String> {
        super::find_named(&self.by_name, name.trim_start_matches('/')).ok_or_else(|| {
            let known: Vec<_> = self.by_name.keys().map(String::as_str).take(40).collect();
            format!("there is no skill named {name:.100} (there are: {})", known.join(", "))
        })
    }
}

impl Skill {
    fn of(document: Document, folder: PathBuf, plugin_folder: Option<PathBuf>) -> Self {
        let first_line = || document.body.lines().next().unwrap_or_default().to_owned();
        let parts = [Some(document.text("description").unwrap_or_else(first_line)), document.text("when_to_use")];
        let words: Vec<_> = parts.iter().flatten().flat_map(|part| part.split_whitespace()).collect();
        Self {
            description: words.join(" "),
            is_listed: document.get("disable-model-invocation") != Ok(Some(true)),
            folder,
            body: document.body,
            plugin_folder,
        }
    }

    /// What an agent is given when the skill is loaded.
    pub fn text(&self, arguments: &str) -> String {
        let shown = |path: &Path| path.display().to_string();
        let plugin_folder = self.plugin_folder.as_deref().map(shown).unwrap_or_default();
        let body = (self.body.replace("${CLAUDE_SKILL_DIR}", &shown(&self.folder)))
            .replace("${CLAUDE_PLUGIN_ROOT}", &plugin_folder);
        let body = match arguments {
            _ if body.contains("$ARGUMENTS") => body.replace("$ARGUMENTS", arguments),
            "" => body,
            _ => format!("{body}\n\nArguments: {arguments}"),
        };
        format!("The files of this skill are in {}\n\n{body}", shown(&self.folder))
    }
}
