//! A run's state, with the records that led to it and are not yet stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::transcript::LineContent;
use crate::{
    CallId, ChildLoaded, Cost, Decided, Decision, Ending, Entry, Fault, FaultKind, Faulted, Header, Loaded,
    MOST_INLINE_BYTES, Message, NotedWorkspace, Outcome, Record, Replay, Said, Seq, Settled, Setup, SharedTranscript,
    Stage, State, Text, Timer, TranscriptClosed, TranscriptLine, Turn, Usage, Verdict, Waiting,
};

/// A script that catches rejections in a loop meets this cap, or its cap on calls if that is higher.
const MOST_REJECTIONS: u32 = 10_000;
const SHORTEST_NOTED_WAIT_MS: u64 = 500;

#[derive(Clone, Debug)]
pub struct Ledger {
    pub(crate) state: State,
    /// How the script ended. The `ended` record waits until no attempt is running.
    pub(crate) ending: Option<Ending>,
    /// Timers set since this was last taken.
    pub(crate) new_timers: Vec<Timer>,
    batch: Vec<Entry>,
    /// The transcripts that the batch takes over from other runs.
    pub(crate) shared_transcripts: Vec<SharedTranscript>,
    /// For calls that have not started: why no earlier run's answer stands in for each.
    pub(crate) reasons_to_run: BTreeMap<Seq, String>,
    rejections: u32,
    pub(crate) now: u64,
}

impl Ledger {
    pub fn begin(header: Header, setup: Setup, now: u64) -> Self {
        let first = Entry { record: Record::Run(header.into()), at: now, signer: None };
        let mut ledger = Self::reopen(State::new(&first).expect("a `run` record"), now);
        ledger.batch.push(first);
        ledger.open(setup);
        ledger
    }

    /// Takes up a stored run that no process holds.
    pub fn reopen(mut state: State, now: u64) -> Self {
        state.note_process_gone();
        Self {
            state,
            ending: None,
            new_timers: Vec::new(),
            batch: Vec::new(),
            shared_transcripts: Vec::new(),
            reasons_to_run: BTreeMap::new(),
            rejections: 0,
            now,
        }
    }

    pub fn open(&mut self, setup: Setup) {
        self.push(Record::Opened(setup.into()));
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    pub fn set_clock(&mut self, now: u64) {
        self.now = now;
    }

    /// The records to make durable, before anything that they caused leaves the process.
    pub fn take_batch(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.batch)
    }

    pub fn take_shared_transcripts(&mut self) -> Vec<SharedTranscript> {
        std::mem::take(&mut self.shared_transcripts)
    }

    /// Records what the script did with its last outcome.
    pub fn turn(&mut self, turn: Turn) {
        self.finish_turn(turn.commands.into_iter().map(Record::from), turn.ending);
        turn.notices.into_iter().for_each(|text| self.notice(text));
    }

    /// Records what a replay of the whole journal found the script doing after the last record.
    pub fn catch_up(&mut self, replay: Replay) {
        self.finish_turn(replay.expected, replay.ending);
    }

    pub fn notice(&mut self, text: String) {
        self.push(Record::Notice(Text { text }));
    }

    /// Records that a call's request waits for its provider, unless the wait is brief.
    pub fn note_wait(&mut self, seq: Seq, message: String, until: u64) {
        if until >= self.now.saturating_add(SHORTEST_NOTED_WAIT_MS) {
            self.push(Record::Waiting(Waiting { message, until, asleep: false, seq: Some(seq) }.into()));
        }
    }

    pub fn note_workspace(&mut self, workspace: NotedWorkspace) {
        self.push(Record::Workspace(workspace.into()));
    }

    fn finish_turn(&mut self, commands: impl IntoIterator<Item = Record>, ending: Option<Ending>) {
        for command in commands {
            if let Record::TimerSet(timer) = command {
                self.new_timers.push(timer);
            }
            self.push(command);
        }
        self.ending = ending;
    }

    pub fn child_loaded(&mut self, id: u32, result: Loaded) -> Outcome {
        self.deliver(Record::ChildLoaded(ChildLoaded { id, result }.into()))
    }

