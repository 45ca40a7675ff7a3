//! What a journal says about one call.

use std::sync::Arc;

use serde::Serialize;

use crate::{
    CallId, Cost, Decision, Fault, Hash, Issued, Json, Message, Reason, RunId, Seq, Settled, Usage, Verdict, Worktree,
    is_default,
};

#[derive(Clone, Debug)]
pub struct Call {
    pub issued: Arc<Issued>,
    pub issued_at: u64,
    pub stage: Stage,
    /// Known once the call has been started, held or bound.
    pub context: Option<Hash>,
    /// Where its attempts were made, if a fork copied them.
    pub origin: Option<CallId>,
    pub attempts: Vec<Tried>,
    /// The opening of the run in which it was last dispatched.
    pub(crate) live_in: Option<u32>,
    /// Whether a slot or the run failed in the turn that its outcome began.
    pub(crate) led_to_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    Queued,
    Running,
    Held(Reason),
    Decided(Decision),
    Settled(Arc<Settled>),
}

/// One attempt.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tried {
    pub started_at: u64,
    pub ended_at: Option<u64>,
    pub writes: bool,
    pub continues: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<Fault>,
    #[serde(flatten)]
    pub cost: Cost,
    pub messages: Vec<Arc<Message>>,
}

impl Call {
    pub fn seq(&self) -> Seq {
        self.issued.seq
    }

    pub fn is_tool(&self) -> bool {
        self.issued.tool.is_some()
    }

    /// Where its work began: in `run`, unless a fork copied it.
    pub fn id(&self, run: &RunId) -> CallId {
        self.origin.clone().unwrap_or_else(|| CallId { run: run.clone(), seq: self.seq() })
    }

    /// The label, or else the start of the prompt.
    pub fn title(&self) -> &str {
        let line = self.issued.label.as_ref().unwrap_or(&self.issued.prompt).trim_start();
        let line = &line[..line.floor_char_boundary(72)];
        line.lines().next().unwrap_or_default()
    }

    /// How messages refer to the call.
    pub fn name(&self) -> String {
        format!("call {} ({})", self.seq(), self.title())
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        match &self.stage {
            Stage::Settled(settled) => Some(&settled.result),
            _ => None,
        }
    }

    pub fn answer(&self) -> Option<&Json> {
        match self.verdict()? {
            Verdict::Ok(answer) => Some(answer),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match self.verdict()? {
            Verdict::Failed(cause) => Some(cause),
            _ => None,
        }
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.attempts.iter().for_each(|attempt| usage += attempt.cost.usage);
        usage
    }

    /// The model of its latest request.
    pub fn model(&self) -> Option<&str> {
        self.attempts.iter().rev().find_map(|attempt| attempt.cost.model.as_deref())
    }

    pub fn worktree(&self) -> Option<&Worktree> {
        self.attempts.last()?.cost.worktree.as_deref()
    }

    /// The messages since the last attempt that began afresh.
    pub fn messages(&self) -> impl Iterator<Item = &Arc<Message>> {
        let first = self.attempts.iter().rposition(|attempt| !attempt.continues).unwrap_or_default();
        self.attempts[first..].iter().flat_map(|attempt| &attempt.messages)
    }

    /// Whether it changed files, or may have: a back end that saves no messages does not say.
    pub fn wrote(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.cost.wrote || (attempt.writes && attempt.messages.is_empty()))
    }
}
