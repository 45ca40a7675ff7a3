//! One attempt while it runs: what a back end is given, and how it tells of its progress.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wfx_core::{Attempt, Cost, Fault, FaultKind, Grant, Grants, Message, Usage, grant_list};
use wfx_share::Reservation;

use crate::backends::meter::Meter;
use crate::backends::prices::Prices;
use crate::backends::prices::price::Bill;
use crate::call_spec::CallSpec;
use crate::context::RunContext;
use crate::fault::{fatal, interrupted, unavailable};
use crate::link::{Link, Note};
use crate::mcp::Servers;
use crate::permissions::Tool;
use crate::process::{Event, Exit, Launch, Process, Scratch};
use crate::project::Project;
use crate::services::Services;
use crate::tools::state::ToolState;
use crate::workspace::Bounds;
use crate::{Config, secrets};

/// How often a paused timeout looks whether it runs again.
const PAUSE_POLL: Duration = Duration::from_millis(250);
/// What any attempt is taken to hold: its connection, its buffers and its state.
const ATTEMPT_BYTES: u64 = 64 << 10;
/// On its way to a model, a text is also in the request's JSON, in the request's body and in the journal.
pub const COPIES_OF_TEXT: u64 = 4;

/// The memory to reserve before an attempt does anything.
pub fn memory_to_begin(attempt: &Attempt) -> u64 {
    let options = attempt.call.options.as_ref().map_or(0, |options| options.as_str().len() as u64);
    let step_result = if attempt.call.tool.is_some() { attempt.max_answer } else { 0 };
    ATTEMPT_BYTES + COPIES_OF_TEXT * (attempt.call.prompt.len() as u64 + options) + step_result
}

/// One running attempt. Back ends and tools read its call from here, and report their progress through it.
pub struct Job<'a> {
    pub run: &'a RunContext,
    pub config: &'a Config,
    pub services: &'a Services,
    pub project: &'a Arc<Project>,
    pub servers: &'a Servers,
    pub attempt: &'a Attempt,
    pub spec: &'a CallSpec,
    /// Where the call works, without links: the workspace, or its place in a worktree.
    pub dir: &'a Path,
    /// Processes and blocking work. The attempt is not over until these are.
    pub tasks: TaskTracker,
    /// Held while a shell command runs, since a call's commands share their files.
    pub shell_lock: tokio::sync::Mutex<()>,
    pub tool_state: Arc<Mutex<ToolState>>,
    /// The memory for what it is doing now.
    pub reservation: Mutex<Reservation>,
    link: &'a Link,
    cost: Mutex<Cost>,
    /// What requests have used since the last message was saved.
    unsaved: Mutex<Usage>,
    clock: Mutex<TimeoutClock>,
    scratch: OnceLock<Scratch>,
}

/// The instants that the two timeouts count from.
struct TimeoutClock {
    started: Instant,
    last_activity: Instant,
    /// How many [`Pause`]s there are, and when the first of them began.
    pauses: u32,
    paused_at: Instant,
}

/// Stops the attempt's timeouts until it is dropped.
pub struct Pause<'a>(&'a Mutex<TimeoutClock>);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let mut clock = self.0.lock();
        clock.pauses -= 1;
        if clock.pauses == 0 {
            let paused = clock.paused_at.elapsed();
            clock.started += paused;
            clock.last_activity = Instant::now();
        }
    }
}

impl<'a> Job<'a> {
    pub fn new(run: &'a RunContext, attempt: &'a Attempt, spec: &'a CallSpec, dir: &'a Path, link: &'a Link) -> Self {
        let now = Instant::now();
        Self {
            run,
            config: &run.config,
            services: &run.services,
            project: &run.project,
            servers: &run.servers,
            attempt,
            spec,
            dir,
            tasks: TaskTracker::new(),
            shell_lock: tokio::sync::Mutex::default(),
            tool_state: Arc::default(),
            reservation: Mutex::default(),
            link,
            cost: Mutex::default(),
            unsaved: Mutex::default(),
            clock: Mutex::new(TimeoutClock { started: now, last_activity: now, pauses: 0, paused_at: now }),
            scratch: OnceLock::new(),
        }
    }

    pub fn bounds(&self) -> Bounds {
        Bounds { dir: self.dir.into(), project: self.project.clone(), permissions: self.spec.permissions.clone() }
    }

