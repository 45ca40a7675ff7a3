//! The shapes that routes and the client share. A run's request is the engine's own.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wfx_core::{Json, RunId, Summary};
use wfx_engine::store::Journal;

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

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
pub(crate) struct RunPath {
    #[param(pattern = "^[0-9a-z]{26}$")]
    id: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Page<Run> {
    pub runs: Vec<Run>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<DamagedRun>,
    pub next: Option<RunId>,
}

/// A run that has no summary, because it cannot be read.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct DamagedRun {
    #[schema(value_type = String)]
    pub run_id: RunId,
    pub error: String,
}

#[derive(Serialize)]
pub(crate) struct Listed {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

#[derive(ToSchema)]
#[schema(as = Page)]
#[expect(dead_code, reason = "it only describes `Page`")]
pub(crate) struct PageShape {
    /// Newest first. On a server, each also has the `bytes` that it takes of the storage quota.
    runs: Vec<SummaryShape>,
    damaged: Option<Vec<DamagedRun>>,
    next: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Liveness {
    pub live: bool,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Workflow<'a> {
    file: &'a str,
    script: &'a str,
    #[schema(value_type = Value)]
    args: &'a Option<Json>,
}

impl<'a> Workflow<'a> {
    pub fn of(Journal { source, state, .. }: &'a Journal) -> Self {
        Self { file: &state.header.file, script: source, args: &state.header.args }
    }
}

/// The fields that every summary has. It may have more.
#[derive(ToSchema)]
#[schema(as = Summary)]
#[expect(dead_code, reason = "it only describes `wfx_core::Summary`")]
pub(crate) struct SummaryShape {
    run_id: String,
    name: String,
    /// `running`, `interrupted`, `suspended`, `stopped`, `completed`, `degraded` or `failed`.
    status: String,
    result: serde_json::Value,
    /// For a suspended run: why, and how to go on.
    error: Option<String>,
    /// `total`, `live`, `reused` and `failed`.
    calls: std::collections::HashMap<String, u32>,
    /// `input_tokens` and `output_tokens`, at least.
    usage: std::collections::HashMap<String, u64>,
    /// `spent` and `reused`, in dollars. Each is `null` if it is unknown.
    cost: serde_json::Value,
    simulated: bool,
    /// Milliseconds since 1970.
    started_at: u64,
    updated_at: u64,
}
