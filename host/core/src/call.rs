//! What a journal says about one call.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use sha2::Sha256;

use crate::{
    CallId, Cost, Decision, Fault, FaultKind, Footprint, Hash, Issued, Json, Message, Observation, Period, Reason,
    RunId, Seq, Settled, Transcript, TranscriptId, Trigger, Usage, Verdict, Worktree, is_default,
};

#[derive(Clone, Debug)]
pub struct Call {
    pub issued: Arc<Issued>,
    pub issued_at: u64,
    pub settled_at: Option<u64>,
    pub trigger: Trigger,
    pub stage: Stage,
    /// Known once the call has been started, held or bound.
    pub context: Option<Hash>,
    /// Where its attempts were made, if a fork copied them.
    pub origin: Option<CallId>,
    pub attempts: Vec<AttemptRecord>,
    /// Why it ran although an earlier run's answer was looked for.
    pub why_run: Option<Box<str>>,
    pub waited_for_person: bool,
    /// The opening of the run in which it was last dispatched.
    pub(crate) live_in: Option<u32>,
    /// Whether a slot or the run failed in the turn that its outcome began.
    pub(crate) led_to_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    Queued,
    Running,
    Held(Reason),
    Decided(Decision),
    Settled(Arc<Settled>),
}

/// What a journal says about one attempt.
#[derive(Clone, Debug, Default, Serialize)]
pub struct AttemptRecord {
    pub started_at: u64,
    pub ended_at: Option<u64>,
    /// When its process was last known to be at work, if that has died.
    #[serde(skip)]
    pub(crate) last_seen: Option<u64>,
    /// When its requests waited for their provider.
    #[serde(skip_serializing_if = "is_default")]
    pub waits: Vec<Period>,
    pub writes: bool,
    pub continues: bool,
    /// Whether another run made it, and paid for it.
    #[serde(skip)]
    pub is_reused: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<Fault>,
    /// The numbers of the journal's lines at which it started and ended.
    #[serde(skip)]
    pub(crate) lines: Range<u64>,
    /// Whether it gave an answer after the script had ended, which a fork reuses.
    #[serde(skip)]
    pub has_unclaimed_answer: bool,
    #[serde(flatten)]
    pub cost: Cost,
    /// The messages in the journal, followed by those of the transcript once that has been loaded.
    pub messages: Vec<Arc<Message>>,
    #[serde(skip)]
    pub transcript: Option<Box<Transcript>>,
    /// The digest of the transcript so far, for as long as that is open.
    #[serde(skip)]
    pub(crate) hasher: Option<Box<Sha256>>,
}

impl AttemptRecord {
    pub fn has_open_transcript(&self) -> bool {
        self.hasher.is_some()
    }

    /// Whether it was told to stop, or was closed after its process had died.
    pub fn was_interrupted(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Interrupted)
    }

    /// The times of `waits` that passed before it ended.
    pub fn provider_waits(&self) -> impl Iterator<Item = Period> {
        let whole = Period { from: self.started_at, to: self.ended_at.unwrap_or(u64::MAX) };
        self.waits.iter().map(move |wait| wait.within(whole)).filter(|wait| wait.ms() > 0)
    }

    /// A later wait replaces what is left of the one before it.
    pub(crate) fn add_wait(&mut self, wait: Period) {
        match self.waits.last_mut() {
            Some(last) if last.to >= wait.from => last.to = wait.to,
            _ => self.waits.push(wait),
        }
    }

    fn has_messages(&self) -> bool {
        !self.messages.is_empty() || self.transcript.as_ref().is_some_and(|transcript| transcript.messages > 0)
    }

    fn has_replies(&self) -> bool {
        self.messages.iter().any(|message| message.is_reply())
            || self.transcript.as_ref().is_some_and(|transcript| transcript.replies > 0)
    }
}

impl Call {
    pub fn seq(&self) -> Seq {
        self.issued.seq
    }

    pub fn is_tool(&self) -> bool {
        self.issued.tool.is_some()
    }

    /// Where its work began: in `run`, unless a fork copied it.
    pub fn id(&self, run: &RunId) -> CallId {
        self.origin.clone().unwrap_or_else(|| CallId { run: run.clone(), seq: self.seq() })
    }

    /// The label, or else the start of the prompt.
    pub fn title(&self) -> &str {
        let line = self.issued.label.as_ref().unwrap_or(&self.issued.prompt).trim_start();
        let line = &line[..line.floor_char_boundary(72)];
        line.lines().next().unwrap_or_default()
    }

    /// How messages refer to the call.
    pub fn name(&self) -> String {
        format!("call {} ({})", self.seq(), self.title())
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        match &self.stage {
            Stage::Settled(settled) => Some(&settled.result),
            _ => None,
        }
    }

