//! Stands in for the engine's loop, the agents, the clock and the operator. Every choice comes from one seed.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use fastrand::Rng;
use wfx_core::*;
use wfx_sandbox::{Config, Runtime, Sandbox, Sealed};

use crate::flow::Scripts;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let cache = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache/wfx"));
    Runtime::load(&Sealed::current(), &Config { cache, pool: None }).unwrap()
});

pub struct World {
    pub rng: Rng,
    /// The version of the agent type `defined`.
    pub definition: u8,
    /// Whether attempts fail, processes die and the operator interferes.
    pub troubled: bool,
    /// Whether the sandbox is dropped after every turn, and rebuilt from the journal.
    pub evicts: bool,
    pub concurrency: u32,
    /// How each answer really came about, by its text.
    pub facts: HashMap<String, Fact>,
    /// When work on each call first began.
    began: HashMap<CallId, u64>,
    clock: u64,
    runs: u32,
    seed: u64,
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

impl Run {
    pub fn state(&self) -> State {
        State::of(&self.journal).unwrap()
    }

    /// Panics unless the script does all that the journal says.
    pub async fn replay(&self) -> (Sandbox, Replay) {
        self.try_replay().await.unwrap()
    }

    pub async fn try_replay(&self) -> Result<(Sandbox, Replay), Mismatch> {
        let state = State::new(&self.journal[0]).unwrap();
        let (mut sandbox, turn) = RUNTIME.start(&state.header.input(self.scripts.main.clone())).await.unwrap();
        let mut replay = Replay::new(state, turn);
        for entry in &self.journal[1..] {
            if let Some(outcome) = replay.check(entry)? {
                replay.turn(sandbox.settle(&outcome).await.unwrap());
            }
        }
        Ok((sandbox, replay))
    }

    fn load(&self, child: &ChildRef) -> Loaded {
        let ChildRef::Name(name) = child else { panic!("{child:?}") };
        Loaded::Script(Script { file: format!("{name}.js"), source: self.scripts.children[name].clone() })
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (concurrency, facts, began) = (rng.u32(1..6), HashMap::new(), HashMap::new());
        Self { rng, definition: 0, troubled: true, evicts: false, concurrency, facts, began, clock: 0, runs: 0, seed }
    }

    /// Runs `scripts` to their end or, unless `finishes`, to the first pause or crash.
    pub async fn exec(&mut self, scripts: Scripts, finishes: bool) -> Run {
        let (run, ledger, sandbox) = self.begin(scripts).await;
        self.see_through(run, ledger, sandbox, finishes).await
    }

    pub async fn fork(&mut self, old: &Run, scripts: Scripts, reuse: &Reuse, finishes: bool) -> (Run, Preview) {
        let (run, ledger, mut sandbox) = self.begin(scripts).await;
        let state = old.state();
        let mut walk = Walk::new(ledger, &state, &old.journal, reuse);
        loop {
            let outcome = match walk.step(&judge(self.definition)) {
                Step::Deliver(outcome) => outcome,
                Step::Load { id, child } => walk.ledger.child_loaded(id, run.load(&child)),
                _ => break,
            };
            walk.ledger.turn(sandbox.settle(&outcome).await.unwrap());
        }
        let preview = walk.preview();
        (self.see_through(run, walk.ledger, sandbox, finishes).await, preview)
    }

    async fn begin(&mut self, scripts: Scripts) -> (Run, Ledger, Sandbox) {
        self.runs += 1;
        println!("seed {}, run {}: {}", self.seed, self.runs, scripts.main.lines().last().unwrap());
        let header = Header {
            format: FORMAT,
            id: format!("{:026}", self.runs).parse().unwrap(),
            runtime: Sealed::current().hash(),
            engine: wfx_sandbox::ENGINE.into(),
            script: Hash::of(&scripts.main),
            file: "flow.js".into(),
            args: None,
            budget: None,
            dialect: Dialect::Claude,
            limits: Limits::default(),
            forked_from: None,
        };
        let (sandbox, turn) = RUNTIME.start(&header.input(scripts.main.clone())).await.unwrap();
        assert!(!matches!(turn.ending, Some(Ending::Invalid(_))), "{turn:?}");
        let mut ledger = Ledger::begin(header, self.setup(), 0);
        ledger.turn(turn);
        let journal = ledger.take_batch();
        (Run { scripts, journal }, ledger, sandbox)
    }

    fn setup(&mut self) -> Setup {
        let max_calls = if self.trouble(5) { self.rng.u32(..12) } else { 1000 };
        Setup { concurrency: self.concurrency, max_calls, ..Setup::default() }
    }

    fn trouble(&mut self, one_in: u32) -> bool {
        self.troubled && self.rng.u32(..one_in) == 0
    }

    async fn see_through(&mut self, mut run: Run, mut ledger: Ledger, mut sandbox: Sandbox, finishes: bool) -> Run {
        run.journal.extend(ledger.take_batch());
        let mut retry_interrupted = false;
        loop {
            self.drive(&mut run, Machine::new(ledger, retry_interrupted), sandbox).await;
            let state = run.state();
            if state.ended.is_some() {
                return run;
            }
            let held = state.calls.iter().filter(|call| matches!(call.stage, Stage::Held(_)));
            let decisions: Vec<_> = held.map(|call| (call.seq(), self.decide(&state, call))).collect();
            ledger = Ledger::reopen(state, 0);
            decisions.into_iter().for_each(|(seq, decision)| ledger.decide(seq, decision));
            run.journal.extend(ledger.take_batch());
            if !finishes {
                return run;
            }
            assert!(ledger.state().records < 20_000, "the run makes no progress");
            let replay;
            (sandbox, replay) = run.replay().await;
            ledger.open(self.setup());
            ledger.catch_up(replay);
            retry_interrupted = self.trouble(3);
        }
    }

