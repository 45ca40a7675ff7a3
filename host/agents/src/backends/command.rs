//! The `command:` back end: a shell command for each attempt.

use std::process::Command;

use futures_util::future::BoxFuture;
use serde_json::json;
use wfx_core::{Fault, Mode};

use super::{Backend, BackendKind, Registration, models};
use crate::fault::{failed, fatal, unavailable};
use crate::job::Job;
use crate::permissions::Tool;
use crate::process::Launch;
use crate::{prompts, secrets};

/// `EX_TEMPFAIL` of sysexits.h.
const NO_QUOTA: i32 = 75;

pub const REGISTRATION: Registration = Registration {
    name: "command",
    argument: Some("CMD"),
    create: |line| {
        secrets::add_from_command(line);
        Ok(Box::new(ShellCommand(line.to_owned())))
    },
    detect: |_| Ok("any shell command".into()),
};

struct ShellCommand(String);

impl Backend for ShellCommand {
    fn answer<'a>(&'a self, job: &'a Job<'a>) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(answer(job, &self.0))
    }

    fn kind(&self) -> BackendKind {
        BackendKind::Unconfined
    }
}

async fn answer(job: &Job<'_>, line: &str) -> Result<String, Fault> {
    if job.attempt.earlier.iter().any(Vec::is_empty) {
        job.notice(
            "wfx saves no history for `command:`; the command can keep its own by the call file's `session`".into(),
        );
    }
    if job.meter().caps().nanodollars.is_some() {
        return Err(unavailable("a command reports no usage, so a cap on cost cannot hold"));
    }
    job.cost().usage.unmetered_attempts = 1;
    let mut output = Vec::new();
    let limit = job.attempt.max_answer;
    let collect = |bytes: &[u8]| {
        output.extend_from_slice(bytes);
        if output.len() as u64 > limit.saturating_add(2) {
            return Err(fatal(format!("the command printed more than the limit of {limit} bytes")));
        }
        Ok(())
    };
    let launch = Launch { input: prompts::opening(job, &prompts::schema(job)), ..shell(job, line)?.into() };
    let exit = job.run_process(launch, collect).await?;
    match exit.code {
        0 => {
            let text = output.strip_suffix(b"\r\n").or(output.strip_suffix(b"\n")).unwrap_or(&output);
            Ok(String::from_utf8_lossy(text).into_owned())
        }
        NO_QUOTA => Err(Fault { may_pass: true, ..unavailable(format!("no quota: {}", exit.explain("the command"))) }),
        _ => Err(failed(exit.explain("the command"))),
    }
}

/// A command line with the variables that tell it of the call.
pub fn shell(job: &Job, line: &str) -> Result<Command, Fault> {
    let call = &job.attempt.call;
    // The environment takes no NUL and no long value. The call file has the label whole.
    let label: String = call.label.iter().flat_map(|label| label.chars()).filter(|&c| c != '\0').take(4096).collect();
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", line])
        .env("WFX_KEY", call.key.to_string())
        .env("WFX_LABEL", label)
        .env("WFX_ATTEMPT", job.attempt.number.to_string())
        .env("WFX_IDEMPOTENCY_KEY", job.attempt.id.to_string())
        .env("WFX_CALL_FILE", job.scratch_file("call.json", &call_file(job))?);
    Ok(command)
}

/// The JSON of the call file: the script's options, overlaid with the values that wfx resolved.
fn call_file(job: &Job) -> String {
    let Job { attempt, spec, config, .. } = job;
    let given = attempt.call.options.as_ref().and_then(|options| options.decode().ok());
    let mut request: serde_json::Map<_, _> = given.unwrap_or_default();
    let repair = match &attempt.mode {
        Mode::Repair { answer, errors } => Some(json!({"answer": answer, "errors": errors})),
        Mode::Start | Mode::Continue => None,
    };
    let model = spec.model(&attempt.options).and_then(|name| models::listed(job, name, "command"));
    // Bash is listed only with the shell grant, because nothing would limit the command to git commands that read.
    // Skill and WebSearch exist only inside wfx.
    let is_handed_over = |tool: &&Tool| {
        !matches!(tool, Tool::Skill | Tool::WebSearch) && tool.grant().is_none_or(|it| spec.permissions.has(&it))
    };
    let tools: Vec<_> = spec.permissions.usable.iter().filter(is_handed_over).collect();
    let resolved = [
        ("prompt", json!(attempt.call.prompt)),
        ("key", json!(attempt.call.key)),
        ("seq", json!(attempt.call.seq)),
        ("label", json!(attempt.call.label)),
        ("phase", json!(attempt.call.phase)),
        ("attempt", json!(attempt.number)),
        ("idempotencyKey", json!(attempt.id.to_string())),
        ("cwd", json!(job.dir.to_string_lossy())),
        ("model", json!(model.or(config.model.as_deref()))),
        ("system", json!(prompts::role(job))),
        ("instructions", json!(job.project.instructions().text)),
        ("tools", json!(tools)),
        ("grants", json!(config.grants)),
        ("maxTurns", json!(spec.max_turns())),
        ("repair", json!(repair)),
        ("history", json!(attempt.earlier)),
    ];
    request.extend(resolved.map(|(name, value)| (name.to_owned(), value)));
    serde_json::Value::from(request).to_string()
}
