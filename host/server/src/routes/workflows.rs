//! The routes for a caller's saved workflows and its own terms.

use std::io::ErrorKind;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use serde_json::{Value, json};
use utoipa::IntoParams;
use wfx_engine::{Error, Saved, Source};

use crate::app::Auth;
use crate::caller::Caller;
use crate::extract::Named;
use crate::problem::Problem;
use crate::tenant::is_name;

const SAVED: &str = ".claude/workflows";
const MOST_SAVED: usize = 100;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
struct FilePath {
    #[param(pattern = "^[a-z0-9_-]{1,64}\\.(js|json)$")]
    file: String,
}

/// List saved workflows
#[utoipa::path(get, path = "/v1/workflows", operation_id = "list_workflows", responses((status = 200, body = Vec<Object>)))]
pub(super) async fn list(auth: Auth) -> Result<Json<Vec<Saved>>, Problem> {
    auth.run_blocking(|engine| async move { Ok(Json(engine.saved().await)) }).await
}

/// Save a workflow, for `name` and `workflow()` to find
#[utoipa::path(put, path = "/v1/workflows/{file}", params(FilePath), responses((status = 204)),
    request_body(content = String, content_type = "text/plain"))]
pub(super) async fn save(auth: Auth, Named(file): Named<String>, body: Body) -> Result<StatusCode, Problem> {
    let folder = folder(&auth, &file)?;
    let text = auth.read(body).await?;
    let source = Source::from_reader(&file, text.as_bytes(), &auth.engine.settings.limits)?;
    let errors = auth.engine.check(&source.script).await?.errors;
    if !errors.is_empty() {
        return Err(Error::Invalid(errors).into());
    }
    if !folder.exists(&file) && folder.entries().map_err(Problem::internal)?.count() >= MOST_SAVED {
        return Err(Problem::over_quota(format!("you have {MOST_SAVED} saved workflows; delete one")));
    }
    let draft = format!(".{}", wfx_engine::store::random_id());
    folder.write(&draft, text).and_then(|()| folder.rename(&draft, &folder, &file)).map_err(Problem::internal)?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete a saved workflow
#[utoipa::path(delete, path = "/v1/workflows/{file}", operation_id = "delete_workflow", params(FilePath),
    responses((status = 204)))]
pub(super) async fn delete(auth: Auth, Named(file): Named<String>) -> Result<StatusCode, Problem> {
    match folder(&auth, &file)?.remove_file(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Problem::new(StatusCode::NOT_FOUND, "there is no such workflow"))
        }
        removed => removed.map(|()| StatusCode::NO_CONTENT).map_err(Problem::internal),
    }
}

/// The caller's models, grants, quotas and usage, and the key that signs its runs
#[utoipa::path(get, path = "/v1/me", responses((status = 200, body = Object)))]
pub(super) async fn caller(auth: Auth) -> Result<Json<Value>, Problem> {
    let tenant = auth.tenant.as_ref().map(|tenant| {
        let account = &tenant.account;
        let cost = wfx_core::Dollars::from_nanodollars(account.nanodollars.total().max(0) as u64);
        let used = json!({ "tokens": account.tokens.total(), "cost": cost, "storage": account.bytes.total().max(0) });
        json!({ "name": account.name, "quotas": tenant.config, "used": used })
    });
    let key = auth.engine.installation.signer()?;
    Ok(Json(
        json!({ "tenant": tenant, "models": auth.models(), "grants": auth.engine.policy.reach.grants, "key": key }),
    ))
}

/// A tenant's agents may have left links in its workspace, so nothing here follows one out of it.
fn folder(caller: &Caller, file: &str) -> Result<Dir, Problem> {
    if !file.rsplit_once('.').is_some_and(|(name, extension)| is_name(name) && matches!(extension, "js" | "json")) {
        return Err(Problem::bad("a workflow's file is named with a-z, 0-9, - and _, and ends in .js or .json"));
    }
    let workspace = Dir::open_ambient_dir(&caller.engine.workspace, ambient_authority());
    let folder =
        workspace.and_then(|workspace| workspace.create_dir_all(SAVED).and_then(|()| workspace.open_dir(SAVED)));
    folder.map_err(|error| Problem::new(StatusCode::CONFLICT, format!("cannot open {SAVED}: {error}")))
}
