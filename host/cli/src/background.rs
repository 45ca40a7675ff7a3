//! Gives each run a process of its own, which outlives the one that asked for it.
//!
//! That process is `wfx worker`. It reads an [`Order`] on stdin, and writes one [`Reply`] once the run is durable.

use std::fs::File;
use std::process::Stdio;

use anyhow::Context;
use async_trait::async_trait;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use wfx_core::{RunId, Summary};
use wfx_engine::{Answer, Engine, Error, Estimate, Policy, Request, ResumePreview, Runs, Submitted, Subscription};

use crate::location::Location;
use crate::output::exit::Exit;
use crate::output::terminal;
use crate::signals::stop_on_signal;

pub struct Background {
    location: Location,
    engine: Engine,
}

/// All that the worker needs. It reads no script or flag of its own.
#[derive(Serialize, Deserialize)]
struct Order {
    location: Location,
    policy: Policy,
    request: Request,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Submitted(Box<Submitted>),
    Stopped,
    WorkspaceChanged(Box<Summary>),
    Failed { message: String, is_usage: bool },
}

impl Reply {
    fn of_error(error: &anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(Error::Stopped) => Self::Stopped,
            Some(Error::WorkspaceChanged(question)) => Self::WorkspaceChanged(question.clone()),
            cause => Self::Failed { message: format!("{error:#}"), is_usage: cause.is_none_or(Error::is_usage) },
        }
    }
}

impl Background {
    /// `engine` is the one that `location` gives, with the policy for the runs.
    pub fn new(location: &Location, engine: &Engine) -> Self {
        Self { location: location.clone(), engine: engine.clone() }
    }

    async fn start_worker(&self, request: Request) -> anyhow::Result<Reply> {
        let order = Order { location: self.location.clone(), policy: Policy::clone(&self.engine.policy), request };
        let mut wfx = Command::new(std::env::current_exe()?);
        wfx.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut worker =
            wfx.spawn().context("cannot start wfx in the background; if it has been replaced, restart this one")?;
        // A worker that has ended already says why in its reply.
        _ = worker.stdin.take().context("no stdin")?.write_all(&serde_json::to_vec(&order)?).await;
        let mut reply = Vec::new();
        worker.stdout.take().context("no stdout")?.read_to_end(&mut reply).await?;
        if reply.is_empty() {
            anyhow::bail!("the run's process ended before the run began: {}", worker.wait().await?);
        }
        tokio::spawn(async move { worker.wait().await });
        Ok(serde_json::from_slice(&reply)?)
    }
}

#[async_trait]
impl Runs for Background {
    async fn submit(&self, request: Request) -> Result<(Submitted, Subscription), Error> {
        match self.start_worker(request).await {
            Ok(Reply::Submitted(submitted)) => {
                let events = self.subscribe(&submitted.summary.run_id);
                Ok((*submitted, events))
            }
            Ok(Reply::Stopped) => Err(Error::Stopped),
            Ok(Reply::WorkspaceChanged(question)) => Err(Error::WorkspaceChanged(question)),
            Ok(Reply::Failed { message, is_usage }) => Err(Error::Elsewhere { message, is_usage }),
            Err(error) => Err(Error::Elsewhere { message: format!("{error:#}"), is_usage: false }),
        }
    }

    async fn preview(&self, request: Request) -> Result<ResumePreview, Error> {
        self.engine.preview(request).await
    }

    async fn estimate(&self, request: Request) -> Result<Estimate, Error> {
        self.engine.estimate(request).await
    }

    async fn stop(&self, id: &RunId) -> Result<Summary, Error> {
        self.engine.stop(id).await
    }

    async fn answer(&self, id: &RunId, call: &str, answer: Answer) -> Result<Summary, Error> {
        self.engine.answer(id, call, answer).await
    }

    fn subscribe(&self, id: &RunId) -> Subscription {
        self.engine.subscribe(id)
    }

    async fn wait(&self, id: &RunId) -> Result<Summary, Error> {
        self.engine.wait(id).await
    }
}

/// `wfx worker`.
pub async fn work() -> anyhow::Result<Exit> {
    let order = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)
        .context("`worker` is for wfx's own use; to run a workflow in the background, use `exec --detach`")?;
    let (reply, ending) = match submit(order).await {
        Ok((submitted, ending)) => (Reply::Submitted(submitted.into()), Some(ending)),
        Err(error) => (Reply::of_error(&error), None),
    };
    rustix::process::setsid().context("cannot leave the terminal's session")?;
    terminal::out(&serde_json::to_string(&reply)?)?;
    // The end of stdout tells the other process that the reply is complete.
    rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    if let Some(ending) = ending {
        ending.count().await;
    }
    Ok(Exit::Ok)
}

async fn submit(Order { location, policy, request }: Order) -> anyhow::Result<(Submitted, Subscription)> {
    let engine = location.local()?.with_policy(policy).with_stop(stop_on_signal()?);
    let (submitted, ending) = engine.submit_unwatched(request, |_, _| {}).await?;
    // Nobody reads this process's errors, so the last one is kept for `status`, even if the disk is full by then.
    if engine.store.is_live(&submitted.summary.run_id).await? {
        engine.store.set_failure(&submitted.summary.run_id, "").await;
    }
    Ok((submitted, ending))
}
