//! Forks a run: starts the new script, dispatches nothing, and walks the old journal once, forwards.
//!
//! No live result arrives during the walk, so nothing that it reuses can depend on one.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use crate::admission::{Admission, Admitted};
use crate::{
    Bound, Call, CallId, Cost, Decided, Doubt, Entry, Faulted, Hash, Ledger, Outcome, Record, Said, Seq,
    SharedTranscript, Stage, Started, State, Step, TermsOf, TimerId, TranscriptClosed, TranscriptId, Verdict,
};

/// What a fork may take from the old run besides its answers.
#[derive(Clone, Debug, Default)]
pub struct Reuse {
    /// Reuse failures as `null`, and let a timer beat a call that it beat before.
    pub keep_failures: bool,
    /// Old calls to run again.
    pub redo: BTreeSet<Seq>,
    /// Old calls that run again because of a change to the workspace.
    pub stale: BTreeMap<Seq, Doubt>,
    /// Calls in doubt will run again. Only the preview depends on it.
    pub retry_interrupted: bool,
    /// Match by key alone, for a trial that has no back end to ask about contexts and is never stored.
    pub any_context: bool,
}

#[derive(Debug)]
pub struct Walk<'a> {
    pub ledger: Ledger,
    pub(crate) old: &'a State,
    pub(crate) reuse: &'a Reuse,
    records: std::slice::Iter<'a, Entry>,
    pub(crate) admission: Admission,
    /// New calls that are not bound yet, oldest first, by key. Only the oldest can be next: the others have its
    /// context, or wait for it in its session.
    waiting: HashMap<Hash, VecDeque<Seq>>,
    /// How many of the new calls `waiting` has seen.
    seen: usize,
    /// Old calls that the walk has reached, each with the new call that it was bound to.
    pub(crate) reached: HashMap<Seq, Option<Seq>>,
    /// From new call to old.
    pub(crate) bound: HashMap<Seq, &'a Call>,
    /// Old calls that could be reused and lie ahead, by key.
    ahead: HashMap<Hash, BTreeSet<Seq>>,
    waiting_timers: HashMap<u64, VecDeque<u32>>,
    /// From old timer to new.
    timers: HashMap<u32, u32>,
    /// New calls that are bound to a record which does not let a timer beat them.
    unbeatable: Vec<Seq>,
    /// The keys whose waiting calls may lack a record. A timer looks at no others, or many timers would take quadratic
    /// time.
    unchecked: BTreeSet<Hash>,
}

impl<'a> Walk<'a> {
    pub fn new(ledger: Ledger, old: &'a State, records: &'a [Entry], reuse: &'a Reuse) -> Self {
        let mut ahead = HashMap::<_, BTreeSet<_>>::new();
        for call in old.calls.iter().filter(|call| reuse.may_lose_to_a_timer(call)) {
            ahead.entry(call.issued.key).or_default().insert(call.seq());
        }
        Self {
            ledger,
            old,
            reuse,
            records: records.iter(),
            admission: Admission::default(),
            waiting: HashMap::new(),
            seen: 0,
            reached: HashMap::new(),
            bound: HashMap::new(),
            ahead,
            waiting_timers: HashMap::new(),
            timers: HashMap::new(),
            unbeatable: Vec::new(),
            unchecked: BTreeSet::new(),
        }
    }

    /// Gives only [`Step::Deliver`], [`Step::Load`] and, when the rest must run live, [`Step::Done`].
    pub fn step(&mut self, terms_of: TermsOf) -> Step {
        if self.ledger.ending.is_some() {
            return self.finish();
        }
        // Sources and rejections come before any old answer, as they do in a live run.
        if let Some((&id, child)) = self.ledger.state.children.first_key_value() {
            return Step::Load { id, child: child.clone() };
        }
        while let Some(admitted) = self.admission.next(&self.ledger.state, terms_of) {
            match admitted {
                Admitted::Eligible(seq) => _ = self.unchecked.insert(self.ledger.state.call(seq).issued.key),
                // The live run will meet the same cap, and pause.
                Admitted::Rejected(..) if self.ledger.count_rejection().is_err() => return self.finish(),
                Admitted::Rejected(seq, message) => {
                    return Step::Deliver(self.ledger.settle(seq, Verdict::Rejected(message), Cost::default(), None));
                }
            }
        }
        let new_calls = &self.ledger.state.calls[self.seen..];
        self.seen += new_calls.len();
        for call in new_calls.iter().filter(|call| call.verdict().is_none()) {
            self.waiting.entry(call.issued.key).or_default().push_back(call.seq());
            self.unchecked.insert(call.issued.key);
        }
        for timer in self.ledger.new_timers.drain(..) {
            self.waiting_timers.entry(timer.ms).or_default().push_back(timer.id);
        }
        while let Some(entry) = self.records.next() {
            if let Some(outcome) = self.visit(&entry.record) {
                return Step::Deliver(outcome);
            }
        }
        self.finish()
    }

