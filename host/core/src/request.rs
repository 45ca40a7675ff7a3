//! What a call asks for, and what the operator grants.

use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Issued, Json};

/// The options of `agent()` that the host acts on. A `null` option counts as absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub schema: Option<Json>,
    pub agent_type: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub isolation: Option<String>,
    pub allowed_tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub max_tokens: Option<u32>,
    pub session: Option<String>,
    pub role: Option<String>,
    pub retry_safe: bool,
    pub retries: Option<u32>,
    pub timeout_ms: Option<u64>,
}

impl Options {
    /// The error is the message that `agent()` rejects with.
    pub fn of(call: &Issued) -> Result<Self, String> {
        let Some(options) = &call.options else { return Ok(Self::default()) };
        let given = Given(options.decode().map_err(|_| "the options of agent() must be an object")?);
        Ok(Self {
            schema: given.get("schema", "a JSON Schema")?,
            agent_type: given.get("agentType", "a string")?,
            model: given.get("model", "a string")?,
            effort: given.get::<Json>("effort", "a string")?.map(|effort| effort.to_text()),
            isolation: given.get("isolation", "'worktree'")?,
            allowed_tools: given.tools("allowedTools")?.or(given.tools("tools")?),
            disallowed_tools: given.tools("disallowedTools")?.unwrap_or_default(),
            max_tokens: given.whole("maxTokens")?.map(|n| n as u32),
            session: given.get("session", "a string")?,
            role: given.get("role", "a string")?,
            retry_safe: given.get("retrySafe", "true or false")?.unwrap_or_default(),
            retries: given.whole("retries")?.map(|n| n as u32),
            timeout_ms: given.whole("timeoutMs")?.map(|n| n as u64),
        })
    }
}

struct Given(IndexMap<String, Option<Json>>);

impl Given {
    fn get<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<Option<T>, String> {
        let value = self.0.get(name).and_then(Option::as_ref);
        value.map(Json::decode).transpose().map_err(|_| format!("the agent() option `{name}` must be {expected}"))
    }

    /// Scripts compute these (`budget.remaining() / 3`), so a fraction is rounded down by the caller's cast.
    fn whole(&self, name: &str) -> Result<Option<f64>, String> {
        match self.get::<f64>(name, "a number")? {
            Some(n) if n < 0.0 => Err(format!("the agent() option `{name}` must not be negative")),
            n => Ok(n),
        }
    }

    fn tools(&self, name: &str) -> Result<Option<Vec<String>>, String> {
        let names: Option<Vec<Option<String>>> = self.get(name, "an array of tool names")?;
        Ok(names.map(|names| names.into_iter().flatten().collect()))
    }
}

/// What agents may do besides reading the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    Write,
    Shell,
    Net,
}

pub type Grants = std::collections::BTreeSet<Grant>;

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Write => "write",
            Self::Shell => "shell",
            Self::Net => "net",
        })
    }
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        [Self::Write, Self::Shell, Self::Net]
            .into_iter()
            .find(|grant| grant.to_string().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| "the grants are write, shell and net".to_owned())
    }
}
