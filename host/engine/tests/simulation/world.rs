//! Stands in for the agents, the clock and the operator around the real engine. Every choice comes from one seed.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::time::{Instant, sleep};
use wfx_core::*;
use wfx_engine::agents::{BackendChoice, Link, Note};
use wfx_engine::sandbox::{Config, Runtime, Sealed};
use wfx_engine::store::{Folders, Key};
use wfx_engine::{Answer, Engine, Executor, Installation, Policy, Reach, Request, Runs, Scheduler, Shutdown};

use crate::flow::Scripts;

fn sandbox_config() -> Config {
    Config { cache: Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache/wfx")), pool: None }
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::load(&Sealed::current(), &sandbox_config()).unwrap());
static INSTALLATION: LazyLock<Arc<Installation>> =
    LazyLock::new(|| Installation::with_key(Key::from_seed([1; 32]), sandbox_config()).into());

pub struct World {
    pub rng: Rng,
    /// The version of the agent type `defined`.
    pub definition: u8,
    /// Whether attempts fail, processes die and the operator interferes.
    pub troubled: bool,
    /// Whether the sandbox is dropped whenever the run waits, and rebuilt from the journal.
    pub evicts: bool,
    pub events: Arc<Mutex<Events>>,
    pub concurrency: u32,
    /// How many milliseconds the calls with these prompts take. Others take a random time.
    pub durations: HashMap<String, u64>,
    folder: TempDir,
    /// The simulated time at which the next process starts.
    now: u64,
    runs: u32,
    seed: u64,
}

/// What really happened.
#[derive(Default)]
pub struct Events {
    /// How each answer came about, by its text.
    pub facts: HashMap<String, Fact>,
    /// When work on each call began.
    began: HashMap<CallId, u64>,
    /// It counts events, and so orders them.
    counter: u64,
    running: u32,
    pub handovers: u32,
}

#[derive(Debug)]
pub struct Fact {
    pub call: Issued,
    pub definition: u8,
    /// The answers that its session held.
    pub history: Vec<String>,
    pub began: u64,
    pub ended: u64,
}

/// A stored run.
pub struct Run {
    pub scripts: Scripts,
    pub journal: Vec<Entry>,
}

/// The agents and the clock of one process.
struct Process {
    events: Arc<Mutex<Events>>,
    rng: Mutex<Rng>,
    definition: u8,
    troubled: bool,
    evicts: bool,
    concurrency: u32,
    durations: HashMap<String, u64>,
    started: (u64, Instant),
}

impl Run {
    pub fn state(&self) -> State {
        State::of(&self.journal).unwrap()
    }

    /// Checks that the script does all that the journal says.
    pub fn replay(&self) -> Result<(), Mismatch> {
        in_process(async {
            let state = State::new(&self.journal[0]).unwrap();
            let (mut sandbox, turn) = RUNTIME.start(&state.header.input(self.scripts.main.clone())).await.unwrap();
            let mut replay = Replay::new(state, turn);
            for entry in &self.journal[1..] {
                if let Some(outcome) = replay.check(entry)? {
                    replay.turn(sandbox.settle(&outcome).await.unwrap());
                }
            }
            Ok(())
        })
    }
}

/// Runs `work` on a clock that jumps whenever everything waits. Tasks that are left then die as in a crash.
fn in_process<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap().block_on(work)
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            concurrency: rng.u32(1..6),
            rng,
            definition: 0,
            troubled: true,
            evicts: false,
            events: Arc::default(),
            durations: HashMap::new(),
            folder: TempDir::new().unwrap(),
            now: 0,
            runs: 0,
            seed,
        }
    }

    /// Runs `scripts` to their end or, unless `finishes`, to the first pause or crash.
    pub fn exec(&mut self, scripts: Scripts, finishes: bool) -> Run {
        self.run_to_end(scripts, Request::default(), finishes).0
    }

    /// `request` has the options of the resume.
    pub fn fork(&mut self, old: &Run, scripts: Scripts, request: Request, finishes: bool) -> (Run, Preview) {
        let request = Request { resume: Some(old.state().id().clone()), ..request };
        let (run, preview) = self.run_to_end(scripts, request, finishes);
        (run, preview.expect("a fork"))
    }

    /// Checks a run's files, transcripts included, as `wfx replay` does.
    pub fn assert_audit_holds(&mut self, run: &Run) {
        let audit = in_process(async { self.engine().audit_run(run.state().id(), &[]).await.unwrap() });
        assert!(audit.finding.is_none(), "{audit:?}");
    }

    fn run_to_end(&mut self, mut scripts: Scripts, request: Request, finishes: bool) -> (Run, Option<Preview>) {
        self.runs += 1;
        println!("seed {}, run {}: {}", self.seed, self.runs, scripts.main.lines().last().unwrap());
        // Each run has a script of its own, so that a resume which names one always forks.
        scripts.main += &format!(" // run {}", self.runs);
        let saved = self.folder.path().join(".claude/workflows");
        std::fs::create_dir_all(&saved).unwrap();
        for (name, source) in &scripts.children {
            std::fs::write(saved.join(format!("{name}.js")), source).unwrap();
        }
        let (id, preview) = self.one_process(request.with_script("flow.js", scripts.main.clone()));
        loop {
            let journal = self.answer_what_waits(&id);
            if !finishes || State::of(&journal).unwrap().ended.is_some() {
                return (Run { scripts, journal }, preview);
            }
            assert!(journal.len() < 20_000, "the run makes no progress");
            let request = Request { retry_interrupted: self.trouble(3), ..Request::resuming(id.clone()) };
            assert_eq!(self.one_process(request).0, id, "the run did not go on in its own journal");
        }
    }

    /// Call this inside the process that the engine is for.
    fn engine(&mut self) -> Engine {
        let process = Arc::new(Process {
            events: self.events.clone(),
            rng: self.rng.fork().into(),
            definition: self.definition,
            troubled: self.troubled,
            evicts: self.evicts,
            concurrency: self.concurrency,
            durations: self.durations.clone(),
            started: (self.now, Instant::now()),
        });
        let reach = Reach { backend: Some(BackendChoice::NONE), ..Reach::default() };
        Engine {
            installation: INSTALLATION.clone(),
            settings: Arc::default(),
            policy: Policy { reach, ..Policy::default() }.into(),
            store: Arc::new(Folders::new(self.folder.path().join("runs"))),
            scheduler: process.clone(),
            executor: Some(process),
            shutdown: Shutdown::default().into(),
            workspace: self.folder.path().into(),
            runs_dir: None,
            uses_recorded_workspace: false,
            home: None,
            protected: Vec::new(),
        }
    }

    fn trouble(&mut self, one_in: u32) -> bool {
        self.troubled && self.rng.u32(..one_in) == 0
    }

    /// One process's part of a run, which a stop, a handover or a crash may cut short.
    fn one_process(&mut self, request: Request) -> (RunId, Option<Preview>) {
        let max_calls = Some(if self.trouble(5) { self.rng.u32(..12) } else { 1000 });
        let request = Request { max_calls, concurrency: Some(self.concurrency), ..request };
        let mishap = if self.troubled { self.rng.u32(..8) } else { u32::MAX };
        let delay = Duration::from_millis(self.rng.u64(..300));
        let (id, preview, opened_bytes) = in_process(async {
            let engine = self.engine();
            let (submitted, ending) = engine.submit_unwatched(request, |_, _| {}).await.unwrap();
            let id = submitted.summary.run_id;
            let opened_bytes = std::fs::metadata(self.file(&id, "journal.jsonl")).unwrap().len();
            let interfere = async {
                sleep(delay).await;
                match mishap {
                    0 | 1 => return,
                    2 => engine.shutdown.stop.cancel(),
                    3 => engine.shutdown.hand_over.cancel(),
                    4 => engine.shutdown.interrupt.cancel(),
                    _ => {}
                }
                self.events.lock().handovers += u32::from(matches!(mishap, 3 | 4));
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = ending.for_each(async |event| drop(event.unwrap())) => {}
                () = interfere => {}
            }
            self.now = engine.scheduler.now();
            (id, submitted.reuse.map(|reuse| reuse.preview), opened_bytes)
        });
        self.events.lock().running = 0;
        self.now += self.rng.u64(..100);
        if mishap == 1 {
            self.tear_journal(&id, opened_bytes);
        }
        (id, preview)
    }

    /// Cuts the journal as a power failure can.
    fn tear_journal(&mut self, id: &RunId, shortest: u64) {
        let journal = std::fs::File::options().write(true).open(self.file(id, "journal.jsonl")).unwrap();
        let length = journal.metadata().unwrap().len();
        journal.set_len(length.saturating_sub(self.rng.u64(..600)).max(shortest)).unwrap();
        _ = std::fs::remove_file(self.file(id, "state.json"));
    }

    fn file(&self, id: &RunId, name: &str) -> std::path::PathBuf {
        self.folder.path().join("runs").join(id.as_str()).join(name)
    }

    /// Decides on each call that waits for a person, and gives the journal.
    fn answer_what_waits(&mut self, id: &RunId) -> Vec<Entry> {
        in_process(async {
            let engine = self.engine();
            let state = engine.journal(id).await.unwrap().state;
            for call in state.calls.iter().filter(|call| state.ended.is_none() && matches!(call.stage, Stage::Held(_)))
            {
                let answer = match self.rng.u32(..4) {
                    0 if self.troubled => Answer::Fail,
                    1 if call.stage == Stage::Held(Reason::NeedsReview) => Answer::Retry,
                    _ => {
                        let mut events = self.events.lock();
                        let began = events.next();
                        Answer::Value(events.answer(&call.issued, self.definition, began, history(&state, call)))
                    }
                };
                engine.answer(id, &call.seq().to_string(), answer).await.unwrap();
            }
            engine.journal(id).await.unwrap().entries
        })
    }
}

