//! `tool()`: one tool call that the script makes itself, with no model.

use serde::Deserialize;
use wfx_core::{Dialect, Fault, Json, ToolError, ToolRequest};

use super::output::{Failure, Output};
use super::route;
use crate::job::Job;
use crate::permissions::{Tool, only_reads};
use crate::step_preview::command_of;
use crate::workspace::confine::Mechanism;

/// The JSON that the script is given. `route` is the operator's command of that name, if there is one.
pub async fn run(job: &Job<'_>, request: &ToolRequest, route: Option<&str>) -> Result<String, Fault> {
    if let Some(line) = route {
        return Box::pin(route::run(job, line, input_of(request))).await;
    }
    let output = match simulated_output(job, request).await {
        Some(output) => Ok(output),
        None => super::call(job, &request.name, &request.arguments).await,
    };
    let wants_text = job.attempt.dialect == Dialect::Peri && Tool::named(&request.name).is_some();
    match output {
        Ok(Output { data: Some(data), .. }) if !wants_text => Ok(data.to_string()),
        Ok(Output { text, .. }) => Ok(Json::of(&text).to_string()),
        Err(Failure::Error(error)) => Err(error.into()),
        Err(Failure::Ungranted { why, .. }) if job.spec.is_simulated => {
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
async fn simulated_output(job: &Job<'_>, request: &ToolRequest) -> Option<Output> {
    if !job.spec.is_simulated || job.spec.problem.is_some() {
        return None;
    }
    let text = format!("Simulated: {} was not called.", request.name);
    match Tool::named(&request.name) {
        // A tool that needs no grant only reads.
        Some(tool) if tool.grant().is_none() => None,
        Some(Tool::Bash) => {
            let may_run = only_reads(&command_of(request)?) && job.spec.permissions.usable.contains(&Tool::Bash);
            if may_run && Mechanism::find().await.is_ok() {
                return None;
            }
            Some(Output { data: Json::parse(&route::simulated()).ok(), ..text.into() })
        }
        _ => Some(text.into()),
    }
}
