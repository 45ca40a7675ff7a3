//! Explains a finished walk: what it reused, what would run, and why.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::retry::{Action, next_action};
use crate::{Call, CallId, Dollars, Hash, Limit, Options, Paused, Reason, Seq, State, Verdict, Walk, is_default};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    /// The calls that the new script makes before it needs a live answer.
    pub calls: Vec<PlannedCall>,
    /// The calls that follow those if each live answer is a made-up one. Real answers can lead to others.
    #[serde(default)]
    pub later: Vec<PlannedCall>,
    /// The old calls that were started and have no place in the new run.
    pub left_out: Vec<LeftOut>,
    /// Whether the script ends on reused answers alone. If not, it may make more calls than are listed.
    pub finishes: bool,
    /// The error with which the script fails before it needs a live answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// Why the run would be suspended before any call had started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: Option<Paused>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedCall {
    pub seq: Seq,
    pub title: String,
    pub reused: bool,
    pub why: Cow<'static, str>,
    /// The old call that it is bound to.
    pub old_seq: Option<Seq>,
    /// Whether it is a call of `tool()`, which has no model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_step: bool,
    /// The model that the call itself names, which it has whatever the run's is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    pub seq: Seq,
    pub title: String,
    /// A fork does not roll files back.
    pub changed_files: bool,
    pub why: Cow<'static, str>,
    /// Whether a model had answered it, so that making it again pays twice.
    #[serde(default)]
    pub was_paid_for: bool,
    /// What it cost, if that is known and is not nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Option<Dollars>,
    #[serde(skip)]
    origin: Option<CallId>,
}

const LOOKED_UP: &str = "its prompt, and all that it read, are unchanged";

impl PlannedCall {
    fn of(call: &Call, reused: bool, why: Cow<'static, str>) -> Self {
        let model = Options::of(&call.issued).ok().and_then(|options| options.model);
        Self { seq: call.seq(), title: call.title().into(), reused, why, old_seq: None, is_step: call.is_tool(), model }
    }
}

impl Preview {
    /// Adds what a trial found. `trial` went on from the walk, with its look-ups and with made-up answers.
    pub fn add_trial(&mut self, trial: &State) {
        let mut is_later = false;
        for call in &trial.calls {
            let is_looked_up = call.answer().is_some() && !call.attempts.is_empty() && !call.has_own_attempts();
            if let Some(planned) = self.calls.get_mut(call.seq().0 as usize) {
                if is_looked_up && !planned.reused {
                    planned.reused = true;
                    planned.why = LOOKED_UP.into();
                } else if let Some(why) = &call.why_run {
                    planned.why = why.to_string().into();
                }
                continue;
            }
            is_later |= call.trigger.call.is_some_and(|seq| trial.call(seq).has_own_attempts());
            let why: Cow<str> = match (&call.why_run, call.verdict()) {
                _ if is_looked_up => LOOKED_UP.into(),
                (Some(why), _) => why.to_string().into(),
                (None, Some(Verdict::Rejected(_))) => "agent() rejects it".into(),
                _ if call.waited_for_person => "it waits for a person".into(),
                _ if is_later => "it comes after a call that runs".into(),
                _ => "it is new or edited, or comes later than it did".into(),
            };
            let list = if is_later { &mut self.later } else { &mut self.calls };
            list.push(PlannedCall::of(call, is_looked_up, why));
        }
        let taken: HashSet<_> = trial.calls.iter().filter_map(|call| call.origin.as_ref()).collect();
        self.left_out.retain(|old| old.origin.as_ref().is_none_or(|origin| !taken.contains(origin)));

        if trial.calls.iter().any(Call::has_own_attempts) {
            return;
        }
        self.pause = trial.paused.as_deref().cloned();
        // A trial waits for no timer, so a script that polls uses up fuel that it would not live to use.
        if let Some(ended) = trial.ended.as_ref().filter(|ended| self.finishes || ended.limit != Some(Limit::Fuel)) {
            self.finishes = true;
            self.error = ended.error.as_ref().map(ToString::to_string);
        }
    }
}

