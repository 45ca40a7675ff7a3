//! What the operator lets agents do, besides reading the workspace.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Grant {
    Write,
    Shell,
    Net,
    Git,
    Github,
    /// The tools of one MCP server.
    Mcp(String),
    Secrets,
    /// The operator's own rights, which include every other grant.
    All,
}

pub type Grants = BTreeSet<Grant>;

impl Grant {
    /// Whether `grants` give this one.
    pub fn is_in(&self, grants: &Grants) -> bool {
        grants.contains(self) || grants.contains(&Self::All)
    }
}

/// The grants as `--allow` takes them.
pub fn grant_list<'a>(grants: impl IntoIterator<Item = &'a Grant>) -> String {
    grants.into_iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// Whether `name` can be an MCP server's. It becomes part of tool names and of commands that users paste.
fn is_server_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Write => f.pad("write"),
            Self::Shell => f.pad("shell"),
            Self::Net => f.pad("net"),
            Self::Git => f.pad("git"),
            Self::Github => f.pad("github"),
            Self::Mcp(server) => write!(f, "mcp:{server}"),
            Self::Secrets => f.pad("secrets"),
            Self::All => f.pad("all"),
        }
    }
}

impl FromStr for Grant {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = name.trim();
        if let Some(server) = name.strip_prefix("mcp:") {
            if !is_server_name(server) {
                return Err("in mcp:NAME, the name is made of letters, digits, - and _");
            }
            return Ok(Self::Mcp(server.to_owned()));
        }
        [Self::Write, Self::Shell, Self::Net, Self::Git, Self::Github, Self::Secrets, Self::All]
            .into_iter()
            .find(|grant| grant.to_string().eq_ignore_ascii_case(name))
            .ok_or("the grants are write, shell, net, git, github, mcp:NAME, secrets and all")
    }
}

impl TryFrom<String> for Grant {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}

/// What the operator would have to add for a call to go ahead.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Missing {
    pub grants: Grants,
    /// The files that define the MCP servers among those grants.
    pub mcp_configs: BTreeSet<String>,
}

impl Missing {
    pub fn is_empty(&self) -> bool {
        self.grants.is_empty()
    }

    pub fn add(&mut self, more: &Self) {
        self.grants.extend(more.grants.iter().cloned());
        self.mcp_configs.extend(more.mcp_configs.iter().cloned());
    }
}
