//! A JSON workflow as it is written. The doc comments here are the descriptions in its JSON Schema.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::model::Step;
use super::text::Placed;

/// A graph of agent calls, for work whose shape is known in advance.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with \"id\" and \"nodes\"")]
#[schemars(title = "wfx JSON workflow")]
pub(super) struct File {
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// A new run reuses the results of the latest run with this id.
    pub id: Placed<String>,
    pub title: Option<String>,
    pub description: Option<String>,
    /// How many nodes run at once; 1 by default.
    #[schemars(extend("minimum" = 1, "maximum" = 8))]
    pub concurrency: Option<Placed<u32>>,
    /// Files in the workspace. No result is reused once one of them changes.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub input_files: Vec<Placed<String>>,
    /// Agents that several nodes share, by id.
    pub agents: Option<BTreeMap<String, Agent>>,
    #[serde(default)]
    pub roles: BTreeMap<String, Role>,
    #[schemars(length(min = 1, max = 100))]
    pub nodes: Vec<FileNode>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct Agent {
    pub title: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct Role {
    pub title: Option<String>,
    /// The system prompt of each stage that has this role.
    pub prompt: Option<String>,
    /// `[]` forbids every tool. Left out, it means the granted ones.
    pub tools: Option<Vec<String>>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with \"id\" and \"prompt\"")]
#[schemars(rename = "Node")]
pub(super) struct FileNode {
    /// Unique in the workflow.
    pub id: Placed<String>,
    /// Required, unless the node has `agents` or `reviewLoop`.
    pub prompt: Option<String>,
    pub title: Option<String>,
    /// The nodes whose results follow the prompt.
    #[serde(default)]
    pub deps: Vec<Placed<String>>,
    pub provider: Option<Placed<String>>,
    pub model: Option<String>,
    /// A JSON Schema for the node's result.
    pub schema: Option<Placed<Value>>,
    /// Whether an interrupted attempt may be repeated without review.
    pub retry_safe: Option<bool>,
    /// Nodes with the same agent are stages of one session.
    pub agent_id: Option<Placed<String>>,
    pub role: Option<Placed<String>>,
    /// Overrides the role's.
    pub tools: Option<Vec<String>>,
    /// Display only.
    pub agent_title: Option<String>,
    /// The limit for one attempt.
    pub timeout_ms: Option<u64>,
    /// How often a failed attempt is retried; 1 by default.
    pub max_retries: Option<u32>,
    /// Nodes that name the same resource never run at once. `*` stands for all of them.
    pub write_resources: Option<BTreeSet<String>>,
    pub condition: Option<FileCondition>,
    /// Makes the node a group, whose result maps these members' ids to their results.
    pub agents: Option<Vec<Part>>,
    /// How many of a group's members run at once.
    #[schemars(extend("minimum" = 1, "maximum" = 8))]
    pub agent_concurrency: Option<Placed<u32>>,
    pub review_loop: Option<ReviewLoop>,
    #[serde(skip)]
    pub step: Step,
    /// The member of its group whose place it takes.
    #[serde(skip)]
    pub follows: Option<String>,
}

/// Skips the node, with the result `null`, unless one of its `deps` has this result.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with \"dependency\" and \"equals\"")]
#[schemars(rename = "Condition")]
pub(super) struct FileCondition {
    pub dependency: Placed<String>,
    pub equals: Value,
}

/// Reviews and fixes in turn until a review approves. The node fails if none does.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with \"review\" and \"fix\"")]
pub(super) struct ReviewLoop {
    /// The most reviews; 3 by default.
    #[schemars(extend("minimum" = 1, "maximum" = 50))]
    pub max_rounds: Option<Placed<u32>>,
    pub review: Part,
    pub fix: Part,
}

/// A member of a group, or a side of a review loop. Its fields mean what a node's do, and default to its node's.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with \"agentId\" and \"prompt\"")]
pub(super) struct Part {
    /// Required of a member, and unique in its group.
    pub id: Option<Placed<String>>,
    pub agent_id: Placed<String>,
    pub prompt: String,
    pub title: Option<String>,
    pub provider: Option<Placed<String>>,
    pub model: Option<String>,
    pub schema: Option<Placed<Value>>,
    pub retry_safe: Option<bool>,
    pub role: Option<Placed<String>>,
    pub tools: Option<Vec<String>>,
    pub agent_title: Option<String>,
    pub timeout_ms: Option<u64>,
    pub max_retries: Option<u32>,
    pub write_resources: Option<BTreeSet<String>>,
    pub condition: Option<FileCondition>,
}

/// The JSON Schema of the format, for editors.
pub fn json_schema() -> Value {
    schemars::schema_for!(File).into()
}
