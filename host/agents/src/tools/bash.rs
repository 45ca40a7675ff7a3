//! Bash.

use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use wfx_core::Fault;

use super::{MAX_OUTPUT, Output};
use crate::confine;
use crate::job::Job;
use crate::process::{self, Excerpt};

#[derive(Deserialize)]
pub struct Arguments {
    command: String,
    timeout: Option<u64>,
}

pub async fn bash(job: &Job<'_>, Arguments { command: line, timeout }: Arguments) -> Result<Output, Fault> {
    if line.contains('\0') || line.len() > 100_000 {
        return Ok(Err("a command can hold no NUL and at most 100,000 bytes; write a script and run that".into()));
    }
    let shell = confine::shell(job).await?;
    let mut command = Command::new(&shell[0]);
    command.args(&shell[1..]).arg(format!("exec 2>&1; {line}"));
    let limit = Duration::from_millis(timeout.filter(|&ms| ms > 0).unwrap_or(120_000).min(600_000));
    let mut output = Excerpt::new(MAX_OUTPUT);
    let run = process::run(job, command, String::new(), |bytes| {
        output.push(bytes);
        Ok(())
    });
    let exit = tokio::time::timeout(limit, run).await;
    let output = output.finish();
    let Ok(exit) = exit else {
        job.wait_for_tasks().await;
        return Ok(Err(format!("the command was stopped after {limit:?}\n{output}")));
    };
    let exit = exit?;
    Ok(match exit.code {
        0 if output.is_empty() => Ok("[no output]".into()),
        0 => Ok(output),
        code => Err(format!("exit code {code}\n{output}{}", exit.stderr)),
    })
}
