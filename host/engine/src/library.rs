//! Saved workflows, and the child workflows that a script asks for.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use wfx_core::{ChildRef, Entry, Loaded, Meta, Record, Script};

use crate::source::{SAVED, file_name, is_script, open_within, read_text, unreadable};
use crate::{Engine, Error, Source};

#[derive(Clone, Debug, Serialize)]
pub struct Saved {
    pub file: String,
    /// Where the file is, from the workspace if it is in there.
    pub path: String,
    #[serde(flatten)]
    pub meta: Meta,
}

/// The children of one run. Each is read once, so that the run sees one version of it.
#[derive(Default)]
pub(crate) struct Children {
    loaded: HashMap<ChildRef, Script>,
    /// An older run's copies, for children that are no longer on disk.
    spare: HashMap<ChildRef, Script>,
    /// The size of the copies made so far: one in `loaded` for each reference, and one in a record for each load.
    bytes: u64,
}

impl Children {
    /// Starts from the sources in a journal. With `reread`, the files on disk come first.
    pub fn recorded(entries: &[Entry], reread: bool) -> Self {
        let mut asked = HashMap::new();
        let mut found = HashMap::new();
        for entry in entries {
            match &entry.record {
                Record::ChildAsked(child) => _ = asked.insert(child.id, &child.child),
                Record::ChildLoaded(child) => {
                    if let (Some(&reference), Loaded::Script(script)) = (asked.get(&child.id), &child.result) {
                        found.insert(reference.clone(), script.clone());
                    }
                }
                _ => {}
            }
        }
        if reread { Self { spare: found, ..Self::default() } } else { Self { loaded: found, ..Self::default() } }
    }

    pub async fn load(&mut self, engine: &Engine, child: ChildRef) -> Loaded {
        let limit = engine.settings.limits.command_bytes;
        if self.bytes > limit {
            return Loaded::Error(format!("the run's child workflows have passed the limit of {limit} bytes"));
        }
        let script = match self.loaded.get(&child) {
            Some(script) => script,
            None => match engine.child(&child).await.or_else(|error| self.spare.remove(&child).ok_or(error)) {
                Ok(script) => {
                    self.bytes += script.size() as u64;
                    self.loaded.entry(child).or_insert(script)
                }
                Err(error) => return Loaded::Error(error.to_string()),
            },
        };
        self.bytes += script.size() as u64;
        Loaded::Script(script.clone())
    }

    /// Whether this would load each child as the journal has it.
    pub async fn are_as_recorded(&mut self, engine: &Engine, entries: &[Entry]) -> bool {
        for (child, recorded) in Self::recorded(entries, false).loaded {
            if self.load(engine, child).await != Loaded::Script(recorded) {
                return false;
            }
        }
        true
    }

    /// The files whose recorded copies are in use and out of date.
    pub async fn changed(&self, engine: &Engine) -> Vec<String> {
        let mut changed = Vec::new();
        for (child, recorded) in &self.loaded {
            let Ok(now) = engine.child(child).await else { continue };
            if now.source != recorded.source || now.file != recorded.file {
                changed.push(recorded.file.clone());
            }
            let imports =
                recorded.imports.iter().filter(|&(file, text)| now.imports.get(file).is_some_and(|it| it != text));
            changed.extend(imports.map(|(file, _)| file.clone()));
        }
        changed
    }
}

impl Engine {
    /// The saved workflows, the workspace's first. The files that they import are not among them.
    pub async fn saved(&self) -> Vec<Saved> {
        let mut saved = Vec::new();
        for path in self.saved_folders().flat_map(workflows_in) {
            if let Some((source, meta)) = self.read_with_meta(&path).await {
                let path = path.strip_prefix(&self.workspace).unwrap_or(&path).display().to_string();
                saved.push(Saved { file: source.script.file, path, meta });
            }
        }
        saved
    }

    /// Looks from the workspace up to its repository's root and then in the home folder, by file name and then by
    /// `meta.name`.
    pub async fn saved_source(&self, name: &str) -> Result<Source, Error> {
        let mut names = Vec::new();
        for folder in self.saved_folders() {
            let paths = workflows_in(folder);
            if let Some(path) =
                paths.iter().find(|path| [path.file_stem(), path.file_name()].contains(&Some(name.as_ref())))
            {
                return self.read_saved(path);
            }
            for path in &paths {
                match self.read_with_meta(path).await {
                    Some((source, meta)) if meta.name == name => return Ok(source),
                    other => names.extend(other.map(|(_, meta)| meta.name)),
                }
            }
        }
        let known =
            if names.is_empty() { format!("{SAVED}/ holds none") } else { format!("saved: {}", names.join(", ")) };
        Err(Error::NotFound(format!("there is no file or saved workflow named {name:?} ({known})")))
    }

