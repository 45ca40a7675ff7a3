//! The `claude` back end: Claude Code, headless, with the user's login.
//!
//! wfx speaks to it as its Agent SDK does: messages and tool calls go back and forth as lines of JSON.

use std::process::Command;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use serde_json::{Map, Value, json};
use wfx_core::{Fault, Media, Usage};

use super::bridge::{Bridge, Response, SERVER};
use super::{Driver, Events, count, events_in, uses_own_tools};
use crate::backends::provider_error::{ErrorKind, ProviderError};
use crate::backends::providers::Providers;
use crate::backends::{Backend, Registration, models};
use crate::fault::fatal;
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

pub const REGISTRATION: Registration =
    Registration { name: Stream::CLI, argument: None, create, detect: |_| super::detect(Stream::CLI) };

struct Claude {
    sign_in: Map<String, Value>,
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
    Ok(Box::new(Claude { sign_in }))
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
        loop {
            let mut command = self.command(&driver)?;
            command.args(schema.iter().flat_map(|schema| ["--json-schema", schema]));
            let mut prompt = driver.prompt(&if schema.is_some() { String::new() } else { prompts::schema(job) });
            // A prompt that opens like a command of Claude Code's would never reach the model.
            if prompt.trim_start().starts_with(['/', '!']) {
                prompt.insert_str(0, "Task:\n");
            }
            let (events, exit) = run_and_serve(&mut driver, &bridge, command, prompt).await?;
            if exit.stderr.contains("--json-schema") && schema.take().is_some() {
                continue;
            }
            let ending = events.ending(&mut driver, &exit)?;
            if let Some(answer) = driver.handle_ending(ending)? {
                return Ok(answer);
            }
        }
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
        let system = prompts::paragraphs([prompts::project_context(job), prompts::role(job), driver.grant_advice()]);
        if !system.is_empty() {
            command.arg("--append-system-prompt-file").arg(job.scratch_file("system.md", &system)?);
        }
        if let Some(model) = models::of_call(job, "claude") {
            command.args(["--model", model.strip_prefix("anthropic/").unwrap_or(model)]);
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
        command.env_remove("CLAUDECODE").env_remove("CLAUDE_CODE_TMPDIR");
        Ok(command)
    }
}

