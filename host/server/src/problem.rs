//! Errors as HTTP responses. They say nothing of other tenants or of the server's insides.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wfx_engine::{Error, sandbox, store};
use wfx_share::NoRoom;

use crate::quota::Quota;

#[derive(Clone, Debug)]
pub struct Problem(pub StatusCode, pub ProblemBody);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    /// What happened, and what mends it.
    pub error: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    /// The quota that refused the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quota>,
}

/// Tells a program which of the causes of a status it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    TokenUnknown,
    TokenRevoked,
    Quota,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        // A message may quote the request, which can be megabytes.
        Self(status, ProblemBody { error: format!("{:.10000}", message.to_string()), code: None, quota: None })
    }

    fn with_code(self, code: Code) -> Self {
        Self(self.0, ProblemBody { code: Some(code), ..self.1 })
    }

    pub fn unknown_token() -> Self {
        let message = "send a valid token as `Authorization: Bearer TOKEN`";
        Self::new(StatusCode::UNAUTHORIZED, message).with_code(Code::TokenUnknown)
    }

    pub fn revoked_token() -> Self {
        let message = "this token was revoked; ask the server's operator for a new one. Your runs go on meanwhile";
        Self::new(StatusCode::UNAUTHORIZED, message).with_code(Code::TokenRevoked)
    }

    pub fn bad(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The same whether the run is another tenant's or nobody's.
    pub fn no_run() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such run")
    }

    pub fn over_quota(quota: Quota, message: impl ToString) -> Self {
        let mut problem = Self::new(StatusCode::TOO_MANY_REQUESTS, message).with_code(Code::Quota);
        problem.1.quota = Some(quota);
        problem
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server could not do that; its log has the cause")
    }
}

impl From<Quota> for Problem {
    fn from(quota: Quota) -> Self {
        Self::over_quota(quota, quota.message())
    }
}

impl From<NoRoom> for Problem {
    fn from(error: NoRoom) -> Self {
        Self::over_quota(Quota::Memory, error)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(error) => error.into(),
            Error::NoRoom(_) | Error::Sandbox(sandbox::Error::Outgrown(_)) => NoRoom.into(),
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
            NoRoom(error) => error.into(),
            Live(id) => Self::new(StatusCode::CONFLICT, format!("run {id} is running; stop it first")),
            Damaged(_) | NewerFormat(_) | TooLarge => Self::new(StatusCode::CONFLICT, error),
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
        let mut response = (self.0, axum::Json(self.1)).into_response();
        let advice = match self.0 {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
        response
    }
}
