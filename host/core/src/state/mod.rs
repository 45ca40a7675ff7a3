//! The one fold over a journal's records. Every decision and every display starts from it.

mod calls;
mod outcome;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::trigger::Triggers;
use crate::{
    Attempt, Call, ChildRef, Diagnostic, Ended, Entry, Header, Meta, Mode, Options, Paused, Period, Record, RunId, Seq,
    Setup, Signer, Stage, Standstills, Timers, Usage, Versions, Waiting,
};

#[derive(Clone, Debug)]
pub struct State {
    pub header: Arc<Header>,
    /// What the operator chose at the latest opening.
    pub setup: Arc<Setup>,
    /// Who signed that opening.
    pub opener: Option<Signer>,
    pub meta: Arc<Meta>,
    pub calls: Vec<Call>,
    pub timers: Timers,
    /// Child workflows that wait for their source.
    pub children: BTreeMap<u32, ChildRef>,
    pub phase: Option<String>,
    /// For a JSON workflow: the lines that its script has logged, which say what became of the nodes with no call.
    pub node_log: Vec<String>,
    pub standstills: Standstills,
    pub(crate) triggers: Triggers,
    pub failed_slots: Vec<Arc<Diagnostic>>,
    /// The usage of every attempt, reused or failed ones included.
    pub usage: Usage,
    /// The part of that which this run paid for.
    pub spent: Usage,
    /// Calls of `agent()`, and of `tool()`, with at least one attempt.
    pub started: u32,
    pub started_tools: u32,
    pub paused: Option<Arc<Paused>>,
    paused_at: u64,
    /// The latest wait for the provider, until the run is seen to go on.
    pub waiting: Option<Arc<Waiting>>,
    /// When the quota that holds the run up is expected back.
    pub resumes_at: Option<u64>,
    pub ended: Option<Arc<Ended>>,
    pub began_at: u64,
    pub last_at: u64,
    /// The number of lines in the journal.
    pub records: u64,
    /// The calls that were settled after the last signed record, other than by a person's signed decision.
    pub settled_unsigned: Vec<Seq>,
    pub(crate) openings: u32,
    /// Calls that were settled before the latest opening or copied by it.
    pub(crate) reused: u32,
    /// The call whose outcome began the latest turn.
    latest_settled: Option<Seq>,
}

/// A record that cannot follow those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct OutOfPlace {
    pub line: u64,
    pub problem: &'static str,
}

impl State {
    pub fn new(first: &Entry) -> Result<Self, OutOfPlace> {
        let Record::Run(header) = &first.record else {
            return Err(OutOfPlace { line: 1, problem: "a journal begins with a `run` record" });
        };
        Ok(Self {
            header: header.clone(),
            setup: Arc::default(),
            opener: None,
            meta: Meta { name: header.file.clone(), ..Meta::default() }.into(),
            calls: Vec::new(),
            timers: Timers::default(),
            children: BTreeMap::new(),
            phase: None,
            node_log: Vec::new(),
            standstills: Standstills::default(),
            triggers: Triggers::default(),
            failed_slots: Vec::new(),
            usage: Usage::default(),
            spent: Usage::default(),
            started: 0,
            started_tools: 0,
            paused: None,
            paused_at: 0,
            waiting: None,
            resumes_at: None,
            ended: None,
            began_at: first.at,
            last_at: first.at,
            records: 1,
            settled_unsigned: Vec::new(),
            openings: 0,
            reused: 0,
            latest_settled: None,
        })
    }

    pub fn of(entries: &[Entry]) -> Result<Self, OutOfPlace> {
        let (first, rest) = entries.split_first().ok_or(OutOfPlace { line: 1, problem: "the journal is empty" })?;
        let mut state = Self::new(first)?;
        rest.iter().try_for_each(|entry| state.apply(entry))?;
        Ok(state)
    }

    pub fn id(&self) -> &RunId {
        &self.header.id
    }

    /// What the run was last opened under. That runtime has replayed all that came before.
    pub fn versions(&self) -> Versions {
        self.setup.versions.clone().unwrap_or_else(|| self.header.versions())
    }

    /// Whether it runs the built-in script of a JSON workflow.
    pub fn is_graph(&self) -> bool {
        self.header.is_graph()
    }

