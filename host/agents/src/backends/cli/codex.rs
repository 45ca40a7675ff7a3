//! The `codex` back end: the Codex CLI, headless, with the user's login.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use wfx_core::{Fault, Json, Message};

use super::bridge::{Bridge, SERVER};
use super::rollout::{Rollout, tokens};
use super::{Driver, Events, SavedSession, check_caps, events_in};
use crate::backends::provider_error::ProviderError;
use crate::backends::providers::Providers;
use crate::backends::{Backend, Registration, models};
use crate::fault::unavailable;
use crate::job::Job;
use crate::permissions::Tool;
use crate::process::{Event, Exit, Launch, Lines, helper};
use crate::tools::{self, mcp_tools, observe};
use crate::{Config, Error, prompts};

/// Each of these would act outside the grants, or outside the call.
const DISABLED_FEATURES: &str =
    "shell_tool apps plugins hooks goals multi_agent view_image browser_use computer_use image_generation";
/// Codex's patch tool cannot be turned off, so its sandbox is given nothing to read or write.
const CONFINED_SETTINGS: [&str; 4] = [
    "default_permissions='wfx'",
    "permissions.wfx={network={enabled=false},filesystem={':minimal'='read'}}",
    "include_permissions_instructions=false",
    "skills.include_instructions=false",
];

pub const REGISTRATION: Registration = Registration {
    name: Stream::CLI,
    argument: None,
    create: |_| Ok(Box::new(Codex)),
    detect: |_| super::detect(Stream::CLI),
};

struct Codex;

impl Backend for Codex {
    fn answer<'a>(&'a self, job: &'a Job<'a>) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(answer(job))
    }

    fn model(&self, config: &Config, providers: &Providers) -> Result<Option<String>, Error> {
        Ok(models::cli_default(config, providers, "openai"))
    }
}

/// Codex knows nothing of the user's deny rules, so it has its own tools only where there are none.
fn uses_own_tools(job: &Job) -> bool {
    super::uses_own_tools(job) && !job.spec.permissions.has_user_denials()
}

async fn answer(job: &Job<'_>) -> Result<String, Fault> {
    let mut driver = Driver::new(job, Stream::CLI)?;
    if job.attempt.options.max_tokens.is_some() || job.spec.definition().is_some_and(|it| it.max_turns.is_some()) {
        job.notice("codex has no cap on tokens or turns, so `maxTokens` and `maxTurns` do not bind".into());
    }
    let mut specs =
        tools::built_in_specs(job, |tool| tool == Tool::Skill || (tool != Tool::WebSearch && !uses_own_tools(job)));
    specs.extend(mcp_tools::specs(job, false).await?);
    // Codex keeps some tools of its own under any grants.
    observe::record_unknown_reads(job);
    if uses_own_tools(job) || job.spec.permissions.usable.contains(&Tool::WebSearch) {
        observe::record_reaching_out(job);
    }
    let bridge = Bridge { job, specs };
    let socket = job.scratch()?.join("tools");
    let _ = std::fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket).map_err(|error| {
        unavailable(format!("cannot listen at {}: {error}; set a shorter TMPDIR", socket.display()))
    })?;
    loop {
        let prompt = prompt(&driver, &bridge);
        let launch = Launch { input: prompt.clone(), ..command(&driver, &bridge, &socket)?.into() };
        let resumed = driver.saved.as_ref().filter(|saved| saved.own).map(|saved| saved.id.as_str());
        let rollout = Arc::new(Mutex::new(Rollout::new(codex_home(job), resumed, earlier_model(job))));
        let _charge_on_drop = ChargeOnDrop { job, rollout: &rollout };
        let mut events = Stream { rollout: rollout.clone(), ..Stream::default() };
        let ended = tokio::select! {
            biased;
            exit = read_events(&mut driver, &mut events, launch, prompt) => Ok(exit?),
            fault = serve(&bridge, &listener, &rollout) => Err(fault),
        };
        let exit = match ended {
            Ok(exit) => exit,
            Err((fault, _connection)) => {
                // If its connection closed while it still ran, Codex would tell the model so in one more request.
                job.wait_for_tasks().await;
                events.save(&mut driver, 0);
                return Err(fault);
            }
        };
        let ending = events.ending(&mut driver, &exit)?;
        if let Some(answer) = driver.handle_ending(ending)? {
            return Ok(answer);
        }
    }
}

/// Charges for a launch's last requests, however it ends.
struct ChargeOnDrop<'a> {
    job: &'a Job<'a>,
    rollout: &'a Mutex<Rollout>,
}

impl Drop for ChargeOnDrop<'_> {
    fn drop(&mut self) {
        self.rollout.lock().charge(self.job);
    }
}

