//! Why a run waits, and what would let it go on. Front ends turn that into advice in their own words.

use serde::{Deserialize, Serialize};

use crate::{Dollars, Grants, Seq, is_default};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paused {
    pub reason: Reason,
    /// What happened. In format 1 it also says how to go on.
    pub message: String,
    /// This is `None` only in format 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Option<Needs>,
}

/// Why a run or a call waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Stopped,
    Budget,
    /// The cap on cost is spent.
    Cost,
    /// The calls that are about to start are likely to cost more than the user wants to spend unasked.
    CostlyFanOut,
    CallCap,
    Quota,
    NeedsGrant,
    NeedsReview,
    NeedsAnswer,
    /// A resume asks what to do about answers that may be stale. No journal records this.
    WorkspaceChanged,
}

/// What would let a paused run go on. It is empty if resuming is enough.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// The grants that the run has, together with those that it lacks.
    #[serde(skip_serializing_if = "is_default")]
    pub grants: Grants,
    /// Files that define the MCP servers among those grants.
    #[serde(skip_serializing_if = "is_default")]
    pub mcp_configs: Vec<String>,
    /// A budget that leaves room, in output tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub budget: Option<u64>,
    /// A cap on cost that leaves room.
    #[serde(skip_serializing_if = "is_default")]
    pub max_cost: Option<Dollars>,
    /// A cap on calls that leaves room.
    #[serde(skip_serializing_if = "is_default")]
    pub max_calls: Option<u32>,
    /// The calls that wait for a person's answer or review, or that a resume asks about.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<Seq>,
}

/// Why a running run waits for its provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    pub message: String,
    /// In milliseconds since 1970.
    pub until: u64,
    /// Whether the whole run sleeps until a quota is back. Otherwise some of its requests wait out a rate limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asleep: bool,
    /// The call whose request waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seq: Option<Seq>,
}

impl Reason {
    /// The end of a sentence about a call that waits for a person's answer or review.
    pub(crate) fn what_a_call_waits_for(self) -> &'static str {
        match self {
            Self::NeedsReview => "was cut short and may have changed something",
            _ => "waits for a person",
        }
    }
}

impl Paused {
    pub(crate) fn new(reason: Reason, message: impl Into<String>, needs: Needs) -> Self {
        Self { reason, message: message.into(), needs: Some(needs) }
    }
}
