//! The routes that read runs.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wfx_core::{Entry, RunId, Status, Summary};
use wfx_engine::{Audit, CallDetails, Details, find_call};

use super::SummaryShape;
use crate::App;
use crate::access::{Auth, Caller};
use crate::problem::Problem;
use crate::requests::{Named, Params};

const PAGE: usize = 50;
const LARGEST_PAGE: usize = 500;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
pub(super) struct RunPath {
    #[param(pattern = "^[0-9a-z]{26}$")]
    id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of the page before.
    #[param(value_type = Option<String>, pattern = "^[0-9a-z]{26}$")]
    before: Option<RunId>,
    /// Only runs whose ids begin with this.
    prefix: Option<String>,
    /// 50 by default, and at most 500.
    #[param(minimum = 1)]
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Page {
    /// Newest first.
    #[schema(value_type = Vec<SummaryShape>)]
    pub runs: Vec<Summary>,
    #[schema(value_type = Option<String>)]
    pub next: Option<RunId>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Liveness {
    pub live: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Part {
    /// Leave out the runtime, and the first this many bytes of the journal: 0, or where an earlier bundle's ended.
    after: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Workflow {
    file: String,
    script: String,
    #[schema(value_type = Value)]
    args: Option<wfx_core::Json>,
}

#[derive(Serialize)]
pub(super) struct Audited {
    #[serde(flatten)]
    summary: Option<Summary>,
    audit: Audit,
}

/// List runs
#[utoipa::path(get, path = "/v1/runs", operation_id = "list_runs", params(Paging), responses((status = 200, body = Page)))]
pub(super) async fn list(auth: Auth, Params(paging): Params<Paging>) -> Result<Json<Page>, Problem> {
    let limit = paging.limit.unwrap_or(PAGE).clamp(1, LARGEST_PAGE);
    let page = auth.at_length(|engine| async move {
        let mut ids = engine.store.ids(&paging.prefix.unwrap_or_default(), paging.before.as_ref(), limit + 1).await?;
        let next = ids.get(limit).and(ids.get(limit - 1)).cloned();
        ids.truncate(limit);
        let mut runs = Vec::new();
        for id in ids {
            match engine.summary(&id).await.map_err(Problem::from) {
                // A result can be megabytes, and a page has hundreds.
                Ok(summary) => runs.push(Summary { result: Some(wfx_core::Json::null()), ..summary }),
                Err(problem) if problem.0.is_server_error() => return Err(problem),
                Err(_) => {}
            }
        }
        Ok(Json(Page { runs, next }))
    });
    page.await
}

/// A run's summary
#[utoipa::path(get, path = "/v1/runs/{id}", params(RunPath), responses((status = 200, body = SummaryShape)))]
pub(super) async fn summary(auth: Auth, Named(id): Named) -> Result<Json<Summary>, Problem> {
    summarise(&auth, &id).await.map(Json)
}

pub(super) async fn summarise(caller: &Caller, id: &RunId) -> Result<Summary, Problem> {
    if let Some(summary) = caller.engine.store.summary(id).await?.filter(|run| run.status != Status::Running) {
        return Ok(summary);
    }
    let own = id.clone();
    let mut summary = caller.at_length(|engine| async move { Ok(engine.read(&own).await?.1) }).await?;
    if let (Status::Interrupted, Some(tenant)) = (summary.status, &caller.tenant) {
        summary.error = tenant.runs.aside(id).await?.or(summary.error);
    }
    Ok(summary)
}

/// Whether a run is running, without reading it
#[utoipa::path(get, path = "/v1/runs/{id}/live", params(RunPath), responses((status = 200, body = Liveness)))]
pub(super) async fn live(auth: Auth, Named(id): Named) -> Result<Json<Liveness>, Problem> {
    Ok(Json(Liveness { live: auth.engine.store.is_live(&id).await? }))
}

/// A run's phases, calls and nodes, as `wfx status --json` prints them
#[utoipa::path(get, path = "/v1/runs/{id}/details", params(RunPath), responses((status = 200, body = SummaryShape)))]
pub(super) async fn details(auth: Auth, Named(id): Named) -> Result<Response, Problem> {
    let details = auth.at_length(|engine| async move {
        let (journal, summary) = engine.read(&id).await?;
        Ok(Json(Details::of(&journal.state, summary)).into_response())
    });
    details.await
}

/// One call's prompt, answer, attempts and transcript
#[utoipa::path(get, path = "/v1/runs/{id}/calls/{call}", responses((status = 200, body = Object)),
    params(RunPath, ("call" = String, Path, description = "A label, or a number")))]
pub(super) async fn call(auth: Auth, Named((id, call)): Named<(RunId, String)>) -> Result<Response, Problem> {
    let details = auth.at_length(|engine| async move {
        let (journal, summary) = engine.read(&id).await?;
        Ok(Json(CallDetails::of(&journal.state, find_call(&journal.state, &call)?, summary.status)).into_response())
    });
    details.await
}

/// A run's script and args. A JSON workflow's graph is the args of a built-in script
#[utoipa::path(get, path = "/v1/runs/{id}/script", params(RunPath), responses((status = 200, body = Workflow)))]
pub(super) async fn script(auth: Auth, Named(id): Named) -> Result<Json<Workflow>, Problem> {
    let workflow = auth.at_length(|engine| async move {
        let journal = engine.journal(&id).await?;
        let header = &journal.state.header;
        Ok(Json(Workflow { file: header.file.clone(), script: journal.source, args: header.args.clone() }))
    });
    workflow.await
}

/// Audit a run
#[utoipa::path(post, path = "/v1/runs/{id}/replay", params(RunPath), responses((status = 200, body = Object)))]
pub(super) async fn replay(auth: Auth, Named(id): Named) -> Result<Json<Audited>, Problem> {
    let audit = auth.at_length(|engine| async move { Ok(engine.audit_run(&id, &[]).await?) }).await?;
    Ok(Json(Audited { summary: audit.summary.clone(), audit }))
}

/// A run as one self-contained file, for `wfx replay`
#[utoipa::path(get, path = "/v1/runs/{id}/bundle", params(RunPath, Part),
    responses((status = 200, content_type = "application/gzip")))]
