//! What each tool takes. The comments become the schemas' descriptions. No field names a back end or a grant.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use wfx_core::{Dollars, Json};
use wfx_engine::Request;

/// A workflow, by one of three means.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workflow {
    /// The script's text. Give one of script, scriptPath and name.
    pub script: Option<String>,
    /// A script or JSON workflow in the workspace.
    pub script_path: Option<String>,
    /// A saved workflow, as `list` shows.
    pub name: Option<String>,
}

/// What a client may choose for a run.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestedOptions {
    /// The script's `args`: any JSON value, as a value and not as a string of JSON.
    pub args: Option<Value>,
    /// Calls at once, up to the server's cap.
    #[schemars(range(min = 1))]
    pub max_concurrency: Option<u32>,
    /// Output tokens for the whole run, up to the server's cap.
    pub budget_total: Option<u64>,
    /// Dollars for the whole run, up to the server's cap.
    #[schemars(with = "Option<f64>")]
    pub max_cost: Option<Dollars>,
    /// The model that answers while the run's is out of quota or down.
    pub fallback_model: Option<String>,
    /// At a provider's quota, sleep until it is back and go on.
    pub wait_for_quota: Option<bool>,
    /// The default model; see `models`.
    pub model: Option<String>,
    /// Reuse each call of this workflow's earlier runs that changed nothing, if all that it read is the same.
    pub incremental: Option<bool>,
    /// If the workspace has changed since the old run, run again all that is not known to hold.
    pub refresh: Option<bool>,
    /// If the workspace has changed since the old run, go on with the old answers.
    pub keep_stale: Option<bool>,
    /// When going on from a run, first take back the changes of the calls that are not reused.
    pub undo: Option<bool>,
    /// Wait up to this long for the end. The default is to reply at once.
    pub wait_seconds: Option<f64>,
}

impl Workflow {
    pub fn added_to(self, request: Request) -> anyhow::Result<Request> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        Ok(match (given(self.script), given(self.script_path), given(self.name)) {
            (None, None, None) => request,
            (Some(script), None, None) => request.with_script("workflow.js", script),
            (None, Some(path), None) => Request { path: Some(path.into()), ..request },
            (None, None, Some(name)) => Request { name: Some(name), ..request },
            _ => anyhow::bail!("give only one of script, scriptPath and name"),
        })
    }
}

impl RequestedOptions {
    pub fn to_request(&self) -> Request {
        Request {
            args: self.args.as_ref().map(args_of),
            model: self.model.clone(),
            concurrency: self.max_concurrency,
            budget: self.budget_total,
            max_cost: self.max_cost,
            fallback_model: self.fallback_model.clone(),
            wait_for_quota: self.wait_for_quota == Some(true),
            incremental: self.incremental == Some(true),
            fresh: self.incremental == Some(false),
            refresh: self.refresh == Some(true),
            keep_stale: self.keep_stale == Some(true),
            undo: self.undo == Some(true),
            ..Request::default()
        }
    }
}

/// Some clients send a parameter that has no declared type as a string of JSON.
fn args_of(args: &Value) -> Json {
    let encoded = args.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    encoded.and_then(|text| Json::parse(text).ok()).unwrap_or_else(|| Json::of(args))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    #[serde(flatten)]
    pub workflow: Workflow,
    /// The `args` to simulate it with.
    pub args: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Run {
    #[serde(flatten)]
    pub workflow: Workflow,
    #[serde(flatten)]
    pub options: RequestedOptions,
    /// Reuse the answers of this run that still hold. With no workflow, its own script is used.
    pub resume_from_run_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Resume {
    pub run_id: String,
    /// Calls that have ended and should run again, with what follows them, by label or number.
    pub redo: Option<Vec<CallName>>,
    /// Reuse failed calls as null, and do not try them again.
    pub keep_failures: Option<bool>,
    #[serde(flatten)]
    pub options: RequestedOptions,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Revise {
    pub run_id: String,
    #[serde(flatten)]
    pub workflow: Workflow,
    /// Only say what would be reused. Nothing is stopped or started.
    pub dry_run: Option<bool>,
    #[serde(flatten)]
    pub options: RequestedOptions,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Wait {
    pub run_id: String,
    /// Reply after this long even if the run goes on. The default is 50.
    pub wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Status {
    pub run_id: String,
    /// What to show. The default is the result.
    #[serde(default)]
    pub show: Part,
    /// Show this call's prompt, answer and attempts, by label or number.
    pub call: Option<CallName>,
    /// Where a long text goes on: the last page's `nextOffset`.
    pub offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a call is named by its label or number")]
#[schemars(inline)]
pub enum CallName {
    Label(String),
    Number(u32),
}

impl From<CallName> for String {
    fn from(name: CallName) -> Self {
        match name {
            CallName::Label(label) => label,
            CallName::Number(number) => number.to_string(),
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Part {
    #[default]
    Result,
    Error,
    Calls,
    Script,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stop {
    pub run_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Also list the runs that this connection did not start.
    pub all: Option<bool>,
    /// List the runs older than this one: the last page's `nextBefore`.
    pub before: Option<String>,
}
