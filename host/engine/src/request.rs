//! The one request to start or resume a run, whichever front end it comes through. It is also the HTTP API's body.
//!
//! Anyone who can submit a run can set any field, so none names a back end or a grant. Those are in the policy.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wfx_core::{Dialect, Dollars, Json, RunId, is_default, present};

/// One of `script`, `name` and `path` says what to run. In a resume, what is left out stays as it was in the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// The run to go on from. Over HTTP, the route says this.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(ignore, value_type = Option<String>)]
    pub resume: Option<RunId>,
    /// The text of a script or a JSON workflow.
    #[schema(example = "return await agent(`Say hello to ${args.who}`)")]
    pub script: Option<String>,
    /// What errors call the script.
    pub file: Option<String>,
    /// The text of each file that the script imports, by its path from the script's folder, such as `lib/a.js`.
    #[serde(skip_serializing_if = "is_default")]
    pub imports: BTreeMap<String, String>,
    /// A saved workflow.
    pub name: Option<String>,
    /// A file of the workspace, which a tenant cannot name. The operator can give it with `script`, to say where that
    /// was read from.
    #[schema(value_type = Option<String>)]
    pub path: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "present")]
    #[schema(value_type = Value, example = json!({ "who": "world" }))]
    pub args: Option<Json>,
    /// The fields of `args` that were given as text, and take the type that the script declares for them.
    #[serde(skip_serializing_if = "is_default")]
    pub text_args: Vec<String>,
    /// Those of `text_args` that came from a file, in which a list has one item a line.
    #[serde(skip_serializing_if = "is_default")]
    pub file_args: Vec<String>,
    /// For a resume: keep those of the run's args that `args` does not name.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_other_args: bool,
    #[schema(value_type = Option<String>, pattern = "^(claude|peri)$")]
    pub dialect: Option<Dialect>,
    /// One of the caller's models.
    pub model: Option<String>,
    #[schema(minimum = 1)]
    pub concurrency: Option<u32>,
    pub max_calls: Option<u32>,
    /// Output tokens.
    pub budget: Option<u64>,
    /// Dollars, with what the run reuses.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<f64>, exclusive_minimum = 0)]
    pub max_cost: Option<Dollars>,
    /// One of the caller's models, which answers while the run's is out of quota or down.
    #[serde(skip_serializing_if = "is_default")]
    pub fallback_model: Option<String>,
    /// Sleep until the provider's quota is back, where the run would be suspended. A resume does not inherit this.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_quota: bool,
    /// For a start: reuse nothing from earlier runs.
    pub fresh: bool,
    /// For a start: reuse each pure call of the workflow's earlier runs whose reads are unchanged.
    #[serde(skip_serializing_if = "is_default")]
    pub incremental: bool,
    /// If the workspace has changed: run again all that is not known to hold.
    #[serde(skip_serializing_if = "is_default")]
    pub refresh: bool,
    /// If the workspace has changed: go on with the old answers.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_stale: bool,
    /// Whether a server goes on with the run by itself, in which case the workspace is not checked.
    #[serde(skip)]
    pub is_takeover: bool,
    /// For a resume: read the workflow and its children again, from the files that they came from.
    #[serde(skip_serializing_if = "is_default")]
    pub reread: bool,
    /// For a resume: calls to run again, by label or number.
    pub redo: Vec<String>,
    /// For a resume: reuse failed calls as `null`.
    pub keep_failures: bool,
    /// For a resume: run calls in doubt again.
    pub retry_interrupted: bool,
    /// For a resume: first take back the changes of the calls that are not reused. It needs the `write` grant.
    #[serde(skip_serializing_if = "is_default")]
    pub undo: bool,
}

impl Request {
    pub fn resuming(id: RunId) -> Self {
        Self { resume: Some(id), ..Self::default() }
    }

    pub fn with_script(self, file: &str, script: String) -> Self {
        Self { script: Some(script), file: Some(file.into()), ..self }
    }

    pub fn names_workflow(&self) -> bool {
        self.script.is_some() || self.name.is_some() || self.path.is_some()
    }

    /// Whether it may change what a run does, and so may stop a live one.
    pub fn revises(&self) -> bool {
        self.names_workflow() || self.reread || self.args.is_some() || self.model.is_some()
    }
}
