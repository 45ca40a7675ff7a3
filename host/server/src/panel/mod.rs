//! The web panel. It is one page, which gets its data from the API when served, and from embedded JSON in a report.

mod page;
mod report;

use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::response::Html;
use axum::routing::get;

pub use report::{Rendered, report};

/// The route that serves the page. The page holds no data, so it needs no token.
pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> axum::Router<S> {
    let serve = async || {
        let page::Page { html, policy } = page::served();
        // Browsers ignore `frame-ancestors` in a `<meta>` element, so only the header has it.
        let policy = format!("{policy}; frame-ancestors 'none'");
        ([(CONTENT_SECURITY_POLICY, policy), (REFERRER_POLICY, "no-referrer".into())], Html(html))
    };
    axum::Router::new().route("/", get(serve))
}
