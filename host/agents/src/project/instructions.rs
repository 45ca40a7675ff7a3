//! The instructions that every agent is given: CLAUDE.md and its relatives, with the files that they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::front_matter::Document;
use super::{Owner, Project, Source};
use crate::paths::resolve_links;

const MAX_IMPORT_DEPTH: usize = 5;
const MAX_TOTAL_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Instructions {
    /// For the system prompt. Empty if there are none.
    pub text: String,
    /// The files, as the user is told of them.
    pub names: Vec<String>,
    /// Why a file was left out.
    pub notices: Vec<String>,
}

struct Loader<'a> {
    project: &'a Project,
    seen: HashSet<PathBuf>,
    found: Instructions,
}

impl Instructions {
    /// The most general come first, so that what is nearest to the workspace has the last word.
    pub fn load(project: &Project) -> Self {
        let mut loader = Loader { project, seen: HashSet::new(), found: Self::default() };
        if let Some(folder) = project.user_folder() {
            loader.add(&folder.join("CLAUDE.md"), Owner::User, 0);
            loader.add_rules(folder.join("rules"), Owner::User);
        }
        for folder in &project.levels {
            let own = [folder.join("CLAUDE.md"), folder.join(".claude/CLAUDE.md")];
            if !own.iter().any(|file| file.exists()) {
                loader.add(&folder.join("AGENTS.md"), Owner::Project, 0);
            }
            for file in &own {
                loader.add(file, Owner::Project, 0);
            }
            loader.add_rules(folder.join(".claude/rules"), Owner::Project);
            loader.add(&folder.join("CLAUDE.local.md"), Owner::Project, 0);
        }
        if !loader.found.text.is_empty() {
            loader.found.text.insert_str(0, "The user and the project give these instructions. Follow them.");
        }
        loader.found
    }
}

impl Loader<'_> {
    fn add_rules(&mut self, folder: PathBuf, owner: Owner) {
        for file in (Source { folder, owner, plugin: None }).markdown_files(self.project) {
            self.add(&file, owner, 0);
        }
    }

    fn add(&mut self, path: &Path, owner: Owner, depth: usize) {
        if !path.is_file() || !self.seen.insert(resolve_links(path)) {
            return;
        }
        let name = self.project.shown(path);
        let text = match self.project.read_text(path, owner) {
            Ok(text) if self.found.text.len() + text.len() > MAX_TOTAL_BYTES => Err("they would pass 4 MiB".into()),
            read => read,
        };
        let document = match text {
            Ok(text) => Document::parse(&text),
            // Whether a file exists on a server is not for a tenant to know.
            Err(_) if self.project.is_tenant && !resolve_links(path).starts_with(&self.project.workspace) => return,
            Err(why) => return self.found.notices.push(format!("{name} is left out of the instructions: {why}")),
        };
        let scope = match document.names("paths").unwrap_or_else(|_| document.text("paths").map(|paths| vec![paths])) {
            Some(paths) => format!(", for files that match {}", paths.join(", ")),
            None => String::new(),
        };
        self.found.text += &format!("\n\nFrom {name}{scope}:\n\n{}", document.body);
        self.found.names.push(name);
        if depth == MAX_IMPORT_DEPTH {
            return;
        }
        for import in imports(&document.body) {
            let target = match import.strip_prefix("~/").zip(self.project.home.as_ref()) {
                Some((rest, home)) => home.join(rest),
                None => resolve_links(path).with_file_name("").join(import),
            };
            self.add(&target, owner, depth + 1);
        }
    }
}

/// Each `@path` that is not in code. Most such words name no file, and are passed over later.
fn imports(markdown: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut in_fence = false;
    for line in markdown.lines() {
        if ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence)) {
            in_fence = !in_fence;
        } else if !in_fence {
            // A space in a path is written with a backslash.
            let prose = line.split('`').step_by(2).collect::<Vec<_>>().join(" ").replace("\\ ", "\0");
            let words =
                prose.split_whitespace().filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
            let paths = words.map(|word| word.split('#').next().unwrap_or_default());
            found.extend(paths.map(|path| path.trim_end_matches(['.', ',', ';', ':', ')', '*']).replace('\0', " ")));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::imports;

    #[test]
    fn imports_are_found_in_prose_and_not_in_code() {
        let text = "See @docs/a.md, and (@b.md#part).\nmail me@example.com `@c.md`\n```\n@d.md\n```\n- @my\\ notes.md";
        assert_eq!(imports(text), ["docs/a.md", "b.md", "my notes.md"]);
    }
}
