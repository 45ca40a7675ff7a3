//! The one fold over a journal's records. Every decision and every display starts from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{
    Call, ChildRef, Cost, Diagnostic, Dialect, Ended, Entry, Header, Json, Loaded, Message, Meta, Options, Outcome,
    Paused, Record, RunId, Seq, Setup, Signer, Stage, ToolError, Tried, Usage, Verdict,
};

#[derive(Clone, Debug)]
pub struct State {
    pub header: Arc<Header>,
    /// The latest opening's, and who signed it.
    pub setup: Arc<Setup>,
    pub opener: Option<Signer>,
    pub meta: Arc<Meta>,
    pub calls: Vec<Call>,
    /// Pending timers and their delays.
    pub timers: BTreeMap<u32, u64>,
    /// Child workflows that wait for their source.
    pub children: BTreeMap<u32, ChildRef>,
    pub phase: Option<String>,
    pub failed_slots: Vec<Arc<Diagnostic>>,
    /// Of every attempt, reused or failed ones included.
    pub usage: Usage,
    /// Calls of `agent()`, and of `tool()`, with at least one attempt.
    pub started: u32,
    pub started_tools: u32,
    pub paused: Option<Paused>,
    pub ended: Option<Arc<Ended>>,
    pub began_at: u64,
    pub last_at: u64,
    pub records: u64,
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
            timers: BTreeMap::new(),
            children: BTreeMap::new(),
            phase: None,
            failed_slots: Vec::new(),
            usage: Usage::default(),
            started: 0,
            started_tools: 0,
            paused: None,
            ended: None,
            began_at: first.at,
            last_at: first.at,
            records: 1,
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

    /// Panics unless the call was issued.
    pub fn call(&self, seq: Seq) -> &Call {
        &self.calls[seq.0 as usize]
    }

    pub fn apply(&mut self, entry: &Entry) -> Result<(), OutOfPlace> {
        self.fold(entry).map_err(|problem| OutOfPlace { line: self.records + 1, problem })?;
        self.records += 1;
        self.last_at = entry.at;
        Ok(())
    }

    /// Frees a call's messages, which only a later call of its session or a transcript would need.
    pub fn forget_messages(&mut self, seq: Seq) {
        self.calls[seq.0 as usize].attempts.iter_mut().for_each(|attempt| attempt.messages = Vec::new());
    }

    /// What the script is told for a record that was just applied.
    pub fn outcome(&self, record: &Record) -> Option<Outcome> {
        Some(match record {
            Record::Settled(settled) => {
                let seq = settled.seq;
                let output_tokens = self.call(seq).usage().output_tokens;
                match &settled.result {
                    Verdict::Ok(value) if self.wants_text(seq, value) => {
                        Outcome::Answer { seq, value: Json::of(value.as_str()), output_tokens }
                    }
                    Verdict::Ok(value) => Outcome::Answer { seq, value: value.clone(), output_tokens },
                    Verdict::Failed(_) => Outcome::Answer { seq, value: Json::null(), output_tokens },
                    Verdict::Rejected(message) if self.call(seq).is_tool() => {
                        tool_rejection(seq, &ToolError::new(ToolError::INVALID_ARGUMENTS, message))
                    }
                    Verdict::Rejected(message) => Outcome::Rejection { seq, message: message.clone() },
                    Verdict::ToolError(error) => tool_rejection(seq, error),
                }
            }
            Record::TimerFired(timer) => Outcome::Timer { id: timer.id },
            Record::ChildLoaded(child) => match &child.result {
                Loaded::Script(script) => Outcome::Child { id: child.id, script: Ok(script.clone()) },
                Loaded::Error(message) => Outcome::Child { id: child.id, script: Err(message.clone()) },
            },
            _ => return None,
        })
    }

    /// In Peri's dialect a `schema` answer is JSON text. An embedding host's answer reaches the script as given.
    fn wants_text(&self, seq: Seq, answer: &Json) -> bool {
        self.header.dialect == Dialect::Peri
            && self.setup.backend != "host"
            && !answer.as_str().starts_with(['"', 'n'])
            && Options::of(&self.call(seq).issued).is_ok_and(|options| options.schema.is_some())
    }

