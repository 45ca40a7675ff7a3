//! Reads the bodies, paths and queries of requests.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use wfx_core::{Hash, RunId};

use crate::caller::Caller;
use crate::problem::Problem;

/// How long a client may take to send a request's head, or its body.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(10);
const DEEPEST: usize = 128;
/// A body of this size is read even for a tenant whose memory is full.
const SMALL_BODY: u64 = 4 << 10;
/// A body is held as it came, in one piece, and parsed.
const COPIES_OF_BODY: u64 = 3;

impl Caller {
    /// A body of text, read only once the caller is known.
    pub async fn read(&self, body: Body) -> Result<String, Problem> {
        let limits = &self.engine.settings.limits;
        // A script can double in size as a JSON string.
        let limit = usize::try_from(limits.source.saturating_mul(2).saturating_add(limits.text)).unwrap_or(usize::MAX);
        let too_large = || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a request has at most {limit} bytes"));
        if hyper::body::Body::size_hint(&body).lower() > limit as u64 {
            return Err(too_large());
        }
        let length = hyper::body::Body::size_hint(&body).upper().unwrap_or(limit as u64);
        let share = self.engine.scheduler.share();
        let _memory = if length > SMALL_BODY { Some(share.try_reserve(COPIES_OF_BODY * length)?) } else { None };
        let bytes = tokio::time::timeout(READ_TIMEOUT, axum::body::to_bytes(body, limit)).await;
        let bytes = bytes.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?;
        String::from_utf8(bytes.map_err(|_| too_large())?.into()).map_err(|_| Problem::bad("the body is not UTF-8"))
    }

    /// A JSON body and its hash. An empty one is `{}`.
    pub async fn read_json<T: DeserializeOwned>(&self, body: Body) -> Result<(T, Hash), Problem> {
        let body = self.read(body).await?;
        let text = match body.trim_start_matches('\u{feff}').trim() {
            "" => "{}",
            text => text,
        };
        if !text.starts_with('{') || depth(text) > DEEPEST {
            return Err(Problem::bad(format!("the body must be a JSON object, nested at most {DEEPEST} deep")));
        }
        Ok((serde_json::from_str(text).map_err(Problem::bad)?, Hash::of(text)))
    }
}

/// How deep JSON text nests.
fn depth(text: &str) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;
    let mut quoted = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' if quoted => _ = bytes.next(),
            b'[' | b'{' if !quoted => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// The path's parameters. One that cannot be read names nothing.
pub(crate) struct Named<T = RunId>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Named<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Problem> {
        Path::from_request_parts(request, state).await.map(|Path(named)| Self(named)).map_err(|_| Problem::no_run())
    }
}

/// The query's parameters.
pub(crate) struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync + Send> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        Query::try_from_uri(&request.uri)
            .map(|Query(params)| Self(params))
            .map_err(|error| Problem::bad(error.body_text()))
    }
}
