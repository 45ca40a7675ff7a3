//! The workspace as a run finds it: its repository, and what it and the user have set up for agents.
//!
//! Only known names are looked up, from the repository's root down to the workspace, so a repository's size costs
//! nothing.
//!
//! This file is in a circle of imports with `definitions`, `instructions` and `skills`. They read files only through
//! [`Project`], which applies the rules on secrets and links, and it keeps what they find so that each loads once.

pub mod claude_settings;
mod definitions;
mod front_matter;
mod instructions;
mod skills;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wfx_core::Grant;

use self::claude_settings::{ClaudeSettings, PROJECT_FILES};
pub use self::definitions::Definition;
use self::definitions::Definitions;
pub use self::front_matter::split_names;
use self::instructions::Instructions;
use self::skills::Skills;
use crate::paths::resolve_links;
use crate::permissions::{BasePaths, Rule, Subject, Tool};
use crate::workspace::{Repository, disk, withheld};
use crate::{Config, Error};

const MAX_MARKDOWN: u64 = 1 << 20;

/// A workspace and its configuration for agents. Every path here except `home` has had its links resolved.
pub struct Project {
    pub workspace: PathBuf,
    /// The folders from the repository's root down to the workspace.
    pub levels: Vec<PathBuf>,
    /// The folders of `--add-dir`.
    pub added: Vec<PathBuf>,
    pub protected: Vec<PathBuf>,
    /// The files that say what agents may do.
    pub permission_files: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    pub is_tenant: bool,
    /// The `permissions.deny` of the user's and the project's Claude Code settings.
    pub denials: Arc<[Rule]>,
    shows_secrets: bool,
    settings: ClaudeSettings,
    instructions: OnceLock<Instructions>,
    definitions: OnceLock<Definitions>,
    skills: OnceLock<Skills>,
}

/// Who owns a file. A link among the project's files may not lead outside the repository, while one among the user's
/// may.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Project,
    User,
}

/// A folder of definitions, skills or rules.
struct Source {
    folder: PathBuf,
    owner: Owner,
    plugin: Option<String>,
}

/// The folders from the root of the repository around `workspace` down to it. Outside a repository, just itself.
pub fn levels(workspace: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let workspace = resolve_links(workspace);
    let top = Repository::around(&workspace, home.map(resolve_links).as_deref()).map_or(workspace.clone(), |it| it.top);
    let mut levels: Vec<PathBuf> =
        workspace.ancestors().take_while(|it| it.starts_with(&top)).map(Into::into).collect();
    levels.reverse();
    levels
}

impl Project {
    pub fn load(config: &Config) -> Result<Self, Error> {
        let protected = config.protected.iter().map(|folder| resolve_links(folder)).collect();
        Self::read(config, resolve_links(&config.workspace), protected)
    }

    /// The same folders, with their files as they are now.
    pub fn reload(&self, config: &Config) -> Result<Self, Error> {
        Self::read(config, self.workspace.clone(), self.protected.clone())
    }

    fn read(config: &Config, workspace: PathBuf, protected: Vec<PathBuf>) -> Result<Self, Error> {
        let home = config.home.as_deref();
        // A server's data folder may be inside a repository, which is not its tenants'.
        let levels = if config.is_tenant { vec![workspace.clone()] } else { levels(&workspace, home) };
        // Claude Code keeps `settings.local.json` in the checkout that a linked worktree was made from.
        let repository = if config.is_tenant { None } else { Repository::at(&levels[0]) };
        let main = repository.as_ref().and_then(Repository::main_checkout).map(PathBuf::from);
        let projects: Vec<_> = main.into_iter().chain(levels.iter().cloned()).collect();
        let mut settings = ClaudeSettings::load(home, &projects, &levels)?;

        let own_files = levels.iter().flat_map(|folder| PROJECT_FILES.map(|name| folder.join(name)));
        let mut permission_files: Vec<_> =
            own_files.chain(config.mcp_configs.iter().map(|it| resolve_links(it))).collect();
        permission_files.push(levels[0].join(".mcp.json"));
        permission_files.extend(config.settings.named_file.as_deref().map(resolve_links));
        Ok(Self {
            workspace,
            levels,
            added: config.add_dirs.iter().map(|folder| resolve_links(folder)).collect(),
            protected,
            permission_files,
            home: config.home.clone(),
            is_tenant: config.is_tenant,
            denials: std::mem::take(&mut settings.denials).into(),
            shows_secrets: Grant::Secrets.is_in(&config.grants),
            settings,
            instructions: OnceLock::new(),
            definitions: OnceLock::new(),
            skills: OnceLock::new(),
        })
    }

    pub fn instructions(&self) -> &Instructions {
        self.instructions.get_or_init(|| Instructions::load(self))
    }

    pub fn definitions(&self) -> &Definitions {
        self.definitions.get_or_init(|| Definitions::load(self))
    }

    pub fn skills(&self) -> &Skills {
        self.skills.get_or_init(|| Skills::load(self))
    }

