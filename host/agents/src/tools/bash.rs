//! The Bash tool, which runs a confined shell command.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use wfx_core::{Grant, Grants, Json, ToolError};

use super::BuiltIn;
use super::arguments::{BashArguments, malformed, parse};
use super::observe;
use super::output::{Failure, MAX_OUTPUT, Output};
use super::recording::recorded;
use super::spec::object_schema;
use crate::fault::unavailable;
use crate::job::Job;
use crate::paths::normalize;
use crate::permissions::{Tool, forbidden_by, paths_asked_of_git};
use crate::process::{Excerpt, Exit};
use crate::secrets::after_cut;
use crate::workspace::confine::{Mechanism, ONLY_READS, Shell, check_tenant_shell};
use crate::workspace::withheld;

const MAX_COMMAND: usize = 100_000;
const DEFAULT_TIMEOUT_MS: u64 = 120_000;
const MAX_TIMEOUT_MS: u64 = 600_000;

pub struct BashTool;

impl BuiltIn for BashTool {
    fn description(&self, job: &Job) -> String {
        description(job)
    }

    fn parameters(&self) -> Value {
        object_schema(1, &[("command", "string", "The command"), ("timeout", "integer", "Milliseconds, up to 600000")])
    }

    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>> {
        Box::pin(async { bash(job, parse(arguments)?).await })
    }
}

fn description(job: &Job) -> String {
    let has = |grant| job.spec.permissions.has(&grant);
    let mut text = String::from("Runs a bash command. ");
    if !has(Grant::Shell) {
        text += "You may run git commands that read, such as diff, log, show, status and blame, with pipes to filters \
                 such as head, grep and wc. ";
        if has(Grant::Git) {
            text += "You may also add, commit, branch, merge and stash. ";
        }
        if has(Grant::Github) {
            text += "You may also run gh, git fetch and git push. ";
        }
        text += "Other commands need the shell grant. ";
    }
    text += "It starts in the folder where your last command ended, and /tmp is kept. Its processes end when it does.";
    if !has(Grant::All) {
        text += " It changes files only with the write grant, and reaches the network only with the net grant.";
    }
    if job.config.is_tenant && has(Grant::Net) {
        text += " It reaches public addresses only, through the proxy in HTTPS_PROXY.";
    }
    text
}

async fn bash(job: &Job<'_>, arguments: BashArguments) -> Result<Output, Failure> {
    if arguments.command.contains('\0') || arguments.command.len() > MAX_COMMAND {
        let why = "a command can hold no NUL and at most 100,000 bytes; write a script and run that";
        return Err(malformed(why).into());
    }
    let mut grants = job.spec.permissions.check_command(&arguments.command)?;
    // Only commands that read get this far in a simulation, and they are held to that.
    if job.spec.is_simulated {
        grants.retain(|grant| *grant == Grant::Secrets);
    }
    check_history(job, &arguments.command)?;
    let mechanism = if job.tool_state.lock().is_recheck {
        grants.retain(|grant| matches!(grant, Grant::Secrets | Grant::Shell));
        Some(Mechanism::find().await.map_err(unavailable)?)
    } else {
        confinement(job, &grants).await?
    };
    observe::record_command(job, &arguments.command, &grants, mechanism.is_some());
    let _lock = job.shell_lock.lock().await;
    let shell = Shell::new(job, mechanism, &grants).await?;
    let may_change = [Grant::Write, Grant::Git, Grant::Github].iter().any(|grant| grant.is_in(&grants));
    let can_write = may_change || mechanism.is_none();
    job.cost().wrote |= can_write;

    let running = Box::pin(run(job, &shell, &arguments));
    let (exit, mut output) = if can_write { recorded(job, running).await? } else { running.await? };
    output += &shell.unstage_new_repositories().await?;
    if exit.code != 0 && may_change && mechanism.is_some_and(Mechanism::only_reads) {
        output += &format!("\n[{ONLY_READS}]");
    }
    if job.spec.is_step() {
        return Ok(for_script(exit.code, output, job.attempt.max_answer));
    }
    let is_named = |name: &std::ffi::OsStr| arguments.command.contains(&*name.to_string_lossy());
    if let Some(name) = shell.secrets.iter().filter_map(|path| path.file_name()).find(|name| is_named(name)) {
        output += &format!("\n[{}: {}]", name.display(), withheld::EXPLANATION);
    }
    match exit.code {
        0 if output.is_empty() => Ok("[no output]".to_owned().into()),
        0 => Ok(output.into()),
        code => Err(Failure::error(format!("exit code {code}\n{output}"))),
    }
}

