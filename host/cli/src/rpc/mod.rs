//! `rpc`: runs one workflow for a host that carries out the calls. docs/rpc.md describes the protocol.

mod relay;
mod wire;

use std::pin::pin;
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use wfx_core::{AttemptResult, Dialect, Fault, FaultKind, Json};
use wfx_engine::agents::{BackendChoice, Host};
use wfx_engine::{Engine, Error, Event, Policy, Reach, Request, Runs};

use self::relay::{Ask, Relay};
use self::wire::{Done, MAX_FRAME, Start};
use crate::flags::dialect_parser;
use crate::frames::{self, Envelope, Inbox, Outbox, too_large};
use crate::location::Location;
use crate::output::exit::Exit;
use crate::signals::stop_on_signal;

#[derive(Args)]
pub struct Rpc {
    /// What to reply as `buildId`, for hosts that compare it
    #[arg(long, value_name = "ID", default_value = concat!("wfx@", env!("CARGO_PKG_VERSION")))]
    build_id: String,
    /// Whose conventions the script follows
    #[arg(long, value_parser = dialect_parser(), default_value = "peri")]
    dialect: Dialect,
    /// Calls in the run [default: 1000]
    #[arg(long, value_name = "N")]
    max_calls: Option<u32>,
}

/// What the host has said, once all that needs no run has been dealt with.
enum Incoming {
    Start { id: Option<Json>, params: Json },
    Kill,
    Reply { id: Json, result: Result<Json, Json> },
    OversizedReply { id: Json, bytes: usize },
    Gone,
}

struct Connection {
    inbox: Inbox,
    outbox: Outbox,
    kill: CancellationToken,
    /// Also cancelled when the host goes away, which lets a first turn finish so that the run is kept.
    stop: CancellationToken,
    is_host_gone: bool,
}

pub async fn serve(location: &Location, flags: Rpc) -> anyhow::Result<Exit> {
    let kill = stop_on_signal()?;
    let stop = kill.child_token();
    let (inbox, outbox, written) = frames::open(stop.clone());
    let exit = Connection { inbox, outbox, kill, stop, is_host_gone: false }.serve(location, flags).await;
    written.await?;
    Ok(exit)
}

impl Connection {
    async fn serve(mut self, location: &Location, flags: Rpc) -> Exit {
        let stop = self.stop.clone();
        loop {
            let (id, params) = match stop.run_until_cancelled(self.receive()).await {
                Some(Incoming::Start { id, params }) => (id, params),
                Some(Incoming::Reply { .. } | Incoming::OversizedReply { .. }) => continue,
                Some(Incoming::Kill | Incoming::Gone) | None => return Exit::Ok,
            };
            match accept(location, &params) {
                Ok((engine, start)) => {
                    let accepted = json!({ "ok": true, "protocolVersion": 1, "buildId": flags.build_id });
                    if let Some(id) = &id {
                        self.outbox.reply(id, &accepted);
                    }
                    return self.run(engine, start, &flags).await;
                }
                Err(error) => self.outbox.refuse(id.as_ref(), frames::INVALID_PARAMS, &format!("{error:#}")),
            }
        }
    }

    async fn run(mut self, engine: Engine, start: Start, flags: &Rpc) -> Exit {
        let (asks, mut asked) = mpsc::unbounded_channel();
        let reach = Reach { backend: Some(BackendChoice::Host(host(asks))), ..Reach::default() };
        let engine = engine.with_policy(Policy { reach, ..Policy::default() }).with_stop(self.kill.child_token());
        let request = Request {
            args: start.args,
            budget: start.budget_total,
            dialect: Some(flags.dialect),
            concurrency: start.max_concurrency.map(Into::into),
            max_calls: flags.max_calls,
            fresh: true,
            ..Request::default().with_script("workflow.js", start.script)
        };
        let stop = self.stop.clone();
        let mut relay = Relay::new(self.outbox.clone(), start.run_id, start.resume.unwrap_or_default(), stop.clone());

        let mut submit = pin!(engine.submit(request));
        let submitted = loop {
            tokio::select! {
                biased;
                submitted = &mut submit => break submitted,
                incoming = self.receive(), if !self.is_host_gone => self.handle(incoming, &mut relay),
            }
        };
        let ended = match submitted {
            Err(Error::Stopped) => Ok(Done::Killed),
            Err(error) => Err(error),
            Ok((_, mut events)) => loop {
                tokio::select! {
                    // A call's records come before its attempt, so the relay knows by then whether it is reused.
                    biased;
                    () = stop.cancelled(), if !engine.shutdown.stop.is_cancelled() => engine.shutdown.stop.cancel(),
                    Some(event) = events.next() => match event {
                        Ok(Event::Records(records)) => relay.forward(&records.entries),
                        Ok(Event::Warning(text)) => relay::warn(&text),
                        Ok(Event::Rested(summary)) => break Ok(Done::from(*summary)),
                        Err(error) => break Err(error),
                    },
                    Some(ask) = asked.recv() => relay.ask(ask),
                    incoming = self.receive(), if !self.is_host_gone => self.handle(incoming, &mut relay),
                }
            },
        };
        let exit = if ended.is_ok() { Exit::Ok } else { Exit::Failed };
        relay.finish(ended.unwrap_or_else(|error| Done::Failed { error: error.to_string() }));
        exit
    }

