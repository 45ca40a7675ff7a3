//! JSON workflows. A file is checked and ordered here, and then runs as the `args` of one built-in script, so that
//! journal, resume and audit need no second path.

mod file;
mod order;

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
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    #[serde(flatten)]
    pub place: Place,
    pub prompt: String,
    pub options: NodeOptions,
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
        let text = file::Text { file, text: text.trim_start_matches('\u{feff}') };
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

    pub(crate) fn rows(&self, calls: &[CallRow]) -> Vec<NodeRow> {
        let mut rows = Vec::<NodeRow>::new();
        for Node { place, .. } in &self.nodes {
            let call = calls.iter().find(|call| call.label.as_ref() == Some(&place.id));
            let blocked = rows.iter().any(|row| {
                let awaited = place.deps.iter().chain(&place.after).any(|id| *id == row.place.id);
                awaited && matches!(row.state, CallState::Failed | CallState::Rejected | CallState::Blocked)
            });
            let state = call.map_or(if blocked { CallState::Blocked } else { CallState::Queued }, |call| call.state);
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
