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
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use wfx_engine::{Event, Records, Runs, Subscription};

use crate::app::{App, Auth};
use crate::extract::Named;
use crate::problem::Problem;
use crate::wire::RunPath;

/// How often a stream checks that its token has not been revoked.
const TOKEN_CHECK: Duration = Duration::from_secs(1);
/// Proxies close a connection that is silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

struct EventStream {
    app: Arc<App>,
    auth: Auth,
    events: Subscription,
    /// The lines that the client had before it asked.
    seen: u64,
}

/// A run's records, as server-sent events
///
/// An event's id is its line in the journal, and a message of a transcript has none. The last event is named `summary`, and comes when the run has ended or
/// paused. A stream that ends without it can be taken up again with `Last-Event-ID`.
#[utoipa::path(get, path = "/v1/runs/{id}/events", responses((status = 200, content_type = "text/event-stream")),
    params(RunPath, ("Last-Event-ID" = Option<u64>, Header)))]
pub(super) async fn events(
    State(app): State<Arc<App>>,
    auth: Auth,
    Named(id): Named,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    auth.check_exists(&id).await?;
    let seen = headers.get("last-event-id").map(|line| line.to_str().ok().and_then(|line| line.parse().ok()));
    let seen = seen.unwrap_or(Some(0)).ok_or_else(|| Problem::bad("Last-Event-ID is a line number"))?;
    let closing = app.closing.clone();
    let mut events = EventStream { events: auth.engine.subscribe(&id), app, auth, seen };
    // The first text is the largest, so this is where a refusal can still have its status.
    let mut text = events.next().await?;
    // The response is sent by the threads that serve all requests, so it is made by a task on these.
    let (sender, receiver) = mpsc::channel(1);
    let task = AbortOnDropHandle::new(tokio::spawn(closing.run_until_cancelled_owned(async move {
        // Any error ends the stream, and the client can then take it up again.
        while let Some(bytes) = text
            && sender.send(bytes).await.is_ok()
            && sender.reserve().await.is_ok()
        {
            text = events.next().await.ok().flatten();
        }
    })));
    let texts = stream::unfold((receiver, task), async |(mut receiver, task)| {
        Some((Ok::<_, Infallible>(receiver.recv().await?), (receiver, task)))
    });
    Ok(([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(texts)).into_response())
}

impl EventStream {
    /// The next text to send, or `None` after the summary.
    async fn next(&mut self) -> Result<Option<Bytes>, Problem> {
        let began = Instant::now();
        while began.elapsed() < KEEP_ALIVE {
            let event = timeout(TOKEN_CHECK, self.events.next()).await;
            let caller = self.app.access.caller_of(self.auth.token).await?;
            let text = match event {
                Ok(None) => return Ok(None),
                Ok(Some(Err(error))) => return Err(error.into()),
                Ok(Some(Ok(Event::Records(records)))) => encode(&records, self.seen),
                Ok(Some(Ok(Event::Rested(summary)))) => {
                    let mut text = b"event: summary\n".to_vec();
                    write_data(&mut text, &caller.advise(*summary)).map(|()| text)
                }
                Ok(Some(Ok(Event::Warning(_)))) | Err(_) => continue,
            };
            return Ok(Some(text.map_err(Problem::internal)?.into()));
        }
        Ok(Some(":\n\n".into()))
    }
}

fn encode(records: &Records, seen: u64) -> std::io::Result<Vec<u8>> {
    let mut text = Vec::new();
    for (line, entry) in records.numbered() {
        match line {
            Some(line) if line <= seen => continue,
            Some(line) => writeln!(text, "id: {line}")?,
            None => {}
        }
        write_data(&mut text, entry)?;
    }
    Ok(text)
}

fn write_data(text: &mut Vec<u8>, data: &impl Serialize) -> std::io::Result<()> {
    text.write_all(b"data: ")?;
    serde_json::to_writer(&mut *text, data)?;
    text.write_all(b"\n\n")
}
