//! One attempt while it runs: what a back end is given, and how it tells of its progress.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wfx_core::{Attempt, Cost, Fault, FaultKind, Message, Seq, Usage};

use crate::Config;
use crate::plan::Plan;
use crate::process::Scratch;

/// An attempt's line to its run.
#[derive(Clone, Debug)]
pub struct Link {
    pub stop: CancellationToken,
    pub notes: mpsc::UnboundedSender<(Seq, Note)>,
}

#[derive(Debug)]
pub enum Note {
    /// A message for the journal. `saved` fires once it is durable.
    Said { message: Message, usage: Usage, saved: Option<oneshot::Sender<()>> },
    /// Something to tell the user once, however often it is sent.
    Notice(String),
}

pub struct Job<'a> {
    pub config: &'a Config,
    pub attempt: &'a Attempt,
    pub plan: &'a Plan,
    /// Where the agent works: the workspace, or its place in a worktree.
    pub dir: &'a Path,
    /// Processes and blocking work. The attempt is not over until these are.
    pub tasks: TaskTracker,
    link: &'a Link,
    cost: Mutex<Cost>,
    last_pulse: Mutex<Instant>,
    scratch: OnceLock<Result<Scratch, Fault>>,
}

pub fn failed(message: impl ToString) -> Fault {
    Fault::new(FaultKind::Failed, message.to_string())
}

pub fn fatal(message: impl ToString) -> Fault {
    Fault::new(FaultKind::Fatal, message.to_string())
}

pub fn unavailable(message: impl ToString) -> Fault {
    Fault::new(FaultKind::Unavailable, message.to_string())
}

fn interrupted() -> Fault {
    Fault::new(FaultKind::Interrupted, "stopped")
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Job<'a> {
    pub fn new(config: &'a Config, attempt: &'a Attempt, plan: &'a Plan, dir: &'a Path, link: &'a Link) -> Self {
        let (tasks, cost, scratch) = Default::default();
        Self { config, attempt, plan, dir, link, tasks, cost, scratch, last_pulse: Mutex::new(Instant::now()) }
    }

    /// Runs `work` until it ends, times out or is stopped, then waits for everything that it started.
    pub async fn supervise(&self, work: impl Future<Output = Result<String, Fault>>) -> Result<String, Fault> {
        let timeouts = self.config.settings.timeouts;
        let total = Duration::from_millis(self.attempt.options.timeout_ms.unwrap_or(timeouts.total_ms));
        let idle = Duration::from_millis(timeouts.idle_ms);
        let timed_out = |message| Err(Fault::new(FaultKind::TimedOut, message));
        let answer = tokio::select! {
            biased;
            () = self.link.stop.cancelled() => Err(interrupted()),
            answer = work => answer,
            () = tokio::time::sleep(total) => timed_out(format!("timed out after {total:?}; raise `timeoutMs`")),
            () = self.silence(idle) => {
                timed_out(format!("timed out after {idle:?} of silence; the setting is `timeouts.idle_ms`"))
            }
        };
        self.tasks.close();
        self.tasks.wait().await;
        answer
    }

    async fn silence(&self, idle: Duration) {
        loop {
            let quiet = lock(&self.last_pulse).elapsed();
            let Some(left) = idle.checked_sub(quiet) else { return };
            tokio::time::sleep(left).await;
        }
    }

    /// A sign of life, which restarts the idle timeout.
    pub fn pulse(&self) {
        *lock(&self.last_pulse) = Instant::now();
    }

    pub fn cost(&self) -> MutexGuard<'_, Cost> {
        lock(&self.cost)
    }

    pub fn notice(&self, text: String) {
        self.send(Note::Notice(text));
    }

    fn send(&self, note: Note) {
        // A run that no longer listens is about to drop or stop this attempt.
        let _ = self.link.notes.send((self.attempt.call.seq, note));
    }

    /// A private folder that lasts as long as the attempt.
    pub fn scratch(&self) -> Result<&Path, Fault> {
        let made = self.scratch.get_or_init(|| Scratch::create(&self.attempt.id));
        made.as_ref().map(Scratch::path).map_err(Clone::clone)
    }

    pub fn scratch_file(&self, name: &str, contents: &str) -> Result<PathBuf, Fault> {
        let path = self.scratch()?.join(name);
        std::fs::write(&path, contents).map_err(|e| unavailable(format!("cannot write {}: {e}", path.display())))?;
        Ok(path)
    }
}