    fn fold(&mut self, entry: &Entry) -> Result<(), &'static str> {
        require(self.ended.is_none(), "the run has already ended")?;
        require(self.openings > 0 || matches!(entry.record, Record::Opened(_)), "the run has not been opened")?;
        self.trace_failure(&entry.record);
        match &entry.record {
            Record::Run(_) => return Err("a second `run` record"),
            Record::Opened(setup) => self.open(setup, entry.signer),
            Record::Meta(meta) => self.meta = meta.clone(),
            Record::Issued(issued) => {
                require(issued.seq.0 as usize == self.calls.len(), "calls are not numbered in order")?;
                self.calls.push(Call {
                    issued: issued.clone(),
                    issued_at: entry.at,
                    stage: Stage::Queued,
                    context: None,
                    origin: None,
                    attempts: Vec::new(),
                    live_in: None,
                    led_to_failure: false,
                });
            }
            Record::TimerSet(timer) => _ = self.timers.insert(timer.id, timer.ms),
            Record::TimerCleared(timer) | Record::TimerFired(timer) => {
                self.timers.remove(&timer.id).ok_or("no such timer is pending")?;
            }
            Record::ChildAsked(asked) => _ = self.children.insert(asked.id, asked.child.clone()),
            Record::ChildLoaded(child) => _ = self.children.remove(&child.id).ok_or("no such child is awaited")?,
            Record::Phase(phase) => self.phase = Some(phase.text.clone()),
            Record::SlotFailed(cause) => self.failed_slots.push(cause.clone()),
            Record::Log(_) | Record::Warning(_) | Record::Notice(_) => {}
            Record::Paused(paused) => self.paused = Some(paused.clone()),
            Record::Ended(ended) => self.ended = Some(ended.clone()),
            _ => self.fold_call(entry)?,
        }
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

    fn open(&mut self, setup: &Arc<Setup>, opener: Option<Signer>) {
        (self.setup, self.opener, self.paused) = (setup.clone(), opener, None);
        self.openings += 1;
        self.reused = self.calls.iter().filter(|call| call.verdict().is_some()).count() as u32;
        for call in self.calls.iter_mut().filter(|call| matches!(call.stage, Stage::Held(_))) {
            call.stage = Stage::Queued;
        }
    }

    fn fold_call(&mut self, entry: &Entry) -> Result<(), &'static str> {
        let call = entry.record.seq().and_then(|seq| self.calls.get_mut(seq.0 as usize));
        let call = call.ok_or("no such call was issued")?;
        require(call.verdict().is_none(), "the call is already settled")?;
        let running = call.attempts.last_mut().filter(|attempt| attempt.ended_at.is_none());
        match (&entry.record, running) {
            (Record::Said(said), Some(attempt)) => {
                attempt.messages.push(said.message.clone());
                attempt.cost.usage += said.usage;
                self.usage += said.usage;
                if let Message::Assistant { model, .. } = &*said.message {
                    attempt.cost.model = Some(model.clone());
                }
            }
            (Record::Faulted(faulted), Some(attempt)) => {
                self.usage += close(attempt, &faulted.cost, entry.at);
                attempt.fault = Some(faulted.fault.clone());
                call.stage = Stage::Queued;
            }
            (Record::Settled(settled), attempt) => {
                require(settled.key == call.issued.key, "the key is not the call's")?;
                if let Some(attempt) = attempt {
                    self.usage += close(attempt, &settled.cost, entry.at);
                }
                self.reused += u32::from(settled.origin.is_some());
                call.stage = Stage::Settled(settled.clone());
            }
            (Record::Started(started), None) => {
                require(started.attempt as usize == call.attempts.len() + 1, "attempts are not numbered in order")?;
                let count = if call.issued.tool.is_some() { &mut self.started_tools } else { &mut self.started };
                *count += u32::from(call.attempts.is_empty());
                let (writes, continues) = (started.writes, started.continues);
                call.attempts.reserve_exact(1);
                call.attempts.push(Tried { started_at: entry.at, writes, continues, ..Tried::default() });
                (call.stage, call.context) = (Stage::Running, Some(started.context));
                match &started.origin {
                    Some(origin) => call.origin = Some(origin.clone()),
                    None => call.live_in = Some(self.openings),
                }
            }
            (Record::Bound(bound), None) => call.context = Some(bound.context),
            (Record::Held(held), None) => (call.stage, call.context) = (Stage::Held(held.reason), Some(held.context)),
            (Record::Decided(decided), None) => call.stage = Stage::Decided(decided.decision.clone()),
            (_, Some(_)) => return Err("an attempt at the call is still running"),
            (_, None) => return Err("no attempt at the call is running"),
        }
        Ok(())
    }
}

fn tool_rejection(seq: Seq, error: &ToolError) -> Outcome {
    Outcome::Rejection { seq, message: Json::of(error).to_string() }
}

/// Ends an attempt, and returns the usage that its messages had not yet counted.
fn close(attempt: &mut Tried, cost: &Cost, at: u64) -> Usage {
    let uncounted = cost.usage.beyond(attempt.cost.usage);
    attempt.cost.usage += uncounted;
    let model = cost.model.clone().or(attempt.cost.model.take());
    attempt.cost = Cost { usage: attempt.cost.usage, model, ..cost.clone() };
    attempt.ended_at = Some(at);
    uncounted
}

fn require(holds: bool, problem: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(problem)
}