    /// Ends the copied attempts that have no end yet, and signs any copy of a person's answer.
    fn finish(&mut self) -> Step {
        for seq in (0..self.ledger.state.calls.len() as u32).map(Seq) {
            let attempts = &self.ledger.state.call(seq).attempts;
            if attempts.last().is_some_and(|last| last.has_open_transcript())
                && let Some(transcript) = self.bound[&seq].attempts[attempts.len() - 1].transcript.as_deref().cloned()
            {
                let id = self.ledger.state.call(seq).latest_transcript();
                self.ledger.push(Record::TranscriptClosed(TranscriptClosed { id, transcript }.into()));
            }
            let call = self.ledger.state.call(seq);
            if call.stage == Stage::Running {
                let old = self.bound[&seq];
                self.ledger.close_killed(seq, &old.attempts[call.attempts.len() - 1].cost);
            }
        }
        let is_a_persons = |call: &Call| {
            call.attempts.is_empty() && matches!(&call.stage, Stage::Settled(settled) if settled.origin.is_some())
        };
        if self.ledger.state.calls.iter().any(is_a_persons) {
            self.ledger.push(Record::Checkpoint);
        }
        Step::Done
    }

    pub(crate) fn context(&self, seq: Seq) -> Option<Hash> {
        if self.reuse.any_context {
            return None;
        }
        self.admission.get(seq)?.context
    }

    fn visit(&mut self, record: &Record) -> Option<Outcome> {
        match record {
            Record::TimerSet(timer) => {
                let waiting = self.waiting_timers.get_mut(&timer.ms)?;
                self.timers.insert(timer.id, waiting.pop_front()?);
                None
            }
            Record::TimerFired(timer) => {
                let id = self.timers.remove(&timer.id)?;
                if !self.ledger.state.timers.is_pending(id) || !self.every_waiting_call_is_recorded() {
                    return None;
                }
                Some(self.ledger.deliver(Record::TimerFired(TimerId { id })))
            }
            Record::Issued(_) => None,
            _ => {
                let old = self.old.call(record.seq()?);
                // An unclaimed answer settles the new call, though an edited journal may go on about the old one.
                let seq = self.bind(old, record).filter(|&seq| self.ledger.state.call(seq).verdict().is_none())?;
                if self.reuse.takes_over(old) { self.copy(record, old, seq) } else { None }
            }
        }
    }

    /// An old call is bound when it first gets its turn, or never.
    fn bind(&mut self, old: &'a Call, record: &Record) -> Option<Seq> {
        if let Some(&bound) = self.reached.get(&old.seq()) {
            return bound;
        }
        let (key, context) = (old.issued.key, old.context?);
        let fits = |seq: &mut Seq| {
            let own = self.admission.get(*seq).and_then(|admitted| admitted.context);
            own.is_some_and(|own| own == context || self.reuse.any_context)
        };
        let bound = self.waiting.get_mut(&key).and_then(|waiting| waiting.pop_front_if(fits));
        self.reached.insert(old.seq(), bound);
        if let Some(ahead) = self.ahead.get_mut(&key) {
            ahead.remove(&old.seq());
        }
        self.unchecked.insert(key);
        let seq = bound?;
        self.bound.insert(seq, old);
        if !self.reuse.may_lose_to_a_timer(old) {
            self.unbeatable.push(seq);
        }
        if !(self.reuse.takes_over(old) && matches!(record, Record::Started(_))) {
            self.ledger.push(Record::Bound(Bound { seq, context }));
        }
        bound
    }

