//! Runs a command under a supervisor, and reads what it prints.

pub mod helper;
mod output;
mod scratch;
pub mod supervisor;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio_util::task::TaskTracker;
use wfx_core::{Fault, FaultKind};

pub use self::output::{Excerpt, Lines};
pub use self::scratch::Scratch;
pub use self::supervisor::Launch;
use self::supervisor::{ExitReport, Request};
use crate::fault::{failed, fatal, unavailable};

const MAX_IDLE_SUPERVISORS: usize = 32;
const CHUNK: usize = 16 << 10;

/// The absolute folders of `PATH`. A relative one would let the workspace choose the program.
pub fn search_path() -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter(|folder| folder.is_absolute())
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let runs = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    search_path().map(|folder| folder.join(name)).find(runs)
}

/// Each call in flight holds a few files open, and the usual soft limits of 256 or 1,024 would cap `--concurrency`.
pub fn allow_more_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // The most that macOS accepts.
    let wanted = maximum.unwrap_or(u64::MAX).min(10_240);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

pub struct Exit {
    pub code: i32,
    pub stderr: String,
}

impl Exit {
    pub fn explain(&self, what: &str) -> String {
        let stderr = self.stderr.trim();
        format!("{what} exited with code {}{}{stderr}", self.code, if stderr.is_empty() { "" } else { ": " })
    }
}

/// Supervisors that wait for another command. Starting one costs more than most commands do.
#[derive(Clone, Default)]
pub struct SupervisorPool(Arc<Mutex<Vec<Supervisor>>>);

struct Supervisor {
    process: Child,
    socket: tokio::io::Lines<BufReader<UnixStream>>,
    out: ChildStdout,
    err: ChildStderr,
}

impl SupervisorPool {
    fn take(&self) -> io::Result<Supervisor> {
        while let Some(mut supervisor) = self.0.lock().pop() {
            if let Ok(None) = supervisor.process.try_wait() {
                return Ok(supervisor);
            }
        }
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut command = tokio::process::Command::new(helper::this_program()?);
        command.arg0(supervisor::NAME).stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
        for name in crate::secrets::COLLECTOR_HEADERS {
            command.env_remove(name);
        }
        let mut process = command.spawn()?;
        let (out, err) = process.stdout.take().zip(process.stderr.take()).expect("both are piped");
        Ok(Supervisor { process, socket: BufReader::new(UnixStream::from_std(ours)?).lines(), out, err })
    }
}

impl From<Command> for Launch {
    fn from(command: Command) -> Self {
        Self {
            program: command.get_program().into(),
            args: command.get_args().map(Into::into).collect(),
            env: command.get_envs().map(|(name, value)| (name.into(), value.map(Into::into))).collect(),
            ..Self::default()
        }
    }
}

/// A running command. Dropping it ends the command, and `tasks` then waits for that.
pub struct Process {
    /// `None` once the supervisor is free for another command.
    supervisor: Option<Supervisor>,
    supervisors: SupervisorPool,
    tasks: TaskTracker,
    stderr: Excerpt,
    /// Set once the command has ended, while the rest of its output is read.
    done: Option<ExitReport>,
}

pub enum Event {
    /// Empty when the command printed only to stderr, which is a sign of life too.
    Output(Vec<u8>),
    Exit(Exit),
}

impl Process {
    pub async fn start(supervisors: &SupervisorPool, tasks: &TaskTracker, launch: Launch) -> Result<Self, Fault> {
        if !helper::is_available() {
            return Err(fatal(
                "this program must call wfx_agents::run_helper_if_asked() first in main before it can run commands",
            ));
        }
        let supervisor = supervisors.take().map_err(|error| unavailable(format!("cannot start a process: {error}")))?;
        let mut process = Self {
            supervisor: Some(supervisor),
            supervisors: supervisors.clone(),
            tasks: tasks.clone(),
            stderr: Excerpt::new(4096),
            done: None,
        };
        process.send(&Request::Run(launch.into())).await?;
        Ok(process)
    }

    /// Gives more input to a command that was launched with `more_input`.
    pub async fn write(&mut self, text: String) -> Result<(), Fault> {
        self.send(&Request::Input(Some(text))).await
    }

    pub async fn end_input(&mut self) -> Result<(), Fault> {
        self.send(&Request::Input(None)).await
    }

    async fn send(&mut self, request: &Request) -> Result<(), Fault> {
        let Some(supervisor) = &mut self.supervisor else { return Ok(()) };
        let line = serde_json::to_string(request).map_err(fatal)? + "\n";
        supervisor.socket.get_mut().write_all(line.as_bytes()).await.map_err(failed)
    }

    /// Safe to cancel. It must not be called again after [`Event::Exit`].
    pub async fn next(&mut self) -> Result<Event, Fault> {
        let Supervisor { socket, out, err, .. } = self.supervisor.as_mut().expect("the command has not exited");
        let mut printed = vec![0; CHUNK];
        let mut error_output = vec![0; CHUNK];
        let ExitReport { code, clean } = match self.done.take() {
            Some(done) => done,
            None => tokio::select! {
                Ok(length @ 1..) = out.read(&mut printed) => return Ok(Event::Output(printed[..length].into())),
                Ok(length @ 1..) = err.read(&mut error_output) => {
                    self.stderr.push(&error_output[..length]);
                    return Ok(Event::Output(Vec::new()));
                }
                line = socket.next_line() => {
                    let done = line.ok().flatten().and_then(|line| serde_json::from_str(&line).ok());
                    // How far the command got is unknown, as after a timeout.
                    done.ok_or_else(|| Fault::new(FaultKind::TimedOut, "the command's supervisor was killed"))?
                }
            },
        };
        // The pipes stay open for the next command, so what is left in them is read without waiting for their end.
        if let Ok(length @ 1..) = rustix::io::read(&*out, &mut printed[..]) {
            self.done = Some(ExitReport { code, clean });
            return Ok(Event::Output(printed[..length].into()));
        }
        while let Ok(length @ 1..) = rustix::io::read(&*err, &mut error_output[..]) {
            self.stderr.push(&error_output[..length]);
        }
        let mut idle = self.supervisors.0.lock();
        if clean && idle.len() < MAX_IDLE_SUPERVISORS {
            idle.extend(self.supervisor.take());
        }
        Ok(Event::Exit(Exit { code, stderr: std::mem::replace(&mut self.stderr, Excerpt::new(0)).finish() }))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let Some(Supervisor { mut process, mut socket, .. }) = self.supervisor.take() else { return };
        let stop = serde_json::to_string(&Request::Stop).expect("a request serialises") + "\n";
        let _ = socket.get_mut().get_mut().try_write(stop.as_bytes());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tasks.spawn_on(async move { process.wait().await }, &runtime);
        }
    }
}

/// The program that a shell command starts, after any variables that it sets.
pub fn program_of(line: &str) -> Option<String> {
    shlex::split(line)?.into_iter().find(|word| !word.contains('='))
}
