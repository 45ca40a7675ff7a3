//! What wfx takes from Claude Code's own files: deny rules and installed plugins. None of it can widen a grant.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::paths::resolve_links;
use crate::permissions::{BasePaths, Rule, Subject};
use crate::workspace::disk;

pub const PROJECT_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MANAGED_FILES: [&str; 2] =
    ["/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json"];
const MAX_FILE: u64 = 64 << 20;

#[derive(Default)]
pub struct ClaudeSettings {
    pub denials: Vec<Rule>,
    enabled_plugins: BTreeMap<String, serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    permissions: Permissions,
    enabled_plugins: BTreeMap<String, serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    deny: Vec<String>,
}

#[derive(Default, Deserialize)]
struct InstalledPlugins {
    plugins: BTreeMap<String, Installations>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Installations {
    Several(Vec<Installation>),
    One(Installation),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Installation {
    install_path: PathBuf,
    /// Set if the plugin is installed for one project only.
    project_path: Option<PathBuf>,
}

/// The folder of the user's Claude Code configuration.
pub fn user_folder(home: &Path) -> PathBuf {
    std::env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| home.join(".claude"), PathBuf::from)
}

/// A missing or empty file reads as the default.
pub fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T, Error> {
    let broken = |message: String| Error::Settings { path: path.into(), message };
    let bytes = match disk::read(&resolve_links(path), MAX_FILE) {
        Ok(bytes) => bytes,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
        Err(error) => return Err(broken(error.to_string())),
    };
    let text = String::from_utf8_lossy(&bytes);
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(T::default()),
        text => serde_json::from_str(text).map_err(|error| broken(error.to_string())),
    }
}

impl ClaudeSettings {
    /// `projects` are the folders whose `.claude` counts, and `base_paths` those that relative paths may start from.
    /// A file that cannot be read is an error, since it may hold a restriction.
    pub fn load(home: Option<&Path>, projects: &[PathBuf], base_paths: &[PathBuf]) -> Result<Self, Error> {
        let user = home.map(|home| user_folder(home).join("settings.json"));
        let of_projects = projects.iter().flat_map(|folder| PROJECT_FILES.map(|name| folder.join(name)));
        let managed = if home.is_some() { MANAGED_FILES.map(PathBuf::from).to_vec() } else { Vec::new() };
        let mut settings = Self::default();
        for path in user.into_iter().chain(of_projects).chain(managed).filter(|path| path.exists()) {
            // An error would quote the file, and a tenant must learn nothing of what a link leads to.
            if home.is_none() && resolve_links(&path) != path {
                return Err(Error::Settings { path, message: "it is a link".into() });
            }
            let file: File = read_json(&path)?;
            settings.enabled_plugins.extend(file.enabled_plugins);
            for text in file.permissions.deny {
                // Where it is unclear how much of a tool is forbidden, all of it is.
                let whole_tool =
                    |_| Rule::whole(Subject::named(text.split('(').next().unwrap_or_default().trim()), &text);
                settings
                    .denials
                    .push(Rule::parse(&text, BasePaths { folders: base_paths, home }).unwrap_or_else(whole_tool));
            }
        }
        Ok(settings)
    }

    /// The name and folder of each plugin that is installed for this workspace and not switched off.
    pub fn plugins(&self, home: &Path, workspace: &Path) -> Vec<(String, PathBuf)> {
        let installed: InstalledPlugins =
            read_json(&user_folder(home).join("plugins/installed_plugins.json")).unwrap_or_default();
        let mut plugins = Vec::new();
        for (id, installations) in installed.plugins {
            let installations = match installations {
                Installations::Several(all) => all,
                Installations::One(only) => vec![only],
            };
            let applies =
                |it: &Installation| it.project_path.as_ref().is_none_or(|it| workspace.starts_with(resolve_links(it)));
            if self.enabled_plugins.get(&id).is_none_or(|enabled| *enabled != false)
                && let Some(installation) = installations.into_iter().find(applies)
            {
                plugins.push((id.split('@').next().unwrap_or_default().to_owned(), installation.install_path));
            }
        }
        plugins
    }
}