    /// Whether the call's answer is `null` where that counts as a failure, as it does for a node of a JSON workflow.
    pub fn fails_by_null(&self, call: &Call) -> bool {
        self.is_graph() && call.answer().is_some_and(|answer| answer.as_str() == "null")
    }

    /// Panics unless the call was issued.
    pub fn call(&self, seq: Seq) -> &Call {
        &self.calls[seq.0 as usize]
    }

    /// The first attempt at a call that is in no session and no worktree.
    pub fn first_attempt(&self, call: &Call, options: Arc<Options>) -> Attempt {
        Attempt {
            id: call.id(self.id()),
            call: call.issued.clone(),
            options,
            number: 1,
            mode: Mode::Start,
            earlier: Vec::new(),
            own: Vec::new(),
            worktree: None,
            max_answer: self.header.limits.text,
            dialect: self.header.dialect,
        }
    }

    pub fn apply(&mut self, entry: &Entry) -> Result<(), OutOfPlace> {
        let usage_before = self.usage;
        self.fold(entry).map_err(|problem| OutOfPlace { line: self.records + 1, problem })?;
        let attempt = entry.record.seq().and_then(|seq| self.calls.get(seq.0 as usize)?.attempts.last());
        if attempt.is_some_and(|attempt| !attempt.is_reused) {
            self.spent += self.usage.beyond(usage_before);
        }
        if !matches!(&entry.record, Record::Said(said) if said.line.is_some()) {
            self.records += 1;
        }
        self.last_at = entry.at;
        self.waiting.take_if(|waiting| !waiting.asleep && waiting.until <= entry.at);
        Ok(())
    }

    /// Frees a call's messages, which only a later call of its session or a transcript would need.
    pub fn forget_messages(&mut self, seq: Seq) {
        for attempt in &mut self.calls[seq.0 as usize].attempts {
            attempt.messages = Vec::new();
        }
    }

