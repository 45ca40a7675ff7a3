//! What to do next with an unsettled call: the rules of repair, retry and doubt, for every back end.

use crate::{Call, Decision, FaultKind, Mode, Options, Reason, Stage, ToolError, Verdict};

/// Tries at an answer that fits the schema, the first included.
const SCHEMA_TRIES: usize = 5;
const DEFAULT_RETRIES: u32 = 1;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Try(Mode),
    Settle(Verdict),
    Hold(Reason),
}

pub(crate) fn next_action(call: &Call, options: &Options, human: bool) -> Action {
    match &call.stage {
        Stage::Decided(Decision::Answer(value)) => Action::Settle(Verdict::Ok(value.clone())),
        Stage::Decided(Decision::Fail) => fail(call, "a person failed it".into()),
        _ if human => Action::Hold(Reason::NeedsAnswer),
        Stage::Decided(Decision::Retry) => Action::Try(retry_mode(call)),
        _ => after_fault(call, options),
    }
}

fn after_fault(call: &Call, options: &Options) -> Action {
    let Some(last) = call.attempts.last() else { return Action::Try(Mode::Start) };
    let Some(fault) = &last.fault else { return Action::Try(Mode::Start) };
    let count = |kinds: &[FaultKind]| {
        call.attempts.iter().flat_map(|attempt| &attempt.fault).filter(|fault| kinds.contains(&fault.kind)).count()
    };
    let retries = options.retries.unwrap_or(DEFAULT_RETRIES) as usize;
    let in_doubt = last.writes && !last.cost.not_begun && !options.retry_safe && !call.has_messages();
    let fail = |cause| fail(call, cause);
    match fault.kind {
        FaultKind::Invalid if count(&[FaultKind::Invalid]) < SCHEMA_TRIES => {
            Action::Try(Mode::Repair { answer: fault.raw.clone().unwrap_or_default(), errors: fault.message.clone() })
        }
        FaultKind::Invalid => fail(format!("no answer fitted the schema in {SCHEMA_TRIES} tries: {}", fault.message)),
        FaultKind::Fatal => fail(fault.message.clone()),
        FaultKind::TimedOut | FaultKind::Interrupted if in_doubt => Action::Hold(Reason::NeedsReview),
        FaultKind::Failed | FaultKind::TimedOut if count(&[FaultKind::Failed, FaultKind::TimedOut]) > retries => {
            fail(fault.message.clone())
        }
        _ => Action::Try(retry_mode(call)),
    }
}

/// A failed `agent()` gives the script `null`, and a failed `tool()` rejects.
fn fail(call: &Call, cause: String) -> Action {
    if call.is_tool() {
        return Action::Settle(Verdict::ToolError(ToolError::new(ToolError::FAILED, cause)));
    }
    Action::Settle(Verdict::Failed(cause))
}

/// Goes on in the call's session if the agent has done anything there.
fn retry_mode(call: &Call) -> Mode {
    if call.has_replies() { Mode::Continue } else { Mode::Start }
}
