//! The user's folders and settings. No file of a workspace is read as settings unless the operator names it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use serde::Deserialize;
use wfx_core::{Dollars, Limits};

use crate::backends::prices::price::Price;
use crate::{BackendChoice, Error, Provider, ShellLimits};

/// The platform's folders for wfx.
#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: Option<PathBuf>,
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
    /// The file that the operator names in place of the usual settings.
    pub named_settings: Option<PathBuf>,
}

impl Dirs {
    pub fn of_user() -> Result<Self, Error> {
        let base = etcetera::choose_base_strategy().map_err(|_| Error::NoHome)?;
        Ok(Self {
            home: Some(base.home_dir().to_owned()),
            config: base.config_dir().join("wfx"),
            data: base.data_dir().join("wfx"),
            cache: base.cache_dir().join("wfx"),
            named_settings: None,
        })
    }

    pub fn settings(&self) -> PathBuf {
        self.named_settings.clone().unwrap_or_else(|| self.config.join("settings.toml"))
    }
}

/// The contents of `settings.toml`, which docs/settings.md describes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// How many finished runs to keep.
    pub keep: Option<usize>,
    pub concurrency: Option<u32>,
    pub max_calls: Option<u32>,
    /// On a terminal, `exec` asks before a fan-out that is likely to cost more than this.
    pub ask_over: Option<Dollars>,
    /// The shell command that is given the summary when a run ends or needs someone.
    pub notify: Option<String>,
    /// Whether `exec` is incremental unless it is told otherwise.
    pub incremental: bool,
    pub limits: Limits,
    /// What `auto` stands for.
    pub agent: BackendChoice,
    pub model: Option<String>,
    /// If set, the only models that a call may choose in place of the run's.
    pub models: Option<Vec<String>>,
    /// For each provider, the model that a tier stands for.
    pub aliases: BTreeMap<String, BTreeMap<String, String>>,
    /// The shell command that answers each agent type.
    pub routes: BTreeMap<String, String>,
    /// The MCP servers that `--allow mcp:NAME` can give.
    pub mcp: BTreeMap<String, McpServer>,
    pub timeouts: Timeouts,
    /// Servers besides the built-in providers.
    pub providers: BTreeMap<String, Provider>,
    /// The rates of each `provider/model`, which win over any other price.
    pub prices: BTreeMap<String, Price>,
    pub shell: Shell,
    pub acp: Acp,
    /// Each `host:port` that WebFetch may reach although its address is private.
    pub private_hosts: Vec<String>,
    /// The file that these were read from, if the operator named it. No agent may change it.
    #[serde(skip)]
    pub named_file: Option<PathBuf>,
}

/// `[mcp.NAME]` in the settings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
}

/// What an agent's shell gets beyond the grants. A path is absolute, under `~`, or relative to the workspace.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shell {
    pub read: Vec<PathBuf>,
    /// Only with the `write` grant.
    pub write: Vec<PathBuf>,
    /// Variables to pass on.
    pub env: Vec<String>,
    pub unconfined: bool,
    /// A server sets this for each tenant.
    #[serde(skip)]
    pub limits: Option<ShellLimits>,
}

/// What the process of an ACP agent gets, besides what a shell does, in order to start and to reach its model.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Acp {
    pub read: Vec<PathBuf>,
    pub env: Vec<String>,
    /// Each `host:port` that it may reach without the `net` grant.
    pub hosts: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// How long an attempt may show no sign of life.
    pub idle_ms: u64,
    /// How long an attempt may take, unless the call has `timeoutMs`.
    pub total_ms: u64,
    /// How long a provider may refuse every request before the run is suspended.
    pub rate_limit_ms: u64,
    /// How long an MCP server may take to list its tools, and to answer a call of one.
    pub mcp_start_ms: u64,
    pub mcp_call_ms: u64,
}

impl Default for Timeouts {
    fn default() -> Self {
        const MINUTE: u64 = 60_000;
        Self {
            idle_ms: 15 * MINUTE,
            total_ms: 180 * MINUTE,
            rate_limit_ms: 10 * MINUTE,
            mcp_start_ms: MINUTE,
            mcp_call_ms: 10 * MINUTE,
        }
    }
}

impl Settings {
    pub fn load(dirs: &Dirs) -> Result<Self, Error> {
        let path = dirs.settings();
        let parsed = match std::fs::read_to_string(&path) {
            Ok(text) => toml::from_str(&text).map_err(|error| error.to_string()),
            Err(error) if dirs.named_settings.is_some() => Err(error.to_string()),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Self::default()),
            Err(error) => Err(error.to_string()),
        };
        let settings = parsed.and_then(Self::checked).map_err(|message| Error::Settings { path, message })?;
        Ok(Self { named_file: dirs.named_settings.clone(), ..settings })
    }

    pub(crate) fn alias(&self, provider: &str, tier: &str) -> Option<&str> {
        let mut aliases = self.aliases.get(provider)?.iter();
        aliases.find(|(name, _)| name.eq_ignore_ascii_case(tier)).map(|(_, model)| model.as_str())
    }

    fn checked(self) -> Result<Self, String> {
        if self.concurrency == Some(0) {
            return Err("`concurrency` must be at least 1".into());
        }
        if self.timeouts.idle_ms == 0 || self.timeouts.total_ms == 0 {
            return Err("`timeouts.idle_ms` and `timeouts.total_ms` must be at least 1".into());
        }
        let has_port = |host: &&String| host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        if let Some(host) = self.acp.hosts.iter().find(|host| !has_port(host) || host.contains('/')) {
            return Err(format!(
                "each of `acp.hosts` is a host and a port, such as \"example.org:443\", and {host:?} is not"
            ));
        }
        for (model, price) in &self.prices {
            if !model.contains('/') {
                return Err(format!("`prices.\"{model}\"` must name its provider, as in `prices.\"openai/{model}\"`"));
            }
            if !price.is_valid() {
                return Err(format!("each rate of `prices.\"{model}\"` must be a finite number, 0 or more"));
            }
        }
        Ok(self)
    }
}
