//! The one fold over a journal's records. Every decision and every display starts from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::Digest;

use crate::trigger::Triggers;
use crate::{
    Attempt, AttemptRecord, Call, ChildRef, Cost, Decision, Diagnostic, Dialect, Ended, Entry, Hash, Header, Json,
    Loaded, Message, Meta, Mode, Options, Outcome, Paused, Period, Reason, Record, RunId, Said, Seq, Settled, Setup,
    Signer, Stage, Standstills, Timers, ToolError, Transcript, Usage, Verdict, Versions, Waiting,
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
        self.header.file.ends_with(".json")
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

    fn fold_call(&mut self, entry: &Entry) -> Result<(), &'static str> {
        let call = entry.record.seq().and_then(|seq| self.calls.get_mut(seq.0 as usize));
        let call = call.ok_or("no such call was issued")?;
        require(call.verdict().is_none(), "the call is already settled")?;
        let is_held = matches!(call.stage, Stage::Held(_));
        require(!is_held || matches!(entry.record, Record::Decided(_)), "the call waits for a person's decision")?;
        let own_transcript = call.latest_transcript();
        let mut running = call.attempts.last_mut().filter(|attempt| attempt.ended_at.is_none());
        if let Some(attempt) = &mut running
            && matches!(entry.record, Record::Settled(_) | Record::Faulted(_))
        {
            attempt.lines.end = self.records;
        }
        match (&entry.record, running) {
            (Record::Said(said), Some(attempt)) => {
                add_message(attempt, said);
                self.usage += said.usage;
            }
            (Record::TranscriptOpened(id), Some(attempt)) => {
                require(*id == own_transcript, "the transcript is not the running attempt's")?;
                require(attempt.transcript.is_none(), "the attempt already has a transcript")?;
                attempt.transcript = Some(Transcript { hash: Hash::of(""), ..Transcript::default() }.into());
                attempt.hasher = Some(Box::default());
            }
            (Record::TranscriptClosed(closed), Some(attempt)) => {
                require(closed.id == own_transcript, "the transcript is not the running attempt's")?;
                require(attempt.hasher.take().is_some(), "the attempt has no open transcript")?;
                self.usage += close_transcript(attempt, &closed.transcript);
            }
            (Record::Faulted(faulted), Some(attempt)) => {
                let last_seen = if attempt.is_reused { None } else { faulted.last_seen.or(attempt.last_seen) };
                self.usage += close_attempt(attempt, &faulted.cost, last_seen.unwrap_or(entry.at))?;
                if let Some(at) = last_seen {
                    self.standstills.process_seen(at, attempt.started_at);
                }
                attempt.fault = Some(faulted.fault.clone());
                attempt.has_unclaimed_answer = faulted.unclaimed.is_some();
                call.stage = Stage::Queued;
            }
            (Record::Settled(settled), attempt) => {
                require(settled.key == call.issued.key, "the key is not the call's")?;
                let is_decided = is_as_decided(settled, &call.stage);
                match attempt {
                    Some(attempt) => self.usage += close_attempt(attempt, &settled.cost, entry.at)?,
                    None if is_decided || settled.origin.is_some() => {}
                    None => require(!matches!(settled.result, Verdict::Ok(_)), "nobody gave the call this answer")?,
                }
                if !is_decided {
                    self.settled_unsigned.push(settled.seq);
                }
                self.reused += u32::from(settled.origin.is_some());
                call.stage = Stage::Settled(settled.clone());
                call.settled_at = Some(entry.at);
            }
            (Record::Started(started), None) => {
                require(started.attempt as usize == call.attempts.len() + 1, "attempts are not numbered in order")?;
                let count = if call.issued.tool.is_some() { &mut self.started_tools } else { &mut self.started };
                *count += u32::from(call.attempts.is_empty());
                call.attempts.reserve_exact(1);
                call.attempts.push(AttemptRecord {
                    started_at: entry.at,
                    lines: self.records..u64::MAX,
                    writes: started.writes,
                    continues: started.continues,
                    is_reused: started.origin.is_some(),
                    ..AttemptRecord::default()
                });
                call.stage = Stage::Running;
                call.context = Some(started.context);
                if let Some(why) = &started.why {
                    call.why_run = Some(why.as_str().into());
                }
                match &started.origin {
                    Some(origin) => call.origin = Some(origin.clone()),
                    None => call.live_in = Some(self.openings),
                }
            }
            (Record::Bound(bound), None) => call.context = Some(bound.context),
            (Record::Held(held), None) => {
                call.stage = Stage::Held(held.reason);
                call.waited_for_person |= matches!(held.reason, Reason::NeedsAnswer | Reason::NeedsReview);
                call.context = Some(held.context);
            }
            (Record::Decided(decided), None) => call.stage = Stage::Decided(decided.decision.clone()),
            (_, Some(_)) => return Err("an attempt at the call is still running"),
            (_, None) => return Err("no attempt at the call is running"),
        }
        Ok(())
    }
}

