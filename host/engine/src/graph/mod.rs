//! JSON workflows. A file is checked and ordered here, and then runs as the `args` of one built-in script, so that
//! journal, resume and audit need no second path.

mod expand;
mod file;
mod order;
mod text;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use wfx_core::{Call, Diagnostic, Header, Json, Message, Script, Seq, State, is_default};

use crate::{CallRow, CallState};

pub use file::json_schema;

const SCRIPT: &str = include_str!("run.js");
const MOST_AT_ONCE: u32 = 8;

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

#[derive(Clone, Debug, Serialize)]
pub struct NodeRow {
    #[serde(flatten)]
    pub place: Place,
    pub state: CallState,
    /// Its call, once its dependencies have let it be issued.
    pub seq: Option<Seq>,
}

/// No script can begin with `{"`.
pub(crate) fn is_graph(file: &str, text: &str) -> bool {
    let opening = text.trim_start_matches('\u{feff}').trim_start().strip_prefix('{');
    file.to_lowercase().ends_with(".json") || opening.is_some_and(|rest| rest.trim_start().starts_with('"'))
}

pub(crate) fn concurrency(chosen: Option<u32>) -> Result<u32, String> {
    match chosen.unwrap_or(1) {
        chosen @ 1..=MOST_AT_ONCE => Ok(chosen),
        _ => Err(format!("a JSON workflow's concurrency is 1 to {MOST_AT_ONCE}")),
    }
}

impl Graph {
    pub fn parse(file: &str, text: &str) -> Result<Self, Vec<Diagnostic>> {
        let text = text::Text { file, text: text.trim_start_matches('\u{feff}') };
        order::graph(text.parse().map_err(|error| vec![error])?, &text)
    }

    /// The workflow that a run is of, if it is of one.
    pub fn of(header: &Header) -> Option<Self> {
        header.args.as_ref().filter(|_| header.file.ends_with(".json"))?.decode().ok()
    }

    pub(crate) fn script(&self, file: String) -> Script {
        let description = Json::of(self.title.as_deref().unwrap_or(&self.id));
        let meta = format!("export const meta = {{ name: {}, description: {description} }}", Json::of(&self.id));
        Script { file, source: format!("{meta}\n\n{SCRIPT}") }
    }

    /// `calls` are those of `run`.
    pub(crate) fn rows(&self, run: &State, calls: &[CallRow]) -> Vec<NodeRow> {
        use CallState::*;
        let calls: HashMap<_, _> = calls.iter().filter_map(|call| Some((call.label.as_ref()?, call))).collect();
        let (mut rows, mut states) = (Vec::<NodeRow>::new(), HashMap::new());
        for Node { place, step, condition, behind, .. } in &self.nodes {
            let state_of = |id: &String| states.get(id).copied().unwrap_or(Queued);
            let needed = || place.deps.iter().chain(&place.after).map(state_of);
            let is_over = |state| matches!(state, Done | Reused | Skipped | Failed | Rejected | Blocked);
            let call = calls.get(&place.id);
            // The script makes a node's call as soon as it can, so a node that is due and has none needs none.
            let state = match (call, step) {
                (Some(call), _) if run.call(call.seq).answer() == Some(&Json::null()) => Failed,
                (Some(call), _) => call.state,
                _ if needed().any(|state| matches!(state, Failed | Rejected | Blocked)) => Blocked,
                _ if !needed().chain(behind.iter().map(state_of)).all(is_over) => Queued,
                (_, Step::Call) if condition.is_none() => Queued,
                (_, Step::Call | Step::Round(_)) => Skipped,
                (_, Step::Verdict) => {
                    let last_review = place.deps.first().and_then(|id| calls.get(id));
                    if last_review.is_none_or(|review| approves(run.call(review.seq))) { Done } else { Failed }
                }
                (_, Step::Collect(_)) => Done,
            };
            states.insert(&place.id, state);
            rows.push(NodeRow { place: place.clone(), state, seq: call.map(|call| call.seq) });
        }
        rows
    }

    /// Refuses an edit to a stage that is already part of its agent's history in `old`.
    pub(crate) fn check_history(&self, old: &State) -> Result<(), String> {
        let has_run = |call: &&Call| {
            let spoke = call.messages().any(|message| !matches!(**message, Message::User { .. }));
            call.answer().is_some() || (spoke && call.failure().is_none())
        };
        let ran: Vec<_> = old.calls.iter().filter(has_run).filter_map(|call| call.issued.label.as_ref()).collect();
        for was in Self::of(&old.header).filter(|graph| graph.id == self.id).iter().flat_map(|graph| &graph.nodes) {
            let now = self.nodes.iter().find(|node| node.place.id == was.place.id);
            if let (Some(agent), Some(what)) = (&was.place.agent, now.and_then(|now| now.changed_since(was)))
                && ran.contains(&&was.place.id)
            {
                return Err(format!(
                    "history mismatch: stage {:?} of agent {agent:?} has already run in run {}, and its {what} changed\n\
                     Give the workflow a new `id`, or start over with `wfx exec --fresh`",
                    was.place.id,
                    old.id(),
                ));
            }
        }
        Ok(())
    }
}

fn approves(review: &Call) -> bool {
    let answer = review.answer().and_then(|answer| answer.decode::<serde_json::Value>().ok());
    answer.is_some_and(|answer| answer["verdict"] == "approved")
}

impl Node {
    fn changed_since(&self, was: &Self) -> Option<&'static str> {
        let changes = [
            ("prompt", self.prompt != was.prompt),
            ("role", self.options.role != was.options.role),
            ("tools", self.options.allowed_tools != was.options.allowed_tools),
            ("dependencies", self.place.deps != was.place.deps),
            ("agent", self.place.agent != was.place.agent),
            ("place among the agent's stages", self.place.after != was.place.after),
        ];
        changes.into_iter().find_map(|(what, changed)| changed.then_some(what))
    }
}
