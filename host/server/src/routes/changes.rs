//! The routes that show what a run changed, and that apply and undo it.

use axum::body::Body;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use wfx_core::RunId;
use wfx_engine::{Changes, Edit, EditRequest};

use super::read::{json_response, respond};
use crate::app::Auth;
use crate::caller::Caller;
use crate::extract::{Named, Params};
use crate::problem::Problem;
use crate::wire::RunPath;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct OneCall {
    /// Only the changes of the call with this label or number.
    call: Option<String>,
}

/// The files that each call changed, as `wfx changes --json` prints them
#[utoipa::path(get, path = "/v1/runs/{id}/changes", params(RunPath, OneCall), responses((status = 200, body = Object)))]
pub(super) async fn changes(auth: Auth, Named(id): Named, Params(query): Params<OneCall>) -> Result<Response, Problem> {
    json_response(&read(&auth, id, query).await?)
}

/// A run's changes as a patch that `git apply` takes
#[utoipa::path(get, path = "/v1/runs/{id}/patch", params(RunPath, OneCall),
    responses((status = 200, content_type = "text/x-diff", body = String)))]
pub(super) async fn patch(auth: Auth, Named(id): Named, Params(query): Params<OneCall>) -> Result<Response, Problem> {
    Ok(respond("text/x-diff", read(&auth, id, query).await?.patch))
}

/// Merge the work in a run's worktrees into the workspace
///
/// It needs the `write` grant. If the answer has `conflicts`, nothing was changed.
#[utoipa::path(post, path = "/v1/runs/{id}/apply", params(RunPath), request_body = Option<EditRequest>,
    responses((status = 200, body = Object)))]
pub(super) async fn apply(auth: Auth, Named(id): Named, body: Body) -> Result<Response, Problem> {
    carry_out(&auth, id, Edit::Apply, body).await
}

/// Take a run's changes back, and keep all others
///
/// It needs the `write` grant. If the answer has `conflicts`, nothing was changed.
#[utoipa::path(post, path = "/v1/runs/{id}/undo", params(RunPath), request_body = Option<EditRequest>,
    responses((status = 200, body = Object)))]
pub(super) async fn undo(auth: Auth, Named(id): Named, body: Body) -> Result<Response, Problem> {
    carry_out(&auth, id, Edit::Undo, body).await
}

/// Take back a run's last apply, undo or reverse
///
/// It needs the `write` grant. If the answer has `conflicts`, nothing was changed.
#[utoipa::path(post, path = "/v1/runs/{id}/reverse", params(RunPath), request_body = Option<EditRequest>,
    responses((status = 200, body = Object)))]
pub(super) async fn reverse(auth: Auth, Named(id): Named, body: Body) -> Result<Response, Problem> {
    carry_out(&auth, id, Edit::Reverse, body).await
}

async fn read(caller: &Caller, id: RunId, query: OneCall) -> Result<Changes, Problem> {
    caller.run_blocking(|engine| async move { Ok(engine.changes(&id, query.call.as_deref()).await?) }).await
}

async fn carry_out(caller: &Caller, id: RunId, edit: Edit, body: Body) -> Result<Response, Problem> {
    caller.check_exists(&id).await?;
    let (request, _): (EditRequest, _) = caller.read_json(body).await?;
    let edited = caller.run_blocking(|engine| async move { json_response(&engine.edit(&id, edit, &request).await?) });
    let edited = edited.await?;
    if let Some(account) = caller.account() {
        account.files.may_have_changed();
    }
    Ok(edited)
}
