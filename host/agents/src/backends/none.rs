//! The `none` back end, for a script that only calls `tool()`.

use futures_util::future::BoxFuture;
use wfx_core::Fault;

use super::{Backend, BackendKind, Registration};
use crate::fault::{fatal, unavailable};
use crate::job::Job;

pub const REGISTRATION: Registration = Registration {
    name: "none",
    argument: None,
    create: |_| Ok(Box::new(NoAgents)),
    detect: |_| Ok("for scripts that only call tool()".into()),
};

struct NoAgents;

impl Backend for NoAgents {
    fn answer<'a>(&'a self, job: &'a Job<'a>) -> BoxFuture<'a, Result<String, Fault>> {
        let advice = job.config.advice("choose one with --agent");
        Box::pin(async move { Err(unavailable(format!("the run has no back end for agents; {advice}"))) })
    }
}

/// A placeholder for an embedding program. It is never asked, because the program is handed each attempt before any job
/// is made.
pub struct Hosted;

impl Backend for Hosted {
    fn answer<'a>(&'a self, _: &'a Job<'a>) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(async { Err(fatal("only the host answers calls")) })
    }

    fn kind(&self) -> BackendKind {
        BackendKind::Hosted
    }
}