    /// Waits until there is memory for its next piece of work, in place of its last. If there is none to be had, the
    /// run is suspended.
    pub async fn reserve(&self, bytes: u64) -> Result<(), Fault> {
        *self.reservation.lock() = Reservation::default();
        let _pause = self.pause_timeouts();
        let reservation = self.config.share.reserve(ATTEMPT_BYTES + bytes).await.map_err(unavailable)?;
        *self.reservation.lock() = reservation;
        Ok(())
    }

    /// Runs `work` on another thread. The token that it is given is cancelled once nobody waits for it.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(CancellationToken) -> T + Send + 'static,
    ) -> io::Result<T> {
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.clone().drop_guard();
        let thread = self.config.share.thread().await;
        let task = self.tasks.spawn_blocking(move || {
            let _thread = thread;
            work(stop)
        });
        Ok(task.await?)
    }

    /// Starts a command in the attempt's folder.
    pub async fn start_process(&self, launch: Launch) -> Result<Process, Fault> {
        let launch = Launch { dir: self.dir.into(), scratch: Some(self.scratch()?.into()), ..launch };
        Process::start(&self.services.supervisors, &self.tasks, launch).await
    }

    /// Runs a command to its end, and gives its output to `stdout` piece by piece. If this future is dropped or
    /// `stdout` fails, the command is ended.
    pub async fn run_process(
        &self,
        launch: Launch,
        mut stdout: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<Exit, Fault> {
        let mut process = self.start_process(launch).await?;
        loop {
            match process.next().await? {
                Event::Output(bytes) => stdout(&bytes)?,
                Event::Exit(exit) => return Ok(exit),
            }
            self.reset_idle_timeout();
        }
    }

    /// Runs `work` until it ends, times out or is stopped, then waits for everything that it started.
    pub async fn supervise<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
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
            let TimeoutClock { started, last_activity, pauses, .. } = *self.clock.lock();
            if pauses > 0 {
                tokio::time::sleep(PAUSE_POLL).await;
                continue;
            }
            let left = match (total.checked_sub(started.elapsed()), idle.checked_sub(last_activity.elapsed())) {
                (None, _) => return format!("timed out after {total:?}; raise `timeoutMs`"),
                (_, None) => {
                    let advice = self.config.advice("the setting is `timeouts.idle_ms`");
                    return format!("timed out after {idle:?} of silence; {advice}");
                }
                (Some(total), Some(idle)) => total.min(idle),
            };
            tokio::time::sleep(left).await;
        }
    }

    /// Records activity, which restarts the idle timeout.
    pub fn reset_idle_timeout(&self) {
        self.clock.lock().last_activity = Instant::now();
    }

    /// Keeps a wait that is not the attempt's own doing from counting towards its timeouts.
    pub fn pause_timeouts(&self) -> Pause<'_> {
        let mut clock = self.clock.lock();
        if clock.pauses == 0 {
            clock.paused_at = Instant::now();
        }
        clock.pauses += 1;
        Pause(&self.clock)
    }

    pub fn meter(&self) -> &Meter {
        &self.link.meter
    }

    pub fn prices(&self) -> Prices<'_> {
        Prices { settings: &self.config.settings, providers: &self.services.providers }
    }

    /// Counts a request to `provider/model`, whether or not its reply is of use. The meter has it at once, and the
    /// journal with the next message or the attempt's end.
    pub fn charge(&self, model: &str, bill: &Bill) {
        self.add_usage(self.prices().usage(model, bill));
    }

    /// Counts usage that already has its cost, as [`Self::charge`] does.
    pub fn add_usage(&self, usage: Usage) {
        self.meter().add(usage);
        self.cost().usage += usage;
        *self.unsaved.lock() += usage;
    }

    /// Suspends the run if it has a cap on cost that requests to `provider/model` would not count towards.
    pub fn check_price(&self, model: &str) -> Result<(), Fault> {
        if self.meter().caps().nanodollars.is_some() && self.prices().of(model).is_none() {
            let advice = self.config.advice(format!("set one under [prices.\"{model}\"] in the settings"));
            return Err(unavailable(format!("{model} has no price, so a cap on cost cannot hold; {advice}")));
        }
        Ok(())
    }

    /// Tells the run that this call waits for a provider until a time, in milliseconds since 1970.
    pub fn announce_wait(&self, provider: &str, until: u64) {
        self.send(Note::Waiting { provider: provider.to_owned(), until });
    }

    /// Adds a message to the session. The journal gets it without credentials, and with what was charged since the last
    /// message. `usage` is for what is not charged, such as tool calls.
    pub fn save_message(&self, message: Message, usage: Usage) -> Arc<Message> {
        self.record(message, usage, None)
    }

    /// Saves a message and returns only once it is durable. Use it for a message whose tool calls have side effects.
    pub async fn save_message_durably(&self, message: Message, usage: Usage) -> Result<Arc<Message>, Fault> {
        let (saved, is_saved) = oneshot::channel();
        let message = self.record(message, usage, Some(saved));
        is_saved.await.map(|()| message).map_err(|_| interrupted())
    }

    fn record(&self, message: Message, mut usage: Usage, saved: Option<oneshot::Sender<()>>) -> Arc<Message> {
        let mut recorded = message.clone();
        if secrets::scrub_message(&mut recorded) {
            self.notice(format!("a credential in a model's reply is saved as {}", secrets::MARK));
        }
        self.reset_idle_timeout();
        self.cost().usage += usage;
        usage += std::mem::take(&mut *self.unsaved.lock());
        self.send(Note::Said { message: recorded, usage, saved });
        Arc::new(message)
    }

    /// Replaces the credentials in what a model or the script is about to be given, and tells the user.
    pub fn scrub(&self, text: &mut String) {
        if secrets::scrub_text_or_json(text) {
            self.run.has_redacted.store(true, Ordering::Relaxed);
            self.notice(format!("a credential in an answer or a tool's output was replaced with {}", secrets::MARK));
        }
    }

    /// Whether this call may have been shown the mark in the place of a credential.
    pub fn has_redacted(&self) -> bool {
        let shows_mark = |message: &Arc<Message>| match &**message {
            Message::Tool { output, .. } => output.contains(secrets::MARK),
            _ => false,
        };
        self.run.has_redacted.load(Ordering::Relaxed)
            || self.attempt.earlier.iter().flatten().chain(&self.attempt.own).any(shows_mark)
    }

    /// The call's reasoning effort, if it is one that models know.
    pub fn effort(&self) -> Option<&'static str> {
        let asked = self.spec.effort(&self.attempt.options)?;
        let known = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
        let found = known.into_iter().find(|effort| effort.eq_ignore_ascii_case(asked));
        if found.is_none() {
            self.notice(format!("the effort `{asked:.40}` is left out, since it is none of {}", known.join(", ")));
        }
        found
    }

    /// The grants that would let this call do more, and that the operator could give.
    pub fn grants_to_ask_for(&self) -> Vec<Grant> {
        let mut grants = vec![Grant::Write, Grant::Shell, Grant::Net, Grant::Git, Grant::Secrets];
        if !self.config.is_tenant {
            grants.push(Grant::Github);
        }
        grants.extend(self.servers.names().cloned().map(Grant::Mcp));
        grants.retain(|grant| self.spec.permissions.would_benefit_from(grant));
        grants
    }

    /// The fault for an agent that says that it cannot go on without the grant `name`. If that grant would help, the
    /// run is suspended. Otherwise the call fails, because an answer given without what it needs would look like a good
    /// one.
    pub fn ask_for(&self, name: &str, reason: &str) -> Fault {
        match name.parse().ok().filter(|grant| self.grants_to_ask_for().contains(grant)) {
            Some(grant) => self.needs([grant].into(), reason),
            None => fatal(format!("the agent cannot do its task, and no grant would help: {reason:.600}")),
        }
    }

    /// Ends the attempt and suspends the run.
    pub fn needs(&self, grants: Grants, reason: &str) -> Fault {
        let means = if self.config.is_tenant { "the grant" } else { "--allow" };
        let message = format!("it needs {means} {}: {reason:.300}", grant_list(&grants));
        Fault { missing: self.servers.missing(grants), ..Fault::new(FaultKind::NeedsGrant, message) }
    }

    /// Ends the attempt if the agent calls a tool that only a missing grant keeps from it.
    pub fn check_tool(&self, name: &str) -> Result<(), Fault> {
        let permissions = &self.spec.permissions;
        let grant = match Tool::named(name) {
            Some(tool) if permissions.lists(tool) && !permissions.usable.contains(&tool) => tool.grant(),
            None if permissions.lists_mcp_tool(name) => self.servers.server_of(name).cloned().map(Grant::Mcp),
            _ => None,
        };
        match grant.filter(|grant| permissions.would_benefit_from(grant)) {
            Some(grant) => Err(self.needs([grant].into(), &format!("the agent called {name}"))),
            None => Ok(()),
        }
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
