//! The `claude` back end: Claude Code, headless, with the user's login and none of their or the workspace's settings.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use wfx_core::{Fault, Usage};

use super::{Complaint, Driver, Events, count};
use crate::job::{Job, fatal, unavailable};
use crate::process::Exit;
use crate::toolset::Tool;
use crate::{confine, models, prompts};

const FLAGS: &str = "-p --output-format stream-json --verbose --include-partial-messages --permission-mode dontAsk \
                     --restricted --strict-mcp-config --disable-slash-commands --system-prompt-snapshot off";

pub async fn answer(job: &Job<'_>) -> Result<String, Fault> {
    let mut driver = Driver::new(job, Stream::CLI)?;
    // Claude Code takes only some schemas, on its command line. The others are asked for in the prompt.
    let schema = job.plan.schema.as_ref().filter(|schema| schema.is_plain_object());
    let mut schema = schema.map(|schema| schema.portable().to_string()).filter(|schema| schema.len() < 100_000);
    loop {
        let mut command = command(&driver).await?;
        command.args(schema.iter().flat_map(|schema| ["--json-schema", schema]));
        let mut prompt = driver.prompt(&if schema.is_some() { String::new() } else { prompts::schema(job) });
        // A prompt that opens like a command of Claude Code's would never reach the model.
        if prompt.trim_start().starts_with(['/', '!']) {
            prompt.insert_str(0, "Task:\n");
        }
        let (events, exit) = driver.launch::<Stream>(command, prompt).await?;
        if exit.stderr.contains("--json-schema") && schema.take().is_some() {
            continue;
        }
        let ending = events.ending(&mut driver, &exit)?;
        if let Some(answer) = driver.conclude(ending)? {
            return Ok(answer);
        }
    }
}

async fn command(driver: &Driver<'_>) -> Result<Command, Fault> {
    let job = driver.job;
    let tools = job.plan.tools.usable.iter().map(|tool| tool.name()).collect::<Vec<_>>().join(",");
    let rules = |folder: std::path::PathBuf| {
        let folder = globset::escape(&folder.to_string_lossy());
        ["Read", "Edit"].map(|tool| format!("{tool}(/{folder}/**)"))
    };
    // `--restricted` already keeps the file tools out of a folder that is around the workspace.
    let dir = confine::real(job.dir);
    let deny: Vec<_> =
        confine::protected(job).into_iter().filter(|folder| !dir.starts_with(folder)).flat_map(rules).collect();
    let system = format!("{}\n\n{}", job.plan.system(&job.attempt.options), driver.grant_advice());

    let mut command = driver.command()?;
    command.args(FLAGS.split_whitespace()).args(["--setting-sources", "", "--tools", &tools, "--allowedTools", &tools]);
    command.args(["--settings", &json!({"permissions": {"deny": deny}}).to_string()]);
    command.args(["--max-turns", &job.plan.max_turns().to_string()]);
    if !system.trim().is_empty() {
        command.arg("--append-system-prompt-file").arg(job.scratch_file("system.md", system.trim())?);
    }
    if let Some(model) = models::of_call(job, "claude") {
        command.args(["--model", model.strip_prefix("anthropic/").unwrap_or(model)]);
    }
    if let Some(effort) = job.effort() {
        command.args(["--effort", if matches!(effort, "none" | "minimal") { "low" } else { effort }]);
    }
    if let Some(saved) = &driver.saved {
        command.args(["--resume", &saved.id]).args((!saved.own).then_some("--fork-session"));
    }
    // Repairs are counted by wfx, and a saved memory would reach later calls behind the journal's back.
    command.env("MAX_STRUCTURED_OUTPUT_RETRIES", "1").env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    command.envs(job.attempt.options.max_tokens.map(|cap| ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", cap.to_string())));
    command.env_remove("CLAUDECODE").env_remove("CLAUDE_CODE_TMPDIR");
    if job.plan.tools.usable.contains(&Tool::Bash) {
        let quote = |word: &std::ffi::OsString| format!("'{}' ", word.to_string_lossy().replace('\'', r"'\''"));
        let shell: String = confine::shell(job).await?.iter().map(quote).collect();
        let wrapper = job.scratch_file("shell", &format!("#!/bin/sh\nexec {shell}\"$1\"\n"))?;
        std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o700)).map_err(unavailable)?;
        command.env("CLAUDE_CODE_SHELL_PREFIX", wrapper);
    }
    Ok(command)
}