impl Events {
    fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    /// A new answer, which no other call has had.
    fn answer(&mut self, call: &Issued, definition: u8, began: u64, history: Vec<String>) -> String {
        let text = format!("a{}", self.facts.len());
        let fact = Fact { call: call.clone(), definition, history, began, ended: self.next() };
        self.facts.insert(text.clone(), fact);
        text
    }
}

#[async_trait]
impl Scheduler for Process {
    fn now(&self) -> u64 {
        self.started.0 + self.started.1.elapsed().as_millis() as u64
    }

    async fn eviction(&self, _: Duration) {
        if !self.evicts {
            std::future::pending().await
        }
    }
}

#[async_trait]
impl Executor for Process {
    fn terms(&self, options: &Options) -> Result<Terms, String> {
        match options.agent_type.as_deref() {
            Some("unknown") => Err("unknown agentType".into()),
            Some("human") => Ok(Terms { human: true, ..Terms::default() }),
            Some(_) => Ok(Terms { context: Hash::of([self.definition]), writes: true, ..Terms::default() }),
            None => Ok(Terms { writes: true, ..Terms::default() }),
        }
    }

    async fn attempt(&self, attempt: Attempt, link: Link) -> AttemptResult {
        let mut rng = self.rng.lock().fork();
        let began = self.begin(&attempt);
        let usage = Usage { output_tokens: 3, ..Usage::default() };
        let say = |text: String| {
            let message = Message::Assistant { text, tool_calls: Vec::new(), model: "made/up".into(), private: None };
            _ = link.notes.send((attempt.call.seq, Note::Said { message, usage, saved: None }));
        };
        if self.troubled && rng.u32(..4) == 0 {
            say(".".repeat(rng.usize(..3 * MOST_INLINE_BYTES)));
        }
        let longest = if rng.u32(..20) == 0 { 100_000 } else { 100 };
        let ms = self.durations.get(&attempt.call.prompt).copied().unwrap_or_else(|| rng.u64(1..longest));
        let is_stopped = link.stop.run_until_cancelled(sleep(Duration::from_millis(ms))).await.is_none();

        let mut events = self.events.lock();
        events.running -= 1;
        let answer = if is_stopped && rng.bool() {
            Err(Fault::new(FaultKind::Interrupted, "stopped"))
        } else if self.troubled && rng.u32(..6) == 0 {
            use FaultKind::*;
            Err(Fault::new(rng.choice([Failed, Fatal, Invalid, TimedOut, Unavailable]).unwrap(), "no luck"))
        } else {
            let history = attempt.earlier.iter().map(|messages| last_answer(messages)).collect();
            let text = events.answer(&attempt.call, self.definition, began, history);
            say(text.clone());
            Ok(Json::of(&text))
        };
        AttemptResult { answer, cost: Cost { usage, ..Cost::default() } }
    }
}

