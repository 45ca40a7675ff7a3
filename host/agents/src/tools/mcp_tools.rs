//! The tools of MCP servers, as a call is offered them and uses them.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Deserialize;
use wfx_core::{Fault, Grant, Json, ToolError};

use super::output::{Failure, Output};
use super::spec::{ToolSpec, object_schema};
use crate::fault::unavailable;
use crate::job::Job;
use crate::mcp::sanitize_name;
use crate::permissions::Refusal;

/// These two tools replace the MCP tools when there are too many to describe in every request.
pub const SEARCH_TOOL: &str = "FindTools";
pub const CALL_TOOL: &str = "CallTool";
const MAX_DESCRIBED: usize = 30;
const MAX_DESCRIBED_BYTES: usize = 40_000;
/// The longest name that every provider takes.
const MAX_NAME: usize = 64;
const MAX_FOUND: usize = 8;

/// The call's MCP tools, or the means to find and call them.
pub async fn specs(job: &Job<'_>, skip_loaded_by_claude_code: bool) -> Result<Vec<ToolSpec>, Fault> {
    let specs = all_specs(job, skip_loaded_by_claude_code).await?;
    let bytes: usize = specs.iter().map(|spec| spec.to_json().to_string().len()).sum();
    if specs.len() <= MAX_DESCRIBED && bytes <= MAX_DESCRIBED_BYTES && specs.iter().all(|it| it.name.len() <= MAX_NAME)
    {
        return Ok(specs);
    }
    let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
    let search = format!("Gives the description and arguments of more tools, which you can then use with {CALL_TOOL}.");
    // The list is in the schema because Claude Code cuts a long description short.
    let query = format!("Words to look for, or some of these names: {:.20000}", names.join(", "));
    let call = [("name", "string", "The tool's name"), ("arguments", "string", "Its arguments, as a JSON object")];
    Ok(vec![
        ToolSpec::new(SEARCH_TOOL, &search, object_schema(1, &[("query", "string", &query)])),
        ToolSpec::new(CALL_TOOL, &format!("Calls a tool that {SEARCH_TOOL} has described."), object_schema(1, &call)),
    ])
}

#[derive(Deserialize)]
pub struct Search {
    query: String,
}

pub async fn search(job: &Job<'_>, Search { query }: Search) -> Result<Output, Failure> {
    let query = query.to_lowercase();
    let words: Vec<_> = query.split([' ', ',', ':']).filter(|word| !word.is_empty()).collect();
    let score = |spec: &ToolSpec| -> usize {
        let name = spec.name.to_lowercase();
        let description = spec.description.to_lowercase();
        let of_word = |word: &&str| {
            100 * usize::from(name == *word)
                + 3 * usize::from(name.contains(word))
                + usize::from(description.contains(word))
        };
        words.iter().map(of_word).sum()
    };
    let mut specs = all_specs(job, false).await?;
    specs.retain(|spec| score(spec) > 0);
    specs.sort_by_cached_key(|spec| std::cmp::Reverse(score(spec)));
    let found: Vec<_> = specs.iter().take(MAX_FOUND).map(|spec| spec.to_json().to_string()).collect();
    Ok(if found.is_empty() { "No tool matches.".to_owned() } else { found.join("\n") }.into())
}

/// The MCP tools that an agent has. With `skip_loaded_by_claude_code`, it leaves out the servers that Claude Code loads
/// itself.
async fn all_specs(job: &Job<'_>, skip_loaded_by_claude_code: bool) -> Result<Vec<ToolSpec>, Fault> {
    let servers = job.servers;
    let permissions = &job.spec.permissions;
    let mut names = servers.usable(permissions);
    names.retain(|name| !(skip_loaded_by_claude_code && servers.is_loaded_by_claude_code(name)));
    let connections = join_all(names.iter().map(|name| servers.connection(job.services, name))).await;
    let mut specs = Vec::new();
    for (name, connection) in names.into_iter().zip(connections) {
        match connection {
            Ok(connection) => specs.extend(connection.tools.iter().map(|(spec, _)| spec.clone())),
            // Without a server that was asked for by name, the agent would be paid to do half of its job.
            Err(error) if job.config.grants.contains(&Grant::Mcp(name.clone())) => {
                return Err(unavailable(error.message));
            }
            Err(error) => job.notice(error.message),
        }
    }
    specs.retain(|spec| permissions.lists_mcp_tool(&spec.name));
    Ok(specs)
}

/// Calls `name`, which is a tool of `server`.
pub async fn call(job: &Job<'_>, server: &str, name: &str, arguments: &Json) -> Result<Output, Failure> {
    let name = &sanitize_name(name);
    if !job.spec.permissions.lists_mcp_tool(name) {
        return Err(Refusal::Forbidden(format!("the rules of this call leave out {name}")).into());
    }
    if !job.servers.is_granted(server) {
        let why = format!("{name} needs the grant mcp:{server}");
        return Err(Refusal::Ungranted { grants: [Grant::Mcp(server.into())].into(), why }.into());
    }
    let arguments =
        arguments.decode().map_err(|_| super::arguments::malformed("they must be one valid JSON object"))?;
    let connection = job.servers.connection(job.services, server).await?;
    let Some((_, own_name)) = connection.tools.iter().find(|(spec, _)| spec.name == *name) else {
        let known: Vec<_> = connection.tools.iter().map(|(spec, _)| spec.name.as_str()).take(40).collect();
        let message = format!("the MCP server `{server}` has no tool {name} (it has: {})", known.join(", "));
        return Err(ToolError::new(ToolError::NOT_FOUND, message).into());
    };
    let limit = Duration::from_millis(
        job.attempt.options.timeout_ms.unwrap_or(0).max(job.config.settings.timeouts.mcp_call_ms),
    );
    job.cost().wrote = true;
    Ok(connection.call(own_name, arguments, limit).await?)
}