    /// Records a person's decision on a call that is not settled.
    pub fn decide(&mut self, seq: Seq, decision: Decision) {
        self.close_attempts();
        self.push(Record::Decided(Decided { seq, decision }));
    }

    /// Makes every pending timer new to the machine, with the time that it has left.
    pub(crate) fn rearm_timers(&mut self) {
        self.new_timers = self.state.timers.remaining(self.now);
    }

    /// Counts one more call that is rejected. The error is the cap, once that is reached.
    pub(crate) fn count_rejection(&mut self) -> Result<(), u32> {
        let cap = self.state.setup.max_calls.max(MOST_REJECTIONS);
        if self.rejections >= cap {
            return Err(cap);
        }
        self.rejections += 1;
        Ok(())
    }

    /// Records a message of a running attempt: in the journal, or in a transcript if the conversation is long.
    pub(crate) fn said(&mut self, seq: Seq, message: Arc<Message>, usage: Usage) {
        let call = self.state.call(seq);
        let transcript = call.latest_transcript();
        let attempt = call.attempts.last().expect("a running attempt");
        let inline_bytes: usize = attempt.messages.iter().chain([&message]).map(|message| message.size()).sum();
        let offset = attempt.transcript.as_ref().map_or(0, |transcript| transcript.bytes);
        let mut said = Said { seq, message, usage, line: None };
        if attempt.transcript.is_none() {
            if inline_bytes <= MOST_INLINE_BYTES {
                return self.push(Record::Said(said));
            }
            self.push(Record::TranscriptOpened(transcript));
        }
        said.line = Some(TranscriptLine::new(
            transcript,
            offset,
            &LineContent { message: said.message.clone(), usage, at: self.now },
        ));
        self.push(Record::Said(said));
    }

    fn close_transcript(&mut self, seq: Seq) {
        if let Some(attempt) = self.state.call(seq).attempts.last()
            && attempt.has_open_transcript()
            && let Some(transcript) = attempt.transcript.as_deref().cloned()
        {
            self.push(Record::TranscriptClosed(
                TranscriptClosed { id: self.state.call(seq).latest_transcript(), transcript }.into(),
            ));
        }
    }

    /// Ends the attempts that a dead process left open.
    pub(crate) fn close_attempts(&mut self) {
        let open = self.state.calls.iter().filter(|call| call.stage == Stage::Running).map(|call| call.seq());
        for seq in open.collect::<Vec<_>>() {
            let known = self.state.call(seq).attempts.last().expect("a running attempt").cost.clone();
            self.close_killed(seq, &known);
        }
    }

    /// Ends one such attempt. `known` has what the engine has found out about its work on files.
    pub(crate) fn close_killed(&mut self, seq: Seq, known: &Cost) {
        let cost =
            Cost { wrote: known.wrote, change: known.change.clone(), not_begun: known.not_begun, ..Cost::default() };
        let fault = Fault::new(FaultKind::Interrupted, "wfx ended during the attempt");
        let last_seen = self.state.call(seq).attempts.last().and_then(|attempt| attempt.last_seen);
        self.push(Record::Faulted(Faulted { seq, fault, cost, unclaimed: None, last_seen }.into()));
    }

    pub(crate) fn fault(&mut self, seq: Seq, fault: Fault, cost: Cost) {
        self.push(Record::Faulted(Faulted { seq, fault, cost, unclaimed: None, last_seen: None }.into()));
    }

    pub(crate) fn settle(&mut self, seq: Seq, result: Verdict, cost: Cost, origin: Option<CallId>) -> Outcome {
        let key = self.state.call(seq).issued.key;
        self.deliver(Record::Settled(Arc::new(Settled { seq, key, result, cost, origin })))
    }

    pub(crate) fn deliver(&mut self, record: Record) -> Outcome {
        self.push(record.clone());
        self.state.outcome(&record).expect("an outcome record")
    }

    pub(crate) fn push(&mut self, record: Record) {
        match &record {
            Record::Settled(settled) => self.close_transcript(settled.seq),
            Record::Faulted(faulted) => self.close_transcript(faulted.seq),
            _ => {}
        }
        let entry = Entry { record, at: self.now, signer: None };
        self.state.apply(&entry).expect("the core writes records in order");
        self.batch.push(entry);
    }
}
