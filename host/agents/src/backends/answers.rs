//! The `answers:FILE` back end: `simulate`, but for the calls that a file answers.

use serde_json::Value;
use wfx_core::Fault;

use super::{Registration, simulate};
use crate::call_spec::CallKind;
use crate::canned::Reply;
use crate::fault::fatal;
use crate::job::Job;

pub const REGISTRATION: Registration = Registration {
    name: "answers",
    argument: Some("FILE"),
    create: simulate::REGISTRATION.create,
    detect: |_| Ok("answers from a file, to test a script".into()),
};

/// The file's answer to a call of any kind, as text. `None` leaves the call to be simulated.
pub async fn answer(job: &Job<'_>) -> Option<Result<String, Fault>> {
    let canned = job.run.canned.as_ref()?;
    let call = &job.attempt.call;
    let is_data = matches!(job.spec.kind, CallKind::Step(..) | CallKind::Route(_));
    let value = match canned.take(job.attempt) {
        Some(Reply::Failure(why)) => return Some(Err(fatal(why))),
        Some(Reply::Answer(Value::Null)) if !job.spec.is_step() => {
            return Some(Err(fatal(format!("its answer in {} is null", canned.file))));
        }
        Some(Reply::Answer(value)) => value,
        None => {
            if !job.spec.is_step() && canned.is_worth_a_notice() {
                let name = call.label.as_ref().unwrap_or(&call.prompt);
                job.notice(format!("{} has no entry for {:?}, so it is simulated", canned.file, format!("{name:.60}")));
            }
            return None;
        }
    };
    let text = match (value, &job.attempt.options.schema) {
        (value, _) if is_data => value.to_string(),
        (Value::String(text), None) => text,
        (value, None) => value.to_string(),
        // Asking again, as for a model's answer, would only use up a sequence.
        (value, Some(schema)) => match job.services.schemas.check(schema, &value.to_string()).await {
            Ok(answer) => answer.to_string(),
            Err(errors) => {
                return Some(Err(fatal(format!("its answer in {} does not fit its schema: {errors}", canned.file))));
            }
        },
    };
    if !is_data {
        simulate::charge(job, &text);
    }
    Some(Ok(text))
}
