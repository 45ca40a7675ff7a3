//! The route that streams a run's records.

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use wfx_core::Status;
use wfx_engine::store::Chain;

use super::read::{RunPath, summarise};
use crate::App;
use crate::access::Auth;
use crate::problem::Problem;
use crate::requests::Named;

const POLL: Duration = Duration::from_millis(50);
/// Proxies close a connection that is silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

struct Reading {
    app: Arc<App>,
    auth: Auth,
    /// The end of what has been read.
    chain: Chain,
    /// The lines that the client had before it asked.
    seen: u64,
}

/// A run's records, as server-sent events
///
/// An event's id is its line in the journal. The last event is named `summary`, and comes when the run has ended or
/// paused. A stream that ends without it can be taken up again with `Last-Event-ID`.
#[utoipa::path(get, path = "/v1/runs/{id}/events", responses((status = 200, content_type = "text/event-stream")),
    params(RunPath, ("Last-Event-ID" = Option<u64>, Header)))]
pub(super) async fn events(
    State(app): State<Arc<App>>,
    auth: Auth,
    Named(id): Named,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    auth.engine.store.is_live(&id).await?;
    let seen = headers.get("last-event-id").map(|line| line.to_str().ok().and_then(|line| line.parse().ok()));
    let seen = seen.unwrap_or(Some(0)).ok_or_else(|| Problem::bad("Last-Event-ID is a line number"))?;
    let closing = app.closing.clone().cancelled_owned();
    let reading = Reading { app, auth, chain: Chain::new(id), seen };
    let texts = stream::unfold(Some(reading), |reading| async { reading?.next().await });
    let body = Body::from_stream(texts.map(Ok::<_, Infallible>).take_until(closing));
    Ok(([(header::CONTENT_TYPE, "text/event-stream")], body).into_response())
}

impl Reading {
    /// The next text to send, and the reading unless that is the last. Any trouble ends the stream.
    async fn next(mut self) -> Option<(Bytes, Option<Self>)> {
        let began = Instant::now();
        while began.elapsed() < KEEP_ALIVE {
            // The token may have been revoked since.
            let caller = self.app.access.caller_of(self.auth.token).await.ok()??;
            let live = caller.engine.store.is_live(&self.chain.id).await.ok()?;
            let (mut chain, seen) = (self.chain.clone(), self.seen);
            let read = caller.at_length(|engine| async move {
                let (first, mut text) = (chain.records + 1, Vec::new());
                let entries = engine.store.read_after(&chain.id, chain.bytes).await?.read_on(&mut chain)?;
                for (entry, line) in entries.iter().zip(first..).filter(|&(_, line)| line > seen) {
                    write_event(&mut text, format_args!("id: {line}"), entry).map_err(Problem::internal)?;
                }
                Ok((chain, text))
            });
            let (chain, mut text) = read.await.ok()?;
            self.chain = chain;
            let summary = if live { None } else { Some(summarise(&caller, &self.chain.id).await.ok()?) };
            if let Some(summary) = summary.filter(|summary| summary.status != Status::Running) {
                write_event(&mut text, format_args!("event: summary"), &summary).ok()?;
                return Some((caller.send(text).ok()?, None));
            }
            if !text.is_empty() {
                return Some((caller.send(text).ok()?, Some(self)));
            }
            tokio::time::sleep(POLL).await;
        }
        Some((":\n\n".into(), Some(self)))
    }
}

fn write_event(text: &mut Vec<u8>, field: std::fmt::Arguments, data: &impl Serialize) -> std::io::Result<()> {
    write!(text, "{field}\ndata: ")?;
    serde_json::to_writer(&mut *text, data)?;
    text.write_all(b"\n\n")
}
