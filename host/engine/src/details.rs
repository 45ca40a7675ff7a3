//! A run laid out for people: what `status` prints and the panel draws.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use wfx_core::{
    AttemptRecord, Call, CallId, Counts, Dollars, Hash, Json, Message, Options, State, Status, Summary, Usage, Worktree,
};

use crate::graph::{Graph, NodeRow};
use crate::{CallRow, CallState};

#[derive(Clone, Debug, Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub summary: Summary,
    pub description: Option<String>,
    /// Back end, model and grants in a sentence.
    pub setup: String,
    pub model: Option<String>,
    pub concurrency: u32,
    pub budget: Option<u64>,
    pub max_cost: Option<Dollars>,
    pub phase: Option<String>,
    /// Declared phases first, then the others as they appeared.
    pub by_phase: Vec<Tally>,
    pub by_label: Vec<Tally>,
    pub by_model: Vec<Tally>,
    pub call_list: Vec<CallRow>,
    /// For a JSON workflow.
    pub nodes: Option<Vec<NodeRow>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    /// `None` gathers the calls that have no phase, label or model.
    pub name: Option<String>,
    pub calls: Counts,
    pub usage: Usage,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallDetails {
    #[serde(flatten)]
    pub row: CallRow,
    pub key: Hash,
    pub prompt: String,
    pub options: Option<Json>,
    pub answer: Option<Json>,
    /// Where it was paid for, if in another run.
    pub origin: Option<CallId>,
    /// Named by the call that began it.
    pub session: Option<String>,
    /// Whether it went on from an earlier stage or attempt.
    pub continued: bool,
    pub latest_message: Option<Arc<Message>>,
    pub worktree: Option<Worktree>,
    pub attempts: Vec<AttemptRecord>,
    /// Whether the attempts' messages were left out, as a large report does.
    #[serde(skip_serializing_if = "wfx_core::is_default")]
    pub transcript_omitted: bool,
}

impl Details {
    pub fn of(state: &State, summary: Summary) -> Self {
        let rows: Vec<_> = state.calls.iter().map(|call| CallRow::of(call, summary.status)).collect();
        let declared = state.meta.phases.iter().map(|phase| phase.title.as_str());
        Self {
            description: state.meta.description.clone(),
            setup: state.setup.description.clone(),
            model: state.setup.model.clone(),
            concurrency: state.setup.concurrency,
            budget: state.header.budget,
            max_cost: state.setup.max_cost,
            phase: state.phase.clone(),
            by_phase: tally(declared, &rows, |row| &row.phase),
            by_label: tally([], &rows, |row| &row.label),
            by_model: tally([], &rows, |row| &row.model),
            nodes: Graph::of(&state.header).map(|graph| graph.rows(state, &rows)),
            call_list: rows,
            summary,
        }
    }
}

impl CallDetails {
    /// `call` is one of the state's, as [`Journal::load_call`](wfx_store::Journal::load_call) gives it.
    pub fn of(state: &State, call: &Call, status: Status) -> Self {
        let session = |call: &Call| Options::of(&call.issued).ok()?.session;
        let earlier = &state.calls[..call.seq().0 as usize];
        let shared = session(call).and_then(|name| {
            earlier.iter().find(|earlier| earlier.answer().is_some() && session(earlier).as_ref() == Some(&name))
        });
        // A back end that saves no messages has no session, whatever the call asked for.
        let first = if call.has_messages() { Some(shared.unwrap_or(call)) } else { None };
        let spoken = call.messages().filter(|message| !matches!(***message, Message::External { .. }));
        Self {
            row: CallRow::of(call, status),
            key: call.issued.key,
            prompt: call.issued.prompt.clone(),
            options: call.issued.options.clone(),
            answer: call.answer().cloned(),
            origin: call.origin.clone(),
            session: first.map(|first| first.id(state.id()).to_string()),
            continued: first.is_some() && (shared.is_some() || call.attempts.iter().any(|attempt| attempt.continues)),
            latest_message: spoken.last().cloned(),
            worktree: call.worktree().cloned(),
            attempts: call.attempts.clone(),
            transcript_omitted: false,
        }
    }

    pub fn without_messages(state: &State, call: &Call, status: Status) -> Self {
        let mut details = Self { latest_message: None, transcript_omitted: true, ..Self::of(state, call, status) };
        for attempt in &mut details.attempts {
            attempt.messages.clear();
        }
        details
    }
}

fn tally<'a>(
    declared: impl IntoIterator<Item = &'a str>,
    rows: &'a [CallRow],
    name: impl Fn(&CallRow) -> &Option<String>,
) -> Vec<Tally> {
    let mut tallies = Vec::<Tally>::new();
    let mut places = HashMap::new();
    let named = declared.into_iter().map(|name| (Some(name), None));
    for (name, row) in named.chain(rows.iter().map(|row| (name(row).as_deref(), Some(row)))) {
        let place = *places.entry(name).or_insert_with(|| {
            tallies.push(Tally { name: name.map(Into::into), ..Tally::default() });
            tallies.len() - 1
        });
        let (Tally { calls, usage, .. }, Some(row)) = (&mut tallies[place], row) else { continue };
        calls.total += 1;
        calls.reused += u32::from(row.state == CallState::Reused);
        calls.live += u32::from(row.state != CallState::Reused && row.tries > 0);
        calls.failed += u32::from(row.state == CallState::Failed);
        *usage += row.usage;
    }
    tallies
}
