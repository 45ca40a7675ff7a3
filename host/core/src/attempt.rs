//! What the core asks of a back end, and what comes back.

use std::num::NonZeroU64;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{
    CallId, Change, CommitId, Dialect, Footprint, Hash, Issued, Json, Message, Missing, Options, Usage, is_default,
};

/// What the back end makes of a call before it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// A digest of what shapes the answer besides the key and the session's history: the agent definition, the
    /// route, and whether the answer is simulated. Never the back end, the default model or the grants.
    pub context: Hash,
    /// Whether an attempt could change anything outside the run.
    pub writes: bool,
    /// What the call asks for by name and the operator has not granted.
    pub missing: Missing,
    /// Whether a person answers, with `wfx answer`.
    pub human: bool,
}

/// One try at a call.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The call where this work began. It stays the same across attempts, resumes and forks, so it serves as the
    /// idempotency key and names the worktree.
    pub id: CallId,
    pub call: Arc<Issued>,
    pub options: Arc<Options>,
    /// From 1.
    pub number: u32,
    pub mode: Mode,
    /// The messages of each earlier call with the same `session` that has an answer, in order.
    pub earlier: Vec<Vec<Arc<Message>>>,
    /// The messages of this call's earlier attempts. Empty in `Mode::Start`.
    pub own: Vec<Arc<Message>>,
    /// The tree as the call before this one left it, in the same named worktree or else in the same session.
    pub worktree: Option<Worktree>,
    /// The most bytes that an answer may have.
    pub max_answer: u64,
    pub dialect: Dialect,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Begin with the prompt.
    Start,
    /// The last answer did not fit the schema.
    Repair { answer: String, errors: String },
    /// The last attempt broke off. Go on in its session, checking the state of things first.
    Continue,
}

/// How an attempt went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttemptResult {
    /// The answer, which is a JSON string or a value that fits the schema.
    pub answer: Result<Json, Fault>,
    pub cost: Cost,
}

/// What an attempt used and left behind, however it went.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    /// All of the attempt's usage, that of its messages included.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The part of `usage` that went to other models, before `model` took over.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_models: Vec<ModelUsage>,
    /// Whether it used a tool that can change files.
    #[serde(skip_serializing_if = "is_default")]
    pub wrote: bool,
    /// The worktree, if it holds changes or a later call can enter it.
    #[serde(skip_serializing_if = "is_default")]
    pub worktree: Option<Box<Worktree>>,
    /// What it did to files.
    #[serde(skip_serializing_if = "is_default")]
    pub change: Option<Box<Change>>,
    /// What it read, and whether it had effects besides `change`.
    #[serde(skip_serializing_if = "is_default")]
    pub footprint: Option<Box<Footprint>>,
    /// Whether it ended while its worktree was being checked out. Nothing was asked or run, so nothing is in doubt.
    #[serde(skip_serializing_if = "is_default")]
    pub not_begun: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelUsage {
    pub model: String,
    pub usage: Usage,
}

impl Cost {
    /// The part of `usage` that went to `model`.
    pub(crate) fn usage_of_latest_model(&self) -> Usage {
        self.earlier_models.iter().fold(self.usage, |rest, earlier| rest.beyond(earlier.usage))
    }

    /// Makes all further usage count towards `model`.
    pub(crate) fn move_to(&mut self, model: &str) {
        if self.model.as_deref() == Some(model) {
            return;
        }
        let usage = self.usage_of_latest_model();
        if let Some(earlier) = self.model.replace(model.to_owned())
            && usage != Usage::default()
        {
            match self.earlier_models.iter_mut().find(|known| known.model == earlier) {
                Some(known) => known.usage += usage,
                None => self.earlier_models.push(ModelUsage { model: earlier, usage }),
            }
        }
    }
}

/// A git worktree, as an attempt left it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worktree {
    pub path: String,
    pub branch: String,
    /// The commit that the tree's work is measured from. `tool('Merge')` moves it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<CommitId>,
    /// The tip of the branch. It is missing if the tree's files could not be committed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<CommitId>,
}

impl Worktree {
    /// Of these records, which are in the order of their calls, the last of each tree whose work is not merged.
    pub fn unmerged<'a>(records: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let latest: IndexMap<_, _> = records.into_iter().map(|tree| (&tree.path, tree)).collect();
        latest.into_values().filter(|tree| tree.commit.is_none() || tree.commit != tree.base).cloned().collect()
    }
}

/// Why an attempt has no answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// The answer as given, when it did not fit the schema.
    #[serde(default, skip_serializing_if = "is_default")]
    pub raw: Option<String>,
    /// When the provider said that it will answer again, in milliseconds since 1970, for [`FaultKind::Unavailable`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub resumes_at: Option<NonZeroU64>,
    /// Whether waiting can mend a [`FaultKind::Unavailable`]: it can for a quota or an outage, and not for a bad key.
    #[serde(skip)]
    pub may_pass: bool,
    /// What `tool()` rejects with, when the tool itself said why it failed.
    #[serde(skip)]
    pub tool_error: Option<Box<ToolError>>,
    /// What would let the call go on, for [`FaultKind::NeedsGrant`].
    #[serde(skip)]
    pub missing: Missing,
}

/// Why a call of `tool()` has no result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolError {
    pub code: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Option<Json>,
}

impl ToolError {
    pub const NOT_FOUND: &str = "tool_not_found";
    pub const INVALID_ARGUMENTS: &str = "invalid_arguments";
    pub const UNAVAILABLE: &str = "tool_unavailable";
    pub const DENIED: &str = "policy_denied";
    pub const FAILED: &str = "tool_error";
    pub const PROTOCOL: &str = "protocol_error";

    pub fn new(code: &str, message: impl ToString) -> Self {
        Self { code: code.to_owned(), message: message.to_string(), details: None }
    }
}

impl From<ToolError> for Fault {
    fn from(error: ToolError) -> Self {
        let fault = Self::new(FaultKind::Fatal, &error.message);
        Self { tool_error: Some(error.into()), ..fault }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// The answer does not fit the schema. The message lists the error paths.
    Invalid,
    /// It failed, and may work another time.
    Failed,
    /// It failed, and would fail again.
    Fatal,
    TimedOut,
    /// It was told to stop, or its process died.
    Interrupted,
    /// No quota, a bad credential or an unknown model: dispatch stops and the run is suspended.
    Unavailable,
    /// The agent needs more than was granted. The message names the flag.
    NeedsGrant,
    /// The run's cap on cost was spent before a request. The call goes on from its last turn under a higher cap.
    OverCost,
    /// The same for the run's budget of output tokens.
    OverBudget,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            raw: None,
            resumes_at: None,
            may_pass: false,
            tool_error: None,
            missing: Missing::default(),
        }
    }
}
