//! One attempt while it runs: what a back end is given, and how it tells of its progress.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wfx_core::{Attempt, Cost, Fault, FaultKind, Grant, Message, Seq, Usage};

use crate::plan::Plan;
use crate::process::{Keepers, Scratch};
use crate::toolset::Tool;
use crate::{Config, secrets};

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
    pub keepers: &'a Keepers,
    link: &'a Link,
    cost: Mutex<Cost>,
    clock: Mutex<Clock>,
    scratch: OnceLock<Scratch>,
}

/// The instants that the two timeouts count from.
struct Clock {
    started: Instant,
    last_pulse: Instant,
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

impl<'a> Job<'a> {
    pub fn new(
        config: &'a Config,
        keepers: &'a Keepers,
        attempt: &'a Attempt,
        plan: &'a Plan,
        dir: &'a Path,
        link: &'a Link,
    ) -> Self {
        let (tasks, cost, scratch) = Default::default();
        let clock = Mutex::new(Clock { started: Instant::now(), last_pulse: Instant::now() });
        Self { config, keepers, attempt, plan, dir, link, tasks, cost, scratch, clock }
    }

    /// Runs `work` until it ends, times out or is stopped, then waits for everything that it started.
    pub async fn supervise(&self, work: impl Future<Output = Result<String, Fault>>) -> Result<String, Fault> {
        let answer = tokio::select! {
            biased;
            () = self.link.stop.cancelled() => Err(interrupted()),
            answer = work => answer,
            message = self.timeout() => Err(Fault::new(FaultKind::TimedOut, message)),
        };
        self.wait_for_tasks().await;
        answer
    }

    pub async fn wait_for_tasks(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn timeout(&self) -> String {
        let timeouts = self.config.settings.timeouts;
        let total = Duration::from_millis(self.attempt.options.timeout_ms.unwrap_or(timeouts.total_ms));
        let idle = Duration::from_millis(timeouts.idle_ms);
        loop {
            let Clock { started, last_pulse } = *self.clock.lock();
            let left = match (total.checked_sub(started.elapsed()), idle.checked_sub(last_pulse.elapsed())) {
                (None, _) => return format!("timed out after {total:?}; raise `timeoutMs`"),
                (_, None) => return format!("timed out after {idle:?} of silence; the setting is `timeouts.idle_ms`"),
                (Some(total), Some(idle)) => total.min(idle),
            };
            tokio::time::sleep(left).await;
        }
    }

    /// A sign of life, which restarts the idle timeout.
    pub fn pulse(&self) {
        self.clock.lock().last_pulse = Instant::now();
    }

    /// Keeps a wait that is about to begin out of both timeouts.
    pub fn excuse(&self, wait: Duration) {
        let mut clock = self.clock.lock();
        *clock = Clock { started: clock.started + wait, last_pulse: Instant::now() + wait };
    }

    /// Adds a message to the session and its usage to the cost. Returns the message as it is recorded.
    pub fn say(&self, message: Message, usage: Usage) -> Arc<Message> {
        self.record(message, usage, None)
    }

    /// The same, but returns only once the message is durable: for one that leads to a change.
    pub async fn say_durably(&self, message: Message, usage: Usage) -> Result<Arc<Message>, Fault> {
        let (saved, is_saved) = oneshot::channel();
        let message = self.record(message, usage, Some(saved));
        is_saved.await.map(|()| message).map_err(|_| interrupted())
    }

    fn record(&self, mut message: Message, usage: Usage, saved: Option<oneshot::Sender<()>>) -> Arc<Message> {
        secrets::scrub_message(&mut message);
        self.pulse();
        self.cost().usage += usage;
        self.send(Note::Said { message: message.clone(), usage, saved });
        Arc::new(message)
    }

    /// The call's reasoning effort, if it is one that models know.
    pub fn effort(&self) -> Option<&'static str> {
        let asked = self.attempt.options.effort.as_deref()?;
        let known = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
        let found = known.into_iter().find(|effort| effort.eq_ignore_ascii_case(asked));
        if found.is_none() {
            self.notice(format!("the effort `{asked:.40}` is left out, since it is none of {}", known.join(", ")));
        }
        found
    }

    /// The grants that the operator has not given.
    pub fn lacking(&self) -> impl Iterator<Item = Grant> {
        [Grant::Write, Grant::Shell, Grant::Net].into_iter().filter(|grant| !self.config.grants.contains(grant))
    }

    /// Ends the attempt, which suspends the run, if the agent asks for a grant that it lacks.
    pub fn check_grant(&self, name: &str, reason: &str) -> Result<(), Fault> {
        let Some(grant) = self.lacking().find(|&grant| name.parse() == Ok(grant)) else { return Ok(()) };
        let mut tools = self.plan.tools.ungranted.iter();
        let enough = tools.any(|tool| tool.grant() == Some(grant)) || self.plan.tools.usable.contains(&Tool::Bash);
        let also = if enough { "" } else { ", and the tool in the call's own list" };
        Err(Fault::new(FaultKind::NeedsGrant, format!("the agent needs --allow {grant}{also}: {reason:.300}")))
    }

    /// The same for an agent that calls a tool which only a missing grant keeps from it.
    pub fn check_tool(&self, name: &str) -> Result<(), Fault> {
        let grant = Tool::named(name).filter(|tool| self.plan.tools.ungranted.contains(tool)).and_then(Tool::grant);
        grant.map_or(Ok(()), |grant| self.check_grant(&grant.to_string(), &format!("it called {name}")))
    }

    pub fn cost(&self) -> MutexGuard<'_, Cost> {
        self.cost.lock()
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
        self.scratch.get_or_init(|| Scratch::new(&self.attempt.id)).ensure()
    }

    pub fn scratch_file(&self, name: &str, contents: &str) -> Result<PathBuf, Fault> {
        let path = self.scratch()?.join(name);
        std::fs::write(&path, contents).map_err(|e| unavailable(format!("cannot write {}: {e}", path.display())))?;
        Ok(path)
    }
}
