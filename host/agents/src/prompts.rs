//! The words that wfx itself says to agents.

use wfx_core::Mode;

use crate::job::Job;

const CONTINUE: &str = "Your work on this task was interrupted, and its last step may or may not have taken effect. \
                        Check the current state first, repeat nothing that is already done, then finish the task.";

fn repair(errors: &str) -> String {
    format!("That answer does not fit the schema:\n{errors}\n\nGive the whole answer again, corrected.")
}

/// The whole request, for an agent that remembers nothing of earlier attempts.
pub fn standalone(job: &Job) -> String {
    let mut text = job.attempt.call.prompt.clone();
    if let Some(schema) = &job.attempt.options.schema {
        text += &format!("\n\nAnswer with one JSON value that fits this JSON Schema, and nothing else:\n{schema}");
    }
    match &job.attempt.mode {
        Mode::Start => text,
        Mode::Repair { answer, errors } => format!("{text}\n\nYou answered:\n{answer}\n\n{}", repair(errors)),
        Mode::Continue => format!("{text}\n\n{CONTINUE}"),
    }
}
