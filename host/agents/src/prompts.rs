//! The words that wfx itself says to agents.

use wfx_core::Mode;

use crate::job::Job;

pub const CONTINUE: &str = "Your work on this task was interrupted, and its last step may or may not have taken effect. \
                        Check the current state first, repeat nothing that is already done, then finish the task.";

/// Asks for the schema's JSON as the text of the answer. Empty if there is no schema.
pub fn schema(job: &Job) -> String {
    let ask =
        |schema| format!("\n\nAnswer with one JSON value that fits this JSON Schema, and nothing else:\n{schema}");
    job.attempt.options.schema.as_ref().map(ask).unwrap_or_default()
}

/// The whole request, for an agent that remembers no earlier attempt. `format` comes right after the prompt.
pub fn opening(job: &Job, format: &str) -> String {
    let mut text = format!("{}{format}", job.attempt.call.prompt);
    if let Mode::Repair { answer, .. } = &job.attempt.mode {
        text += &format!("\n\nYou answered:\n{answer}");
    }
    text.extend(follow_up(job).map(|more| format!("\n\n{more}")));
    text
}

/// What an agent that remembers the last attempt is told next.
pub fn follow_up(job: &Job) -> Option<String> {
    match &job.attempt.mode {
        Mode::Start => None,
        Mode::Repair { errors, .. } => {
            Some(format!("That answer does not fit the schema:\n{errors}\n\nGive the whole answer again, corrected."))
        }
        Mode::Continue => Some(CONTINUE.to_owned()),
    }
}
