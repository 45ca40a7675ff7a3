//! What requests may say, and how their bodies, paths and queries are read. No field names a back end or a grant.

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wfx_core::{Dialect, Hash, Json, RunId, is_default, present};
use wfx_engine::{Choices, Source};

use crate::access::Caller;
use crate::http::PATIENCE;
use crate::problem::Problem;

const DEEPEST: usize = 128;

/// Exactly one of `script`, `name` and `path` says what to run.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StartRequest {
    /// The text of a script or a JSON workflow.
    #[schema(example = "return await agent(`Say hello to ${args.who}`)")]
    pub script: Option<String>,
    /// What errors call the script.
    pub file: Option<String>,
    /// A saved workflow.
    pub name: Option<String>,
    /// A file of the workspace. Only `wfx ui` takes it.
    pub path: Option<String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "present")]
    #[schema(value_type = Value, example = json!({ "who": "world" }))]
    pub args: Option<Json>,
    #[schema(value_type = Option<String>, pattern = "^(claude|peri)$")]
    pub dialect: Option<Dialect>,
    /// One of the caller's models.
    pub model: Option<String>,
    #[schema(minimum = 1)]
    pub concurrency: Option<u32>,
    pub max_calls: Option<u32>,
    /// Output tokens.
    pub budget: Option<u64>,
}

/// What is left out stays as it was in the run.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeRequest {
    /// The edited script or JSON workflow.
    pub script: Option<String>,
    pub file: Option<String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "present")]
    #[schema(value_type = Value)]
    pub args: Option<Json>,
    pub model: Option<String>,
    #[schema(minimum = 1)]
    pub concurrency: Option<u32>,
    pub max_calls: Option<u32>,
    pub budget: Option<u64>,
    /// Calls to run again, by label or number.
    pub redo: Vec<String>,
    pub keep_failures: bool,
    pub retry_interrupted: bool,
}

/// Exactly one of `value`, `retry` and `fail`.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerRequest {
    /// A label, or a number.
    #[schema(value_type = Value)]
    pub call: Option<Json>,
    /// A string is the answer's text, which must be JSON if the call has a schema. Any other value is that JSON.
    #[schema(value_type = Value)]
    pub value: Option<Json>,
    #[serde(default)]
    pub retry: bool,
    #[serde(default)]
    pub fail: bool,
}

impl Caller {
    /// The operator's choices, with the request's where those are within bounds.
    pub fn choose(&self, wished: Choices) -> Result<Choices, Problem> {
        let Choices { args, dialect, model, concurrency, max_calls, budget, .. } = wished;
        if let Some(tenant) = &self.tenant {
            let refuse = |message: String| Err(Problem::new(StatusCode::FORBIDDEN, message));
            let models = self.models();
            if model.as_ref().is_some_and(|model| !models.contains(model)) {
                return refuse(format!("that is not one of your models, which are: [{}]", models.join(", ")));
            }
            if max_calls.is_some_and(|calls| calls > tenant.config.calls_per_run) {
                return refuse(format!("your runs may have at most {} calls", tenant.config.calls_per_run));
            }
        }
        let own = self.choices.clone();
        Ok(Choices {
            args,
            dialect,
            model,
            concurrency: concurrency.or(own.concurrency),
            max_calls: max_calls.or(own.max_calls),
            budget: budget.or(own.budget),
            ..own
        })
    }

    pub fn models(&self) -> Vec<String> {
        let listed =
            self.tenant.as_ref().map(|tenant| tenant.config.models.clone()).filter(|models| !models.is_empty());
        listed.unwrap_or_else(|| self.choices.model.iter().cloned().collect())
    }

    /// A body of text, read only once the caller is known.
    pub async fn read(&self, body: Body) -> Result<String, Problem> {
        let limits = &self.engine.settings.limits;
        // A script can double in size as a JSON string.
        let limit = usize::try_from(limits.source.saturating_mul(2).saturating_add(limits.text)).unwrap_or(usize::MAX);
        let too_large = || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a request has at most {limit} bytes"));
        if hyper::body::Body::size_hint(&body).lower() > limit as u64 {
            return Err(too_large());
        }
        let bytes = tokio::time::timeout(PATIENCE, axum::body::to_bytes(body, limit)).await;
        let bytes = bytes.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?;
        String::from_utf8(bytes.map_err(|_| too_large())?.into()).map_err(|_| Problem::bad("the body is not UTF-8"))
    }

    /// A JSON body and its hash. An empty one is `{}`.
    pub async fn read_json<T: DeserializeOwned>(&self, body: Body) -> Result<(T, Hash), Problem> {
        let body = self.read(body).await?;
        let text = Some(body.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
        if !text.starts_with('{') || depth(text) > DEEPEST {
            return Err(Problem::bad(format!("the body must be a JSON object, nested at most {DEEPEST} deep")));
        }
        Ok((serde_json::from_str(text).map_err(Problem::bad)?, Hash::of(text)))
    }
}

/// The workflow whose text a request holds.
pub(crate) fn inline(script: String, file: Option<String>) -> Result<Source, Problem> {
    let file = file.unwrap_or_else(|| "script.js".into());
    if file.is_empty() || file.len() > 255 || file.contains(|c: char| c == '/' || c.is_control()) {
        return Err(Problem::bad("`file` is a file's name, with no folder"));
    }
    Ok(Source::new(&file, script)?)
}

/// How deep JSON text nests.
fn depth(text: &str) -> usize {
    let (mut depth, mut deepest, mut quoted) = (0_usize, 0, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' if quoted => _ = bytes.next(),
            b'[' | b'{' if !quoted => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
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
