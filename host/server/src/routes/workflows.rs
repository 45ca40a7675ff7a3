//! The routes for a caller's saved workflows and other files.

use std::io::ErrorKind;
use std::path::{Component, PathBuf};

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use serde::Deserialize;
use utoipa::IntoParams;
use wfx_core::Grant;
use wfx_engine::Saved;
use wfx_engine::agents::remove_tree_in;

use crate::app::Auth;
use crate::caller::Caller;
use crate::extract::{Named, Params};
use crate::problem::Problem;
use crate::quota::Quota;
use crate::terms::is_name;

const SAVED: &str = ".claude/workflows";
const MOST_SAVED: usize = 100;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
struct FilePath {
    #[param(pattern = "^[a-z0-9_-]{1,64}\\.(js|ts|json)$")]
    file: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct WorkspacePath {
    /// From the workspace's root.
    path: String,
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
    auth.admit_storing()?;
    let text = auth.read(body).await?;
    auth.engine.check_for_saving(&file, &text).await?;
    if !folder.exists(&file) && folder.entries().map_err(Problem::internal)?.count() >= MOST_SAVED {
        return Err(Problem::over_quota(
            Quota::Workflows,
            format!("you have {MOST_SAVED} saved workflows; delete one"),
        ));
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

/// Delete a file or a folder of a tenant's workspace
///
/// It needs the `write` grant. This frees storage when the quota lets no run start.
#[utoipa::path(delete, path = "/v1/files", params(WorkspacePath), responses((status = 204)))]
pub(super) async fn delete_file(auth: Auth, Params(query): Params<WorkspacePath>) -> Result<StatusCode, Problem> {
    let Some(tenant) = auth.tenant.as_ref().filter(|tenant| Grant::Write.is_in(&tenant.quotas.terms.grants)) else {
        return Err(Problem::new(StatusCode::FORBIDDEN, "only a tenant with the `write` grant can delete files"));
    };
    let path = PathBuf::from(query.path);
    let name = match path.file_name() {
        Some(name) if path.components().all(|part| matches!(part, Component::Normal(_))) => name.to_owned(),
        _ => return Err(Problem::bad("give a path inside the workspace, such as build/cache")),
    };
    let deleted = auth.run_blocking(|engine| async move {
        let workspace = Dir::open_ambient_dir(&engine.workspace, ambient_authority()).map_err(Problem::internal)?;
        if workspace.symlink_metadata(&path).is_err() {
            return Err(Problem::new(StatusCode::NOT_FOUND, "there is no such file"));
        }
        let deleted = workspace.open_dir(path.with_file_name(".")).and_then(|parent| remove_tree_in(&parent, &name));
        deleted.map_err(|error| Problem::new(StatusCode::CONFLICT, format!("cannot delete it: {error}")))
    });
    deleted.await?;
    tenant.quotas.account.files.may_have_changed();
    Ok(StatusCode::NO_CONTENT)
}

/// A tenant's agents may have left links in its workspace, so nothing here follows one out of it.
fn folder(caller: &Caller, file: &str) -> Result<Dir, Problem> {
    if !file
        .rsplit_once('.')
        .is_some_and(|(name, extension)| is_name(name) && matches!(extension, "js" | "ts" | "json"))
    {
        return Err(Problem::bad("a workflow's file is named with a-z, 0-9, - and _, and ends in .js, .ts or .json"));
    }
    let workspace = Dir::open_ambient_dir(&caller.engine.workspace, ambient_authority());
    if let Some(account) = caller.account() {
        account.files.may_have_changed();
    }
    let folder =
        workspace.and_then(|workspace| workspace.create_dir_all(SAVED).and_then(|()| workspace.open_dir(SAVED)));
    folder.map_err(|error| Problem::new(StatusCode::CONFLICT, format!("cannot open {SAVED}: {error}")))
}