    fn decide(&mut self, state: &State, call: &Call) -> Decision {
        match self.rng.u32(..4) {
            0 if self.troubled => Decision::Fail,
            1 if call.stage == Stage::Held(Reason::NeedsReview) => Decision::Retry,
            _ => {
                self.clock += 1;
                Decision::Answer(self.answer(&call.issued, self.clock, history(state, call)))
            }
        }
    }

    /// One process's part of a run.
    async fn drive(&mut self, run: &mut Run, mut machine: Machine, mut sandbox: Sandbox) {
        let (mut starts, mut running, mut timers) = (Vec::new(), Vec::<Attempt>::new(), Vec::new());
        let mut durable = run.journal.len();
        loop {
            let step = machine.step(&judge(self.definition), || true);
            let outcome = match step {
                Step::Deliver(outcome) => outcome,
                Step::Load { id, child } => machine.ledger.child_loaded(id, run.load(&child)),
                Step::Start(attempt) => {
                    starts.push(attempt);
                    continue;
                }
                Step::Arm(timer) => {
                    timers.push(timer.id);
                    continue;
                }
                Step::Wait | Step::Drain | Step::Done => {
                    run.journal.extend(machine.ledger.take_batch());
                    if self.trouble(25) {
                        return run.journal.truncate(self.rng.usize(durable..=run.journal.len()));
                    }
                    durable = run.journal.len();
                    if matches!(step, Step::Done) {
                        return assert!(running.is_empty() && starts.is_empty());
                    }
                    self.clock += 1;
                    for attempt in &starts {
                        self.began.entry(attempt.id.clone()).or_insert(self.clock);
                    }
                    running.append(&mut starts);
                    assert!(running.len() <= self.concurrency as usize);
                    assert!(running.len() + timers.len() > 0, "the run waits for nothing");
                    self.happen(&mut machine, &mut running, &mut timers, matches!(step, Step::Drain));
                    continue;
                }
            };
            if self.evicts {
                run.journal.extend(machine.ledger.take_batch());
                let replay;
                (sandbox, replay) = run.replay().await;
                machine.ledger.catch_up(replay);
            } else {
                machine.ledger.turn(sandbox.settle(&outcome).await.unwrap());
            }
        }
    }

    /// Lets a few things happen at once, in any order.
    fn happen(&mut self, machine: &mut Machine, running: &mut Vec<Attempt>, timers: &mut Vec<u32>, draining: bool) {
        if self.trouble(60) {
            machine.stop();
        }
        for _ in 0..self.rng.usize(1..4).min(running.len() + timers.len()) {
            let which = self.rng.usize(..running.len() + timers.len());
            if which >= running.len() {
                machine.timer_due(timers.swap_remove(which - running.len()));
                continue;
            }
            let (seq, usage) = (running[which].call.seq, Usage { output_tokens: 3, ..Usage::default() });
            if self.trouble(8) {
                machine.said(seq, said("working"), usage);
                continue;
            }
            let attempt = running.swap_remove(which);
            let answer = if draining && self.rng.bool() {
                Err(Fault::new(FaultKind::Interrupted, "stopped"))
            } else if self.trouble(6) {
                use FaultKind::*;
                Err(Fault::new(self.rng.choice([Failed, Fatal, Invalid, TimedOut, Unavailable]).unwrap(), "no luck"))
            } else {
                let history = history(machine.ledger.state(), machine.ledger.state().call(seq));
                assert_eq!(attempt.earlier.len(), history.len(), "the attempt is given its session");
                Ok(self.answer(&attempt.call, self.began[&attempt.id], history))
            };
            machine.report(seq, Report { answer, cost: Cost { usage, ..Cost::default() } });
        }
    }

    /// A new answer, which no other call has had.
    fn answer(&mut self, call: &Issued, began: u64, history: Vec<String>) -> Json {
        self.clock += 1;
        let text = format!("a{}", self.facts.len());
        let fact = Fact { call: call.clone(), definition: self.definition, history, began, ended: self.clock };
        self.facts.insert(text.clone(), fact);
        Json::of(&text)
    }
}

/// The answers of the calls that come before `call` in its session.
pub fn history(state: &State, call: &Call) -> Vec<String> {
    let session = |call: &Call| Options::of(&call.issued).unwrap().session;
    let Some(own) = session(call) else { return Vec::new() };
    let earlier = state.calls[..call.seq().0 as usize].iter().filter(|call| session(call).as_ref() == Some(&own));
    earlier.filter_map(Call::answer).map(Json::to_text).collect()
}

/// Panics if a call started again after it settled, or while it was in doubt and nobody had decided.
pub fn assert_nothing_is_repeated(run: &Run) {
    let state = run.state();
    let (mut settled, mut doubtful, mut saved) = (HashSet::new(), HashSet::new(), HashSet::new());
    for Entry { record, .. } in &run.journal {
        let Some(seq) = record.seq() else { continue };
        match record {
            Record::Settled(_) => assert!(settled.insert(seq)),
            Record::Said(_) => drop(saved.insert(seq)),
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

fn said(text: &str) -> Message {
    Message::Assistant { text: text.into(), tool_calls: Vec::new(), model: "made/up".into(), private: None }
}

fn judge(definition: u8) -> impl Fn(&Issued, &Options) -> Result<Terms, String> {
    move |_, options| match options.agent_type.as_deref() {
        Some("unknown") => Err("unknown agentType".into()),
        Some("human") => Ok(Terms { human: true, ..Terms::default() }),
        Some(_) => Ok(Terms { context: Hash::of([definition]), writes: true, ..Terms::default() }),
        None => Ok(Terms { writes: true, ..Terms::default() }),
    }
}
