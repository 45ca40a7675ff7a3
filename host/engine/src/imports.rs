//! Finds the files that a script imports, so that a run has all of its source before it begins.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use wfx_core::{Diagnostic, Script};

use crate::source::{SAVED, is_script, open_within, read_text};
use crate::{Engine, Error, Source};

const MOST_IMPORTS: usize = 200;

impl Engine {
    /// The source with each file that it imports. A file is taken from `given` if it is there, and else read.
    pub(crate) async fn with_imports(
        &self,
        mut source: Source,
        given: &BTreeMap<String, String>,
    ) -> Result<Source, Error> {
        if source.graph.is_some() || !source.script.source.contains("import") {
            return Ok(source);
        }
        let limit = self.settings.limits.source;
        let mut wanted = VecDeque::from(self.outline(&source.script, false).await?.imports);
        while let Some((file, position)) = wanted.pop_front() {
            if source.script.imports.contains_key(&file) {
                continue;
            }
            let refuse = |why: String| {
                let is_typed = position.file.ends_with("ts") && file.ends_with("js");
                let help = is_typed.then(|| "name the file as it is on disk, with .ts if it is TypeScript".into());
                Diagnostic { message: format!("cannot import {file}: {why}"), position: Some(position.clone()), help }
            };
            if source.script.imports.len() == MOST_IMPORTS {
                return Err(refuse(format!("a script can import {MOST_IMPORTS} files")).into());
            }
            let text = match given.get(&file) {
                Some(text) => text.clone(),
                None => self.read_import(&source, &file).map_err(|error| refuse(error.to_string()))?,
            };
            if (source.script.size() + text.len()) as u64 > limit {
                return Err(refuse(format!("with its imports, the script passes the limit of {limit} bytes")).into());
            }
            let imported = Script::new(file, text);
            wanted.extend(self.outline(&imported, true).await?.imports);
            source.script.imports.insert(imported.file, imported.source);
        }
        Ok(source)
    }

    /// The imported files that are no longer on disk as `source` has them.
    pub(crate) fn changed_imports(&self, source: &Source) -> Vec<String> {
        let has_changed = |file, text: &String| self.read_import(source, file).is_ok_and(|now| now != *text);
        let imports = source.script.imports.iter().filter(|(file, text)| has_changed(file, text));
        imports.map(|(file, _)| file.clone()).collect()
    }

    /// Where the files that `source` imports are on disk.
    pub(crate) fn import_paths(&self, source: &Source) -> Vec<PathBuf> {
        let paths = source.script.imports.keys().map(|file| self.folder_of(source)?.join(file).canonicalize());
        paths.flatten().collect()
    }

    /// A script that came as text imports from the workspace.
    fn folder_of(&self, source: &Source) -> io::Result<PathBuf> {
        let Some(path) = &source.path else { return self.workspace.canonicalize() };
        // As in Node, a script that is a link imports from beside the file that it leads to.
        let file = path.canonicalize().unwrap_or_else(|_| path.clone());
        file.parent().unwrap_or(path).canonicalize()
    }

    fn read_import(&self, source: &Source, file: &str) -> io::Result<String> {
        let limit = self.settings.limits.source;
        // The home folder is the user's own, and dotfile managers fill it with links.
        if let Some(saved) = self.home.as_ref().map(|home| home.join(SAVED))
            && source.path.as_deref().and_then(Path::parent) == Some(&saved)
        {
            if file.starts_with("../") {
                return Err(io::Error::other(format!("it is outside ~/{SAVED}")));
            }
            return read_text(File::open(saved.join(file))?, limit);
        }
        let folder = self.folder_of(source)?;
        let top_of = |folder: &Path| wfx_agents::levels(folder, self.home.as_deref()).swap_remove(0);
        let (root, bounds) = if self.policy.is_for_tenant() {
            (self.workspace.canonicalize()?, "the workspace")
        } else {
            let top = top_of(&self.workspace);
            (if folder.starts_with(&top) { top } else { top_of(&folder) }, "the script's repository")
        };
        let (opened, target) = open_within(&root, &folder.join(file), bounds)?;
        // Errors quote the source, so a link to any other kind of file would be a way to read it.
        if !is_script(&target) {
            return Err(io::Error::other("it is a link to a file that is not a script"));
        }
        read_text(opened, limit)
    }
}
