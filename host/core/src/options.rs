//! The options that a script gives a call.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use crate::{Issued, Json};

/// The options of `agent()` and `tool()` that the host acts on. A `null` option counts as absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Set for a call of `tool()`.
    pub tool: Option<ToolRequest>,
    pub schema: Option<Json>,
    pub agent_type: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub isolation: Option<String>,
    /// The named worktree that the call works in, or that `tool('Merge')` merges.
    pub worktree: Option<String>,
    pub allowed_tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// Rules, one of which each shell command must match.
    pub bash_command_clamp: Option<Vec<String>>,
    pub permission_mode: Option<String>,
    pub max_tokens: Option<u32>,
    pub session: Option<String>,
    pub role: Option<String>,
    pub retry_safe: bool,
    pub retries: Option<u32>,
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolRequest {
    pub name: String,
    /// A JSON object.
    pub arguments: Json,
}

impl ToolRequest {
    pub const MERGE: &str = "Merge";

    fn of(call: &Issued, name: &str) -> Result<Self, String> {
        let arguments = call.prompt.strip_prefix(name).and_then(|rest| Json::parse(rest).ok());
        match arguments {
            Some(arguments) if arguments.as_str().starts_with('{') => Ok(Self { name: name.to_owned(), arguments }),
            _ => Err("the arguments of tool() must be an object".into()),
        }
    }
}

impl Options {
    pub fn is_merge(&self) -> bool {
        self.tool.as_ref().is_some_and(|request| request.name == ToolRequest::MERGE)
    }

    /// The error is the message that the call rejects with.
    pub fn of(call: &Issued) -> Result<Self, String> {
        let given = match &call.options {
            Some(options) => Given(options.decode().map_err(|_| "the options must be an object")?),
            None => Given(IndexMap::new()),
        };
        let common = Self {
            retry_safe: given.get("retrySafe", "true or false")?.unwrap_or_default(),
            timeout_ms: given.whole("timeoutMs")?.map(|n| n as u64),
            worktree: given.worktree()?,
            ..Self::default()
        };
        if let Some(name) = &call.tool {
            let request = ToolRequest::of(call, name)?;
            if name != ToolRequest::MERGE {
                return Ok(Self { tool: Some(request), ..common });
            }
            let arguments = Given(request.arguments.decode().map_err(|error| error.to_string())?);
            let worktree = arguments.worktree()?.or(common.worktree.clone());
            let worktree = worktree.ok_or("Merge takes the name of a worktree: tool('Merge', { worktree })")?;
            // A merge that is cut short is rolled back, so it is never in doubt.
            return Ok(Self { tool: Some(request), worktree: Some(worktree), retry_safe: true, ..common });
        }
        Ok(Self {
            schema: given.get("schema", "a JSON Schema")?,
            agent_type: given.get("agentType", "a string")?,
            model: given.get("model", "a string")?,
            effort: given.get::<Json>("effort", "a string")?.map(|effort| effort.to_text()),
            isolation: given.get("isolation", "'worktree'")?,
            allowed_tools: given.tools("allowedTools")?.or(given.tools("tools")?),
            disallowed_tools: given.tools("disallowedTools")?.unwrap_or_default(),
            bash_command_clamp: given.tools("bashCommandClamp")?,
            permission_mode: given.get("permissionMode", "a string")?,
            max_tokens: given.whole("maxTokens")?.map(|n| n as u32),
            session: given.get("session", "a string")?,
            role: given.get("role", "a string")?,
            retries: given.whole("retries")?.map(|n| n as u32),
            ..common
        })
    }
}

struct Given(IndexMap<String, Option<Json>>);

impl Given {
    fn get<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<Option<T>, String> {
        let value = self.0.get(name).and_then(Option::as_ref);
        value.map(Json::decode).transpose().map_err(|_| format!("the option `{name}` must be {expected}"))
    }

    /// Scripts compute these (`budget.remaining() / 3`), so a fraction is rounded down by the caller's cast.
    fn whole(&self, name: &str) -> Result<Option<f64>, String> {
        match self.get::<f64>(name, "a number")? {
            Some(n) if n < 0.0 => Err(format!("the option `{name}` must not be negative")),
            n => Ok(n),
        }
    }

    fn worktree(&self) -> Result<Option<String>, String> {
        match self.get::<String>("worktree", "a string")? {
            Some(name) if name.is_empty() => Err("the option `worktree` must not be empty".into()),
            name => Ok(name),
        }
    }

    fn tools(&self, name: &str) -> Result<Option<Vec<String>>, String> {
        let names: Option<Vec<Option<String>>> = self.get(name, "an array of tool names")?;
        Ok(names.map(|names| names.into_iter().flatten().collect()))
    }
}