fn is_as_decided(settled: &Settled, stage: &Stage) -> bool {
    match (stage, &settled.result) {
        (Stage::Decided(Decision::Answer(decided)), Verdict::Ok(answer)) => decided == answer,
        (Stage::Decided(Decision::Fail), Verdict::Failed(_) | Verdict::ToolError(_)) => true,
        _ => false,
    }
}

fn add_message(attempt: &mut AttemptRecord, said: &Said) {
    if let Message::Assistant { model, .. } = &*said.message {
        attempt.cost.move_to(model);
    }
    attempt.cost.usage += said.usage;
    let (Some(transcript), Some(hasher)) = (&mut attempt.transcript, &mut attempt.hasher) else {
        return attempt.messages.push(said.message.clone());
    };
    transcript.messages += 1;
    transcript.replies += u64::from(said.message.is_reply());
    transcript.usage += said.usage;
    transcript.model.clone_from(&attempt.cost.model);
    transcript.earlier_models.clone_from(&attempt.cost.earlier_models);
    if let Some(line) = &said.line {
        hasher.update(line.text.as_bytes());
        transcript.bytes += line.text.len() as u64;
        transcript.hash = Hash(hasher.as_ref().clone().finalize().into());
    }
}

/// Returns the usage of the transcript's messages that were not read one by one.
fn close_transcript(attempt: &mut AttemptRecord, transcript: &Transcript) -> Usage {
    let so_far = attempt.transcript.replace(transcript.clone().into()).unwrap_or_default();
    let uncounted = transcript.usage.beyond(so_far.usage);
    attempt.cost.usage += uncounted;
    if transcript.model.is_some() {
        attempt.cost.model.clone_from(&transcript.model);
        attempt.cost.earlier_models.clone_from(&transcript.earlier_models);
    }
    uncounted
}

fn tool_rejection(seq: Seq, error: &ToolError) -> Outcome {
    Outcome::Rejection { seq, message: Json::of(error).to_string() }
}

/// Ends an attempt, and returns the usage that its messages had not yet counted.
fn close_attempt(attempt: &mut AttemptRecord, cost: &Cost, at: u64) -> Result<Usage, &'static str> {
    require(!attempt.has_open_transcript(), "the attempt's transcript is still open")?;
    let uncounted = cost.usage.beyond(attempt.cost.usage);
    if let Some(model) = &cost.model {
        attempt.cost.move_to(model);
    }
    let Cost { mut usage, model, mut earlier_models, .. } = std::mem::take(&mut attempt.cost);
    usage += uncounted;
    // An answer that was looked up has no messages, so its record lists the models.
    earlier_models.extend(cost.earlier_models.iter().cloned());
    attempt.cost = Cost { usage, model, earlier_models, ..cost.clone() };
    attempt.ended_at = Some(at);
    Ok(uncounted)
}

fn require(holds: bool, problem: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(problem) }
}
