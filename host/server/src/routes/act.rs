//! The routes that start runs and change them.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use futures_util::StreamExt;
use serde::Deserialize;
use tokio::sync::oneshot;
use utoipa::IntoParams;
use wfx_core::{Hash, Reason, RunId, Status, Summary};
use wfx_engine::{Answer, Error, Event, Request, ResumePreview, Runs, Submitted, Subscription, store};

use crate::account::Ticket;
use crate::app::{Access, App, Auth};
use crate::caller::Caller;
use crate::extract::{Named, Params};
use crate::local_starts::LocalStarts;
use crate::problem::Problem;
use crate::tenant::Tenant;
use crate::wire::{AnswerRequest, RunPath, SummaryShape};

/// A run that is in the queue has no server to take an answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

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
#[utoipa::path(post, path = "/v1/runs", request_body = Request, responses((status = 200, body = SummaryShape)), params(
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
    let (request, hash) = read_request(&auth, None, body).await?;
    let key = idempotency_key(&headers)?;
    if let (Access::Local(local), Some(key)) = (&app.access, key) {
        return start_locally_once(&app, &auth, &local.starts, key, (request, hash), wait).await;
    }
    let once = auth.tenant.as_ref().zip(key);
    let launch = async {
        let mut engine = auth.engine.clone();
        if let Some((tenant, key)) = once {
            engine.store = Arc::new(tenant.runs.once(key, hash));
        }
        app.launch(&engine, request, admit(&auth, false)?).await.map_err(|error| match error {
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
            let id = earlier_run(tenant, key, hash).await?.ok_or(problem)?;
            if wait { at_rest(&app, &auth, &id).await } else { auth.summary(&id).await.map(Json) }
        }
    }
}

async fn start_locally_once(
    app: &Arc<App>,
    auth: &Auth,
    starts: &LocalStarts,
    key: &str,
    (request, hash): (Request, Hash),
    wait: bool,
) -> Result<Json<Summary>, Problem> {
    let (question_sender, mut question) = oneshot::channel();
    let (owned_app, caller) = (app.clone(), auth.caller.clone());
    let start = async move {
        let summary = owned_app.launch(&caller.engine, request, admit(&caller, false)?).await?.0.summary;
        if summary.reason == Some(Reason::WorkspaceChanged) {
            // No run was made, so the key stays free.
            _ = question_sender.send(summary);
            return Err(Problem::new(StatusCode::CONFLICT, "the workspace has changed"));
        }
        Ok((summary.run_id, hash))
    };
    match starts.once(key, start).await {
        Ok((_, first)) if first != hash => Err(key_used_with_another_body()),
        Ok((id, _)) if wait => at_rest(app, auth, &id).await,
        Ok((id, _)) => auth.summary(&id).await.map(Json),
        Err(problem) => question.try_recv().map(|summary| Json(auth.advise(summary))).map_err(|_| problem),
    }
}

fn key_used_with_another_body() -> Problem {
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "that Idempotency-Key was used with another body")
}

/// Continue a run, or fork it
///
/// With another script, args or model, a live run is stopped first. The summary is the new run's if it forks.
#[utoipa::path(post, path = "/v1/runs/{id}/resume", params(RunPath, Wait), request_body = Option<Request>,
    responses((status = 200, body = SummaryShape)))]
pub(super) async fn resume(
    State(app): State<Arc<App>>,
    auth: Auth,
    Named(id): Named,
    Params(Wait { wait }): Params<Wait>,
    body: Body,
) -> Result<Json<Summary>, Problem> {
    let (request, _) = read_request(&auth, Some(id.clone()), body).await?;
    let ticket = admit(&auth, auth.engine.store.is_live(&id).await?)?;
    let launched = app.launch(&auth.engine, request, ticket).await?;
    respond(&app, &auth, launched, wait).await
}

/// Say what a resume would reuse and run
#[utoipa::path(post, path = "/v1/runs/{id}/preview", params(RunPath), request_body = Option<Request>,
    responses((status = 200, body = Object)))]
pub(super) async fn preview(auth: Auth, Named(id): Named, body: Body) -> Result<Json<ResumePreview>, Problem> {
    let (request, _) = read_request(&auth, Some(id), body).await?;
    auth.run_blocking(|engine| async move { Ok(Json(engine.preview(request).await?)) }).await
}

/// Stop a run, and wait for its agents to end
#[utoipa::path(post, path = "/v1/runs/{id}/stop", params(RunPath), responses((status = 200, body = SummaryShape)))]
pub(super) async fn stop(auth: Auth, Named(id): Named) -> Result<Json<Summary>, Problem> {
    Ok(Json(auth.advise(auth.engine.stop(&id).await?)))
}

