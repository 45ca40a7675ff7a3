//! Works out each node's state from the calls of its run, since the journal has no record of a node without a call.

use std::collections::HashMap;

use serde::Serialize;
use wfx_core::{Call, Json, Seq, State};

use super::model::{Graph, Node, Place, Step};
use crate::{CallRow, CallState};

#[derive(Clone, Debug, Serialize)]
pub struct NodeRow {
    #[serde(flatten)]
    pub place: Place,
    pub state: CallState,
    /// Its call, once its dependencies have let it be issued.
    pub seq: Option<Seq>,
}

impl Graph {
    /// `calls` are those of `run`.
    pub(crate) fn rows(&self, run: &State, calls: &[CallRow]) -> Vec<NodeRow> {
        use CallState::*;
        let calls: HashMap<_, _> = calls.iter().filter_map(|call| Some((call.label.as_ref()?, call))).collect();
        let mut rows = Vec::new();
        let mut states = HashMap::new();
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
}

fn approves(review: &Call) -> bool {
    let answer = review.answer().and_then(|answer| answer.decode::<serde_json::Value>().ok());
    answer.is_some_and(|answer| answer["verdict"] == "approved")
}
