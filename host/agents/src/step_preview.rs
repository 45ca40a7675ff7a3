//! Works out what a call of `tool()` needs, and whether it could change anything, before it runs.

use wfx_core::{Grant, Grants, ToolRequest};

use crate::mcp::Servers;
use crate::permissions::{Permissions, Refusal, Tool};
use crate::tools::arguments::{BashArguments, parse};

/// What can be known of a step before it runs.
#[derive(Default)]
pub struct StepPreview {
    pub lacking: Grants,
    /// Whether it could change anything outside the run.
    pub writes: bool,
    /// Why it will be rejected.
    pub problem: Option<String>,
}

/// Previews a step that calls a built-in or MCP tool, as opposed to a route.
pub fn preview(request: &ToolRequest, permissions: &Permissions, servers: &Servers) -> StepPreview {
    let refused = |problem: String| StepPreview { problem: Some(problem), ..StepPreview::default() };
    let is_denied = || refused(format!("a deny rule forbids {}", request.name));
    let Some(tool) = Tool::named(&request.name) else {
        return match servers.server_of(&request.name) {
            None => refused(Tool::not_found(&request.name, &servers.config).message),
            Some(_) if !permissions.lists_mcp_tool(&request.name) => is_denied(),
            Some(server) => {
                let lacking =
                    if servers.is_granted(server) { Grants::new() } else { [Grant::Mcp(server.clone())].into() };
                StepPreview { lacking, writes: true, problem: None }
            }
        };
    };
    let writes = permissions.has_side_effects(tool);
    match (tool, command_of(request)) {
        _ if !permissions.lists(tool) => is_denied(),
        _ if !permissions.usable.contains(&tool) => {
            StepPreview { lacking: tool.grant().into_iter().collect(), writes, problem: None }
        }
        (Tool::Bash, Some(command)) => match permissions.check_command(&command) {
            Ok(grants) => {
                StepPreview { writes: grants.iter().any(|grant| *grant != Grant::Secrets), ..StepPreview::default() }
            }
            Err(Refusal::Ungranted { grants, .. }) => StepPreview { lacking: grants, writes, problem: None },
            Err(Refusal::Forbidden(why)) => refused(why),
        },
        _ => StepPreview { writes, ..StepPreview::default() },
    }
}

/// The command of a step that calls Bash with valid arguments.
pub fn command_of(request: &ToolRequest) -> Option<String> {
    if Tool::named(&request.name) != Some(Tool::Bash) {
        return None;
    }
    let arguments: BashArguments = parse(&request.arguments).ok()?;
    Some(arguments.command)
}