    /// Acts on what the host says once the workflow has begun.
    fn handle(&mut self, incoming: Incoming, relay: &mut Relay) {
        match incoming {
            Incoming::Reply { id, result } => relay.answer(&id, result),
            Incoming::OversizedReply { id, bytes } => relay.give_up(&id, &too_large("the reply", bytes, MAX_FRAME)),
            Incoming::Start { id, .. } => {
                self.outbox.refuse(id.as_ref(), frames::INTERNAL_ERROR, "one process runs one workflow");
            }
            Incoming::Kill => self.kill.cancel(),
            Incoming::Gone => {
                self.is_host_gone = true;
                self.stop.cancel();
            }
        }
    }

    async fn receive(&mut self) -> Incoming {
        while let Some((Envelope { id, method, params, result, error }, frame)) = self.inbox.next().await {
            let (bytes, outbox) = (frame.len(), &self.outbox);
            let Some(method) = method else {
                match (id, error.map(Err).or(result.map(Ok))) {
                    (Some(id), Some(_)) if bytes > MAX_FRAME => return Incoming::OversizedReply { id, bytes },
                    (Some(id), Some(result)) => return Incoming::Reply { id, result },
                    // The host's own parse error. To answer it could go back and forth for ever.
                    (None, Some(_)) => {}
                    (_, None) => outbox.refuse(None, frames::PARSE_ERROR, "a frame needs a method, result or error"),
                }
                continue;
            };
            match method.as_str() {
                _ if bytes > MAX_FRAME => {
                    outbox.refuse(id.as_ref(), frames::INVALID_PARAMS, &too_large("the request", bytes, MAX_FRAME));
                }
                "workflow/start" => return Incoming::Start { id, params: params.unwrap_or_else(Json::null) },
                "workflow/kill" => {
                    if let Some(id) = &id {
                        outbox.reply(id, &json!({ "ok": true }));
                    }
                    return Incoming::Kill;
                }
                _ if id.is_none() => {}
                _ => {
                    let message = format!("no method {method:.100}; there are workflow/start and workflow/kill");
                    outbox.refuse(id.as_ref(), frames::NO_SUCH_METHOD, &message);
                }
            }
        }
        Incoming::Gone
    }
}

fn accept(location: &Location, params: &Json) -> anyhow::Result<(Engine, Start)> {
    let start: Start = params.decode().context("the params of workflow/start")?;
    anyhow::ensure!(start.cwd.is_dir(), "`cwd` must be a folder, and {} is not", start.cwd.display());
    Ok((Location { workspace: Some(start.cwd.clone()), ..location.clone() }.local()?, start))
}

/// The back end that hands each attempt to the relay.
fn host(asks: mpsc::UnboundedSender<Ask>) -> Host {
    Arc::new(move |attempt, link| {
        let (reply, report) = oneshot::channel();
        _ = asks.send(Ask { attempt, reply, notes: link.notes });
        Box::pin(async move {
            tokio::select! {
                biased;
                Ok(report) = report => report,
                () = link.stop.cancelled() => {
                    AttemptResult { answer: Err(Fault::new(FaultKind::Interrupted, "stopped")), cost: Default::default() }
                }
            }
        })
    })
}