    fn copy(&mut self, record: &Record, old: &Call, seq: Seq) -> Option<Outcome> {
        let origin = Some(old.id(self.old.id()));
        let copy = match record {
            Record::Started(started) => Record::Started(Started { seq, origin, why: None, ..started.clone() }),
            // A journal of format 1 holds long conversations itself, and the copy gives each a transcript.
            Record::Said(said) if old.transcripts().next().is_none() => {
                self.ledger.said(seq, said.message.clone(), said.usage);
                return None;
            }
            Record::Said(said) => Record::Said(Said { seq, ..said.clone() }),
            &Record::TranscriptOpened(old) => {
                let new = TranscriptId { seq, ..old };
                self.ledger.shared_transcripts.push(SharedTranscript { old_run: self.old.id().clone(), old, new });
                Record::TranscriptOpened(new)
            }
            Record::TranscriptClosed(closed) => Record::TranscriptClosed(
                TranscriptClosed { id: TranscriptId { seq, ..closed.id }, transcript: closed.transcript.clone() }
                    .into(),
            ),
            Record::Faulted(faulted) => match &faulted.unclaimed {
                Some(answer) => return Some(self.settle(seq, Verdict::Ok(answer.clone()), &faulted.cost, origin)),
                None => Record::Faulted(Faulted { seq, ..Faulted::clone(faulted) }.into()),
            },
            // A decision that settled the call is in its verdict, and must not be signed again as the forker's.
            Record::Decided(decided) if old.stage == Stage::Decided(decided.decision.clone()) => {
                Record::Decided(Decided { seq, ..decided.clone() })
            }
            Record::Settled(settled) => {
                return Some(self.settle(
                    seq,
                    settled.result.clone(),
                    &settled.cost,
                    settled.origin.clone().or(origin),
                ));
            }
            _ => return None,
        };
        self.ledger.push(copy);
        None
    }

    fn settle(&mut self, seq: Seq, verdict: Verdict, cost: &Cost, origin: Option<CallId>) -> Outcome {
        let outcome = self.ledger.settle(seq, verdict, cost.clone(), origin);
        self.admission.settled(self.ledger.state.call(seq), &self.ledger.state);
        outcome
    }

    /// An edited call must not lose a race to an old timeout.
    fn every_waiting_call_is_recorded(&mut self) -> bool {
        let state = &self.ledger.state;
        while self.unbeatable.pop_if(|seq| state.call(*seq).verdict().is_some()).is_some() {}
        while self.unchecked.first().is_some_and(|key| self.are_recorded(key)) {
            self.unchecked.pop_first();
        }
        self.unbeatable.is_empty() && self.unchecked.is_empty()
    }

    fn are_recorded(&self, key: &Hash) -> bool {
        let Some(waiting) = self.waiting.get(key).filter(|waiting| !waiting.is_empty()) else { return true };
        let ahead = self.ahead.get(key).filter(|ahead| ahead.len() >= waiting.len());
        let Some(&next) = ahead.and_then(BTreeSet::first) else { return false };
        self.context(waiting[0]).zip(self.old.call(next).context).is_none_or(|(new, old)| new == old)
    }
}

impl Reuse {
    /// Whether a bound call takes over the old one's records: its answer, a kept failure, or unfinished attempts,
    /// whose doubt and session must not be lost.
    pub(crate) fn takes_over(&self, old: &Call) -> bool {
        let usable = match old.verdict() {
            Some(Verdict::Ok(_)) | None => true,
            Some(Verdict::Failed(_)) => self.keep_failures,
            // An error that the script dealt with is a result like any other.
            Some(Verdict::ToolError(_)) => self.keep_failures || !old.led_to_failure,
            Some(Verdict::Rejected(_)) => false,
        };
        usable && !self.redo.contains(&old.seq()) && !self.stale.contains_key(&old.seq())
    }

    fn may_lose_to_a_timer(&self, old: &Call) -> bool {
        self.takes_over(old) && (self.keep_failures || old.answer().is_some())
    }
}