    pub fn answer(&self) -> Option<&Json> {
        match self.verdict()? {
            Verdict::Ok(answer) => Some(answer),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match self.verdict()? {
            Verdict::Failed(cause) => Some(cause),
            _ => None,
        }
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.attempts.iter().for_each(|attempt| usage += attempt.cost.usage);
        usage
    }

    /// The attempts that this run made and paid for.
    pub fn own_attempts(&self) -> impl Iterator<Item = &AttemptRecord> {
        self.attempts.iter().filter(|attempt| !attempt.is_reused)
    }

    pub fn has_own_attempts(&self) -> bool {
        self.own_attempts().next().is_some()
    }

    /// How long this run's finished attempts took, without their waits for the provider.
    pub fn work_ms(&self) -> u64 {
        let spans = self.own_attempts().filter_map(|it| Some(it.ended_at?.saturating_sub(it.started_at)));
        spans.fold(0, u64::saturating_add).saturating_sub(self.provider_wait_ms())
    }

    pub(crate) fn provider_wait_ms(&self) -> u64 {
        let finished = self.own_attempts().filter(|attempt| attempt.ended_at.is_some());
        finished.flat_map(AttemptRecord::provider_waits).map(Period::ms).fold(0, u64::saturating_add)
    }

    /// What each attempt used of each model, and whether another run paid for that. A model can appear more than once.
    pub fn usage_by_model(&self) -> impl Iterator<Item = (Option<&str>, Usage, bool)> {
        self.attempts.iter().flat_map(|AttemptRecord { cost, is_reused, .. }| {
            let earlier = cost.earlier_models.iter().map(|earlier| (Some(earlier.model.as_str()), earlier.usage));
            let all = earlier.chain([(cost.model.as_deref(), cost.usage_of_latest_model())]);
            all.filter(|(_, usage)| *usage != Usage::default()).map(|(model, usage)| (model, usage, *is_reused))
        })
    }

    /// The model of its latest request.
    pub fn model(&self) -> Option<&str> {
        self.attempts.iter().rev().find_map(|attempt| attempt.cost.model.as_deref())
    }

    pub fn worktree(&self) -> Option<&Worktree> {
        self.attempts.last()?.cost.worktree.as_deref()
    }

    /// The messages of the current conversation that are in memory.
    pub fn messages(&self) -> impl Iterator<Item = &Arc<Message>> {
        self.conversation().iter().flat_map(|attempt| &attempt.messages)
    }

    /// Whether the current conversation has any message, in memory or in a transcript.
    pub fn has_messages(&self) -> bool {
        self.conversation().iter().any(AttemptRecord::has_messages)
    }

    /// Whether the agent has done anything in the current conversation.
    pub fn has_replies(&self) -> bool {
        self.conversation().iter().any(AttemptRecord::has_replies)
    }

    /// The attempts since the last one that began afresh.
    fn conversation(&self) -> &[AttemptRecord] {
        let first = self.attempts.iter().rposition(|attempt| !attempt.continues).unwrap_or_default();
        &self.attempts[first..]
    }

    /// The name of the transcript that its latest attempt has or would have.
    pub fn latest_transcript(&self) -> TranscriptId {
        TranscriptId { seq: self.seq(), attempt: self.attempts.len() as u32 }
    }

    pub fn transcripts(&self) -> impl Iterator<Item = (TranscriptId, &Transcript)> {
        let numbered = (1..).zip(&self.attempts);
        numbered
            .filter_map(|(attempt, it)| Some((TranscriptId { seq: self.seq(), attempt }, it.transcript.as_deref()?)))
    }

    /// What the current conversation has read.
    pub fn observations(&self) -> impl Iterator<Item = &Observation> {
        let footprints = self.conversation().iter().filter_map(|attempt| attempt.cost.footprint.as_deref());
        footprints.flat_map(|footprint| &footprint.observations)
    }

    /// Whether its outcome may rest on something that was not observed. A person's always may.
    pub fn has_unknown_reads(&self) -> bool {
        let is_unobserved =
            |attempt: &AttemptRecord| attempt.cost.footprint.as_ref().is_none_or(|it| it.has_unknown_reads);
        let is_from_its_agent =
            self.attempts.last().is_some_and(|last| last.fault.is_none() || last.has_unclaimed_answer);
        self.conversation().iter().any(is_unobserved) || !is_from_its_agent
    }

    /// Whether making the call again could repeat something that it did.
    pub fn has_effects(&self) -> bool {
        self.attempts.iter().any(|attempt| {
            let reached_out = attempt.cost.footprint.as_ref().map_or(attempt.writes, |it| it.has_effects);
            reached_out || attempt.cost.change.is_some()
        })
    }

    /// All that it read, if it is pure: it has an answer, had no effect, and all its reads were observed.
    pub fn pure_footprint(&self) -> Option<Footprint> {
        if self.answer().is_none() || self.has_effects() || self.has_unknown_reads() {
            return None;
        }
        let agent = self.attempts.last()?.cost.footprint.as_ref()?.agent;
        Some(Footprint { agent, observations: self.observations().cloned().collect(), ..Footprint::default() })
    }

    /// Whether it changed files, or may have: a back end that saves no messages does not say.
    pub fn wrote(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.cost.wrote || (attempt.writes && !attempt.has_messages()))
    }
}
