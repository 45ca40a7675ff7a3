//! The `codex` back end: the Codex CLI, headless, in the mode of its sandbox that is nearest to the call's tools.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use wfx_core::{Fault, Grant, Json, Usage};

use super::{Complaint, Driver, Events, Saved, count};
use crate::job::Job;
use crate::process::Exit;
use crate::toolset::Tool;
use crate::{confine, models, prompts};

/// Each of these would act outside the sandbox, or outside the call.
const UNWANTED: [&str; 8] =
    ["apps", "plugins", "hooks", "multi_agent", "view_image", "browser_use", "computer_use", "image_generation"];

pub async fn answer(job: &Job<'_>) -> Result<String, Fault> {
    let mut driver = Driver::new(job, Stream::CLI)?;
    if job.attempt.options.max_tokens.is_some() || job.plan.definition().is_some_and(|it| it.max_turns.is_some()) {
        job.notice("codex has no cap on tokens or turns, so `maxTokens` and `maxTurns` do not bind".into());
    }
    loop {
        // Codex sends no new instructions on resume, and would send a schema as strict, which few are.
        let role = Some(job.plan.system(&job.attempt.options)).filter(|role| !role.is_empty());
        let role = role.map(|role| format!("Your role for this task, in place of any earlier one:\n{role}"));
        let parts = [role.unwrap_or_default(), driver.grant_advice(), driver.prompt(&prompts::schema(job))];
        let prompt = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
        let (events, exit) = driver.launch::<Stream>(command(&driver)?, prompt).await?;
        let ending = events.ending(&mut driver, &exit)?;
        if let Some(answer) = driver.conclude(ending)? {
            return Ok(answer);
        }
    }
}

fn command(driver: &Driver) -> Result<Command, Fault> {
    let job = driver.job;
    let (tools, grants) = (&job.plan.tools, &job.config.grants);
    let has = |tool| tools.usable.contains(&tool);
    let mut command = driver.command()?;
    command.arg("exec");
    if let Some(Saved { id, own, .. }) = &driver.saved {
        command.args([if *own { "resume" } else { "fork" }, id]);
    }
    command.args(["--json", "--skip-git-repo-check", "--ignore-rules"]);
    if let Some(model) = models::of_call(job, "codex") {
        let model = model.strip_prefix("openai/").unwrap_or(model);
        job.cost().model = Some(format!("openai/{model}"));
        command.args(["-m", model]);
    }
    let needs_shell = [Tool::Read, Tool::Grep, Tool::Glob, Tool::Bash].into_iter().any(has);
    let unwanted = UNWANTED.into_iter().chain((!needs_shell).then_some("shell_tool"));
    command.args(unwanted.flat_map(|feature| ["--disable", feature]));

    let may_write = tools.writes() && grants.contains(&Grant::Write);
    let (mode, access) = if may_write { (":workspace", "write") } else { (":read-only", "read") };
    let net = has(Tool::Bash) && grants.contains(&Grant::Net);
    let (dir, protected) = (confine::real(job.dir), confine::protected(job));
    let exception = protected.iter().any(|folder| dir.starts_with(folder)).then_some((&dir, access));
    let rules = protected.iter().map(|folder| (folder, "deny")).chain(exception);
    let rules: toml::Table = rules.map(|(path, rule)| (path.to_string_lossy().into_owned(), rule.into())).collect();
    let mut settings = vec![
        "approval_policy='never'".to_owned(),
        "default_permissions='wfx'".to_owned(),
        format!(
            "permissions.wfx={{extends='{mode}',network={{enabled={net}}},filesystem={}}}",
            toml::Value::from(rules)
        ),
        format!("web_search='{}'", if has(Tool::WebFetch) { "live" } else { "disabled" }),
        "shell_environment_policy.ignore_default_excludes=false".to_owned(),
        "shell_environment_policy.inherit='core'".to_owned(),
    ];
    settings.extend(job.effort().map(|effort| format!("model_reasoning_effort='{effort}'")));
    settings.extend(mcp_servers(job).iter().map(|name| format!("mcp_servers.{name}.enabled=false")));
    command.args(settings.iter().flat_map(|setting| ["-c", setting])).arg("-");
    Ok(command)
}

/// The MCP servers in the user's Codex settings. Their tools are no grant's, and Codex has no switch for them all.
fn mcp_servers(job: &Job) -> Vec<String> {
    let home = || Some(std::env::home_dir()?.join(".codex"));
    let read = |folder: PathBuf| std::fs::read_to_string(job.dir.join(folder).join("config.toml")).ok()?.parse().ok();
    let config: Option<toml::Table> = std::env::var_os("CODEX_HOME").map(PathBuf::from).or_else(home).and_then(read);
    let servers = config.as_ref().and_then(|config| config.get("mcp_servers")?.as_table());
    servers.into_iter().flat_map(|servers| servers.keys().cloned()).collect()
}

#[derive(Default)]
pub struct Stream {
    thread: String,
    last_message: String,
    ending: Option<Result<String, String>>,
}

impl Events for Stream {
    const CLI: &str = "codex";

    fn take(&mut self, driver: &mut Driver, event: Value) -> Result<(), Fault> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        // Codex reports the usage of a whole history, so the cursor holds what has been counted.
        let cursor = driver.saved.as_ref().and_then(|saved| saved.cursor.clone());
        match (event["type"].as_str().unwrap_or_default(), event["item"]["type"].as_str().unwrap_or_default()) {
            ("thread.started", _) => self.thread = text(&event["thread_id"]),
            ("item.completed", "agent_message") => self.last_message = text(&event["item"]["text"]),
            ("item.started", "command_execution") | ("item.completed", "file_change" | "web_search") => {
                driver.job.cost().wrote |= driver.job.plan.tools.writes();
                driver.save(&self.thread, cursor, Usage { tool_calls: 1, ..Usage::default() });
            }
            ("turn.completed", _) => {
                let total = Usage {
                    input_tokens: count(&event["usage"], "input_tokens"),
                    output_tokens: count(&event["usage"], "output_tokens"),
                    cached_tokens: count(&event["usage"], "cached_input_tokens"),
                    tool_calls: 0,
                };
                let counted = cursor.and_then(|cursor| cursor.decode().ok()).unwrap_or_default();
                driver.save(&self.thread, Some(Json::of(&total)), total.beyond(counted));
                self.ending = Some(Ok(std::mem::take(&mut self.last_message)));
            }
            ("turn.failed", _) => self.ending = Some(Err(text(&event["error"]["message"]))),
            _ => {}
        }
        Ok(())
    }

    fn ending(self, _: &mut Driver, exit: &Exit) -> Result<Result<String, Complaint>, Fault> {
        let ending = self.ending.unwrap_or_else(|| Err(exit.explain(Self::CLI)));
        Ok(ending.map_err(|text| (status_in(&text), text)))
    }
}

/// Codex gives the HTTP status only in words, such as `unexpected status 401 Unauthorized`.
fn status_in(message: &str) -> Option<u16> {
    message.split_once("status")?.1.trim_start_matches([':', ' ']).get(..3)?.parse().ok()
}
