//! The routes that read runs.

use std::io::Seek;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio_util::io::ReaderStream;
use utoipa::IntoParams;
use wfx_core::{RunId, Summary};
use wfx_engine::{Audit, CallDetails, Details, Error, find_call, store};

use crate::advice::advise;
use crate::app::Auth;
use crate::caller::Caller;
use crate::extract::{Named, Params};
use crate::problem::Problem;
use crate::wire::{Liveness, RunPath, SummaryShape, Workflow};

const GZIP: &str = "application/gzip";
/// A transcript is held as it is stored, as messages, and in the response.
const COPIES_OF_TRANSCRIPT: u64 = 3;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Part {
    /// Leave out the runtime, the transcripts and the first this many bytes of the journal: 0, or where an earlier bundle's ended.
    after: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Offset {
    /// 0, or where an earlier piece ended.
    #[serde(default)]
    offset: u64,
}

#[derive(Serialize)]
pub(super) struct Audited {
    #[serde(flatten)]
    summary: Option<Summary>,
    audit: Audit,
}

/// A run's summary
#[utoipa::path(get, path = "/v1/runs/{id}", params(RunPath), responses((status = 200, body = SummaryShape)))]
pub(super) async fn summary(auth: Auth, Named(id): Named) -> Result<Response, Problem> {
    json_response(&auth.summary(&id).await?)
}

/// Whether a run is running, without reading it
#[utoipa::path(get, path = "/v1/runs/{id}/live", params(RunPath), responses((status = 200, body = Liveness)))]
pub(super) async fn live(auth: Auth, Named(id): Named) -> Result<Json<Liveness>, Problem> {
    Ok(Json(Liveness { live: auth.engine.store.is_live(&id).await? }))
}

/// A run's phases, calls and nodes, as `wfx status --json` prints them
#[utoipa::path(get, path = "/v1/runs/{id}/details", params(RunPath), responses((status = 200, body = SummaryShape)))]
pub(super) async fn details(auth: Auth, Named(id): Named) -> Result<Response, Problem> {
    auth.run_blocking(|engine| async move {
        let (journal, summary) = engine.read(&id).await?;
        json_response(&Details::of(&journal.state, advise(summary, &engine.policy)))
    })
    .await
}

/// One call's prompt, answer, attempts and transcript
#[utoipa::path(get, path = "/v1/runs/{id}/calls/{call}", responses((status = 200, body = Object)),
    params(RunPath, ("call" = String, Path, description = "A label, or a number")))]
pub(super) async fn call(auth: Auth, Named((id, call)): Named<(RunId, String)>) -> Result<Response, Problem> {
    auth.run_blocking(|engine| async move {
        let (journal, summary) = engine.read(&id).await?;
        let call = find_call(&journal.state, &call)?;
        let transcripts: u64 = call.transcripts().map(|(_, transcript)| transcript.bytes).sum();
        let _memory = engine.scheduler.share().try_reserve(COPIES_OF_TRANSCRIPT * transcripts)?;
        let call = journal.load_call(call.seq()).await?;
        json_response(&CallDetails::of(&journal.state, &call, summary.status))
    })
    .await
}

/// A piece of a transcript, as it is stored. It is empty at the end
#[utoipa::path(get, path = "/v1/runs/{id}/transcripts/{name}", responses((status = 200, content_type = "application/jsonl")),
    params(RunPath, Offset, ("name" = String, Path, pattern = "^[0-9]+-[0-9]+\\.jsonl$")))]
pub(super) async fn transcript(
    auth: Auth,
    Named((id, name)): Named<(RunId, String)>,
    Params(Offset { offset }): Params<Offset>,
) -> Result<Response, Problem> {
    auth.check_exists(&id).await?;
    let name = name.parse().map_err(|why| Problem::new(StatusCode::NOT_FOUND, why))?;
    let offset = offset.min(i64::MAX as u64);
    let piece = auth.run_blocking(|engine| async move { Ok(engine.store.transcripts(&id).read(name, offset).await?) });
    Ok(respond("application/jsonl", piece.await?))
}

/// A run's script and args. A JSON workflow's graph is the args of a built-in script
#[utoipa::path(get, path = "/v1/runs/{id}/script", params(RunPath), responses((status = 200, body = Workflow)))]
pub(super) async fn script(auth: Auth, Named(id): Named) -> Result<Response, Problem> {
    auth.run_blocking(|engine| async move { json_response(&Workflow::of(&engine.journal(&id).await?)) }).await
}

/// Audit a run
#[utoipa::path(post, path = "/v1/runs/{id}/replay", params(RunPath), responses((status = 200, body = Object)))]
pub(super) async fn replay(auth: Auth, Named(id): Named) -> Result<Json<Audited>, Problem> {
    let audit = auth.run_blocking(|engine| async move { Ok(engine.audit_run(&id, &[]).await?) }).await?;
    Ok(Json(Audited { summary: audit.summary.clone(), audit }))
}

/// A run as one self-contained file, for `wfx replay`
#[utoipa::path(get, path = "/v1/runs/{id}/bundle", params(RunPath, Part),
    responses((status = 200, content_type = "application/gzip")))]
pub(super) async fn bundle(auth: Auth, Named(id): Named, Params(part): Params<Part>) -> Result<Response, Problem> {
    let Some(offset) = part.after else { return whole_bundle(&auth, id).await };
    let bundle = auth.run_blocking(|engine| async move {
        let archive = match offset {
            0 => engine.store.read(&id).await?,
            _ => engine.store.read_after(&id, offset.min(i64::MAX as u64)).await?,
        };
        let mut bundle = Vec::new();
        archive.write_bundle(None, &mut bundle).await.map_err(|error| unbundled(error.into()))?;
        Ok(bundle)
    });
    Ok(respond(GZIP, bundle.await?))
}

/// With its transcripts a bundle can be gigabytes, so it waits for the client in a temporary file.
async fn whole_bundle(caller: &Caller, id: RunId) -> Result<Response, Problem> {
    let download = caller.account().map(|account| account.open_download()).transpose()?;
    let written = caller.run_blocking(|engine| async move {
        let mut file = tempfile::tempfile().map_err(Problem::internal)?;
        engine.export(&id, &file).await.map_err(unbundled)?;
        let size = file.stream_position().and_then(|size| file.rewind().map(|()| size)).map_err(Problem::internal)?;
        Ok((file, size))
    });
    let (file, size) = written.await?;
    let pieces =
        ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10).inspect(move |_| _ = &download);
    let headers = [(header::CONTENT_TYPE, GZIP.to_owned()), (header::CONTENT_LENGTH, size.to_string())];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

fn unbundled(error: Error) -> Problem {
    match error {
        Error::Store(store::Error::Io { .. }) => Problem::new(StatusCode::CONFLICT, error),
        error => error.into(),
    }
}

/// Encodes at once, which [`Json`] does not, so that a large value is encoded within `run_blocking`.
pub(super) fn json_response(value: &impl Serialize) -> Result<Response, Problem> {
    Ok(respond("application/json", serde_json::to_vec(value).map_err(Problem::internal)?))
}

pub(super) fn respond(content_type: &'static str, body: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, content_type)], body).into_response()
}