/// Answer a call that waits for a person or a review
///
/// A live run acts on the answer at once, and any other when it is resumed.
#[utoipa::path(post, path = "/v1/runs/{id}/answer", params(RunPath), request_body = AnswerRequest,
    responses((status = 200, body = SummaryShape)))]
pub(super) async fn answer(auth: Auth, Named(id): Named, body: Body) -> Result<Json<Summary>, Problem> {
    auth.check_exists(&id).await?;
    auth.admit_storing()?;
    let (call, answer) = match auth.read_json(body).await?.0 {
        AnswerRequest { call: Some(call), value: Some(value), retry: false, fail: false } => {
            (call, Answer::Value(value.to_text()))
        }
        AnswerRequest { call: Some(call), value: None, retry, fail } if retry != fail => {
            (call, if retry { Answer::Retry } else { Answer::Fail })
        }
        _ => return Err(Problem::bad("give `call`, and exactly one of `value`, `retry` and `fail`")),
    };
    let store = auth.tenant.as_ref().map(|tenant| tenant.runs.at_rest());
    let answered = auth.run_blocking(|mut engine| async move {
        if let Some(store) = store {
            engine.store = Arc::new(store);
        }
        match tokio::time::timeout(ANSWER_TIMEOUT, engine.answer(&id, &call.to_text(), answer)).await {
            Ok(summary) => Ok(summary?),
            Err(_) => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the run has not taken the answer yet")),
        }
    });
    Ok(Json(auth.advise(answered.await?)))
}

/// Delete a run that is not running
#[utoipa::path(delete, path = "/v1/runs/{id}", operation_id = "delete_run", params(RunPath), responses((status = 204)))]
pub(super) async fn delete(auth: Auth, Named(id): Named) -> Result<StatusCode, Problem> {
    let has_changes = auth.run_blocking(|engine| async move {
        let summary = engine.store.summary(&id).await.ok().flatten();
        engine.store.remove(&id).await?;
        Ok(summary.is_none_or(|summary| summary.has_changes))
    });
    if has_changes.await?
        && let Some(account) = auth.account()
    {
        account.files.may_have_garbage();
    }
    Ok(StatusCode::NO_CONTENT)
}

/// The request in a body, for the run that the route names, and the body's hash.
pub(super) async fn read_request(
    caller: &Caller,
    resume: Option<RunId>,
    body: Body,
) -> Result<(Request, Hash), Problem> {
    if let Some(id) = &resume {
        caller.check_exists(id).await?;
    }
    let (request, hash): (Request, _) = caller.read_json(body).await?;
    if request.resume.is_some() {
        return Err(Problem::bad("a body has no field `resume`; post to /v1/runs/{id}/resume"));
    }
    Ok((Request { resume, ..request }, hash))
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Problem> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(None) };
    match key.to_str() {
        Ok(key) if (1..=255).contains(&key.len()) => Ok(Some(key)),
        _ => Err(Problem::bad("an Idempotency-Key is 1 to 255 ASCII characters")),
    }
}

async fn earlier_run(tenant: &Tenant, key: &str, request: Hash) -> Result<Option<RunId>, Problem> {
    match tenant.runs.made_by(key).await? {
        Some((_, first)) if first != request => Err(key_used_with_another_body()),
        found => Ok(found.map(|(id, _)| id)),
    }
}

fn admit(caller: &Caller, replaces_running_run: bool) -> Result<Option<Ticket>, Problem> {
    if caller.engine.shutdown.hand_over.is_cancelled() {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this server is taking no runs; try again"));
    }
    caller.tenant.as_ref().map(|tenant| tenant.admit(replaces_running_run)).transpose()
}

async fn respond(
    app: &App,
    caller: &Caller,
    (submitted, mut events): (Submitted, Subscription),
    wait: bool,
) -> Result<Json<Summary>, Problem> {
    if !wait {
        return Ok(Json(caller.advise(submitted.summary)));
    }
    match app.closing.run_until_cancelled(events.next()).await {
        Some(Some(Ok(Event::Rested(summary)))) if summary.status != Status::Running => {
            Ok(Json(caller.advise(*summary)))
        }
        _ => at_rest(app, caller, &submitted.summary.run_id).await,
    }
}

/// Waits for a run that any server may hold. A server that is closing answers with the run as it stands.
async fn at_rest(app: &App, caller: &Caller, id: &RunId) -> Result<Json<Summary>, Problem> {
    match app.closing.run_until_cancelled(caller.engine.wait(id)).await {
        Some(summary) => Ok(Json(caller.advise(summary?))),
        None => caller.summary(id).await.map(Json),
    }
}
