//! Compares two runs: their calls, answers, cost and result.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use serde::Serialize;
use wfx_core::{Call, Json, Seq, State, Summary, Verdict};

#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    pub a: Summary,
    pub b: Summary,
    pub same_script: bool,
    pub same_args: bool,
    /// Whether they returned the same value, or failed with the same error.
    pub same_result: bool,
    /// How many calls have the same key and the same outcome in both.
    pub same_calls: usize,
    pub changes: Vec<CallChange>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallChange {
    pub change: Change,
    pub title: String,
    pub a: Option<Side>,
    pub b: Option<Side>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Answer,
    /// The same label, with another prompt or other options.
    Request,
    Added,
    Removed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Side {
    pub seq: Seq,
    pub prompt: String,
    pub options: Option<Json>,
    pub result: Option<Verdict>,
    pub output_tokens: u64,
}

impl Diff {
    pub fn of((a, a_summary): (&State, Summary), (b, b_summary): (&State, Summary)) -> Self {
        let (mut only_a, mut only_b) = (a.calls.iter().collect(), b.calls.iter().collect());
        let by_key = pair(&mut only_a, &mut only_b, |call| Some(call.issued.key));
        let by_label = pair(&mut only_a, &mut only_b, |call| call.issued.label.clone());
        let (same, answered): (Vec<_>, Vec<_>) = by_key.into_iter().partition(|(a, b)| a.verdict() == b.verdict());

        let paired = |change| move |(a, b)| CallChange::new(change, Some(a), Some(b));
        let changes = (by_label.into_iter().map(paired(Change::Request)))
            .chain(answered.into_iter().map(paired(Change::Answer)))
            .chain(only_a.into_iter().map(|a| CallChange::new(Change::Removed, Some(a), None)))
            .chain(only_b.into_iter().map(|b| CallChange::new(Change::Added, None, Some(b))));
        Self {
            same_script: a.header.script == b.header.script && a.header.imports == b.header.imports,
            same_args: a.header.args == b.header.args,
            same_result: a_summary.result == b_summary.result && error(a) == error(b),
            same_calls: same.len(),
            changes: changes.collect(),
            a: a_summary,
            b: b_summary,
        }
    }
}

fn error(run: &State) -> Option<&str> {
    Some(&run.ended.as_ref()?.error.as_ref()?.message)
}

impl CallChange {
    fn new(change: Change, a: Option<&Call>, b: Option<&Call>) -> Self {
        let side = |call: &Call| Side {
            seq: call.seq(),
            prompt: call.issued.prompt.clone(),
            options: call.issued.options.clone(),
            result: call.verdict().cloned(),
            output_tokens: call.usage().output_tokens,
        };
        Self { change, title: b.or(a).map(Call::title).unwrap_or_default().into(), a: a.map(side), b: b.map(side) }
    }
}

/// Takes out the calls that match by `name`, in order of issue.
fn pair<'a, K: Hash + Eq>(
    a: &mut Vec<&'a Call>,
    b: &mut Vec<&'a Call>,
    name: impl Fn(&Call) -> Option<K>,
) -> Vec<(&'a Call, &'a Call)> {
    let mut unpaired = HashMap::<_, VecDeque<_>>::new();
    a.drain(..).for_each(|call| unpaired.entry(name(call)).or_default().push_back(call));
    let mut pairs = Vec::new();
    b.retain(|&call| {
        let partner = name(call).and_then(|name| unpaired.get_mut(&Some(name))?.pop_front());
        pairs.extend(partner.map(|partner| (partner, call)));
        partner.is_none()
    });
    a.extend(unpaired.into_values().flatten());
    a.sort_by_key(|call| call.seq());
    pairs
}
