//! Finds the saved session that an attempt goes on with. Where it is missing, no new agent takes its place.

use std::sync::Arc;

use wfx_core::{Fault, Message};

use crate::fault::{fatal, unavailable};
use crate::job::Job;

/// The messages of the session's earlier calls and then of this one, if `backend` can go on from them.
pub fn messages(job: &Job, backend: &str) -> Result<Vec<Arc<Message>>, Fault> {
    let attempt = job.attempt;
    if attempt.earlier.iter().any(Vec::is_empty) {
        let name = attempt.options.session.as_deref().unwrap_or_default();
        return Err(fatal(format!(
            "the session `{name}` is missing: an earlier call in it saved no messages. Run the workflow afresh"
        )));
    }
    // These two keep the whole history in the journal, in the same form.
    let reader = if backend == "acp" { "api" } else { backend };
    for call in attempt.earlier.iter().chain([&attempt.own]) {
        if let Some(owner) = owner(call).filter(|&owner| owner != reader) {
            let advice = job.config.advice(format!("use --agent {owner}"));
            return Err(unavailable(format!(
                "this call goes on with a session that {owner} began, and {backend} cannot; {advice}"
            )));
        }
    }
    Ok(attempt.earlier.iter().flatten().chain(&attempt.own).cloned().collect())
}

/// The back end that has the history of a call, if a model has replied in it.
fn owner(call: &[Arc<Message>]) -> Option<&str> {
    call.iter().find_map(|message| match &**message {
        Message::External { backend, id, .. } if !id.is_empty() => Some(backend.as_str()),
        Message::Assistant { .. } => Some("api"),
        Message::External { .. } | Message::User { .. } | Message::Tool { .. } => None,
    })
}
