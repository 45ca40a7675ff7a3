//! The routes that look through a whole run, and answer briefly.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wfx_core::Call;

use crate::app::Auth;
use crate::extract::{Named, Params};
use crate::problem::Problem;
use crate::wire::RunPath;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Search {
    /// The text to find, in any case.
    #[serde(default)]
    q: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct FileCheck {
    /// What is wrong, or `null`.
    damage: Option<String>,
}

/// The numbers of the calls whose prompts hold a text
#[utoipa::path(get, path = "/v1/runs/{id}/calls", operation_id = "find_calls", params(RunPath, Search),
    responses((status = 200, body = Vec<u32>)))]
pub(super) async fn find_calls(
    auth: Auth,
    Named(id): Named,
    Params(search): Params<Search>,
) -> Result<Json<Vec<u32>>, Problem> {
    let text = search.q.to_lowercase();
    auth.run_blocking(|engine| async move {
        let calls = engine.journal(&id).await?.state.calls;
        let holds_text = |call: &&Call| call.issued.prompt.to_lowercase().contains(&text);
        Ok(Json(calls.iter().filter(holds_text).map(|call| call.seq().0).collect()))
    })
    .await
}

/// Check a run's files, chain and signatures, without replaying it
#[utoipa::path(get, path = "/v1/runs/{id}/damage", params(RunPath), responses((status = 200, body = FileCheck)))]
pub(super) async fn damage(auth: Auth, Named(id): Named) -> Result<Json<FileCheck>, Problem> {
    auth.run_blocking(|engine| async move { Ok(Json(FileCheck { damage: engine.damage(&id).await? })) }).await
}
