//! Explains a finished walk: what it reused, what would run, and why.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::retry::{Action, next_action};
use crate::{Call, Hash, Reason, Seq, Verdict, Walk};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    /// The calls that the new script makes before it needs a live answer.
    pub calls: Vec<PlannedCall>,
    /// The old calls that were started and have no place in the new run.
    pub left_out: Vec<LeftOut>,
    /// Whether the script ends on reused answers alone. If not, it may make more calls than are listed.
    pub finishes: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedCall {
    pub seq: Seq,
    pub title: String,
    pub reused: bool,
    pub why: Cow<'static, str>,
    /// The old call that it is bound to.
    pub old_seq: Option<Seq>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    pub seq: Seq,
    pub title: String,
    /// A fork does not roll files back.
    pub changed_files: bool,
    pub why: Cow<'static, str>,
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
                left_out.push(LeftOut { seq: old.seq(), title: old.title().into(), changed_files: old.wrote(), why });
            }
        }
        let calls = self.ledger.state.calls.iter().map(|call| PlannedCall {
            seq: call.seq(),
            title: call.title().into(),
            reused: matches!(call.verdict(), Some(Verdict::Ok(_) | Verdict::Failed(_) | Verdict::ToolError(_))),
            why: match self.bound.get(&call.seq()).and_then(|old| self.reuse.stale.get(&old.seq())) {
                Some(doubt) => doubt.explain().into(),
                None => self.why(call, &unbound).into(),
            },
            old_seq: self.bound.get(&call.seq()).map(|old| old.seq()),
        });
        Preview { calls: calls.collect(), left_out, finishes: self.ledger.ending.is_some() }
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
            (None, Some(old)) if self.reuse.redo.contains(&old.seq()) => "--redo names it",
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
