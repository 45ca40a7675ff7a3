//! `wfx exec`, from argument to result, and the commands that look at scripts and runs.

mod answers;
mod args;
mod bad_input;
mod caps;
mod ci;
mod doctor;
mod endings;
mod examples;
mod imports;
mod inputs;
mod journal;
mod limits;
mod looking;
mod output;
mod outside_terminal;
mod rehearsals;
mod runtime;
mod saved;
mod traces;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Output, Project, Running};

const ECHO: &str = "command:cat";

/// The result of a script that completes with agents that echo their prompts.
#[track_caller]
fn result(script: &str, flags: &[&str]) -> Value {
    Project::new().exec(script, ECHO, flags).exits(0).json()["result"].take()
}

/// A script that makes `count` calls at once.
fn fan_out(count: usize) -> String {
    format!("return await parallel(Array.from({{length: {count}}}, (_, i) => () => agent('item ' + i)))")
}

fn fed(project: &Project, args: &[&str], input: &str) -> Output {
    let mut running = Running::of(project.command(args).stdin(Stdio::piped()));
    running.0.as_mut().unwrap().stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    running.finish()
}

/// `program`, with the folder and the environment that wfx would get, and wfx's path in `$WFX`.
fn beside_wfx(project: &Project, program: &str) -> Command {
    let (wfx, mut command) = (project.command(&[]), Command::new(program));
    command.env_clear().envs(wfx.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("WFX", wfx.get_program()).current_dir(project.dir());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn shell(project: &Project, line: &str) -> Output {
    Running::of(beside_wfx(project, "sh").args(["-c", line])).finish()
}