impl Process {
    /// Returns when work on the call began.
    fn begin(&self, attempt: &Attempt) -> u64 {
        let mut events = self.events.lock();
        events.running += 1;
        assert!(events.running <= self.concurrency);
        let now = events.next();
        if attempt.number == 1 {
            events.began.insert(attempt.id.clone(), now);
        }
        events.began[&attempt.id]
    }
}

/// The answer that an agent's conversation ends with. A person's answer is in no conversation.
fn last_answer(messages: &[Arc<Message>]) -> String {
    match messages.last().map(|message| &**message) {
        Some(Message::Assistant { text, .. }) if text.starts_with('a') => text.clone(),
        _ => String::new(),
    }
}

/// What `call` should be given of each call before it in its session: its answer, if an agent gave that.
pub fn history(state: &State, call: &Call) -> Vec<String> {
    let session = |call: &Call| Options::of(&call.issued).unwrap().session;
    let Some(own) = session(call) else { return Vec::new() };
    let earlier = state.calls[..call.seq().0 as usize].iter().filter(|call| session(call).as_ref() == Some(&own));
    let is_an_agents = |call: &Call| call.attempts.last().is_some_and(|last| last.fault.is_none());
    let answers = earlier.filter_map(|call| Some((call.answer()?.to_text(), is_an_agents(call))));
    answers.map(|(answer, is_an_agents)| if is_an_agents { answer } else { String::new() }).collect()
}

/// Panics if a call started again after it settled, or while it was in doubt and nobody had decided.
pub fn assert_nothing_is_repeated(run: &Run) {
    let state = run.state();
    let (mut settled, mut doubtful, mut saved) = (HashSet::new(), HashSet::new(), HashSet::new());
    for Entry { record, .. } in &run.journal {
        let Some(seq) = record.seq() else { continue };
        match record {
            Record::Settled(_) => assert!(settled.insert(seq)),
            Record::Said(_) | Record::TranscriptOpened(_) => drop(saved.insert(seq)),
            Record::Decided(_) => drop(doubtful.remove(&seq)),
            Record::Faulted(_) if saved.contains(&seq) || Options::of(&state.call(seq).issued).unwrap().retry_safe => {}
            Record::Faulted(faulted) if matches!(faulted.fault.kind, FaultKind::Interrupted | FaultKind::TimedOut) => {
                doubtful.insert(seq);
            }
            // A copied attempt was decided on in the run that made it.
            Record::Started(started) if started.origin.is_some() => drop(doubtful.remove(&seq)),
            Record::Started(_) => assert!(!settled.contains(&seq) && !doubtful.contains(&seq), "call {seq} repeats"),
            _ => {}
        }
    }
}