/// Runs Claude Code once, and answers its requests while it reads its events.
async fn run_and_serve(
    driver: &mut Driver<'_>,
    bridge: &Bridge<'_>,
    command: Command,
    prompt: String,
) -> Result<(Stream, Exit), Fault> {
    let launch = Launch { input: user_message(json!(prompt)), more_input: true, ..command.into() };
    let mut process = driver.start(launch, prompt).await?;
    let mut stream = Stream::default();
    let mut lines = Lines::default();
    let mut requests = FuturesUnordered::new();
    let mut documents = Vec::<Media>::new();
    loop {
        let bytes = tokio::select! {
            biased;
            event = process.next() => match event? {
                Event::Output(bytes) => bytes,
                Event::Exit(exit) => return stream.fault.take().map_or(Ok((stream, exit)), Err),
            },
            Some(responded) = requests.next() => {
                match responded {
                    Ok((line, more)) => {
                        documents.extend(more);
                        process.write(line).await?;
                    }
                    Err(fault) => stream.end_with(fault)?,
                }
                continue;
            }
        };
        driver.job.reset_idle_timeout();
        for event in events_in(&mut lines, &bytes)? {
            match event["type"].as_str() {
                Some("control_request") if stream.fault.is_some() => {}
                Some("control_request") => requests.push(respond(bridge, event)),
                Some("result") if event["is_error"] == false && !documents.is_empty() => {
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

#[derive(Default)]
pub struct Stream {
    session: String,
    /// What the model's present message has used.
    pending: Usage,
    counted: Usage,
    /// The last answer given to the output tool, valid or not.
    structured: Option<String>,
    /// Whether the model is writing a message, whose tokens are reported only at its end.
    is_mid_message: bool,
    /// A fault that ends the attempt as soon as that message's tokens have been counted.
    fault: Option<Fault>,
    /// Whether Claude Code has said that the subscription's limit is reached.
    is_limit_reached: bool,
    result: Value,
}

impl Stream {
    fn end_with(&mut self, fault: Fault) -> Result<(), Fault> {
        if !self.is_mid_message {
            return Err(fault);
        }
        self.fault.get_or_insert(fault);
        Ok(())
    }

    fn record(&mut self, driver: &mut Driver, usage: Usage) {
        self.counted += usage;
        driver.save(&self.session, None, usage);
    }
}

impl Events for Stream {
    const CLI: &str = "claude";

    fn take(&mut self, driver: &mut Driver, event: Value) -> Result<(), Fault> {
        let job = driver.job;
        if let Some(session) = event["session_id"].as_str() {
            session.clone_into(&mut self.session);
        }
        match (event["type"].as_str(), event["event"]["type"].as_str()) {
            (_, Some("message_start")) => {
                self.is_mid_message = true;
                let message = &event["event"]["message"];
                job.cost().model = message["model"].as_str().map(|model| format!("anthropic/{model}"));
                self.record(driver, Usage { output_tokens: 0, ..usage(&message["usage"]) });
            }
            (_, Some("message_delta")) => {
                self.pending.output_tokens = count(&event["event"]["usage"], "output_tokens");
                let used = std::mem::take(&mut self.pending);
                self.record(driver, used);
                self.is_mid_message = false;
                if let Some(fault) = self.fault.take() {
                    return Err(fault);
                }
            }
            (Some("assistant"), _) => {
                for block in event["message"]["content"].as_array().into_iter().flatten() {
                    match block["name"].as_str() {
                        Some("StructuredOutput") => self.structured = Some(block["input"].to_string()),
                        Some(name) => {
                            job.check_tool(name).or_else(|fault| self.end_with(fault))?;
                            let may_write = uses_own_tools(job) && !Tool::named(name).is_some_and(Tool::reads_files);
                            job.cost().wrote |= may_write;
                            if may_write || name == Tool::WebSearch.name() {
                                observe::record_reaching_out(job);
                            }
                            self.pending.tool_calls += 1;
                        }
                        None => driver
                            .check_text(block["text"].as_str().unwrap_or_default())
                            .or_else(|fault| self.end_with(fault))?,
                    }
                }
            }
            // Claude Code would try a bad credential again for minutes.
            (Some("system"), _)
                if event["subtype"] == "api_retry" && event["error_status"] == 401 && event["attempt"] != 1 =>
            {
                driver
                    .handle_ending(Err(ProviderError::parse(Some(401), event["error"].as_str().unwrap_or_default())))?;
            }
            (Some("rate_limit_event"), _) => {
                let info = &event["rate_limit_info"];
                let has_overage = info["overageStatus"].as_str().is_some_and(|status| status.starts_with("allowed"));
                // A subscription's limit names its window in `rateLimitType`. A temporary rate limit does not.
                self.is_limit_reached =
                    info["status"] == "rejected" && info["rateLimitType"].is_string() && !has_overage;
            }
            (Some("result"), _) => self.result = event,
            _ => {}
        }
        Ok(())
    }

    fn ending(mut self, driver: &mut Driver, exit: &Exit) -> Result<Result<String, ProviderError>, Fault> {
        let result = std::mem::take(&mut self.result);
        let succeeded = result["is_error"] == false;
        let rest = Usage { tool_calls: self.pending.tool_calls, ..usage(&result["usage"]).beyond(self.counted) };
        if rest != Usage::default() || (succeeded && driver.saved.as_ref().is_none_or(|saved| !saved.own)) {
            self.record(driver, rest);
        }
        let text = result["result"].as_str().unwrap_or_default();
        if result["subtype"] == "error_max_turns" && self.structured.is_none() {
            return Err(driver.job.spec.out_of_turns());
        }
        if result["stop_reason"] == "refusal" {
            return Err(fatal(format!("the model refused to answer: {text}")));
        }
        let status = result["api_error_status"].as_u64().and_then(|status| status.try_into().ok());
        let structured = result.get("structured_output").filter(|value| !value.is_null()).map(Value::to_string);
        let mut error = match structured.or(self.structured) {
            Some(answer) if status.is_none() => return Ok(Ok(answer)),
            _ if succeeded => return Ok(Ok(text.to_owned())),
            _ if !text.is_empty() => ProviderError::parse(status, text),
            _ => ProviderError::parse(status, result["errors"][0].as_str().unwrap_or(&exit.explain("claude"))),
        };
        if self.is_limit_reached && !error.mentions(&["not your usage limit"]) {
            error.kind = ErrorKind::NoQuota;
        }
        Ok(Err(error))
    }
}

fn usage(usage: &Value) -> Usage {
    let cached_tokens = count(usage, "cache_read_input_tokens");
    let fresh = count(usage, "input_tokens").saturating_add(count(usage, "cache_creation_input_tokens"));
    let input_tokens = fresh.saturating_add(cached_tokens);
    Usage { input_tokens, output_tokens: count(usage, "output_tokens"), cached_tokens, tool_calls: 0 }
}
