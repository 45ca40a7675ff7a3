//! A run laid out for people: what `status` prints and the panel draws.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use wfx_core::{
    AttemptRecord, Call, CallId, Counts, Decision, Dollars, Hash, Json, Message, Options, Period, SlowestPath, Stage,
    State, Status, Summary, Usage, Worktree,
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
    pub max_calls: u32,
    pub incremental: bool,
    pub phase: Option<String>,
    /// When it was paused, asleep or without a process.
    pub pauses: Vec<Period>,
    /// This is `None` until the run has ended.
    pub slowest_path: Option<SlowestPath>,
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
    /// The part of `usage` that other runs paid for.
    #[serde(skip_serializing_if = "wfx_core::is_default")]
    pub reused_usage: Usage,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallDetails {
    #[serde(flatten)]
    pub row: CallRow,
    pub key: Hash,
    pub prompt: String,
    pub options: Option<Json>,
    pub answer: Option<Json>,
    /// What a person has decided, until the run acts on it.
    pub decision: Option<Decision>,
    /// Why it was reused, or ran although the run looked for earlier answers.
    pub why: Option<String>,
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
        let mut rows: Vec<_> = state.calls.iter().map(|call| CallRow::of(state, call, summary.status)).collect();
        let graph = Graph::of(&state.header);
        if let Some(graph) = &graph {
            rows.iter_mut().for_each(|row| graph.rename(row));
        }
        let mut phases = Tallies::default();
        for declared in &state.meta.phases {
            phases.named(Some(&declared.title));
        }
        Self {
            description: state.meta.description.clone(),
            setup: state.setup.description.clone(),
            model: state.setup.model.clone(),
            concurrency: state.setup.concurrency,
            budget: state.header.budget,
            max_cost: state.setup.max_cost,
            phase: state.phase.clone(),
            max_calls: state.setup.max_calls,
            incremental: state.setup.incremental,
            pauses: state.standstills.periods().to_vec(),
            slowest_path: SlowestPath::of(state),
            by_phase: phases.with_calls(&rows, |row| &row.phase),
            by_label: Tallies::default().with_calls(&rows, |row| &row.label),
            by_model: Tallies::by_model(&state.calls, &rows),
            nodes: graph.map(|graph| graph.rows(state, &rows)),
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
        let mut row = CallRow::of(state, call, status);
        if let Some(graph) = Graph::of(&state.header) {
            graph.rename(&mut row);
        }
        Self {
            row,
            decision: if let Stage::Decided(decision) = &call.stage { Some(decision.clone()) } else { None },
            why: why(state, call),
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

/// Tallies in the order in which their names first appear.
#[derive(Default)]
struct Tallies<'a>(IndexMap<Option<&'a str>, Tally>);

impl<'a> Tallies<'a> {
    fn named(&mut self, name: Option<&'a str>) -> &mut Tally {
        self.0.entry(name).or_insert_with(|| Tally { name: name.map(Into::into), ..Tally::default() })
    }

    /// Counts each whole call under the name that `name_of` gives it.
    fn with_calls(mut self, rows: &'a [CallRow], name_of: impl Fn(&CallRow) -> &Option<String>) -> Vec<Tally> {
        for row in rows {
            let tally = self.named(name_of(row).as_deref());
            tally.count(row);
            tally.usage += row.usage;
            tally.reused_usage += row.reused_usage;
        }
        self.0.into_values().collect()
    }

    /// Counts a call under each model that it used, with the tokens that went to that one.
    fn by_model(calls: &'a [Call], rows: &[CallRow]) -> Vec<Tally> {
        let mut tallies = Self::default();
        for (call, row) in calls.iter().zip(rows) {
            let mut models = Vec::new();
            for (model, usage, is_reused) in call.usage_by_model() {
                let tally = tallies.named(model);
                tally.usage += usage;
                if is_reused {
                    tally.reused_usage += usage;
                }
                if !models.contains(&model) {
                    models.push(model);
                    tally.count(row);
                }
            }
            if models.is_empty() {
                tallies.named(call.model()).count(row);
            }
        }
        tallies.0.into_values().collect()
    }
}

impl Tally {
    fn count(&mut self, row: &CallRow) {
        self.calls.total += 1;
        self.calls.reused += u32::from(row.state == CallState::Reused);
        self.calls.live += u32::from(row.state != CallState::Reused && row.tries > 0);
        self.calls.failed += u32::from(row.state == CallState::Failed);
    }
}

/// Why a call was reused, or ran although the run looked for earlier answers.
fn why(state: &State, call: &Call) -> Option<String> {
    if !call.has_own_attempts() {
        let is_reused = matches!(&call.stage, Stage::Settled(settled) if settled.origin.is_some());
        return match call.answer() {
            _ if !is_reused => None,
            None => Some("its failure is kept".into()),
            Some(_) if state.setup.kept_stale => Some("it is unchanged, and old answers are kept as asked".into()),
            Some(_) if call.has_unknown_reads() => Some("its prompt and options are unchanged".into()),
            Some(_) => Some("its prompt and options, and all that it read, are unchanged".into()),
        };
    }
    if let Some(why) = &call.why_run {
        return Some(why.to_string());
    }
    if state.header.forked_from.is_some() {
        return Some("it is new or edited, or comes after a call that ran again".into());
    }
    if state.setup.incremental {
        return Some("no earlier run has an answer to it that can be checked".into());
    }
    None
}
