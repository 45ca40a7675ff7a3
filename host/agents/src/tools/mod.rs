//! The tools that agents on every back end and `tool()` share. Their names and arguments are Claude Code's, which
//! models already know.
//!
//! A new tool is a file here that implements [`BuiltIn`], an arm of [`implementation`], and an entry in
//! `permissions/tool.rs` that names it and its grant.

pub mod arguments;
mod bash;
mod edit;
mod fetch;
mod file_access;
pub mod mcp_tools;
pub mod merge;
pub mod observe;
pub mod output;
mod read;
mod recording;
pub mod route;
mod search;
mod skill;
pub mod spec;
pub mod state;
pub mod step;
mod text_file;
pub mod web_search;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;
use wfx_core::{Fault, Grants, Json, Media};

use self::arguments::parse;
use self::mcp_tools::{CALL_TOOL, SEARCH_TOOL};
use self::output::{Failure, MAX_OUTPUT, Output};
use self::recording::recorded;
use self::spec::ToolSpec;
use crate::fault::fatal;
use crate::job::Job;
use crate::permissions::{Refusal, Tool};

/// How often an agent may make one failing call, with no change between, until it is warned and until it is stopped.
const REPEATS_TO_WARN: u32 = 3;
const MAX_REPEATS: u32 = 8;

/// A tool that wfx itself provides.
trait BuiltIn {
    /// What a model is told that the tool does.
    fn description(&self, job: &Job) -> String;

    /// The JSON Schema of its arguments.
    fn parameters(&self) -> Value;

    /// Whether it is worth offering to a call that may use it.
    fn is_offered(&self, _job: &Job) -> bool {
        true
    }

    /// Carries out one use of the tool, which the call's grants allow.
    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>>;
}

fn implementation(tool: Tool) -> &'static (dyn BuiltIn + Sync) {
    match tool {
        Tool::Read => &read::ReadTool,
        Tool::Grep => &search::GrepTool,
        Tool::Glob => &search::GlobTool,
        Tool::Edit => &edit::EditTool,
        Tool::Write => &edit::WriteTool,
        Tool::Bash => &bash::BashTool,
        Tool::WebFetch => &fetch::WebFetchTool,
        Tool::WebSearch => &web_search::WebSearchTool,
        Tool::Skill => &skill::SkillTool,
    }
}

/// Describes those of the call's built-in tools that `wanted` accepts.
pub fn built_in_specs(job: &Job, wanted: impl Fn(Tool) -> bool) -> Vec<ToolSpec> {
    let mut specs = Vec::new();
    for &tool in &job.spec.permissions.usable {
        let built_in = implementation(tool);
        if wanted(tool) && built_in.is_offered(job) {
            specs.push(ToolSpec::new(tool.name(), &built_in.description(job), built_in.parameters()));
        }
    }
    specs
}

/// What an agent is told of its tool call.
pub struct ToolReply {
    pub text: String,
    pub media: Vec<Media>,
    pub failed: bool,
}

/// Carries out an agent's tool call.
pub async fn call_for_agent(job: &Job<'_>, name: &str, arguments: &Json) -> Result<ToolReply, Fault> {
    let result = match name {
        SEARCH_TOOL => async { mcp_tools::search(job, parse(arguments)?).await }.await,
        CALL_TOOL => call_indirectly(job, arguments).await,
        _ => {
            job.check_tool(name)?;
            call(job, name, arguments).await
        }
    };
    job.reset_idle_timeout();
    let (mut text, media, failed) = match result {
        Ok(Output { text, media, .. }) => (text, media, false),
        Err(Failure::Error(error)) => (format!("Error: {}", error.message), Vec::new(), true),
        Err(Failure::Ungranted { why, .. }) => {
            (format!("Error: {why}. If the task cannot be done without it, ask for the grant."), Vec::new(), true)
        }
        Err(Failure::Fault(fault)) => return Err(fault),
    };
    // Scrubbed before it is cut, since half a key would no longer be recognised.
    job.scrub(&mut text);
    if text.len() > 2 * MAX_OUTPUT {
        let length = text.len();
        text.truncate(text.floor_char_boundary(MAX_OUTPUT));
        text += &format!("\n[the output has {length} bytes, and the rest is left out]");
    }
    if failed {
        let repeats = job.tool_state.lock().failed((name, arguments.as_str(), &text));
        if repeats == MAX_REPEATS {
            return Err(fatal(format!(
                "the agent made the same failing call of {name:.100} {repeats} times: {text:.300}"
            )));
        }
        if repeats >= REPEATS_TO_WARN {
            text += &format!(
                "\nYou have made this same call {repeats} times, and it failed alike each time. Do something else, or \
                 your work will be stopped."
            );
        }
    } else if has_side_effects(job, name) {
        job.tool_state.lock().forget_failures();
    }
    Ok(ToolReply { text, media, failed })
}

/// Whether a call of this tool could change anything outside the run.
pub fn has_side_effects(job: &Job, name: &str) -> bool {
    let permissions = &job.spec.permissions;
    match Tool::named(name) {
        Some(tool) => permissions.usable.contains(&tool) && permissions.has_side_effects(tool),
        None => name == CALL_TOOL || name.starts_with("mcp__"),
    }
}

async fn call_indirectly(job: &Job<'_>, arguments: &Json) -> Result<Output, Failure> {
    #[derive(Deserialize)]
    struct Indirect {
        name: String,
        arguments: Option<Value>,
    }
    let Indirect { name, arguments } = parse(arguments)?;
    let arguments = arguments.map_or_else(|| "{}".into(), |arguments| Json::of(&arguments).to_text());
    call(job, &name, &Json::parse(&arguments).map_err(arguments::malformed)?).await
}

/// Carries out a call of a tool, and records it in the attempt's footprint.
async fn call(job: &Job<'_>, name: &str, arguments: &Json) -> Result<Output, Failure> {
    let result = carry_out(job, name, arguments).await;
    if let Some(tool) = Tool::named(name) {
        observe::record(job, tool, arguments, &result);
    }
    result
}

/// Makes a recorded observation again. There is no result for a tool that does more than read.
pub async fn call_to_read(job: &Job<'_>, name: &str, arguments: &Json) -> Option<Result<Output, Failure>> {
    observe::kind_of(Tool::named(name)?)?;
    Some(carry_out(job, name, arguments).await)
}

async fn carry_out(job: &Job<'_>, name: &str, arguments: &Json) -> Result<Output, Failure> {
    let permissions = &job.spec.permissions;
    let Some(tool) = Tool::named(name) else {
        return match job.servers.server_of(name) {
            Some(server) => {
                observe::record_reaching_out(job);
                Box::pin(recorded(job, mcp_tools::call(job, server, name, arguments))).await
            }
            None => Err(Tool::not_found(name, job.config).into()),
        };
    };
    if !permissions.lists(tool) {
        return Err(Refusal::Forbidden(format!("this task has no tool named {name}")).into());
    }
    if !permissions.usable.contains(&tool) {
        let grants: Grants = tool.grant().into_iter().collect();
        let why = format!("{name} needs the grant {}", wfx_core::grant_list(&grants));
        return Err(Failure::Ungranted { grants, why });
    }
    job.cost().wrote |= tool.edits_files();
    if observe::kind_of(tool).is_none() && !tool.edits_files() {
        observe::record_reaching_out(job);
    }
    implementation(tool).run(job, arguments).await
}