/// Refuses to print the committed content of a file that may not be read.
fn check_history(job: &Job, command: &str) -> Result<(), Failure> {
    let bounds = job.bounds();
    let permissions = &job.spec.permissions;
    for named in paths_asked_of_git(command) {
        for folder in [job.dir, &job.project.levels[0]] {
            let path = normalize(&folder.join(&named));
            if let Some(rule) =
                permissions.path_denials(Tool::Read).find(|it| it.covers_path(&bounds.in_checkout(&path)))
            {
                return Err(Failure::from(forbidden_by(rule)).about(&named));
            }
            if !permissions.has(&Grant::Secrets) && withheld::holds_secrets(&path) {
                let why = format!("{named}: {}", withheld::EXPLANATION);
                return Err(Failure::Ungranted { grants: [Grant::Secrets].into(), why });
            }
        }
    }
    Ok(())
}

/// `None` where the operator has chosen to run commands with no confinement.
async fn confinement(job: &Job<'_>, grants: &Grants) -> Result<Option<&'static Mechanism>, Failure> {
    if job.config.is_tenant {
        let refuse =
            |_| unavailable("this server cannot hold commands to their limits, so it runs none; tell its operator");
        check_tenant_shell().await.map_err(refuse)?;
        return Ok(Some(Mechanism::find().await.map_err(unavailable)?));
    }
    let is_waived = job.config.waives_confinement();
    let is_granted = job.spec.permissions.has_side_effects(Tool::Bash);
    if is_waived && Grant::Shell.is_in(grants) {
        return Ok(None);
    }
    match Mechanism::find().await {
        Ok(mechanism) if mechanism.only_reads() && [Grant::Write, Grant::Git].iter().any(|it| it.is_in(grants)) => {
            if is_waived {
                return Ok(None);
            }
            job.notice(ONLY_READS.into());
            Ok(Some(mechanism))
        }
        Ok(mechanism) => Ok(Some(mechanism)),
        Err(_) if is_waived && is_granted => Ok(None),
        Err(why) if is_granted || job.spec.is_step() => Err(unavailable(why).into()),
        // An agent that was granted nothing may well do its task without git. If not, it says so.
        Err(why) => {
            job.notice(why.into());
            Err(ToolError::new(ToolError::UNAVAILABLE, why).into())
        }
    }
}

async fn run(job: &Job<'_>, shell: &Shell<'_>, arguments: &BashArguments) -> Result<(Exit, String), Failure> {
    let asked = arguments.timeout.filter(|&ms| ms > 0);
    // A script's command is bound by the timeouts of its call.
    let (limit, bytes) = if job.spec.is_step() {
        (asked.map_or(Duration::MAX, Duration::from_millis), job.attempt.max_answer as usize)
    } else {
        (Duration::from_millis(asked.unwrap_or(DEFAULT_TIMEOUT_MS).min(MAX_TIMEOUT_MS)), MAX_OUTPUT)
    };
    let mut output = Excerpt::new(bytes);
    let running = shell.run(&arguments.command, |bytes| {
        output.push(bytes);
        Ok(())
    });
    let exit = tokio::time::timeout(limit, running).await;
    let output = output.finish();
    let why = match exit {
        Ok(ending) => match ending? {
            Ok(exit) => {
                let output = output + &exit.stderr;
                return Ok((exit, output));
            }
            Err(passed) => format!("because {passed}"),
        },
        Err(_) => {
            job.wait_for_tasks().await;
            format!("after {limit:?}")
        }
    };
    let undone = shell.unstage_new_repositories().await?;
    let tail = after_cut(&output[output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT))..]);
    Err(Failure::error(format!("the command was stopped {why}\n{tail}{undone}")))
}

/// An output that would pass the limit loses its middle, since the exit code must reach the script.
fn for_script(code: i32, mut output: String, limit: u64) -> Output {
    loop {
        let data = Json::of(&json!({"exitCode": code, "output": output}));
        if data.as_str().len() as u64 <= limit || output.len() < 200 {
            let text = if code == 0 { output } else { format!("{output}\nexit code {code}") };
            return Output { data: Some(data), ..text.into() };
        }
        let mut excerpt = Excerpt::new(output.len() / 4 * 3);
        excerpt.push(output.as_bytes());
        output = excerpt.finish();
    }
}