/// Builds the prompt, which also holds the instructions and the schema. Codex ignores new instructions on resume, and
/// it would send a schema in strict mode, which few schemas satisfy.
fn prompt(driver: &Driver, bridge: &Bridge) -> String {
    let job = driver.job;
    let mut parts = Vec::new();
    if driver.saved.is_none() {
        parts.push(prompts::project_context(job));
    }
    let role = prompts::role(job);
    if !role.is_empty() {
        parts.push(format!("Your role for this task, in place of any earlier one:\n{role}"));
    }
    if !bridge.specs.is_empty() && !uses_own_tools(job) {
        let names: Vec<_> = bridge.specs.iter().map(|spec| spec.name.as_str()).collect();
        parts.push(format!(
            "Your own shell and apply_patch do not work here. Use these tools of the MCP server `{SERVER}`: {}.",
            names.join(", ")
        ));
    }
    parts.extend([driver.grant_advice(), driver.prompt(&prompts::schema(job))]);
    prompts::paragraphs(parts)
}

async fn read_events(
    driver: &mut Driver<'_>,
    stream: &mut Stream,
    launch: Launch,
    prompt: String,
) -> Result<Exit, Fault> {
    let mut process = driver.start(launch, prompt).await?;
    let mut lines = Lines::default();
    loop {
        match process.next().await? {
            Event::Output(bytes) => {
                events_in(&mut lines, &bytes)?.into_iter().try_for_each(|it| stream.take(driver, it))?
            }
            Event::Exit(exit) => return Ok(exit),
        }
        driver.job.reset_idle_timeout();
    }
}

/// Serves each connection of Codex's, until a tool call ends the attempt. Returns that call's connection, still open.
async fn serve(bridge: &Bridge<'_>, listener: &UnixListener, rollout: &Mutex<Rollout>) -> (Fault, Option<UnixStream>) {
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            Ok((mut connection, _)) = listener.accept() => connections.push(async move {
                (serve_connection(bridge, &mut connection, rollout).await, connection)
            }),
            Some((served, connection)) = connections.next() => if let Err(fault) = served {
                return (fault, Some(connection));
            },
            else => return (unavailable("cannot accept the connection of codex"), None),
        }
    }
}

async fn serve_connection(
    bridge: &Bridge<'_>,
    connection: &mut UnixStream,
    rollout: &Mutex<Rollout>,
) -> Result<(), Fault> {
    let mut lines = BufReader::new(connection).lines();
    let mut requests = FuturesUnordered::new();
    loop {
        tokio::select! {
            line = lines.next_line() => {
                let Ok(Some(line)) = line else { return Ok(()) };
                if let Ok(request) = serde_json::from_str(&line) {
                    requests.push(respond(bridge, request, rollout));
                }
            }
            Some(response) = requests.next() => if let Some(message) = response? {
                // If Codex has gone, its exit says why.
                let _ = lines.get_mut().write_all(format!("{message}\n").as_bytes()).await;
            },
        }
    }
}

async fn respond(bridge: &Bridge<'_>, request: Value, rollout: &Mutex<Rollout>) -> Result<Option<Value>, Fault> {
    let mut response = bridge.respond(&request).await?;
    // Codex sends no request while it waits for a tool's result, so this is where a cap holds it.
    if request["method"] == "tools/call" {
        rollout.lock().charge(bridge.job);
        check_caps(bridge.job)?;
    }
    response.explain_documents("It is a PDF, which Codex cannot hand to you.");
    Ok(response.message)
}

fn command(driver: &Driver, bridge: &Bridge, socket: &Path) -> Result<Command, Fault> {
    let job = driver.job;
    let mut command = driver.command()?;
    command.arg("exec");
    if let Some(SavedSession { id, own, .. }) = &driver.saved {
        command.args([if *own { "resume" } else { "fork" }, id]);
    }
    command.args(["--json", "--skip-git-repo-check", "--disable", "unbounded_connection_retries"]);
    if let Some(model) = driver.model() {
        let model = model.strip_prefix("openai/").unwrap_or(model);
        job.cost().model = Some(format!("openai/{model}"));
        command.args(["-m", model]);
    }
    let text = |path: &Path| toml::Value::from(path.to_string_lossy().into_owned());
    let searches = job.spec.permissions.usable.contains(&Tool::WebSearch);
    let mut settings = vec![
        "approval_policy='never'".to_owned(),
        // Its subagents would spend tokens that no budget counts.
        "agents.enabled=false".to_owned(),
        // wfx gives it AGENTS.md with the other instructions.
        "project_doc_max_bytes=0".to_owned(),
        format!("web_search='{}'", if searches { "live" } else { "disabled" }),
    ];
    if uses_own_tools(job) {
        command.arg("--dangerously-bypass-approvals-and-sandbox");
    } else {
        command
            .arg("--ignore-rules")
            .args(DISABLED_FEATURES.split_whitespace().flat_map(|feature| ["--disable", feature]));
        settings.extend(CONFINED_SETTINGS.map(String::from));
        settings.extend(mcp_servers(job).iter().map(|name| format!("mcp_servers.{name}.enabled=false")));
        // A trusted project's own configuration could start MCP servers.
        let folders: std::collections::BTreeSet<_> =
            job.project.levels.iter().map(PathBuf::as_path).chain([job.dir]).collect();
        let untrusted: Vec<_> = folders.iter().map(|it| format!("{}={{trust_level='untrusted'}}", text(it))).collect();
        settings.push(format!("projects={{{}}}", untrusted.join(",")));
    }
    if !bridge.specs.is_empty() {
        let program = text(&helper::this_program().map_err(unavailable)?);
        let socket = text(socket);
        settings.push(format!(
            "mcp_servers.{SERVER}={{command={program},args=['{}','relay',{socket}],enabled=true,required=true,\
             default_tools_approval_mode='approve',tool_timeout_sec=86400,omit_tools_from=['deferred']}}",
            helper::FLAG
        ));
    }
    settings.extend(job.effort().map(|effort| format!("model_reasoning_effort='{effort}'")));
    command.args(settings.iter().flat_map(|setting| ["-c", setting])).arg("-");
    Ok(command)
}

