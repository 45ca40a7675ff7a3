//! Runs in the background: starts a wfx in a session of its own, and returns once its run exists.

use std::fs::File;
use std::process::{self, Stdio};

use anyhow::Context;
use futures_util::future::OptionFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use wfx_core::RunId;

use crate::args::Output;
use crate::exit::Exit;
use crate::place::Place;
use crate::terminal;

pub enum Started {
    /// The run is durable. The process ends when the run ends or pauses.
    Running(RunId, Child),
    /// The process ended before there was a run.
    Ended(process::Output),
}

/// `--detach`: the same command again, with this process's stdin and stderr until it lets go.
pub async fn spawn(place: &Place, output: Output) -> anyhow::Result<Exit> {
    match start(Command::new(std::env::current_exe()?).arg("--detached").args(std::env::args_os().skip(1)), &[]).await?
    {
        Started::Running(id, _) => announce(place, &id, output).await,
        Started::Ended(ended) => {
            terminal::out(&String::from_utf8(ended.stdout)?)?;
            Ok(if ended.status.code() == Some(Exit::Usage as i32) { Exit::Usage } else { Exit::Failed })
        }
    }
}

/// Starts a wfx and waits for it to [`let_go`]. If its stdin is a pipe, `input` goes there.
pub async fn start(wfx: &mut Command, input: &[u8]) -> anyhow::Result<Started> {
    let spawned = wfx.stdout(Stdio::piped()).spawn();
    let mut child = spawned.context("cannot start wfx in the background; if it has been replaced, restart this one")?;
    if let Some(mut stdin) = child.stdin.take() {
        // If it has already failed, its output says why.
        _ = stdin.write_all(input).await;
    }
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let read = tokio::join!(
        OptionFuture::from(child.stdout.as_mut().map(|pipe| pipe.read_to_end(&mut stdout))),
        OptionFuture::from(child.stderr.as_mut().map(|pipe| pipe.read_to_end(&mut stderr))),
    );
    read.0.transpose().and(read.1.transpose())?;
    Ok(match String::from_utf8_lossy(&stdout).trim_end().parse() {
        Ok(id) => Started::Running(id, child),
        Err(_) => Started::Ended(process::Output { status: child.wait().await?, stdout, stderr }),
    })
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
