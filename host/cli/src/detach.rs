//! `--detach`: runs the same command again in a session of its own, and returns once its run exists.

use std::fs::File;
use std::io::Read;
use std::process::{Command, Stdio};

use anyhow::Context;
use wfx_core::RunId;

use crate::args::Output;
use crate::exit::Exit;
use crate::place::Place;
use crate::terminal;

pub async fn spawn(place: &Place, output: Output) -> anyhow::Result<Exit> {
    let args = std::env::args_os().skip(1).map(|arg| if arg == "--detach" { "--detached".into() } else { arg });
    let child = Command::new(std::env::current_exe()?).args(args).stdout(Stdio::piped()).spawn();
    let mut child = child.context("cannot start wfx in the background")?;
    let mut said = String::new();
    child.stdout.take().context("no pipe")?.read_to_string(&mut said)?;
    let Ok(id) = said.trim_end().parse::<RunId>() else {
        // It has reported the error itself.
        terminal::out(&said)?;
        return Ok(if child.wait()?.code() == Some(Exit::Usage as i32) { Exit::Usage } else { Exit::Failed });
    };
    announce(place, &id, output).await
}

/// Says which run was left running.
pub async fn announce(place: &Place, id: &RunId, output: Output) -> anyhow::Result<Exit> {
    if output.json {
        terminal::out_json(&place.engine()?.summary(id).await?)?
    } else {
        terminal::out(&format!("{id}\n"))?
    }
    Ok(Exit::Ok)
}

/// Tells the waiting process the run's id, and leaves its terminal and pipes.
pub fn let_go(id: &RunId) -> anyhow::Result<()> {
    rustix::process::setsid().context("cannot leave the terminal's session")?;
    terminal::out(&format!("{id}\n"))?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    Ok(rustix::stdio::dup2_stdout(&null)?)
}
