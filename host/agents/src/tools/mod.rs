//! The tools that agents on every back end and `tool()` share. Their names and arguments are Claude Code's, which
//! models already know.

mod arguments;
mod bash;
mod edit;
mod fetch;
pub mod mcp;
mod memory;
mod read;
pub mod route;
mod search;
pub mod specs;
pub mod step;
mod text_file;
pub mod web_search;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use wfx_core::{Fault, Grants, Json, Media, ToolError};

use self::arguments::parse;
pub use self::memory::Memory;
pub use self::specs::ToolSpec;
use self::specs::{CALL_TOOL, SEARCH_TOOL};
use crate::job::{Job, fatal};
use crate::permissions::{Refusal, Tool};
use crate::workspace::Bounds;

/// About the most bytes that one tool call adds to a history.
const MAX_OUTPUT: usize = 40_000;
/// How often an agent may make one failing call, with no change between, until it is warned and until it is stopped.
const REPEATS_TO_WARN: u32 = 3;
const MAX_REPEATS: u32 = 8;

pub struct Output {
    /// What an agent is given.
    pub text: String,
    pub media: Vec<Media>,
    /// What a script is given, where that is not the text.
    pub data: Option<Json>,
}

pub enum Failure {
    /// The caller is told, and goes on.
    Error(ToolError),
    /// An agent is told, and may ask for the grants. A script's run is suspended.
    Ungranted { grants: Grants, why: String },
    /// The attempt ends.
    Fault(Fault),
}

/// What a file tool works with.
pub struct FileAccess {
    bounds: Bounds,
    /// Set when nobody waits for the tool any more.
    stop: CancellationToken,
    /// Set when a script calls the tool, which gets its result whole up to this many bytes.
    script_limit: Option<u64>,
    memory: Arc<Mutex<Memory>>,
    /// Whether a credential has been replaced in anything that this run showed.
    has_redacted: bool,
}

/// What an agent is told of its tool call.
pub struct Reply {
    pub text: String,
    pub media: Vec<Media>,
    pub failed: bool,
}

/// Carries out an agent's tool call.
pub async fn call_for_agent(job: &Job<'_>, name: &str, arguments: &Json) -> Result<Reply, Fault> {
    let result = match name {
        SEARCH_TOOL => async { specs::search(job, parse(arguments)?).await }.await,
        CALL_TOOL => call_indirectly(job, arguments).await,
        _ => {
            job.check_tool(name)?;
            call(job, name, arguments).await
        }
    };
    job.pulse();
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
        let repeats = job.memory.lock().failed((name, arguments.as_str(), &text));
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
    } else if changes_things(job, name) {
        job.memory.lock().forget_failures();
    }
    Ok(Reply { text, media, failed })
}

/// Whether a call of this tool could change anything outside the run.
pub fn changes_things(job: &Job, name: &str) -> bool {
    let permissions = &job.plan.permissions;
    match Tool::named(name) {
        Some(tool) => permissions.usable.contains(&tool) && permissions.changes_things(tool),
        None => name == CALL_TOOL || name.starts_with("mcp__"),
    }
}

async fn call_indirectly(job: &Job<'_>, arguments: &Json) -> Result<Output, Failure> {
    #[derive(Deserialize)]
    struct Indirect {
        name: String,
        arguments: Option<serde_json::Value>,
    }
    let Indirect { name, arguments } = parse(arguments)?;
    let arguments = arguments.map_or_else(|| "{}".into(), |arguments| Json::of(&arguments).to_text());
    call(job, &name, &Json::parse(&arguments).map_err(arguments::malformed)?).await
}

