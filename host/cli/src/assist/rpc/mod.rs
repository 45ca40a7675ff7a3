//! `rpc`: runs one workflow for a host that carries out the calls. docs/rpc.md describes the protocol.

mod relay;
mod wire;

use std::pin::pin;
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use wfx_core::{Dialect, Fault, FaultKind, Json, Report};
use wfx_engine::agents::{BackendChoice, Host};
use wfx_engine::{Choices, Engine, Source};

use self::relay::{Ask, Relay};
use self::wire::{Done, MAX_FRAME, Start};
use super::frames::{self, Envelope, Inbox, Outbox, too_large};
use crate::exit::Exit;
use crate::place::Place;
use crate::run::stop_on_signal;

#[derive(Args)]
pub struct Rpc {
    /// What to reply as `buildId`, for hosts that compare it
    #[arg(long, value_name = "ID", default_value = concat!("wfx@", env!("CARGO_PKG_VERSION")))]
    build_id: String,
    /// Whose conventions the script follows
    #[arg(long, value_parser = ["claude", "peri"], default_value = "peri")]
    dialect: String,
    /// Calls in the run [default: 1000]
    #[arg(long, value_name = "N")]
    max_calls: Option<u32>,
}

/// What the host has said, once all that needs no run has been dealt with.
enum Heard {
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
}

pub async fn serve(place: &Place, flags: Rpc) -> anyhow::Result<Exit> {
    let kill = stop_on_signal()?;
    let stop = kill.child_token();
    let (inbox, outbox, written) = frames::open(stop.clone());
    let exit = Connection { inbox, outbox, kill, stop }.converse(place, flags).await;
    written.await?;
    Ok(exit)
}

impl Connection {
    async fn converse(mut self, place: &Place, flags: Rpc) -> Exit {
        let stop = self.stop.clone();
        loop {
            let (id, params) = match stop.run_until_cancelled(self.hear()).await {
                Some(Heard::Start { id, params }) => (id, params),
                Some(Heard::Reply { .. } | Heard::OversizedReply { .. }) => continue,
                Some(Heard::Kill | Heard::Gone) | None => return Exit::Ok,
            };
            match accept(place, &params) {
                Ok((engine, start)) => {
                    let accepted = json!({ "ok": true, "protocolVersion": 1, "buildId": flags.build_id });
                    id.inspect(|id| self.outbox.reply(id, &accepted));
                    return self.run(&engine, start, &flags).await;
                }
                Err(error) => self.outbox.refuse(id.as_ref(), frames::INVALID_PARAMS, &format!("{error:#}")),
            }
        }
    }

    async fn run(mut self, engine: &Engine, start: Start, flags: &Rpc) -> Exit {
        let ((events, mut batches), (asks, mut asked)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let choices = Choices {
            args: start.args,
            budget: start.budget_total,
            dialect: Some(if flags.dialect == "peri" { Dialect::Peri } else { Dialect::Claude }),
            backend: Some(BackendChoice::Host(host(asks))),
            concurrency: start.max_concurrency.map(Into::into),
            max_calls: flags.max_calls,
            fresh: true,
            events: Some(events),
            ..Choices::default()
        };
        let (kill, stop) = (self.kill.clone(), self.stop.clone());
        let mut relay = Relay::new(self.outbox.clone(), start.run_id, start.resume.unwrap_or_default(), stop.clone());
        let mut run = pin!(async {
            let source = Source::from_reader("workflow.js", start.script.as_bytes(), &engine.settings.limits)?;
            match kill.run_until_cancelled(engine.start(source, choices)).await.transpose()? {
                Some(run) => run.drive(stop).await.map(Done::from),
                None => Ok(Done::Killed),
            }
        });
        let mut listening = true;
        let ended = loop {
            tokio::select! {
                // A call's records come before its attempt, so the relay knows by then whether it is reused.
                biased;
                Some(entries) = batches.recv() => relay.tell(&entries),
                Some(ask) = asked.recv() => relay.ask(ask),
                ended = &mut run => break ended,
                heard = self.hear(), if listening => match heard {
                    Heard::Reply { id, result } => relay.answer(&id, result),
                    Heard::OversizedReply { id, bytes } => relay.give_up(&id, &too_large("the reply", bytes, MAX_FRAME)),
                    Heard::Start { id, .. } => {
                        self.outbox.refuse(id.as_ref(), frames::INTERNAL_ERROR, "one process runs one workflow");
                    }
                    Heard::Kill => self.kill.cancel(),
                    Heard::Gone => {
                        listening = false;
                        self.stop.cancel();
                    }
                },
            }
        };
        while let Ok(entries) = batches.try_recv() {
            relay.tell(&entries);
        }
        let exit = if ended.is_ok() { Exit::Ok } else { Exit::Failed };
        relay.finish(ended.unwrap_or_else(|error| Done::Failed { error: error.to_string() }));
        exit
    }

    async fn hear(&mut self) -> Heard {
        while let Some((Envelope { id, method, params, result, error }, frame)) = self.inbox.next().await {
            let (bytes, outbox) = (frame.len(), &self.outbox);
            let Some(method) = method else {
                match (id, error.map(Err).or(result.map(Ok))) {
                    (Some(id), Some(_)) if bytes > MAX_FRAME => return Heard::OversizedReply { id, bytes },
                    (Some(id), Some(result)) => return Heard::Reply { id, result },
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
                "workflow/start" => return Heard::Start { id, params: params.unwrap_or_else(Json::null) },
                "workflow/kill" => {
                    id.inspect(|id| outbox.reply(id, &json!({ "ok": true })));
                    return Heard::Kill;
                }
                _ if id.is_none() => {}
                _ => {
                    let message = format!("no method {method:.100}; there are workflow/start and workflow/kill");
                    outbox.refuse(id.as_ref(), frames::NO_SUCH_METHOD, &message);
                }
            }
        }
        Heard::Gone
    }
}

fn accept(place: &Place, params: &Json) -> anyhow::Result<(Engine, Start)> {
    let start: Start = params.decode().context("the params of workflow/start")?;
    anyhow::ensure!(start.cwd.is_dir(), "`cwd` must be a folder, and {} is not", start.cwd.display());
    Ok((Place { workspace: Some(start.cwd.clone()), ..place.clone() }.local()?, start))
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
                    Report { answer: Err(Fault::new(FaultKind::Interrupted, "stopped")), cost: Default::default() }
                }
            }
        })
    })
}