    /// Refuses a file that could not be used if it were saved in the workspace: a workflow, or a file for one to
    /// import.
    pub async fn check_for_saving(&self, file: &str, text: &str) -> Result<(), Error> {
        let source = Source::from_reader(file, text.as_bytes(), &self.settings.limits)?;
        if self.outline(&source.script, false).await?.is_library {
            return Ok(());
        }
        let source = Source { path: Some(self.workspace.join(SAVED).join(file)), ..source };
        let errors = self.check(&self.with_imports(source, &BTreeMap::new()).await?.script).await?.errors;
        if errors.is_empty() { Ok(()) } else { Err(Error::Invalid(errors)) }
    }

    /// The workflow at a path that a script or a client chose, which must lead to a workflow in the workspace.
    pub fn workspace_source(&self, path: &Path) -> Result<Source, Error> {
        self.source_within(&self.workspace, path)
    }

    fn source_within(&self, folder: &Path, path: &Path) -> Result<Source, Error> {
        let relative = path.strip_prefix(folder).unwrap_or(path);
        let read = || {
            let (file, target) = open_within(folder, path, "the workspace")?;
            // Errors quote the source, so a link to any other kind of file would be a way to read it.
            if !is_workflow(&target) {
                return Err(io::Error::other("a workflow is a file whose name ends in .js, .mjs, .ts, .mts or .json"));
            }
            read_text(file, self.settings.limits.source)
        };
        let shown = if relative.is_absolute() { file_name(relative) } else { relative.display().to_string() };
        let text = read().map_err(|error| unreadable(&shown, &error))?;
        Ok(Source { path: Some(folder.join(relative)), ..Source::new(&file_name(relative), text)? })
    }

    async fn child(&self, child: &ChildRef) -> Result<Script, Error> {
        let json = || Error::Refused("workflow() runs scripts, not JSON workflows".into());
        let source = match child {
            ChildRef::Name(name) => self.saved_source(name).await?,
            // The file is not read, since an error would quote it to the script, and it may be no workflow at all.
            ChildRef::Path(path) if path.to_lowercase().ends_with(".json") => return Err(json()),
            ChildRef::Path(path) => self.workspace_source(Path::new(path))?,
        };
        if source.graph.is_some() {
            return Err(json());
        }
        Ok(Box::pin(self.with_imports(source, &BTreeMap::new())).await?.script)
    }

    fn saved_folders(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let home = self.home.clone().filter(|home| *home != self.workspace);
        let above = self.folders_above().into_iter().rev();
        [self.workspace.clone()].into_iter().chain(above).chain(home).map(|base| base.join(SAVED))
    }

    /// The folders of the workspace's repository that are above it, the root first.
    fn folders_above(&self) -> Vec<PathBuf> {
        if self.policy.is_for_tenant() {
            return Vec::new();
        }
        let mut levels = wfx_agents::levels(&self.workspace, self.home.as_deref());
        levels.pop();
        levels
    }

    fn read_saved(&self, path: &Path) -> Result<Source, Error> {
        // The home folder is the user's own, and dotfile managers fill it with links.
        if !self.home.as_ref().is_some_and(|home| path.starts_with(home.join(SAVED))) {
            return match self.folders_above().first() {
                Some(root) if !path.starts_with(&self.workspace) => self.source_within(root, path),
                _ => self.workspace_source(path),
            };
        }
        let name = file_name(path);
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        Ok(Source { path: Some(path.into()), ..Source::from_reader(&name, file, &self.settings.limits)? })
    }

    async fn read_with_meta(&self, path: &Path) -> Option<(Source, Meta)> {
        let source = self.read_saved(path).ok()?;
        let outline = self.outline(&source.script, false).await.ok()?;
        if outline.is_library { None } else { Some((source, outline.meta)) }
    }
}

fn is_workflow(path: &Path) -> bool {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    is_json || (is_script(path) && !file_name(path).ends_with(".d.ts"))
}

fn workflows_in(folder: PathBuf) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|path| is_workflow(path)).collect();
    paths.sort();
    paths
}