    fn fold(&mut self, entry: &Entry) -> Result<(), &'static str> {
        require(self.ended.is_none(), "the run has already ended")?;
        require(self.openings > 0 || matches!(entry.record, Record::Opened(_)), "the run has not been opened")?;
        if entry.record.is_signed() {
            self.settled_unsigned = Vec::new();
        } else {
            require(self.paused.is_none(), "the run is paused, and only a signed record can follow a pause")?;
        }
        self.trace_failure(&entry.record);
        self.trace_wait(&entry.record);
        if self.openings > 0 {
            self.standstills.observe(entry, self.last_at);
        }
        match &entry.record {
            Record::Run(_) => return Err("a second `run` record"),
            Record::Opened(setup) => self.open(setup, entry),
            Record::Meta(meta) => self.meta = meta.clone(),
            Record::Issued(issued) => {
                require(issued.seq.0 as usize == self.calls.len(), "calls are not numbered in order")?;
                self.calls.push(Call {
                    issued: issued.clone(),
                    issued_at: entry.at,
                    settled_at: None,
                    trigger: self.triggers.current,
                    why_run: None,
                    waited_for_person: false,
                    stage: Stage::Queued,
                    context: None,
                    origin: None,
                    attempts: Vec::new(),
                    live_in: None,
                    led_to_failure: false,
                });
            }
            Record::TimerSet(timer) => self.timers.set(*timer, entry.at),
            Record::TimerCleared(timer) | Record::TimerFired(timer) => {
                require(self.timers.remove(timer.id), "no such timer is pending")?;
            }
            Record::ChildAsked(asked) => _ = self.children.insert(asked.id, asked.child.clone()),
            Record::ChildLoaded(child) => _ = self.children.remove(&child.id).ok_or("no such child is awaited")?,
            Record::Phase(phase) => self.phase = Some(phase.text.clone()),
            Record::SlotFailed(cause) => self.failed_slots.push(cause.clone()),
            Record::Log(log) if self.is_graph() => self.node_log.push(log.text.clone()),
            Record::Log(_) | Record::Warning(_) | Record::Notice(_) | Record::Workspace(_) | Record::Checkpoint => {}
            Record::Waiting(waiting) => self.begin_wait(waiting, entry.at),
            Record::Woke => {
                if let Some(since) = self.standing_still_since() {
                    self.timers.exclude(since, entry.at);
                }
            }
            Record::Paused(paused) => {
                self.paused = Some(paused.clone());
                self.paused_at = entry.at;
            }
            Record::Ended(ended) => self.ended = Some(ended.clone()),
            _ => self.fold_call(entry)?,
        }
        self.triggers.observe(&entry.record);
        Ok(())
    }

    /// Marks the call whose outcome the script was handling when a slot or the run failed.
    fn trace_failure(&mut self, record: &Record) {
        let failed = match record {
            Record::SlotFailed(_) => true,
            Record::Ended(ended) => ended.error.is_some(),
            _ => false,
        };
        if record.is_outcome() {
            self.latest_settled = record.seq();
        } else if failed && let Some(call) = self.latest_settled.and_then(|seq| self.calls.get_mut(seq.0 as usize)) {
            call.led_to_failure = true;
        }
    }

    /// Keeps `waiting` and `resumes_at` up to date.
    fn trace_wait(&mut self, record: &Record) {
        match record {
            Record::Faulted(faulted) => {
                // A fork may have another model, so it learns the time for itself.
                let attempt = self.calls.get(faulted.seq.0 as usize).and_then(|call| call.attempts.last());
                if attempt.is_some_and(|attempt| !attempt.is_reused) {
                    self.resumes_at = self.resumes_at.max(faulted.fault.resumes_at.map(u64::from));
                }
            }
            Record::Waiting(waiting) if waiting.asleep => self.resumes_at = Some(waiting.until),
            Record::Started(_) => self.resumes_at = None,
            Record::Opened(new) => {
                self.waiting = None;
                let old = &self.setup;
                if new.backend != old.backend || new.model != old.model || new.fallback_model != old.fallback_model {
                    self.resumes_at = None;
                }
            }
            Record::Woke | Record::Ended(_) => {
                self.waiting = None;
                self.resumes_at = None;
            }
            Record::Paused(_) => self.waiting = None,
            _ => {}
        }
    }

    fn begin_wait(&mut self, waiting: &Arc<Waiting>, at: u64) {
        let call = waiting.seq.and_then(|seq| self.calls.get_mut(seq.0 as usize));
        if let Some(attempt) = call.and_then(|call| call.attempts.last_mut()) {
            attempt.add_wait(Period { from: at, to: waiting.until });
        }
        if waiting.asleep || self.waiting.as_ref().is_none_or(|known| known.until < waiting.until) {
            self.waiting = Some(waiting.clone());
        }
    }

    /// Notes that the process of the running attempts has died, so that its downtime is not counted as their work.
    pub(crate) fn note_process_gone(&mut self) {
        let running = self.calls.iter_mut().filter(|call| call.stage == Stage::Running);
        for attempt in running.filter_map(|call| call.attempts.last_mut()) {
            attempt.last_seen.get_or_insert(self.last_at);
        }
    }

    fn open(&mut self, setup: &Arc<Setup>, entry: &Entry) {
        self.note_process_gone();
        if let Some(since) = self.standing_still_since() {
            self.timers.exclude(since, entry.at);
        }
        self.setup = setup.clone();
        self.opener = entry.signer;
        self.paused = None;
        self.openings += 1;
        self.reused = self.calls.iter().filter(|call| call.verdict().is_some()).count() as u32;
        for call in self.calls.iter_mut().filter(|call| matches!(call.stage, Stage::Held(_))) {
            call.stage = Stage::Queued;
        }
    }

    /// The time from which the run's work was lost or held up, for a run that is being opened again.
    ///
    /// A timer may be racing any unfinished call, and must not gain on it while the call cannot run. Where nothing was
    /// held up, as when a script sleeps through a restart, timers keep their deadlines.
    fn standing_still_since(&self) -> Option<u64> {
        let unfinished = self.calls.iter().filter(|call| call.verdict().is_none());
        let held_up = unfinished.map(|call| call.attempts.last().map_or(call.issued_at, |last| last.started_at));
        held_up.chain(self.paused.as_ref().map(|_| self.paused_at)).min()
    }
}

fn require(holds: bool, problem: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(problem) }
}
