//! `tool()`: one tool call that the script makes itself, with no model.

use serde::Deserialize;
use wfx_core::{Dialect, Fault, Grant, Grants, Json, ToolError, ToolRequest};

use super::mcp::Servers;
use super::{Failure, Output, bash, parse, route};
use crate::job::Job;
use crate::permissions::{Permissions, Refusal, Tool, only_reads};
use crate::workspace::confine::Mechanism;

/// What can be known of a step before it runs.
#[derive(Default)]
pub struct Outlook {
    pub lacking: Grants,
    /// Whether it could change anything outside the run.
    pub writes: bool,
    /// Why it will be rejected.
    pub problem: Option<String>,
}

/// For a step that is no route.
pub fn outlook(request: &ToolRequest, permissions: &Permissions, servers: &Servers) -> Outlook {
    let refused = |problem: String| Outlook { problem: Some(problem), ..Outlook::default() };
    let is_denied = || refused(format!("a deny rule forbids {}", request.name));
    let Some(tool) = Tool::named(&request.name) else {
        return match servers.server_of(&request.name) {
            None => refused(super::not_found(&request.name).message),
            Some(_) if !permissions.lists_mcp_tool(&request.name) => is_denied(),
            Some(server) => {
                let lacking = (!servers.is_granted(server)).then(|| Grant::Mcp(server.clone()));
                Outlook { lacking: lacking.into_iter().collect(), writes: true, problem: None }
            }
        };
    };
    let writes = permissions.changes_things(tool);
    match (tool, command_of(request)) {
        _ if !permissions.lists(tool) => is_denied(),
        _ if !permissions.usable.contains(&tool) => {
            Outlook { lacking: tool.grant().into_iter().collect(), writes, problem: None }
        }
        (Tool::Bash, Some(command)) => match permissions.check_command(&command) {
            Ok(grants) => Outlook { writes: grants.iter().any(|grant| *grant != Grant::Secrets), ..Outlook::default() },
            Err(Refusal::Ungranted { grants, .. }) => Outlook { lacking: grants, writes, problem: None },
            Err(Refusal::Forbidden(why)) => refused(why),
        },
        _ => Outlook { writes, ..Outlook::default() },
    }
}

fn command_of(request: &ToolRequest) -> Option<String> {
    let is_bash = Tool::named(&request.name) == Some(Tool::Bash);
    is_bash.then(|| parse::<bash::Arguments>(&request.arguments).ok()).flatten().map(|arguments| arguments.command)
}

/// The JSON that the script is given. `route` is the operator's command of that name, if there is one.
pub async fn run(job: &Job<'_>, request: &ToolRequest, route: Option<&str>) -> Result<String, Fault> {
    if let Some(line) = route {
        return Box::pin(route::run(job, line, input_of(request))).await;
    }
    let output = match made_up(job, request).await {
        Some(output) => Ok(output),
        None => super::call(job, &request.name, &request.arguments).await,
    };
    let wants_text = job.attempt.dialect == Dialect::Peri && Tool::named(&request.name).is_some();
    match output {
        Ok(Output { data: Some(data), .. }) if !wants_text => Ok(data.to_string()),
        Ok(Output { text, .. }) => Ok(Json::of(&text).to_string()),
        Err(Failure::Error(error)) => Err(error.into()),
        Err(Failure::Ungranted { why, .. }) if job.plan.is_simulated => {
            Err(ToolError::new(ToolError::DENIED, why).into())
        }
        Err(Failure::Ungranted { grants, why }) => Err(job.needs(grants, &why)),
        Err(Failure::Fault(fault)) => Err(fault),
    }
}

/// A route reads its `input` argument, or else the JSON of whatever arguments it has.
fn input_of(request: &ToolRequest) -> String {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Input {
        #[serde(default)]
        input: String,
    }
    request.arguments.decode().map_or_else(|_| request.arguments.to_string(), |Input { input }| input)
}

/// In a simulation, the result of a step that does more than read. One that would be rejected still is.
async fn made_up(job: &Job<'_>, request: &ToolRequest) -> Option<Output> {
    if !job.plan.is_simulated || job.plan.problem.is_some() {
        return None;
    }
    let text = format!("Simulated: {} was not called.", request.name);
    match Tool::named(&request.name) {
        Some(Tool::Read | Tool::Grep | Tool::Glob | Tool::Skill) => None,
        Some(Tool::Bash) => {
            let may_run = only_reads(&command_of(request)?) && job.plan.permissions.usable.contains(&Tool::Bash);
            if may_run && Mechanism::find().await.is_ok() {
                return None;
            }
            Some(Output { data: Json::parse(&route::simulated()).ok(), ..text.into() })
        }
        _ => Some(text.into()),
    }
}