/// The MCP servers in the user's Codex settings. No grant covers their tools, and Codex can only turn them off one by
/// one.
fn mcp_servers(job: &Job) -> Vec<String> {
    let read = |folder: PathBuf| std::fs::read_to_string(folder.join("config.toml")).ok()?.parse().ok();
    let config: Option<toml::Table> = codex_home(job).and_then(read);
    let servers = config.as_ref().and_then(|config| config.get("mcp_servers")?.as_table());
    servers.into_iter().flat_map(|servers| servers.keys().cloned()).collect()
}

/// The model that gave the session's last answer.
fn earlier_model(job: &Job) -> Option<String> {
    let mut messages = job.attempt.earlier.iter().flatten().chain(&job.attempt.own).rev();
    messages.find_map(|message| match &**message {
        Message::Assistant { model, .. } => Some(model.clone()),
        _ => None,
    })
}

fn codex_home(job: &Job) -> Option<PathBuf> {
    let default = || Some(std::env::home_dir()?.join(".codex"));
    Some(job.dir.join(std::env::var_os("CODEX_HOME").map(PathBuf::from).or_else(default)?))
}

#[derive(Default)]
pub struct Stream {
    rollout: Arc<Mutex<Rollout>>,
    last_message: String,
    ending: Option<Result<String, String>>,
}

impl Stream {
    /// Saves the thread with what its requests have used so far.
    fn save(&self, driver: &mut Driver, tool_calls: u64) {
        let mut rollout = self.rollout.lock();
        rollout.charge(driver.job);
        let cursor = driver.saved.as_ref().and_then(|saved| saved.cursor.clone());
        driver.save(&rollout.thread, cursor, tool_calls);
    }

    /// `usage` is that of the whole thread, so the cursor holds what has been counted. It is used only if the thread's
    /// file gave nothing.
    fn save_completed(&self, driver: &mut Driver, usage: &Value) {
        let job = driver.job;
        let mut rollout = self.rollout.lock();
        rollout.charge(job);
        let total = tokens(usage);
        if !rollout.has_usage {
            let counted = driver.saved.as_ref().and_then(|saved| saved.cursor.as_ref()?.decode().ok());
            let model = job.cost().model.clone().unwrap_or_default();
            job.charge(&model, &total.beyond(counted.unwrap_or_default()).into());
        }
        driver.save(&rollout.thread, Some(Json::of(&total)), 0);
    }
}

impl Events for Stream {
    const CLI: &str = "codex";

    fn take(&mut self, driver: &mut Driver, event: Value) -> Result<(), Fault> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match (event["type"].as_str().unwrap_or_default(), event["item"]["type"].as_str().unwrap_or_default()) {
            ("thread.started", _) => self.rollout.lock().thread = text(&event["thread_id"]),
            ("item.completed", "agent_message") => self.last_message = text(&event["item"]["text"]),
            ("item.started", "command_execution" | "mcp_tool_call")
            | ("item.completed", "file_change" | "web_search") => {
                driver.job.cost().wrote |= uses_own_tools(driver.job);
                driver.retry.succeeded();
                self.save(driver, 1);
                // Codex runs its own tools without waiting for wfx, so it is ended as the next one starts.
                if event["item"]["type"] != "mcp_tool_call" && event["item"]["type"] != "web_search" {
                    check_caps(driver.job)?;
                }
            }
            ("turn.completed", _) => {
                driver.retry.succeeded();
                self.save_completed(driver, &event["usage"]);
                self.ending = Some(Ok(std::mem::take(&mut self.last_message)));
            }
            ("turn.failed", _) => self.ending = Some(Err(text(&event["error"]["message"]))),
            _ => {}
        }
        Ok(())
    }

    fn ending(self, _: &mut Driver, exit: &Exit) -> Result<Result<String, ProviderError>, Fault> {
        let ending = self.ending.unwrap_or_else(|| Err(exit.explain(Self::CLI)));
        Ok(ending.map_err(|text| ProviderError::parse(status_in(&text), &text)))
    }
}

/// Codex gives the HTTP status only in words, such as `unexpected status 401 Unauthorized`.
fn status_in(message: &str) -> Option<u16> {
    message.split_once("status")?.1.trim_start_matches([':', ' ']).get(..3)?.parse().ok()
}
