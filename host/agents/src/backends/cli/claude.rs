//! The `claude` back end: Claude Code, headless, with the user's login.
//!
//! wfx speaks to it as its Agent SDK does: messages and tool calls go back and forth as lines of JSON.

use std::process::Command;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use serde_json::{Map, Value, json};
use wfx_core::{Fault, Media};

use super::bridge::{Bridge, Response, SERVER};
use super::claude_events::Stream;
use super::claude_usage::Tally;
use super::{Driver, Events, check_caps, events_in, uses_own_tools};
use crate::backends::providers::Providers;
use crate::backends::shared_head::{self, Head, SharedHeads};
use crate::backends::{Backend, Registration, models};
use crate::job::Job;
use crate::permissions::Tool;
use crate::process::{Event, Exit, Launch, Lines};
use crate::project::claude_settings::{read_json, user_folder};
use crate::tools::{self, mcp_tools, observe};
use crate::{Config, Error, prompts, secrets};

const FLAGS: &str = "-p --input-format stream-json --output-format stream-json --verbose --include-partial-messages \
                     --permission-prompt-tool stdio --system-prompt-snapshot off";
const CONFINED_FLAGS: &str = "--restricted --strict-mcp-config --disable-slash-commands --setting-sources=";
/// The user's settings that say how to reach a model. The others could run commands or widen what an agent may do.
const SIGN_IN_SETTINGS: &str = "env apiKeyHelper model awsAuthRefresh awsCredentialExport gcpAuthRefresh \
                                forceLoginMethod forceLoginOrgUUID modelOverrides";
const VARIABLES: [(&str, &str); 7] = [
    // wfx counts repairs, and gives the instructions itself.
    ("MAX_STRUCTURED_OUTPUT_RETRIES", "1"),
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    // A saved memory would reach later calls behind the journal's back.
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    // wfx's tools keep their own names, and their own limits.
    ("CLAUDE_AGENT_SDK_MCP_NO_PREFIX", "1"),
    ("MAX_MCP_OUTPUT_TOKENS", "100000"),
    ("MCP_TOOL_TIMEOUT", "86400000"),
    ("ENABLE_TOOL_SEARCH", "false"),
];
/// Otherwise `@path` in a prompt would read that file, and git would be run unconfined for a summary.
const CONFINED_VARIABLES: [(&str, &str); 2] =
    [("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"), ("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1")];

/// How long wfx waits for an event that should follow at once.
const MAX_SILENCE: Duration = Duration::from_secs(3);

pub const REGISTRATION: Registration =
    Registration { name: Stream::CLI, argument: None, create, detect: |_| super::detect(Stream::CLI) };

struct Claude {
    sign_in: Map<String, Value>,
    heads: SharedHeads,
}

fn create(_: &str) -> Result<Box<dyn Backend>, Error> {
    // The login is the operator's, also where the run is a tenant's.
    let file = std::env::home_dir().map(|home| user_folder(&home).join("settings.json"));
    let mut sign_in: Map<String, Value> = file.as_deref().map(read_json).transpose()?.unwrap_or_default();
    sign_in.retain(|name, _| SIGN_IN_SETTINGS.split_whitespace().any(|kept| kept == name));
    if let Some(Value::Object(variables)) = sign_in.get_mut("env") {
        variables.retain(|name, _| !VARIABLES.iter().chain(&CONFINED_VARIABLES).any(|(own, _)| own == name));
        for (name, value) in variables {
            secrets::add_variable(name, value.as_str().unwrap_or_default());
        }
    }
    Ok(Box::new(Claude { sign_in, heads: SharedHeads::default() }))
}

impl Backend for Claude {
    fn answer<'a>(&'a self, job: &'a Job<'a>) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(self.attempt(job))
    }

    fn model(&self, config: &Config, providers: &Providers) -> Result<Option<String>, Error> {
        Ok(models::cli_default(config, providers, "anthropic"))
    }
}

