//! Exit codes, and the error message of a command that could not do its job.

use std::process::ExitCode;

use console::style;
use wfx_core::{Counts, Status, Usage};
use wfx_engine::{Audit, Error};

use super::terminal::{self, safe};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Ok = 0,
    Failed = 1,
    Usage = 2,
    Degraded = 3,
    Suspended = 4,
    AuditFails = 5,
    Stopped = 130,
}

/// An error that has an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ExitWith {
    pub exit: Exit,
    pub message: String,
}

impl Exit {
    /// A run with no signed ending is not proved, however well its records hold.
    pub fn of_audit(audit: &Audit) -> Self {
        match (&audit.finding, audit.holds) {
            (Some(_), _) => Self::AuditFails,
            (None, true) => Self::Ok,
            (None, false) => Self::Suspended,
        }
    }

    pub fn of(status: Status, allow_failures: bool) -> Self {
        match status {
            Status::Completed => Self::Ok,
            Status::Degraded if allow_failures => Self::Ok,
            Status::Degraded => Self::Degraded,
            Status::Failed => Self::Failed,
            Status::Suspended | Status::Running | Status::Interrupted => Self::Suspended,
            Status::Stopped => Self::Stopped,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub fn report(error: &anyhow::Error, as_summary: bool) -> Exit {
    let message = format!("{error:#}");
    terminal::say(&format!("{} {}\n", style("error:").red().bold().for_stderr(), safe(&message)));
    if as_summary {
        _ = terminal::out_json(&no_run(&message));
    }
    if let Some(ExitWith { exit, .. }) = error.downcast_ref() {
        return *exit;
    }
    if error.downcast_ref().is_none_or(Error::is_usage) { Exit::Usage } else { Exit::Failed }
}

/// The summary object when there is no run to sum up.
pub fn no_run(message: &str) -> serde_json::Value {
    let (calls, usage) = (Counts::default(), Usage::default());
    serde_json::json!({ "type": "summary", "run_id": null, "status": Status::Failed, "result": null, "error": message, "calls": calls, "usage": usage, "cost": { "spent": 0.0, "reused": 0.0 } })
}