#[derive(Default)]
pub struct Stream {
    session: String,
    /// What the model's present message has used.
    pending: Usage,
    counted: Usage,
    /// The last answer given to the output tool, valid or not.
    structured: Option<String>,
    result: Value,
}

impl Stream {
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
                let message = &event["event"]["message"];
                job.cost().model = message["model"].as_str().map(|model| format!("anthropic/{model}"));
                self.record(driver, Usage { output_tokens: 0, ..usage(&message["usage"]) });
            }
            (_, Some("message_delta")) => {
                self.pending.output_tokens = count(&event["event"]["usage"], "output_tokens");
                let used = std::mem::take(&mut self.pending);
                self.record(driver, used);
            }
            (Some("assistant"), _) => {
                for block in event["message"]["content"].as_array().into_iter().flatten() {
                    match block["name"].as_str() {
                        Some("StructuredOutput") => self.structured = Some(block["input"].to_string()),
                        Some(name) => {
                            job.check_tool(name)?;
                            job.cost().wrote |= Tool::named(name).is_some_and(Tool::writes) && job.plan.tools.writes();
                            self.pending.tool_calls += 1;
                        }
                        None => driver.check_text(block["text"].as_str().unwrap_or_default())?,
                    }
                }
            }
            // Claude Code would try a bad credential again for minutes.
            (Some("system"), _)
                if event["subtype"] == "api_retry" && event["error_status"] == 401 && event["attempt"] != 1 =>
            {
                driver.conclude(Err((Some(401), event["error"].as_str().unwrap_or_default().to_owned())))?;
            }
            (Some("result"), _) => self.result = event,
            _ => {}
        }
        Ok(())
    }

    fn ending(mut self, driver: &mut Driver, exit: &Exit) -> Result<Result<String, Complaint>, Fault> {
        let result = std::mem::take(&mut self.result);
        let succeeded = result["is_error"] == false;
        let rest = Usage { tool_calls: self.pending.tool_calls, ..usage(&result["usage"]).beyond(self.counted) };
        if rest != Usage::default() || (succeeded && driver.saved.as_ref().is_none_or(|saved| !saved.own)) {
            self.record(driver, rest);
        }
        let text = result["result"].as_str().unwrap_or_default();
        if result["subtype"] == "error_max_turns" && self.structured.is_none() {
            return Err(driver.job.plan.out_of_turns());
        }
        if result["stop_reason"] == "refusal" {
            return Err(fatal(format!("the model refused to answer: {text}")));
        }
        let status = result["api_error_status"].as_u64().and_then(|status| status.try_into().ok());
        let structured = result.get("structured_output").filter(|value| !value.is_null()).map(Value::to_string);
        Ok(match structured.or(self.structured) {
            Some(answer) if status.is_none() => Ok(answer),
            _ if succeeded => Ok(text.to_owned()),
            _ if !text.is_empty() => Err((status, text.to_owned())),
            _ => Err((status, result["errors"][0].as_str().map_or_else(|| exit.explain("claude"), String::from))),
        })
    }
}

fn usage(usage: &Value) -> Usage {
    let cached_tokens = count(usage, "cache_read_input_tokens");
    let fresh = count(usage, "input_tokens").saturating_add(count(usage, "cache_creation_input_tokens"));
    let input_tokens = fresh.saturating_add(cached_tokens);
    Usage { input_tokens, output_tokens: count(usage, "output_tokens"), cached_tokens, tool_calls: 0 }
}
