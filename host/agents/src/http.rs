//! What the HTTP clients for models and for WebFetch have in common.

use std::error::Error;
use std::time::Duration;

/// A client that follows no redirect: one would carry a key, or a request, somewhere unchecked.
pub fn client() -> reqwest::ClientBuilder {
    // This fails only if the embedding program has already chosen a provider, which then serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("wfx/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(20))
}

/// The innermost cause, which says what happened and, unlike the outer ones, holds no URL.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
