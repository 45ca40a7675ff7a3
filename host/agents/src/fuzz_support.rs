//! Gives the fuzzer the parsers that no public function reaches without a file, a socket or a process.

use crate::backends::provider_error::ProviderError;
pub use crate::canned::CannedAnswers;
use crate::network::ProxyRequest;
use crate::workspace::state::index;

/// How many entries a git index has.
pub fn git_index(bytes: &[u8]) -> Option<usize> {
    index::parse(bytes, 20, b"").map(|entries| entries.len())
}

/// When a provider's error says that its quota is back.
pub fn provider_error(text: &str) -> Option<u64> {
    ProviderError::parse(None, text).resumes_at().map(u64::from)
}

/// The `host:port` that the head of a request to the proxy leads to.
pub fn proxy_request(head: &str) -> Option<String> {
    ProxyRequest::parse(head).map(|request| request.name)
}
