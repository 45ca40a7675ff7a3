//! The routes, and the OpenAPI document that is generated from them.

mod act;
mod changes;
mod estimate;
mod events;
mod examine;
mod list;
mod me;
mod read;
mod workflows;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, Response};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::{Access, App};
use crate::panel;
use crate::problem::{Problem, ProblemBody};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "wfx",
        description = "Runs multi-agent workflow scripts in a sealed sandbox, with a durable journal."
    ),
    components(schemas(ProblemBody))
)]
struct Api;

pub(crate) fn router() -> Router<Arc<App>> {
    let (router, mut document) = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(act::start, list::list))
        .routes(routes!(read::summary, act::delete))
        .routes(routes!(read::live))
        .routes(routes!(read::details))
        .routes(routes!(read::call))
        .routes(routes!(read::transcript))
        .routes(routes!(read::script))
        .routes(routes!(events::events))
        .routes(routes!(read::bundle))
        .routes(routes!(read::replay))
        .routes(routes!(act::stop))
        .routes(routes!(act::resume))
        .routes(routes!(act::preview))
        .routes(routes!(estimate::start))
        .routes(routes!(estimate::resume))
        .routes(routes!(examine::find_calls))
        .routes(routes!(examine::damage))
        .routes(routes!(act::answer))
        .routes(routes!(changes::changes))
        .routes(routes!(changes::patch))
        .routes(routes!(changes::apply))
        .routes(routes!(changes::undo))
        .routes(routes!(changes::reverse))
        .routes(routes!(workflows::list))
        .routes(routes!(workflows::save, workflows::delete))
        .routes(routes!(workflows::delete_file))
        .routes(routes!(me::caller))
        .split_for_parts();
    describe_what_all_share(&mut document);
    let document = document.to_json().unwrap_or_default();
    router
        .route("/openapi.json", get(async move || ([(header::CONTENT_TYPE, "application/json")], document)))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .merge(panel::routes())
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; see /openapi.json"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route has no such method")
        })
}

/// Every documented route needs a token, and every error has one form.
fn describe_what_all_share(document: &mut utoipa::openapi::OpenApi) {
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", scheme);
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    document.info.license = None;
    let mut problem = Response::new("The request was refused");
    problem.content.insert("application/json".into(), Content::new(Some(Ref::from_schema_name("Problem"))).into());
    let operations = document
        .paths
        .paths
        .values_mut()
        .flat_map(|path| [&mut path.get, &mut path.post, &mut path.put, &mut path.delete]);
    for operation in operations.flatten() {
        operation.responses.responses.insert("default".into(), problem.clone().into());
    }
}

/// Healthy means that it can take runs.
async fn health(State(app): State<Arc<App>>) -> Result<&'static str, Problem> {
    match &app.access {
        Access::Tenants(cluster) if cluster.term().shutdown.hand_over.is_cancelled() => {
            Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this server holds no lease"))
        }
        _ => Ok("ok\n"),
    }
}

async fn metrics(State(app): State<Arc<App>>) -> impl IntoResponse {
    let (resident, memory) = match &app.access {
        Access::Tenants(cluster) => (cluster.capacity.resident(), cluster.memory.used()),
        Access::Local(_) => (app.runs.len(), 0),
    };
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, format)], app.metrics.text(app.runs.len(), resident, memory))
}
