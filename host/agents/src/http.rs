//! What the HTTP clients for models, MCP servers and the web have in common.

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

/// A client for a server that the operator chose. One on this machine needs no proxy, and without TLS it needs no
/// certificates, which take milliseconds to load.
pub fn client_for(url: &str) -> reqwest::ClientBuilder {
    if is_local(url) { client().no_proxy().tls_certs_only([]) } else { client() }
}

/// Whether the URL is plain HTTP to a port of this machine.
pub(crate) fn is_local(url: &str) -> bool {
    ["http://127.0.0.1:", "http://localhost:", "http://[::1]:"].iter().any(|start| url.starts_with(start))
}

/// Whether a `host:port` is on this machine.
pub(crate) fn is_local_host(host: &str) -> bool {
    is_local(&format!("http://{host}"))
}

/// The `host:port` that a URL leads to.
pub(crate) fn host_and_port(url: &reqwest::Url) -> Option<String> {
    Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
}

/// The innermost cause, which says what happened and, unlike the outer ones, holds no URL.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
