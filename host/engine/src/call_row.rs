//! One call in a line: its state, times and usage.

use serde::Serialize;
use wfx_core::{
    AttemptRecord, Call, Fault, Json, Period, Reason, Seq, Stage, State, Status, Usage, Verdict, is_default,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    Queued,
    Running,
    Done,
    Reused,
    Failed,
    Rejected,
    /// For a person's answer.
    Waiting,
    NeedsReview,
    NeedsGrant,
    /// `wfx answer` has been given, and `resume` will act on it.
    Answered,
    Interrupted,
    Cancelled,
    /// A node whose dependency failed.
    Blocked,
    /// A node whose condition does not hold, or a round of a review loop that was approved before it.
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallRow {
    pub seq: Seq,
    pub title: String,
    pub label: Option<String>,
    pub phase: Option<String>,
    /// The tool's name, for a step with no model.
    pub tool: Option<String>,
    pub state: CallState,
    pub model: Option<String>,
    pub usage: Usage,
    /// The part of `usage` that another run paid for.
    #[serde(skip_serializing_if = "is_default")]
    pub reused_usage: Usage,
    pub tries: usize,
    pub issued_at: u64,
    pub started_at: Option<u64>,
    pub ended_at: Option<u64>,
    /// When each of this run's attempts began and ended.
    pub spans: Vec<(u64, Option<u64>)>,
    /// When those waited for their provider.
    #[serde(skip_serializing_if = "is_default")]
    pub waits: Vec<Period>,
    /// How long the finished ones took, without those waits.
    pub work_ms: u64,
    /// Whether it has waited for a person's answer or review.
    #[serde(skip_serializing_if = "is_default")]
    pub asks_person: bool,
    /// Why it has no answer.
    pub cause: Option<String>,
}

impl std::fmt::Display for CallState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&Json::of(self).to_text())
    }
}

impl CallState {
    /// `status` is the run's.
    pub fn of(run: &State, call: &Call, status: Status) -> Self {
        let was_interrupted = call.attempts.last().is_some_and(AttemptRecord::was_interrupted);
        match &call.stage {
            _ if run.fails_by_null(call) => Self::Failed,
            Stage::Settled(settled) => match settled.result {
                Verdict::Ok(_) if settled.origin.is_some() => Self::Reused,
                Verdict::Ok(_) => Self::Done,
                Verdict::Failed(_) => Self::Failed,
                Verdict::Rejected(_) | Verdict::ToolError(_) => Self::Rejected,
            },
            _ if status.is_finished() => Self::Cancelled,
            Stage::Held(Reason::NeedsReview) => Self::NeedsReview,
            Stage::Held(Reason::NeedsGrant) => Self::NeedsGrant,
            Stage::Held(_) => Self::Waiting,
            Stage::Decided(_) => Self::Answered,
            Stage::Running if status == Status::Running => Self::Running,
            Stage::Running => Self::Interrupted,
            Stage::Queued if status != Status::Running && was_interrupted => Self::Interrupted,
            Stage::Queued => Self::Queued,
        }
    }
}

impl CallRow {
    pub fn of(run: &State, call: &Call, status: Status) -> Self {
        let mut reused_usage = Usage::default();
        for attempt in call.attempts.iter().filter(|attempt| attempt.is_reused) {
            reused_usage += attempt.cost.usage;
        }
        let cause = match call.verdict() {
            _ if run.fails_by_null(call) => Some("its answer is null, which fails a node".into()),
            Some(Verdict::Ok(_)) => None,
            Some(Verdict::Failed(cause) | Verdict::Rejected(cause)) => Some(cause.clone()),
            Some(Verdict::ToolError(error)) => Some(format!("{}: {}", error.code, error.message)),
            None => last_fault(call).map(|fault| fault.message.clone()),
        };
        Self {
            seq: call.seq(),
            title: call.title().into(),
            label: call.issued.label.clone(),
            phase: call.issued.phase.clone(),
            tool: call.issued.tool.clone(),
            state: CallState::of(run, call, status),
            model: call.model().map(Into::into),
            usage: call.usage(),
            reused_usage,
            waits: call.own_attempts().flat_map(AttemptRecord::provider_waits).collect(),
            work_ms: call.work_ms(),
            asks_person: call.waited_for_person,
            tries: call.attempts.len(),
            issued_at: call.issued_at,
            started_at: call.attempts.first().map(|attempt| attempt.started_at),
            ended_at: call.settled_at.or(call.attempts.last().and_then(|attempt| attempt.ended_at)),
            spans: call.own_attempts().map(|attempt| (attempt.started_at, attempt.ended_at)).collect(),
            cause,
        }
    }
}

fn last_fault(call: &Call) -> Option<&Fault> {
    call.attempts.last()?.fault.as_ref()
}