impl Claude {
    async fn attempt(&self, job: &Job<'_>) -> Result<String, Fault> {
        let mut driver = Driver::new(job, Stream::CLI)?;
        if uses_own_tools(job) {
            observe::record_unknown_reads(job);
        }
        let mut specs = tools::built_in_specs(job, |tool| tool != Tool::WebSearch && !uses_own_tools(job));
        specs.extend(mcp_tools::specs(job, uses_own_tools(job)).await?);
        let bridge = Bridge { job, specs };
        // Claude Code takes only some schemas, on its command line. The others are asked for in the prompt.
        let schema = job.spec.schema.as_ref().filter(|schema| schema.is_plain_object());
        let mut schema = schema.map(|schema| schema.portable().to_string()).filter(|schema| schema.len() < 100_000);
        let mut has_too_many_marks = false;
        loop {
            let mut command = self.command(&driver)?;
            if has_too_many_marks {
                command.env("DISABLE_PROMPT_CACHING", "1");
            }
            let mut head = self.head(&driver, &bridge).await;
            command.args(schema.iter().flat_map(|schema| ["--json-schema", schema]));
            let mut prompt = driver.prompt(&if schema.is_some() { String::new() } else { prompts::schema(job) });
            // A prompt that opens like a command of Claude Code's would never reach the model.
            if prompt.trim_start().starts_with(['/', '!']) {
                prompt.insert_str(0, "Task:\n");
                head.length = 0;
            }
            let (events, exit) = run_and_serve(&mut driver, &bridge, command, prompt, head).await?;
            if exit.stderr.contains("--json-schema") && schema.take().is_some() {
                continue;
            }
            let ending = events.ending(&mut driver, &exit)?;
            // Anthropic limits the marks of a request, and Claude Code does not count the one on a head.
            if !has_too_many_marks && ending.as_ref().is_err_and(|error| error.mentions(&["cache_control"])) {
                has_too_many_marks = true;
                driver.next_prompt = Some(prompts::CONTINUE);
                continue;
            }
            if let Some(answer) = driver.handle_ending(ending)? {
                return Ok(answer);
            }
        }
    }

    /// The start of the launch's prompt that other calls share.
    async fn head(&self, driver: &Driver<'_>, bridge: &Bridge<'_>) -> Head {
        let job = driver.job;
        if driver.saved.is_some() || !may_mark_head(job) {
            return Head::default();
        }
        self.heads.find(job, driver.model().unwrap_or_default(), &system_prompt(driver), &bridge.specs).await
    }

