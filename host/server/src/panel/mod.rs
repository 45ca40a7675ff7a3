//! The panel's page.

/// The routes that serve the page and its assets. They need no token.
pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> axum::Router<S> {
    axum::Router::new()
}