    /// What the paths in a call's rules are relative to.
    pub fn base_paths(&self) -> BasePaths<'_> {
        BasePaths { folders: std::slice::from_ref(&self.workspace), home: self.home.as_deref() }
    }

    /// The repository that a call in `dir` works in, as it is now.
    pub fn repository_around(&self, dir: &Path) -> Option<Repository> {
        if self.is_tenant {
            return Repository::at(dir).filter(|repository| repository.common_dir.starts_with(dir));
        }
        Repository::around(dir, self.home.as_deref().map(resolve_links).as_deref())
    }

    /// Where a protected folder holds the workspace, as a server's data folder does, all of it but that is protected.
    pub fn is_protected(&self, path: &Path) -> bool {
        self.protected.iter().any(|folder| {
            is_within(path, folder) && !(self.workspace.starts_with(folder) && path.starts_with(&self.workspace))
        })
    }

    pub fn sets_permissions(&self, path: &Path) -> bool {
        self.permission_files.iter().any(|file| is_within(path, file))
    }

    /// The first of the user's deny rules that names this path for Read.
    pub fn rule_against_reading(&self, path: &Path) -> Option<&Rule> {
        let mut on_reading = self.denials.iter().filter(|rule| rule.subject == Subject::Tool(Tool::Read));
        on_reading.find(|rule| !rule.is_whole() && rule.covers_path(path))
    }

    fn user_folder(&self) -> Option<PathBuf> {
        self.home.as_deref().map(claude_settings::user_folder)
    }

    /// The folders named `kind`: the project's from the workspace upwards, the user's, and those of plugins.
    fn sources(&self, kind: &str) -> Vec<Source> {
        let source = |folder: PathBuf, owner, plugin| Source { folder: folder.join(kind), owner, plugin };
        let mut sources: Vec<_> =
            self.levels.iter().rev().map(|folder| source(folder.join(".claude"), Owner::Project, None)).collect();
        sources.extend(self.user_folder().map(|folder| source(folder, Owner::User, None)));
        let plugins = self.home.iter().flat_map(|home| self.settings.plugins(home, &self.workspace));
        sources.extend(plugins.map(|(name, folder)| source(folder, Owner::User, Some(name))));
        sources
    }

    /// `path` has no link in it.
    fn check_owner(&self, path: &Path, owner: Owner) -> Result<(), String> {
        let is_in_project = path.starts_with(&self.levels[0]) && !path.iter().any(|part| part == ".git");
        if (owner == Owner::Project && !is_in_project) || self.is_protected(path) {
            return Err("it is outside the repository".into());
        }
        Ok(())
    }

    /// Reads a file whose text will go to a model.
    fn read_text(&self, path: &Path, owner: Owner) -> Result<String, String> {
        let is_named_secret = path.file_name().is_some_and(withheld::has_secret_name);
        let path = resolve_links(path);
        self.check_owner(&path, owner)?;
        if !self.shows_secrets && (is_named_secret || withheld::holds_secrets(&path)) {
            return Err(withheld::EXPLANATION.into());
        }
        if let Some(rule) = self.rule_against_reading(&path) {
            return Err(format!("the rule `{}` forbids reading it", rule.text));
        }
        let bytes = disk::read(&path, MAX_MARKDOWN).map_err(|error| error.to_string())?;
        if bytes.contains(&0) {
            return Err("it is not UTF-8 text; save it as UTF-8".into());
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A path as the user would write it.
    fn shown(&self, path: &Path) -> String {
        let mut levels = self.levels.iter().rev().enumerate();
        let in_project = levels.find_map(|(up, folder)| Some(("../".repeat(up), path.strip_prefix(folder).ok()?)));
        let in_home = || Some(("~/".to_owned(), path.strip_prefix(self.home.as_ref()?).ok()?));
        let (start, rest) = in_project.or_else(in_home).unwrap_or((String::new(), path));
        format!("{start}{}", rest.display())
    }
}

impl Source {
    fn qualified(&self, name: &str) -> String {
        self.plugin.as_ref().map_or_else(|| name.to_owned(), |plugin| format!("{plugin}:{name}"))
    }

    /// Lists the Markdown files in the folder. Links are followed as far as [`Owner`] allows, and each folder is
    /// visited once.
    fn markdown_files(&self, project: &Project) -> Vec<PathBuf> {
        let bound = if self.owner == Owner::Project { project.levels[0].clone() } else { "/".into() };
        if !self.folder.is_dir() || !resolve_links(&self.folder).starts_with(&bound) {
            return Vec::new();
        }
        let seen = Mutex::new(HashSet::new());
        let mut walk = ignore::WalkBuilder::new(&self.folder);
        walk.standard_filters(false).follow_links(true).max_depth(Some(6)).sort_by_file_name(Ord::cmp);
        walk.filter_entry(move |entry| {
            let place = entry.path().canonicalize();
            place.is_ok_and(|place| place.starts_with(&bound) && (!place.is_dir() || seen.lock().insert(place)))
        });
        let is_markdown =
            |path: &PathBuf| path.is_file() && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"));
        walk.build().flatten().map(ignore::DirEntry::into_path).filter(is_markdown).collect()
    }
}

/// Whether `path` is in `folder`. Letter case is ignored, because some file systems ignore it.
fn is_within(path: &Path, folder: &Path) -> bool {
    let mut parts = path.iter();
    folder.iter().all(|part| parts.next().is_some_and(|own| own.eq_ignore_ascii_case(part)))
}

/// Looks up a definition or a skill. `plugin:name` falls back to `name`, and `name` to that of any plugin.
fn find_named<'a, T>(all: &'a BTreeMap<String, T>, name: &str) -> Option<(&'a String, &'a T)> {
    fn bare(name: &str) -> &str {
        name.rsplit(':').next().unwrap_or(name)
    }
    let is_plain = |known: &str| known.eq_ignore_ascii_case(bare(name));
    let is_a_plugins = |known: &str| !name.contains(':') && bare(known).eq_ignore_ascii_case(name);
    let find = |test: &dyn Fn(&str) -> bool| all.iter().find(|(known, _)| test(known));
    all.get_key_value(name)
        .or_else(|| all.get_key_value(bare(name)))
        .or_else(|| find(&is_plain))
        .or_else(|| find(&is_a_plugins))
}
