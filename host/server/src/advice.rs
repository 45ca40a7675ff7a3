//! Says how a paused run can go on, in terms of what its caller can do through the API.

use wfx_core::{Needs, Reason, Summary, grant_list};
use wfx_engine::Policy;

/// Adds the advice to `error`, and takes out of `pause` what the policy would refuse.
pub(crate) fn advise(mut summary: Summary, policy: &Policy) -> Summary {
    let Some(pause) = &mut summary.pause else { return summary };
    let Some(needs) = &mut pause.needs else { return summary };
    if !needs.grants.is_empty() && policy.is_for_tenant() {
        pause.message += "\nOnly the server's operator can grant that.";
        *needs = Needs::default();
    }
    if let Some(cap) = policy.caps.max_calls
        && needs.max_calls > Some(cap)
    {
        pause.message += &format!("\nThe quota of calls in one run is {cap}, and only the operator can raise that.");
        needs.max_calls = if summary.calls.total <= cap { Some(cap) } else { None };
    }
    if let Some(cap) = policy.caps.budget
        && needs.budget > Some(cap)
    {
        pause.message += &format!("\nA run's budget may be at most {cap} here, and only the operator can raise that.");
        needs.budget = if summary.usage.output_tokens < cap { Some(cap) } else { None };
    }
    if let Some(cap) = policy.caps.max_cost
        && needs.max_cost > Some(cap)
    {
        pause.message += &format!("\nA run may cost at most {cap} here, and only the operator can raise that.");
        needs.max_cost = if summary.usage.nanodollars < cap.nanodollars { Some(cap) } else { None };
    }
    let advice = match (&summary.continued_as, pause.reason) {
        (Some(fork), _) => format!("It went on as run {fork}."),
        (None, Reason::WorkspaceChanged) => {
            "Send the request again with `refresh` to run again all that is not known to \
                                             hold, or with `keep_stale` to go on with the old answers."
                .into()
        }
        (None, Reason::NeedsAnswer) if !needs.calls.is_empty() => "To go on, answer and then resume the run.".into(),
        (None, Reason::NeedsReview) if !needs.calls.is_empty() => {
            "To go on, retry, fail or answer each such call, and then resume the run.".into()
        }
        (None, _) if !needs.grants.is_empty() => {
            format!("To go on, resume it from the command line with the grants {}.", grant_list(&needs.grants))
        }
        (None, _) => match (needs.budget, needs.max_calls, needs.max_cost) {
            (Some(budget), ..) => format!("To go on, resume it with a budget such as {budget}."),
            (_, Some(calls), _) => format!("To go on, resume it with a cap on calls such as {calls}."),
            (.., Some(cap)) => format!("To go on, resume it with a cap on cost such as {cap}."),
            (None, None, None) => "To go on, resume it.".into(),
        },
    };
    summary.error = Some(format!("{}\n{advice}", pause.message));
    summary
}
