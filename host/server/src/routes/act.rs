//! The routes that start runs and change them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;
use wfx_core::{Hash, RunId, Status, Summary};
use wfx_engine::{Answer, Choices, Error, Foresight, Resume, Source, store};

use super::SummaryShape;
use super::read::{RunPath, explained, summarise};
use crate::App;
use crate::access::{Auth, Caller};
use crate::launch::Launched;
use crate::problem::Problem;
use crate::requests::{AnswerRequest, Named, Params, ResumeRequest, StartRequest, inline};
use crate::tenant::{Tenant, Ticket};

const POLL: Duration = Duration::from_millis(100);
/// Each is looked for among all the calls of the run.
const MOST_REDONE: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Wait {
    /// Answer when the run ends or pauses, and not at once.
    #[serde(default)]
    wait: bool,
}

/// Start a run
///
/// Once this has answered, the run is durable and will go on after any crash.
#[utoipa::path(post, path = "/v1/runs", request_body = StartRequest, responses((status = 200, body = SummaryShape)), params(
    Wait,
    ("Idempotency-Key" = Option<String>, Header, max_length = 255,
        description = "The same key and body give the same run, however often they are sent"),
))]
pub(super) async fn start(
    State(app): State<Arc<App>>,
    auth: Auth,
    Params(Wait { wait }): Params<Wait>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Summary>, Problem> {
    let (request, hash): (StartRequest, _) = auth.read_json(body).await?;
    let once = auth.tenant.as_ref().zip(idempotency_key(&headers)?);
    let launch = async {
        let StartRequest { script, file, name, path, args, dialect, model, concurrency, max_calls, budget } = request;
        let model = model.or_else(|| auth.choices.model.clone());
        let choices =
            auth.choose(Choices { args, dialect, model, concurrency, max_calls, budget, ..Choices::default() })?;
        let ticket = admit(&auth)?;
        let source = find(&auth, script, file, name, path).await?;
        let mut engine = auth.engine.clone();
        if let Some((tenant, key)) = once {
            engine.store = Arc::new(tenant.runs.once(key, hash));
        }
        let launched = app.launch(auth.caller.clone(), ticket, async move { engine.start(source, choices).await });
        launched.await.map_err(|error| match error {
            Error::Store(store::Error::Fenced(_)) if once.is_some() => {
                Problem::new(StatusCode::CONFLICT, "the run of that Idempotency-Key has just been deleted")
            }
            error => error.into(),
        })
    };
    // The store refuses a second run under one key, so the first is looked for only after a refusal of any kind.
    match (launch.await, once) {
        (Ok(launched), _) => respond(&app, &auth, launched, wait).await,
        (Err(problem), None) => Err(problem),
        (Err(problem), Some((tenant, key))) => {
            let id = earlier(tenant, key, hash).await?.ok_or(problem)?;
            if wait { at_rest(&app, &auth, &id).await } else { summarise(&auth, &id).await.map(Json) }
        }
    }
}

/// Continue a run, or fork it
///
/// With a script, args or a model, a live run is stopped first. The summary is the new run's if it forks.
#[utoipa::path(post, path = "/v1/runs/{id}/resume", params(RunPath, Wait), request_body = Option<ResumeRequest>,
    responses((status = 200, body = SummaryShape)))]
pub(super) async fn resume(
    State(app): State<Arc<App>>,
    auth: Auth,
    Named(id): Named,
    Params(Wait { wait }): Params<Wait>,
    body: Body,
) -> Result<Json<Summary>, Problem> {
    let (resume, choices) = read_resume(&auth, &id, body).await?;
    let (engine, ticket) = (auth.engine.clone(), admit(&auth)?);
    let launched =
        app.launch(auth.caller.clone(), ticket, async move { engine.resume(&id, resume, choices).await }).await?;
    respond(&app, &auth, launched, wait).await
}

/// Say what a resume would reuse and run
#[utoipa::path(post, path = "/v1/runs/{id}/preview", params(RunPath), request_body = Option<ResumeRequest>,
    responses((status = 200, body = Object)))]
pub(super) async fn preview(auth: Auth, Named(id): Named, body: Body) -> Result<Json<Foresight>, Problem> {
    let (resume, choices) = read_resume(&auth, &id, body).await?;
    auth.at_length(|engine| async move { Ok(Json(engine.preview(&id, resume, choices).await?)) }).await
}

/// Stop a run, and wait for its agents to end
#[utoipa::path(post, path = "/v1/runs/{id}/stop", params(RunPath), responses((status = 200, body = SummaryShape)))]
pub(super) async fn stop(auth: Auth, Named(id): Named) -> Result<Json<Summary>, Problem> {
    auth.engine.stop(&id).await?;
    summarise(&auth, &id).await.map(Json)
}

/// Answer a call that waits for a person or a review
///
/// The run goes on when it is resumed.
#[utoipa::path(post, path = "/v1/runs/{id}/answer", params(RunPath), request_body = AnswerRequest,
    responses((status = 200, body = SummaryShape)))]
