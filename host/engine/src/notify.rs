//! Runs the `notify` command of the settings when a run ends or needs someone.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use wfx_core::{Json, Reason, RunId, Status, Summary};

use crate::{Engine, Error};

const TIMEOUT: Duration = Duration::from_secs(30);

impl Engine {
    /// Tells of a run that has just been let go. The error says why the command failed.
    pub(crate) async fn notify(&self, id: &RunId, result: &Result<Summary, Error>) -> io::Result<()> {
        let Some(command) = &self.settings.notify else { return Ok(()) };
        // A tenant's results are not for the operator's own command.
        if self.policy.is_for_tenant() {
            return Ok(());
        }
        let summary = match result {
            Ok(summary) => summary.clone(),
            Err(_) => self.summary(id).await.map_err(io::Error::other)?,
        };
        // Whoever stopped the run, or is being asked about a fan-out, knows of it. One that was handed over goes on.
        if matches!(summary.status, Status::Stopped | Status::Running) || summary.reason == Some(Reason::CostlyFanOut) {
            return Ok(());
        }
        let mut shell = Command::new("/bin/sh");
        // Agents can write to the workspace, so a relative path in the command must not lead there.
        shell
            .args(["-c", command])
            .current_dir(self.home.as_deref().filter(|home| home.is_dir()).unwrap_or("/".as_ref()));
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn()?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        let run = async {
            // The command need not read what it is given.
            _ = stdin.write_all(format!("{}\n", Json::of(&summary)).as_bytes()).await;
            drop(stdin);
            child.wait().await
        };
        let status = tokio::time::timeout(TIMEOUT, run).await??;
        if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
    }
}
