//! The routes that read runs.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wfx_core::{RunId, Status, Summary};
use wfx_engine::store::Journal;
use wfx_engine::{Audit, CallDetails, Details, find_call};

use super::SummaryShape;
use crate::access::{Auth, Caller};
use crate::problem::Problem;
use crate::requests::{Named, Params};

const JSON: &str = "application/json";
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
pub(crate) struct Workflow<'a> {
    file: &'a str,
    script: &'a str,
    #[schema(value_type = Value)]
    args: &'a Option<wfx_core::Json>,
}

impl<'a> Workflow<'a> {
    pub fn of(Journal { source, state, .. }: &'a Journal) -> Self {
        Self { file: &state.header.file, script: source, args: &state.header.args }
    }
}

#[derive(Serialize)]
pub(super) struct Audited {
    #[serde(flatten)]
    summary: Option<Summary>,
    audit: Audit,
}

/// List runs
#[utoipa::path(get, path = "/v1/runs", operation_id = "list_runs", params(Paging), responses((status = 200, body = Page)))]
pub(super) async fn list(auth: Auth, Params(paging): Params<Paging>) -> Result<Response, Problem> {
    let limit = paging.limit.unwrap_or(PAGE).clamp(1, LARGEST_PAGE);
    let caller = auth.caller.clone();
    let page = auth.at_length(|engine| async move {
        let mut ids = engine.store.ids(&paging.prefix.unwrap_or_default(), paging.before.as_ref(), limit + 1).await?;
        let next = ids.get(limit).and(ids.get(limit - 1)).cloned();
        ids.truncate(limit);
        let mut runs = Vec::new();
        for id in ids {
            match engine.summary(&id).await.map_err(Problem::from) {
                Ok(summary) => runs.push(in_brief(explained(&caller, summary).await?)),
                Err(problem) if problem.0.is_server_error() => return Err(problem),
                Err(_) => {}
            }
        }
        encode(&Page { runs, next })
    });
    large(&auth, JSON, page.await?)
}

/// A result or an error can be megabytes, and a page has hundreds.
fn in_brief(summary: Summary) -> Summary {
    let error = summary.error.map(|error| format!("{error:.1000}"));
    Summary { result: Some(wfx_core::Json::null()), error, failures: Vec::new(), ..summary }
}

/// A run's summary
#[utoipa::path(get, path = "/v1/runs/{id}", params(RunPath), responses((status = 200, body = SummaryShape)))]
pub(super) async fn summary(auth: Auth, Named(id): Named) -> Result<Response, Problem> {
    large(&auth, JSON, encode(&summarise(&auth, &id).await?)?)
}

pub(super) async fn summarise(caller: &Caller, id: &RunId) -> Result<Summary, Problem> {
    if let Some(summary) = caller.engine.store.summary(id).await?.filter(|run| run.status != Status::Running) {
        return Ok(summary);
    }
    let own = id.clone();
    explained(caller, caller.at_length(|engine| async move { Ok(engine.read(&own).await?.1) }).await?).await
}

/// A journal does not say why its run was taken off the queue, or that it went on as another.
pub(super) async fn explained(caller: &Caller, mut summary: Summary) -> Result<Summary, Problem> {
    if let (Status::Interrupted, Some(tenant)) = (summary.status, &caller.tenant) {
        summary.error = tenant.runs.aside(&summary.run_id).await?.or(summary.error);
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
    let caller = auth.caller.clone();
    let details = auth.at_length(|engine| async move {
        let (journal, summary) = engine.read(&id).await?;
        encode(&Details::of(&journal.state, explained(&caller, summary).await?))
    });
    large(&auth, JSON, details.await?)
}

/// One call's prompt, answer, attempts and transcript
#[utoipa::path(get, path = "/v1/runs/{id}/calls/{call}", responses((status = 200, body = Object)),
    params(RunPath, ("call" = String, Path, description = "A label, or a number")))]
pub(super) async fn call(auth: Auth, Named((id, call)): Named<(RunId, String)>) -> Result<Response, Problem> {
    let details = auth.at_length(|engine| async move {
        let (journal, summary) = engine.read(&id).await?;
        encode(&CallDetails::of(&journal.state, find_call(&journal.state, &call)?, summary.status))
    });
    large(&auth, JSON, details.await?)
}

/// A run's script and args. A JSON workflow's graph is the args of a built-in script
#[utoipa::path(get, path = "/v1/runs/{id}/script", params(RunPath), responses((status = 200, body = Workflow)))]
pub(super) async fn script(auth: Auth, Named(id): Named) -> Result<Response, Problem> {
    let workflow = auth.at_length(|engine| async move { encode(&Workflow::of(&engine.journal(&id).await?)) });
    large(&auth, JSON, workflow.await?)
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
        Ok(bundle)
    });
    large(&auth, "application/gzip", bundle.await?)
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, Problem> {
    serde_json::to_vec(value).map_err(Problem::internal)
}

fn large(caller: &Caller, content_type: &'static str, body: Vec<u8>) -> Result<Response, Problem> {
    Ok(([(header::CONTENT_TYPE, content_type)], caller.send(body)?).into_response())
}
