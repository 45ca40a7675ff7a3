//! The panel: one page that reads the API when it is served, and the run inside it when it is a report.

mod page;
mod report;

use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::response::Html;
use axum::routing::get;

pub use report::{Rendered, report};

/// The route that serves the page. It holds no data, so it needs no token.
pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> axum::Router<S> {
    let serve = async || {
        let page::Page { html, policy } = page::served();
        // A policy inside a page cannot forbid framing.
        let policy = format!("{policy}; frame-ancestors 'none'");
        ([(CONTENT_SECURITY_POLICY, policy), (REFERRER_POLICY, "no-referrer".into())], Html(html))
    };
    axum::Router::new().route("/", get(serve))
}
