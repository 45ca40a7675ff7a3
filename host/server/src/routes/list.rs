//! The route that lists and searches runs.

use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use wfx_core::{Json, RunId, Status, Summary};
use wfx_engine::Engine;

use super::read::json_response;
use crate::advice::advise;
use crate::app::Auth;
use crate::extract::Params;
use crate::problem::Problem;
use crate::wire::{DamagedRun, Listed, Page, PageShape};

const PAGE: usize = 50;
const LARGEST_PAGE: usize = 500;
/// A search looks at this many runs for one page, which may therefore be short or empty and still have a `next`.
const MOST_SEARCHED: usize = 2000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Search {
    /// The `next` of the page before.
    #[param(value_type = Option<String>, pattern = "^[0-9a-z]{26}$")]
    before: Option<RunId>,
    /// Only runs whose ids begin with this.
    prefix: Option<String>,
    /// Only runs whose name or id holds this text, in any case.
    q: Option<String>,
    /// Only runs with this status.
    #[param(value_type = Option<String>, pattern = "^(running|interrupted|suspended|stopped|completed|degraded|failed)$")]
    status: Option<Status>,
    /// 50 by default, and at most 500.
    #[param(minimum = 1)]
    limit: Option<usize>,
}

/// List runs
#[utoipa::path(get, path = "/v1/runs", operation_id = "list_runs", params(Search), responses((status = 200, body = PageShape)))]
pub(super) async fn list(auth: Auth, Params(search): Params<Search>) -> Result<Response, Problem> {
    auth.run_blocking(|engine| async move { json_response(&search.page(&engine).await?) }).await
}

impl Search {
    async fn page(&self, engine: &Engine) -> Result<Page<Listed>, Problem> {
        let limit = self.limit.unwrap_or(PAGE).clamp(1, LARGEST_PAGE);
        let most = if self.q.is_some() || self.status.is_some() { MOST_SEARCHED } else { limit };
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let ids = engine.store.ids(prefix, self.before.as_ref(), most + 1).await?;
        let mut runs = Vec::new();
        let mut damaged = Vec::new();
        for (looked_at, id) in ids.iter().enumerate() {
            if looked_at == most || runs.len() + damaged.len() == limit {
                return Ok(Page { runs, damaged, next: Some(ids[looked_at - 1].clone()) });
            }
            match engine.summary(id).await.map_err(Problem::from) {
                Ok(summary) if self.matches(&summary) => {
                    let bytes = engine.store.size(id).await.ok().flatten();
                    runs.push(Listed { summary: in_brief(advise(summary, &engine.policy)), bytes });
                }
                Err(problem) if problem.0.is_server_error() || problem.1.quota.is_some() => return Err(problem),
                Err(Problem(StatusCode::CONFLICT, body))
                    if self.status.is_none() && id.as_str().contains(&self.text()) =>
                {
                    damaged.push(DamagedRun { run_id: id.clone(), error: format!("{:.1000}", body.error) });
                }
                _ => {}
            }
        }
        Ok(Page { runs, damaged, next: None })
    }

    fn text(&self) -> String {
        self.q.as_deref().unwrap_or_default().trim().to_lowercase()
    }

    fn matches(&self, run: &Summary) -> bool {
        let text = self.text();
        self.status.is_none_or(|status| status == run.status)
            && (run.name.to_lowercase().contains(&text) || run.run_id.as_str().contains(&text))
    }
}

/// A result or an error can be megabytes, and a page has hundreds.
fn in_brief(summary: Summary) -> Summary {
    let error = summary.error.map(|error| format!("{error:.1000}"));
    Summary { result: Some(Json::null()), error, failures: Vec::new(), pause: None, ..summary }
}