pub(super) async fn bundle(auth: Auth, Named(id): Named, Params(part): Params<Part>) -> Result<Response, Problem> {
    let bundle = auth.at_length(|engine| async move {
        let archive = match part.after {
            None => engine.archive(&id).await?,
            Some(0) => engine.store.read(&id).await?,
            Some(offset) => engine.store.read_after(&id, offset.min(i64::MAX as u64)).await?,
        };
        let mut bundle = Vec::new();
        archive.write_bundle(&mut bundle).map_err(|error| Problem::new(StatusCode::CONFLICT, error))?;
        Ok(([(header::CONTENT_TYPE, "application/gzip")], bundle).into_response())
    });
    bundle.await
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
    let seen: u64 = seen.unwrap_or(Some(0)).ok_or_else(|| Problem::bad("Last-Event-ID is a line number"))?;
    let follower = auth.engine.follow(id.clone());
    let batches = stream::unfold(Some((auth, follower, id, 0)), move |reading| async move {
        let (auth, mut follower, id, lines) = reading?;
        let Some(entries) = follower.next().await.ok()? else {
            let summary = summarise(&auth, &id).await.ok()?;
            return Some((vec![Event::default().event("summary").json_data(summary).ok()?], None));
        };
        let event = |(entry, line): (&Entry, u64)| Event::default().id(line.to_string()).json_data(entry).ok();
        let events = entries.iter().zip(lines + 1..).filter(|&(_, line)| line > seen).filter_map(event).collect();
        Some((events, Some((auth, follower, id, lines + entries.len() as u64))))
    });
    let events =
        batches.flat_map(stream::iter).map(Ok::<_, Infallible>).take_until(app.closing.clone().cancelled_owned());
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}
