//! Lists a run's nodes, each with the name that people see and its state.
//!
//! A node has the state of its call. The script, `run.js`, decides what becomes of one that needs no call, and logs
//! that.

use std::collections::HashMap;

use serde::Serialize;
use wfx_core::{Seq, State};

use super::model::{Graph, Node, Place, Step};
use crate::{CallRow, CallState};

/// How `run.js` says what became of a node: `node ID`, one of these, and perhaps a colon and the reason.
const REPORTED: [(&str, CallState); 4] = [
    ("is done", CallState::Done),
    ("is skipped", CallState::Skipped),
    ("is blocked", CallState::Blocked),
    ("failed", CallState::Failed),
];

#[derive(Clone, Debug, Serialize)]
pub struct NodeRow {
    #[serde(flatten)]
    pub place: Place,
    /// Its title, with what tells it from the other parts of its group or loop. Without a title, its id.
    pub name: String,
    pub state: CallState,
    /// Why a node with no call is in that state.
    pub why: Option<String>,
    /// Its call, once its dependencies have let it be issued.
    pub seq: Option<Seq>,
}

impl Graph {
    /// `calls` are those of `run`.
    pub(crate) fn rows(&self, run: &State, calls: &[CallRow]) -> Vec<NodeRow> {
        let calls: HashMap<_, _> = calls.iter().filter_map(|call| Some((call.label.as_ref()?, call))).collect();
        let row = |node: &Node| {
            let call = calls.get(&node.place.id);
            let (state, why) = call.map_or_else(|| state_without_call(run, node), |call| (call.state, None));
            NodeRow { place: node.place.clone(), name: self.name_of(node), state, why, seq: call.map(|call| call.seq) }
        };
        self.nodes.iter().map(row).collect()
    }

    /// Gives a call the name of its node.
    pub(crate) fn rename(&self, call: &mut CallRow) {
        if let Some(node) = self.nodes.iter().find(|node| Some(&node.place.id) == call.label.as_ref()) {
            call.title = self.name_of(node);
        }
    }

    fn name_of(&self, node: &Node) -> String {
        let Place { id, title: Some(title), .. } = &node.place else { return node.place.id.clone() };
        let is_a_twin = |other: &Node| other.place.id != *id && other.place.title == node.place.title;
        match (&node.step, self.part_of(id)) {
            (Step::Collect(_), _) => format!("{title} · all members"),
            (Step::Verdict, _) => format!("{title} · verdict"),
            (_, Some(part)) => format!("{title} · {part}"),
            _ if self.nodes.iter().any(is_a_twin) => format!("{title} · {id}"),
            _ => title.clone(),
        }
    }

    /// The member's name, or the step and the round, if `id` is one that `expand.rs` made.
    fn part_of(&self, id: &str) -> Option<String> {
        self.nodes.iter().find_map(|whole| {
            let rest = id.strip_prefix(&whole.place.id)?.strip_prefix('/')?;
            match whole.step {
                Step::Collect(_) => rest.strip_prefix("agent/").map(Into::into),
                Step::Verdict => Some(rest.replace('/', " ")),
                _ => None,
            }
        })
    }
}

fn state_without_call(run: &State, node: &Node) -> (CallState, Option<String>) {
    // The script of a run that an earlier release began logs nothing, and its error is all that it says.
    let error = run.ended.as_ref().and_then(|ended| ended.error.as_ref()).map_or("", |error| &error.message);
    let subject = format!("node {} ", node.place.id);
    for line in run.node_log.iter().map(String::as_str).chain(error.lines()) {
        let Some(report) = line.strip_prefix(&subject) else { continue };
        let (words, why) = report.split_once(": ").map_or((report, None), |(words, why)| (words, Some(why.into())));
        if let Some((_, state)) = REPORTED.iter().find(|(known, _)| *known == words) {
            return (*state, why);
        }
    }
    let state = match (&run.ended, &node.step) {
        (None, _) => CallState::Queued,
        _ if !error.is_empty() && !error.starts_with("node ") => CallState::Cancelled,
        (_, Step::Call | Step::Round(_)) => CallState::Skipped,
        (_, Step::Collect(_) | Step::Verdict) => CallState::Done,
    };
    (state, None)
}
