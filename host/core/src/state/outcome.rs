//! Turns a record into the outcome that the script is given.

use super::State;
use crate::{Dialect, Json, Loaded, Options, Outcome, Record, Seq, ToolError, Verdict};

impl State {
    /// What the script is told for a record that was just applied.
    pub fn outcome(&self, record: &Record) -> Option<Outcome> {
        Some(match record {
            Record::Settled(settled) => {
                let seq = settled.seq;
                let output_tokens = self.call(seq).usage().output_tokens;
                match &settled.result {
                    Verdict::Ok(value) if self.wants_text(seq, value) => {
                        Outcome::Answer { seq, value: Json::of(value.as_str()), output_tokens }
                    }
                    Verdict::Ok(value) => Outcome::Answer { seq, value: value.clone(), output_tokens },
                    Verdict::Failed(_) => Outcome::Answer { seq, value: Json::null(), output_tokens },
                    Verdict::Rejected(message) if self.call(seq).is_tool() => {
                        tool_rejection(seq, &ToolError::new(ToolError::INVALID_ARGUMENTS, message))
                    }
                    Verdict::Rejected(message) => Outcome::Rejection { seq, message: message.clone() },
                    Verdict::ToolError(error) => tool_rejection(seq, error),
                }
            }
            Record::TimerFired(timer) => Outcome::Timer { id: timer.id },
            Record::ChildLoaded(child) => match &child.result {
                Loaded::Script(script) => Outcome::Child { id: child.id, script: Ok(script.clone()) },
                Loaded::Error(message) => Outcome::Child { id: child.id, script: Err(message.clone()) },
            },
            _ => return None,
        })
    }

    /// In Peri's dialect a `schema` answer is JSON text. An embedding host's answer reaches the script as given.
    fn wants_text(&self, seq: Seq, answer: &Json) -> bool {
        self.header.dialect == Dialect::Peri
            && self.setup.backend != "host"
            && !answer.as_str().starts_with(['"', 'n'])
            && Options::of(&self.call(seq).issued).is_ok_and(|options| options.schema.is_some())
    }
}

fn tool_rejection(seq: Seq, error: &ToolError) -> Outcome {
    Outcome::Rejection { seq, message: Json::of(error).to_string() }
}
