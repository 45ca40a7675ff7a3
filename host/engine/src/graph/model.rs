//! A JSON workflow as it is run: checked, expanded and in order.

use serde::{Deserialize, Serialize};
use wfx_core::is_default;

pub(super) const MOST_AT_ONCE: u32 = 8;

/// A valid workflow, with its nodes in stable topological order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Graph {
    pub id: String,
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub concurrency: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub input_files: Vec<String>,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    #[serde(flatten)]
    pub place: Place,
    pub prompt: String,
    pub options: NodeOptions,
    pub step: Step,
    pub condition: Option<Condition>,
    /// Nodes that it must not run beside. Their failure does not block it.
    pub behind: Vec<String>,
}

/// How a node comes by its result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "of", rename_all = "snake_case")]
pub enum Step {
    #[default]
    Call,
    /// By a call, unless this earlier review of its loop approved.
    Round(String),
    /// From its dependencies, under these names.
    Collect(Vec<String>),
    /// From the last review of a loop, which must have approved.
    Verdict,
}

/// A node is skipped unless this dependency has this result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub dependency: String,
    pub equals: serde_json::Value,
}

/// Where a node stands in its graph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub id: String,
    pub title: Option<String>,
    pub deps: Vec<String>,
    /// The stage of the same agent that comes before it.
    pub after: Option<String>,
    pub agent: Option<String>,
    pub agent_title: Option<String>,
    pub role: Option<String>,
}

/// What the script passes to `agent()`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeOptions {
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub allowed_tools: Option<Vec<String>>,
    pub retry_safe: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub retries: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
}
