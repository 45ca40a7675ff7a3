//! The routes that say what a start or a resume would cost.

use axum::Json;
use axum::body::Body;
use wfx_core::RunId;
use wfx_engine::{Estimate, Request, Runs};

use super::act::read_request;
use crate::app::Auth;
use crate::caller::Caller;
use crate::extract::Named;
use crate::problem::Problem;
use crate::wire::RunPath;

/// Say how many calls a new run would make and reuse, and what they would cost
#[utoipa::path(post, path = "/v1/estimate", operation_id = "estimate_start", request_body = Request,
    responses((status = 200, body = Object)))]
pub(super) async fn start(auth: Auth, body: Body) -> Result<Json<Estimate>, Problem> {
    estimate(&auth, None, body).await
}

/// Say how many calls a resume would make and reuse, and what they would cost
#[utoipa::path(post, path = "/v1/runs/{id}/estimate", operation_id = "estimate_resume", params(RunPath),
    request_body = Option<Request>, responses((status = 200, body = Object)))]
pub(super) async fn resume(auth: Auth, Named(id): Named, body: Body) -> Result<Json<Estimate>, Problem> {
    estimate(&auth, Some(id), body).await
}

async fn estimate(caller: &Caller, resume: Option<RunId>, body: Body) -> Result<Json<Estimate>, Problem> {
    let (request, _) = read_request(caller, resume, body).await?;
    caller.run_blocking(|engine| async move { Ok(Json(engine.estimate(request).await?)) }).await
}
