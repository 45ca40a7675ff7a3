//! What to do next with an unsettled call: the rules of repair, retry and doubt, for every back end.

use crate::{Call, Decision, FaultKind, Message, Mode, Options, Reason, Stage, ToolError, Verdict};

/// Tries at an answer that fits the schema, the first included.
const SCHEMA_TRIES: usize = 5;
const DEFAULT_RETRIES: u32 = 1;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Move {
    Try(Mode),
    Settle(Verdict),
    Hold(Reason),
}

pub(crate) fn next_move(call: &Call, options: &Options, human: bool) -> Move {
    match &call.stage {
        Stage::Decided(Decision::Answer(value)) => Move::Settle(Verdict::Ok(value.clone())),
        Stage::Decided(Decision::Fail) => fail(call, "failed by `wfx answer --fail`".into()),
        _ if human => Move::Hold(Reason::NeedsAnswer),
        Stage::Decided(Decision::Retry) => Move::Try(pick_up(call)),
        _ => after_fault(call, options),
    }
}

fn after_fault(call: &Call, options: &Options) -> Move {
    let Some((last, Some(fault))) = call.attempts.last().map(|last| (last, &last.fault)) else {
        return Move::Try(Mode::Start);
    };
    let count = |kinds: &[FaultKind]| {
        call.attempts.iter().flat_map(|attempt| &attempt.fault).filter(|fault| kinds.contains(&fault.kind)).count()
    };
    let retries = options.retries.unwrap_or(DEFAULT_RETRIES) as usize;
    let in_doubt = last.writes && !options.retry_safe && call.messages().next().is_none();
    let fail = |cause| fail(call, cause);
    match fault.kind {
        FaultKind::Invalid if count(&[FaultKind::Invalid]) < SCHEMA_TRIES => {
            Move::Try(Mode::Repair { answer: fault.raw.clone().unwrap_or_default(), errors: fault.message.clone() })
        }
        FaultKind::Invalid => fail(format!("no answer fitted the schema in {SCHEMA_TRIES} tries: {}", fault.message)),
        FaultKind::Fatal => fail(fault.message.clone()),
        FaultKind::TimedOut | FaultKind::Interrupted if in_doubt => Move::Hold(Reason::NeedsReview),
        FaultKind::Failed | FaultKind::TimedOut if count(&[FaultKind::Failed, FaultKind::TimedOut]) > retries => {
            fail(fault.message.clone())
        }
        _ => Move::Try(pick_up(call)),
    }
}

/// A failed `agent()` gives the script `null`, and a failed `tool()` rejects.
fn fail(call: &Call, cause: String) -> Move {
    if call.is_tool() {
        return Move::Settle(Verdict::ToolError(ToolError::new(ToolError::FAILED, cause)));
    }
    Move::Settle(Verdict::Failed(cause))
}

/// Goes on in the call's session if the agent has done anything there.
fn pick_up(call: &Call) -> Mode {
    let begun = call.messages().any(|message| !matches!(**message, Message::User { .. }));
    if begun { Mode::Continue } else { Mode::Start }
}
