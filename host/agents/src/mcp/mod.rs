//! The MCP servers of one run. Each is started on first use, and again after it has failed.

mod config;
mod connection;
mod stdio;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tokio::sync::Mutex;
use wfx_core::{Grant, Grants, Missing, ToolError};

use self::config::Defined;
pub use self::config::sanitize_name;
use self::connection::Connection;
use crate::permissions::Permissions;
use crate::project::Project;
use crate::services::Services;
use crate::{Config, Error};

pub struct Servers {
    pub config: Arc<Config>,
    project: Arc<Project>,
    /// Read on first use, since most runs have no need of it.
    known: OnceLock<Known>,
}

#[derive(Default)]
struct Known {
    defined: BTreeMap<String, Server>,
    /// Servers that only the project's own file defines, each with that file.
    from_project: BTreeMap<String, PathBuf>,
}

struct Server {
    defined: Defined,
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Known {
    fn load(config: &Config, project: &Project) -> Result<Self, Error> {
        let mut defined = config::defined_servers(config, project)?;
        // A tenant is not told of the servers that others have.
        defined.retain(|name, _| !config.is_tenant || config.grants.contains(&Grant::Mcp(name.clone())));
        let mut from_project = config::project_servers(project);
        from_project.retain(|name, _| !defined.contains_key(name));
        let idle = |(name, defined)| (name, Server { defined, connection: Mutex::default() });
        Ok(Self { defined: defined.into_iter().map(idle).collect(), from_project })
    }
}

impl Servers {
    /// Fails if a granted server has no definition that can be used. None is started.
    pub fn new(config: Arc<Config>, project: Arc<Project>) -> Result<Self, Error> {
        let granted: Vec<_> = (config.grants.iter())
            .filter_map(|grant| if let Grant::Mcp(name) = grant { Some(name) } else { None })
            .collect();
        if granted.is_empty() && config.mcp_configs.is_empty() {
            return Ok(Self { config, project, known: OnceLock::new() });
        }
        let known = Known::load(&config, &project)?;
        for name in granted {
            let problem = match (known.defined.get(name), known.from_project.get(name)) {
                (Some(server), _) => server.defined.server.as_ref().err().cloned(),
                (None, Some(file)) => {
                    let advice = config.advice(format!("to trust that, pass {}", config_flag(file)));
                    Some(format!("only the project defines it; {advice}"))
                }
                (None, None) => Some(
                    config.advice(format!("define it under [mcp.{name}] in the settings, or pass --mcp-config FILE")),
                ),
            };
            if let Some(problem) = problem {
                return Err(Error::McpServer { name: name.clone(), problem });
            }
        }
        Ok(Self { config, project, known: known.into() })
    }

    fn known(&self) -> &Known {
        self.known.get_or_init(|| Known::load(&self.config, &self.project).unwrap_or_default())
    }

    /// Every server that a grant could give.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.known().defined.keys().chain(self.known().from_project.keys())
    }

    /// The server that a name such as `mcp__db__query` or `mcp__db` belongs to.
    pub fn server_of(&self, tool: &str) -> Option<&String> {
        let rest = tool.strip_prefix("mcp__")?;
        let owns =
            |name: &&String| rest.strip_prefix(*name).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"));
        self.names().filter(owns).max_by_key(|name| name.len())
    }

    pub fn is_granted(&self, name: &str) -> bool {
        Grant::Mcp(name.into()).is_in(&self.config.grants) && self.known().defined.contains_key(name)
    }

    /// What the operator would have to pass to give these grants.
    pub fn missing(&self, mut grants: Grants) -> Missing {
        if grants.contains(&Grant::Github) {
            grants.insert(Grant::Net);
        }
        let file_of =
            |grant: &Grant| if let Grant::Mcp(name) = grant { self.known().from_project.get(name) } else { None };
        let mut files: Vec<_> = grants.iter().filter_map(file_of).collect();
        // The flag replaces a run's files, so it must repeat them.
        if !files.is_empty() {
            files.extend(&self.config.mcp_configs);
        }
        Missing { mcp_configs: files.into_iter().map(|file| file.display().to_string()).collect(), grants }
    }

    /// The granted servers of which a call's rules leave it some tool.
    pub fn usable<'a>(&'a self, permissions: &'a Permissions) -> Vec<&'a String> {
        if !self.config.grants.iter().any(|grant| matches!(grant, Grant::Mcp(_) | Grant::All)) {
            return Vec::new();
        }
        self.names().filter(|name| self.is_granted(name) && permissions.lists_server(name)).collect()
    }

    /// Whether Claude Code starts this server by itself when it runs with its usual configuration.
    pub fn is_loaded_by_claude_code(&self, name: &str) -> bool {
        self.known().defined[name].defined.is_loaded_by_claude_code
    }

    /// The connection to a granted server, which is started if it is not running.
    pub async fn connection(&self, services: &Services, name: &str) -> Result<Arc<Connection>, ToolError> {
        let server = &self.known().defined[name];
        let mut held = server.connection.lock().await;
        if let Some(connection) = held.take().filter(|connection| connection.is_alive()) {
            return Ok(held.insert(connection).clone());
        }
        Ok(held
            .insert(Connection::open(services, self.config.settings.timeouts, name, &server.defined).await?.into())
            .clone())
    }
}

pub fn config_flag(file: &std::path::Path) -> String {
    format!("--mcp-config {}", shlex::try_quote(&file.to_string_lossy()).unwrap_or_default())
}
