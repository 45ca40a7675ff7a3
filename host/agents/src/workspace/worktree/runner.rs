//! Runs the git commands that change a repository under a supervisor, so that none outlives wfx.

use std::io;
use std::path::PathBuf;
use std::process::Command;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wfx_core::{CallId, CommitId, Fault};

use crate::fault::{fatal, interrupted};
use crate::process::{Event, Launch, Process, Scratch, SupervisorPool};
use crate::workspace::git;

/// It is made on an async thread, and used on a blocking one.
pub struct Runner {
    supervisors: SupervisorPool,
    stop: CancellationToken,
    scratch: Scratch,
    runtime: Handle,
}

impl Runner {
    /// Once `stop` is cancelled, each command is ended and fails.
    pub fn new(supervisors: &SupervisorPool, call: &CallId, stop: CancellationToken) -> Self {
        Self { supervisors: supervisors.clone(), stop, scratch: Scratch::new(call), runtime: Handle::current() }
    }

    pub fn run(&self, command: Command) -> io::Result<Vec<u8>> {
        self.run_with_input(command, String::new())
    }

    /// Runs a command that prints the id of one object.
    pub fn run_for_id(&self, command: Command) -> io::Result<CommitId> {
        git::commit_id(&self.run(command)?)
    }

    pub fn run_with_input(&self, command: Command, input: String) -> io::Result<Vec<u8>> {
        let scratch = self.scratch()?.into_os_string();
        let launch = Launch { input, dir: scratch.clone(), scratch: Some(scratch), ..command.into() };
        let tasks = TaskTracker::new();
        let printed = self.runtime.block_on(async {
            let printed = self.stop.run_until_cancelled(self.collect(&tasks, launch)).await;
            tasks.close();
            tasks.wait().await;
            printed.unwrap_or_else(|| Err(interrupted()))
        });
        printed.map_err(|fault| io::Error::other(fault.message))
    }

    /// A private folder that lasts as long as the runner.
    pub fn scratch(&self) -> io::Result<PathBuf> {
        self.scratch.ensure().map(PathBuf::from).map_err(|fault| io::Error::other(fault.message))
    }

    async fn collect(&self, tasks: &TaskTracker, launch: Launch) -> Result<Vec<u8>, Fault> {
        let mut process = Process::start(&self.supervisors, tasks, launch).await?;
        let mut printed = Vec::new();
        loop {
            match process.next().await? {
                Event::Output(bytes) => printed.extend(bytes),
                Event::Exit(exit) if exit.code == 0 => return Ok(printed),
                Event::Exit(exit) => return Err(fatal(exit.explain("git"))),
            }
        }
    }
}
