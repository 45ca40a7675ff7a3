//! Where MCP servers are defined: in the settings, in `--mcp-config` files and in the user's Claude Code configuration.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::paths::resolve_links;
use crate::project::Project;
use crate::project::claude_settings::{read_json, user_folder};
use crate::{Config, Error, McpServer};

#[derive(Clone)]
pub struct Defined {
    /// The error says what is wrong with the definition. It affects only a run that is granted this server.
    pub server: Result<McpServer, String>,
    /// Where its command starts.
    pub dir: PathBuf,
    /// Whether Claude Code loads it by itself when it runs with its usual configuration.
    pub is_loaded_by_claude_code: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    mcp_servers: BTreeMap<String, serde_json::Value>,
    /// In `.claude.json`, the servers that the user added for one project.
    projects: BTreeMap<PathBuf, File>,
}

/// A later source wins: Claude Code's configuration, then the settings, then each file in turn.
pub fn defined_servers(config: &Config, project: &Project) -> Result<BTreeMap<String, Defined>, Error> {
    let mut all = BTreeMap::new();
    if let Some(home) = &config.home {
        let is_moved = std::env::var_os("CLAUDE_CONFIG_DIR").is_some();
        let folder = if is_moved { user_folder(home) } else { home.clone() };
        // Claude Code rewrites this file all the time. If it cannot be read, a granted server is reported as undefined.
        let mut file: File = read_json(&folder.join(".claude.json")).unwrap_or_default();
        let own = project.levels.iter().filter_map(|folder| file.projects.remove(folder));
        let own: Vec<_> = own.flat_map(|project| project.mcp_servers).collect();
        for (name, json) in file.mcp_servers.into_iter().chain(own) {
            let defined =
                Defined { server: from_json(json), dir: project.workspace.clone(), is_loaded_by_claude_code: true };
            all.insert(sanitize_name(&name), defined);
        }
    }
    for (name, server) in &config.settings.mcp {
        let defined =
            Defined { server: Ok(server.clone()), dir: project.workspace.clone(), is_loaded_by_claude_code: false };
        all.insert(sanitize_name(name), defined);
    }
    for path in &config.mcp_configs {
        let file: File = read_json(path)?;
        if file.mcp_servers.is_empty() {
            let message = "it is missing, or has no server under `mcpServers`".into();
            return Err(Error::Settings { path: path.clone(), message });
        }
        // The relative paths in a project's file are meant from the project's root.
        let folder = resolve_links(path).with_file_name("");
        let dir = if path.ends_with(".mcp.json") { folder } else { project.workspace.clone() };
        for (name, json) in file.mcp_servers {
            all.insert(
                sanitize_name(&name),
                Defined { server: from_json(json), dir: dir.clone(), is_loaded_by_claude_code: false },
            );
        }
    }
    Ok(all)
}

/// The servers in the project's own `.mcp.json`, each with that file. They count once the operator passes it.
pub fn project_servers(project: &Project) -> BTreeMap<String, PathBuf> {
    if project.is_tenant {
        return BTreeMap::new();
    }
    let files = project.levels.iter().map(|folder| folder.join(".mcp.json"));
    let names = |path: &Path| read_json::<File>(path).unwrap_or_default().mcp_servers.into_keys();
    files.flat_map(|path| names(&path).map(move |name| (sanitize_name(&name), path.clone()))).collect()
}

/// Providers take only these characters in a tool's name.
pub fn sanitize_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn from_json(mut json: serde_json::Value) -> Result<McpServer, String> {
    if let Some(kind @ ("sse" | "ws")) = json["type"].as_str() {
        return Err(format!("its type is `{kind}`, and wfx speaks only `stdio` and `http`"));
    }
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|name, _| ["command", "args", "env", "url", "headers"].contains(&name.as_str()));
    }
    serde_json::from_value(json).map_err(|error| error.to_string())
}
