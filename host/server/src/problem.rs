//! Errors as HTTP responses. They say nothing of other tenants or of the server's insides.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wfx_engine::{Error, store};

#[derive(Debug)]
pub struct Problem(pub StatusCode, pub String);

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    /// What happened, and what mends it.
    pub error: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self(status, message.to_string())
    }

    pub fn bad(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The same whether the run is another tenant's or nobody's.
    pub fn no_run() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such run")
    }

    pub fn over_quota(message: impl ToString) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server could not do that; its log has the cause")
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(error) => error.into(),
            Error::NotFound(_) => Self::new(StatusCode::NOT_FOUND, error),
            Error::Refused(_) | Error::Invalid(_) | Error::Agents(_) => {
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, error)
            }
            Error::Malformed(_) => Self::bad(error),
            Error::Forbidden(_) => Self::new(StatusCode::FORBIDDEN, error),
            Error::Stopped => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            Error::Mismatch(_) | Error::Conflict(_) | Error::Unchanged(_) | Error::WorkspaceChanged(_) => {
                Self::new(StatusCode::CONFLICT, error)
            }
            Error::Sandbox(_) | Error::Files(_) | Error::Elsewhere { .. } | Error::Panicked => Self::internal(error),
        }
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        use store::Error::*;
        match error {
            NoRun(_) => Self::no_run(),
            Live(_) | Damaged(_) | NewerFormat(_) | TooLarge => Self::new(StatusCode::CONFLICT, error),
            Database(_) | Fenced(_) => {
                tracing::error!(%error, "the store failed");
                Self::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the store is not available; try again, with the same Idempotency-Key",
                )
            }
            Io { .. } | Remote(_) => Self::internal(error),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        // A message may quote the request, which can be megabytes.
        let error = format!("{:.10000}", self.1);
        let mut response = (self.0, axum::Json(ProblemBody { error })).into_response();
        let advice = match self.0 {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
        response
    }
}