impl Walk<'_> {
    pub fn preview(&self) -> Preview {
        let mut unbound = HashMap::new();
        let mut left_out = Vec::new();
        for old in &self.old.calls {
            let bound = self.reached.get(&old.seq()).is_some_and(Option::is_some);
            if !bound {
                unbound.entry(old.issued.key).or_insert(old);
            }
            if !(old.attempts.is_empty() || bound && self.reuse.takes_over(old)) {
                let why = match (self.reuse.stale.get(&old.seq()), old.verdict()) {
                    (Some(doubt), _) => doubt.explain().into(),
                    (None, Some(Verdict::Ok(_))) => {
                        "it is edited or gone, or comes after a call that runs again".into()
                    }
                    (None, Some(_)) => "it had failed".into(),
                    (None, None) => "it had not finished".into(),
                };
                left_out.push(LeftOut {
                    seq: old.seq(),
                    title: old.title().into(),
                    changed_files: old.wrote(),
                    why,
                    was_paid_for: old.answer().is_some() && !old.is_tool(),
                    cost: Dollars::of(old.usage()).filter(|cost| cost.nanodollars > 0),
                    origin: Some(old.id(self.old.id())),
                });
            }
        }
        let calls = self.ledger.state.calls.iter().map(|call| {
            let old_seq = self.bound.get(&call.seq()).map(|old| old.seq());
            let reused = matches!(call.verdict(), Some(Verdict::Ok(_) | Verdict::Failed(_) | Verdict::ToolError(_)));
            let why = match old_seq.and_then(|seq| self.reuse.stale.get(&seq)) {
                Some(doubt) => doubt.explain().into(),
                None => self.why(call, &unbound).into(),
            };
            PlannedCall { old_seq, ..PlannedCall::of(call, reused, why) }
        });
        let finishes = self.ledger.ending.is_some();
        Preview { calls: calls.collect(), later: Vec::new(), left_out, finishes, error: None, pause: None }
    }

    /// Has each call that the fork does not reuse record why, when it starts.
    pub fn note_reasons(&mut self, preview: &Preview) {
        let to_run = preview.calls.iter().filter(|call| !call.reused);
        self.ledger.reasons_to_run.extend(to_run.map(|call| (call.seq, call.why.to_string())));
    }

    fn next_action(&self, call: &Call) -> Option<Action> {
        self.admission.get(call.seq()).map(|admitted| next_action(call, &admitted.options, admitted.terms.human))
    }

    fn why(&self, call: &Call, unbound: &HashMap<Hash, &Call>) -> &'static str {
        match (call.verdict(), self.bound.get(&call.seq())) {
            (Some(Verdict::Ok(_)), _) => "unchanged",
            (Some(Verdict::Failed(_) | Verdict::ToolError(_)), _) => "its failure is kept",
            (Some(Verdict::Rejected(_)), _) => "agent() rejects it",
            _ if self.ledger.ending.is_some() => "the script ends without it",
            (None, Some(old)) if self.reuse.redo.contains(&old.seq()) => "it runs again, as asked",
            (None, Some(old)) if old.verdict().is_some() => "it failed",
            (None, Some(_)) => match self.next_action(call) {
                Some(Action::Settle(_)) => "it has been decided",
                Some(Action::Hold(Reason::NeedsAnswer)) => "it waits for a person",
                Some(Action::Hold(_)) if self.reuse.retry_interrupted => "it is in doubt, and is retried as asked",
                Some(Action::Hold(_)) => "it is in doubt, and needs review",
                _ => "it did not finish",
            },
            (None, None) => match (unbound.get(&call.issued.key).map(|old| old.context), self.context(call.seq())) {
                (None, _) => "it is new or edited",
                (Some(None), _) => "it had not started",
                (Some(_), None) => "an earlier call of its session runs first",
                (Some(old), new) if old != new => "its definition, role, session or simulation changed",
                _ => "it now comes later than it did",
            },
        }
    }
}