    fn command(&self, driver: &Driver<'_>) -> Result<Command, Fault> {
        let job = driver.job;
        let mut command = driver.command()?;
        command.args(FLAGS.split_whitespace()).envs(VARIABLES);
        command.arg("--mcp-config").arg(json!({"mcpServers": {SERVER: {"type": "sdk", "name": SERVER}}}).to_string());
        if uses_own_tools(job) {
            command.args(job.project.added.iter().flat_map(|folder| ["--add-dir".as_ref(), folder.as_os_str()]));
        } else {
            let own_tools = if job.spec.permissions.usable.contains(&Tool::WebSearch) { "WebSearch" } else { "" };
            command.args(CONFINED_FLAGS.split_whitespace()).args(["--tools", own_tools]).envs(CONFINED_VARIABLES);
            command.arg("--settings").arg(job.scratch_file("settings.json", &json!(self.sign_in).to_string())?);
        }
        command.args(["--max-turns", &job.spec.max_turns().to_string()]);
        let system = system_prompt(driver);
        if !system.is_empty() {
            command.arg("--append-system-prompt-file").arg(job.scratch_file("system.md", &system)?);
        }
        if let Some(model) = driver.model() {
            command.args(["--model", model.strip_prefix("anthropic/").unwrap_or(model)]);
        }
        // Claude Code would retry an overloaded model for minutes before wfx heard of it.
        if let Some(model) = models::fallback(job, Stream::CLI).filter(|&model| driver.model() != Some(model)) {
            command.args(["--fallback-model", model.strip_prefix("anthropic/").unwrap_or(model)]);
        }
        if let Some(effort) = job.effort() {
            command.args(["--effort", if matches!(effort, "none" | "minimal") { "low" } else { effort }]);
        }
        if let Some(saved) = &driver.saved {
            command.args(["--resume", &saved.id]);
            if !saved.own {
                command.arg("--fork-session");
            }
        }
        command.envs(job.attempt.options.max_tokens.map(|cap| ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", cap.to_string())));
        // Under a subscription Claude Code's own marks last an hour, and Anthropic rejects those after a shorter one.
        if may_mark_head(job) {
            command.env("FORCE_PROMPT_CACHING_5M", "1");
        }
        command.env_remove("CLAUDECODE").env_remove("CLAUDE_CODE_TMPDIR");
        Ok(command)
    }
}

fn system_prompt(driver: &Driver) -> String {
    prompts::paragraphs([prompts::project_context(driver.job), prompts::role(driver.job), driver.grant_advice()])
}

/// Claude Code keeps a mark in its history, so the answer is the same for every launch of a call, and a session, which
/// later calls go on with, gets none.
fn may_mark_head(job: &Job) -> bool {
    shared_head::is_long(job) && job.attempt.options.session.is_none()
}

/// Runs Claude Code once, and answers its requests while it reads its events.
async fn run_and_serve(
    driver: &mut Driver<'_>,
    bridge: &Bridge<'_>,
    command: Command,
    prompt: String,
    head: Head,
) -> Result<(Stream, Exit), Fault> {
    let content = if head.length == 0 { json!(prompt) } else { shared_head::blocks(&prompt, head.length).into() };
    let launch = Launch { input: user_message(content), more_input: true, ..command.into() };
    let tally = match &driver.saved {
        Some(saved) => Tally::of_saved_session(saved.cursor.as_ref()),
        None => Tally::of_new_session(),
    };
    let mut stream = Stream::new(tally, head.wait(driver.job).await);
    let mut process = driver.start(launch, prompt).await?;
    let mut lines = Lines::default();
    let mut requests = FuturesUnordered::new();
    let mut documents = Vec::<Media>::new();
    let mut responses = Vec::new();
    let mut is_interrupted = false;
    loop {
        // Claude Code sends no request while it waits for a tool's result, so results are kept from it until the
        // message that asked for them has been counted and the caps have been checked.
        if !stream.is_mid_message && stream.fault.is_none() {
            for line in responses.drain(..) {
                process.write(line).await?;
            }
        }
        // Ending the process would fail its tool calls, and it would tell the model so in one more request.
        if !stream.is_mid_message && stream.fault.is_some() && !is_interrupted {
            is_interrupted = true;
            let interrupt =
                json!({"type": "control_request", "request_id": "end", "request": {"subtype": "interrupt"}});
            // If it has exited already, the next event says so.
            let _ = process.write(format!("{interrupt}\n")).await;
        }
        let bytes = tokio::select! {
            biased;
            event = process.next() => match event? {
                Event::Output(bytes) => bytes,
                Event::Exit(exit) => return Ok((stream, exit)),
            },
            Some(responded) = requests.next() => {
                match responded {
                    Ok((line, more)) => {
                        documents.extend(more);
                        responses.push(line);
                    }
                    Err(fault) => stream.end_with(fault),
                }
                continue;
            }
            // A message whose stream was cut has no last event.
            () = tokio::time::sleep(MAX_SILENCE), if !responses.is_empty() || is_interrupted => {
                if is_interrupted {
                    return Ok((stream, Exit { code: 1, stderr: String::new() }));
                }
                stream.is_mid_message = false;
                continue;
            }
        };
        driver.job.reset_idle_timeout();
        for event in events_in(&mut lines, &bytes)? {
            match event["type"].as_str() {
                Some("control_request") if stream.fault.is_some() => {}
                Some("control_request") => requests.push(respond(bridge, event)),
                Some("result") if event["is_error"] == false && stream.fault.is_none() && !documents.is_empty() => {
                    stream.structured = None;
                    process.write(user_message(documents.drain(..).map(document).collect())).await?;
                }
                Some("result") => {
                    stream.take(driver, event)?;
                    // If it has exited already, the next event says so.
                    let _ = process.end_input().await;
                }
                _ => stream.take(driver, event)?,
            }
        }
    }
}

async fn respond(bridge: &Bridge<'_>, event: Value) -> Result<(String, Vec<Media>), Fault> {
    let request = &event["request"];
    let id = &event["request_id"];
    let success = |response: Value| json!({"subtype": "success", "request_id": id, "response": response});
    let (response, documents) = match request["subtype"].as_str() {
        Some("mcp_message") => {
            let mut response = bridge.respond(&request["message"]).await?;
            // Other calls may have spent a cap while the tool ran.
            if request["message"]["method"] == "tools/call" {
                check_caps(bridge.job)?;
            }
            response.explain_documents("The PDF comes with the next message. End your turn now to receive it.");
            let Response { message, documents } = response;
            let message = message.unwrap_or(json!({"jsonrpc": "2.0", "id": 0, "result": {}}));
            (success(json!({"mcp_response": message})), documents)
        }
        // It has no tool that the call may not use, and wfx's tools check each use themselves.
        Some("can_use_tool") => (success(json!({"behavior": "allow", "updatedInput": request["input"]})), Vec::new()),
        _ => (json!({"subtype": "error", "request_id": id, "error": "nobody can answer"}), Vec::new()),
    };
    Ok((json!({"type": "control_response", "response": response}).to_string() + "\n", documents))
}

fn user_message(content: Value) -> String {
    json!({"type": "user", "message": {"role": "user", "content": content}}).to_string() + "\n"
}

fn document(Media { media_type, base64 }: Media) -> Value {
    json!({"type": "document", "source": {"type": "base64", "media_type": media_type, "data": base64}})
}