async fn call(job: &Job<'_>, name: &str, arguments: &Json) -> Result<Output, Failure> {
    let permissions = &job.plan.permissions;
    let Some(tool) = Tool::named(name) else {
        return match job.servers.server_of(name) {
            Some(server) => Box::pin(mcp::call(job, server, name, arguments)).await,
            None => Err(not_found(name).into()),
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
    match tool {
        Tool::Read => on_files(job, arguments, read::read).await,
        Tool::Edit => on_files(job, arguments, edit::edit).await,
        Tool::Write => on_files(job, arguments, edit::write).await,
        Tool::Grep => on_files(job, arguments, search::grep).await,
        Tool::Glob => on_files(job, arguments, search::glob).await,
        Tool::Bash => Box::pin(bash::bash(job, parse(arguments)?)).await,
        Tool::WebFetch => Box::pin(fetch::fetch(job, parse(arguments)?)).await,
        Tool::WebSearch => Box::pin(web_search::search(job, parse(arguments)?)).await,
        Tool::Skill => load_skill(job, parse(arguments)?),
    }
}

pub fn not_found(name: &str) -> ToolError {
    let advice = if name.starts_with("mcp__") {
        "define its server under [mcp.NAME] in the settings, or pass --mcp-config FILE".into()
    } else {
        format!("wfx has {}, MCP tools and routes", Tool::ALL.map(Tool::name).join(", "))
    };
    ToolError::new(ToolError::NOT_FOUND, format!("there is no tool named {name:.100}; {advice}"))
}

#[derive(Deserialize)]
struct SkillArguments {
    #[serde(alias = "name", alias = "command")]
    skill: String,
    #[serde(default)]
    args: String,
}

fn load_skill(job: &Job, SkillArguments { skill: name, args }: SkillArguments) -> Result<Output, Failure> {
    let (name, skill) = job.project.skills().find(&name).map_err(Failure::error)?;
    job.plan.permissions.check_name(Tool::Skill, name)?;
    if !skill.is_listed && !job.plan.is_step() {
        return Err(Refusal::Forbidden(format!("the skill {name} is not for models to choose")).into());
    }
    Ok(skill.text(&args).into())
}

async fn on_files<T: DeserializeOwned + Send + 'static>(
    job: &Job<'_>,
    arguments: &Json,
    tool: fn(&FileAccess, T) -> Result<Output, Failure>,
) -> Result<Output, Failure> {
    let arguments = parse(arguments)?;
    let (bounds, script_limit) = (job.bounds(), job.plan.is_step().then_some(job.attempt.max_answer));
    let (memory, has_redacted) = (job.memory.clone(), job.has_redacted());
    job.run_blocking(move |stop| tool(&FileAccess { bounds, stop, script_limit, memory, has_redacted }, arguments))
        .await?
}

impl FileAccess {
    fn locate(&self, tool: Tool, given: &str) -> Result<PathBuf, Failure> {
        self.bounds.locate(tool, given).map_err(|refusal| Failure::from(refusal).about(given))
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, media: Vec::new(), data: None }
    }
}

impl Failure {
    fn error(message: impl ToString) -> Self {
        ToolError::new(ToolError::FAILED, message).into()
    }

    /// Names the path that the failure is about.
    fn about(mut self, path: &str) -> Self {
        if let Self::Error(ToolError { message, .. }) | Self::Ungranted { why: message, .. } = &mut self {
            message.insert_str(0, &format!("{path}: "));
        }
        self
    }
}

impl From<ToolError> for Failure {
    fn from(error: ToolError) -> Self {
        Self::Error(error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Forbidden(why) => ToolError::new(ToolError::DENIED, why).into(),
            Refusal::Ungranted { grants, why } => Self::Ungranted { grants, why },
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::error(error)
    }
}

/// One line of a file, short enough that a minified file cannot fill the output.
fn clipped(line: &[u8], limit: usize) -> String {
    let line = without_line_end(line);
    let text = String::from_utf8_lossy(&line[..line.len().min(limit)]);
    if line.len() > limit { format!("{} [line cut]", crate::secrets::before_cut(&text)) } else { text.into_owned() }
}

fn without_line_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}