pub(super) async fn answer(auth: Auth, Named(id): Named, body: Body) -> Result<Json<Summary>, Problem> {
    auth.engine.store.is_live(&id).await?;
    auth.tenant.as_ref().map(Tenant::admit_answer).transpose()?;
    let (call, answer) = match auth.read_json(body).await?.0 {
        AnswerRequest { call: Some(call), value: Some(value), retry: false, fail: false } => {
            (call, Answer::Value(value.to_text()))
        }
        AnswerRequest { call: Some(call), value: None, retry, fail } if retry != fail => {
            (call, if retry { Answer::Retry } else { Answer::Fail })
        }
        _ => return Err(Problem::bad("give `call`, and exactly one of `value`, `retry` and `fail`")),
    };
    let caller = auth.caller.clone();
    let answered = auth.at_length(|mut engine| async move {
        if let Some(tenant) = &caller.tenant {
            engine.store = Arc::new(tenant.runs.at_rest());
        }
        engine.answer(&id, &call.to_text(), answer).await?;
        explained(&caller, engine.summary(&id).await?).await
    });
    answered.await.map(Json)
}

/// Delete a run that is not running
#[utoipa::path(delete, path = "/v1/runs/{id}", operation_id = "delete_run", params(RunPath), responses((status = 204)))]
pub(super) async fn delete(auth: Auth, Named(id): Named) -> Result<StatusCode, Problem> {
    auth.at_length(|engine| async move { Ok(engine.store.remove(&id).await.map(|()| StatusCode::NO_CONTENT)?) }).await
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Problem> {
    let key = headers.get("idempotency-key").map(|key| key.to_str().ok().filter(|key| (1..=255).contains(&key.len())));
    key.map(|key| key.ok_or_else(|| Problem::bad("an Idempotency-Key is 1 to 255 ASCII characters"))).transpose()
}

async fn earlier(tenant: &Tenant, key: &str, request: Hash) -> Result<Option<RunId>, Problem> {
    match tenant.runs.made_by(key).await? {
        Some((_, first)) if first != request => {
            Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "that Idempotency-Key was used with another body"))
        }
        found => Ok(found.map(|(id, _)| id)),
    }
}

fn admit(caller: &Caller) -> Result<Option<Ticket>, Problem> {
    if caller.handover.begin.is_cancelled() {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this server is taking no runs; try again"));
    }
    caller.tenant.as_ref().map(Tenant::admit).transpose()
}

async fn find(
    caller: &Caller,
    script: Option<String>,
    file: Option<String>,
    name: Option<String>,
    path: Option<String>,
) -> Result<Source, Problem> {
    let engine = &caller.engine;
    match (script, name, path) {
        (Some(script), None, None) => inline(script, file),
        (None, Some(name), None) => Ok(Box::pin(engine.saved_source(&name)).await?),
        (None, None, Some(path)) if caller.tenant.is_none() => Ok(engine.workspace_source(Path::new(&path))?),
        _ => Err(Problem::bad("give either `script`, the workflow's text, or `name`, a saved workflow")),
    }
}

async fn read_resume(caller: &Caller, id: &RunId, body: Body) -> Result<(Resume, Choices), Problem> {
    caller.engine.store.is_live(id).await?;
    let ResumeRequest {
        script,
        file,
        args,
        model,
        concurrency,
        max_calls,
        budget,
        redo,
        keep_failures,
        retry_interrupted,
    } = caller.read_json(body).await?.0;
    if redo.len() > MOST_REDONE {
        return Err(Problem::bad(format!("`redo` names at most {MOST_REDONE} calls")));
    }
    let mut choices = caller.choose(Choices { args, model, concurrency, max_calls, budget, ..Choices::default() })?;
    // The local user's runs keep their own back end and grants, which the flags of `wfx ui` are not about.
    if caller.tenant.is_none() {
        let (add_dirs, mcp_configs) = (None, None);
        choices =
            Choices { backend: None, grants: None, add_dirs, mcp_configs, concurrency, max_calls, budget, ..choices };
    }
    let source = script.map(|script| inline(script, file)).transpose()?;
    Ok((Resume { source, redo, keep_failures, retry_interrupted }, choices))
}

async fn respond(app: &App, caller: &Caller, launched: Launched, wait: bool) -> Result<Json<Summary>, Problem> {
    if !wait {
        return Ok(Json(launched.summary));
    }
    match app.closing.run_until_cancelled(launched.rested).await {
        Some(Ok(summary)) => Ok(Json(summary)),
        _ => at_rest(app, caller, &launched.summary.run_id).await,
    }
}

/// Waits for a run that any server may hold. A server that is closing answers with the run as it stands.
async fn at_rest(app: &App, caller: &Caller, id: &RunId) -> Result<Json<Summary>, Problem> {
    loop {
        let closing = app.closing.is_cancelled();
        if closing || !caller.engine.store.is_live(id).await? {
            let summary = summarise(caller, id).await?;
            if closing || summary.status != Status::Running {
                return Ok(Json(summary));
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
