//! A run in one object: what `--json` prints and `state.json` holds.

use serde::{Deserialize, Serialize};

use crate::{
    Call, Dollars, Ended, Ending, Json, Paused, Period, Reason, RunId, Seq, Spending, Stage, State, Status, Usage,
    Worktree, is_default, present,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub run_id: RunId,
    pub name: String,
    pub status: Status,
    /// `null` until the script returns, or throws an error that has a `result`.
    #[serde(default, deserialize_with = "present")]
    pub result: Option<Json>,
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,
    /// Why a paused run waits, and what it needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: Option<Paused>,
    /// Why a running run waits for its provider.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting: Option<String>,
    /// When that wait ends, or when the quota that holds the run up is expected back, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resumes_at: Option<u64>,
    pub calls: Counts,
    pub usage: Usage,
    #[serde(default)]
    pub cost: Spending,
    /// The part of `usage` that belongs to reused calls, and so was not paid again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub saved: Usage,
    /// Whether it holds answers that `--keep-stale` kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept_stale: bool,
    /// Each call that failed and each slot that threw.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: Vec<String>,
    /// The worktrees whose work no call has merged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub worktrees: Vec<Worktree>,
    /// Whether a change to any file is recorded, in the workspace or in a worktree.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_changes: bool,
    pub simulated: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub forked_from: Option<RunId>,
    /// The fork that took the place of this unfinished run. The engine sets this, since the journal does not say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continued_as: Option<RunId>,
    /// How much of the time from `started_at` to `updated_at` it was paused, asleep or without a process.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused_ms: u64,
    pub started_at: u64,
    pub updated_at: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub total: u32,
    /// Dispatched by the latest `exec` or `resume`.
    pub live: u32,
    /// Settled before it, or copied by it.
    pub reused: u32,
    pub failed: u32,
}

impl Summary {
    /// How long the run has been at work, in milliseconds.
    pub fn took_ms(&self) -> u64 {
        self.updated_at.saturating_sub(self.started_at).saturating_sub(self.paused_ms)
    }
}

impl State {
    pub fn status(&self) -> Status {
        match (&self.ended, &self.paused) {
            (Some(ended), _) => ended.status,
            (None, Some(paused)) if paused.reason == Reason::Stopped => Status::Stopped,
            (None, Some(_)) => Status::Suspended,
            (None, None) => Status::Running,
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.setup.is_simulated()
    }

    pub fn summary(&self) -> Summary {
        let count = |test: &dyn Fn(&Call) -> bool| self.calls.iter().filter(|call| test(call)).count() as u32;
        let failures: Vec<_> = self.failures().collect();
        let pause = self.paused.as_deref().map(|paused| self.with_decisions(paused));
        // The stored summaries of format 1 do not count a node that answered `null`.
        let has_failed = |call: &Call| call.failure().is_some() || (self.header.format > 1 && self.fails_by_null(call));
        let error = match (&self.ended, &pause) {
            (Some(ended), _) if ended.status == Status::Degraded => Some(failures.join("\n")),
            (Some(ended), _) => ended.error.as_ref().map(ToString::to_string),
            (None, paused) => paused.as_ref().map(|paused| paused.message.clone()),
        };
        let mut changes = self.calls.iter().flat_map(|call| &call.attempts).flat_map(|attempt| &attempt.cost.change);
        Summary {
            run_id: self.id().clone(),
            name: self.meta.name.clone(),
            status: self.status(),
            result: Some(self.ended.as_ref().and_then(|ended| ended.result.clone()).unwrap_or_else(Json::null)),
            error,
            reason: self.paused.as_ref().map(|paused| paused.reason),
            pause,
            calls: Counts {
                total: self.calls.len() as u32,
                live: count(&|call| call.live_in == Some(self.openings)),
                reused: self.reused,
                failed: count(&has_failed),
            },
            waiting: self.waiting.as_ref().map(|waiting| waiting.message.clone()),
            resumes_at: self.waiting.as_ref().map(|waiting| waiting.until).or(self.resumes_at),
            usage: self.usage,
            cost: self.spending(),
            saved: self.saved(),
            kept_stale: self.setup.kept_stale,
            failures,
            worktrees: Worktree::unmerged(self.calls.iter().filter_map(Call::worktree)),
            has_changes: changes.any(|change| !change.files.is_empty()),
            simulated: self.is_simulated(),
            forked_from: self.header.forked_from.clone(),
            continued_as: None,
            paused_ms: self.standstills.ms_within(Period { from: self.began_at, to: self.last_at }),
            started_at: self.began_at,
            updated_at: self.last_at,
        }
    }

    /// The pause as it stands, now that people may have decided on calls that it waits for.
    fn with_decisions(&self, paused: &Paused) -> Paused {
        let mut paused = paused.clone();
        let Some(needs) = &mut paused.needs else { return paused };
        let call = |seq: &Seq| self.calls.get(seq.0 as usize);
        let is_decided = |seq: &Seq| call(seq).is_some_and(|call| matches!(call.stage, Stage::Decided(_)));
        if needs.calls.iter().any(is_decided) {
            let line = |seq: &Seq| {
                let what = if is_decided(seq) { "has been answered" } else { paused.reason.what_a_call_waits_for() };
                Some(format!("{} {what}", call(seq)?.name()))
            };
            paused.message = needs.calls.iter().filter_map(line).collect::<Vec<_>>().join("\n");
            needs.calls.retain(|seq| !is_decided(seq));
        }
        paused
    }

    fn spending(&self) -> Spending {
        // Format 1 recorded no prices, and did not say when a back end reported nothing.
        if self.header.format == 1 {
            return Spending::default();
        }
        let mut spent = Usage::default();
        let mut reused = Usage::default();
        for call in self.calls.iter().filter(|call| !call.is_tool()) {
            for attempt in &call.attempts {
                let sum = if attempt.is_reused { &mut reused } else { &mut spent };
                *sum += attempt.cost.usage;
                // An answer with no usage at all came from a back end that does not say what it uses.
                let has_answered = attempt.ended_at.is_some() && attempt.fault.is_none();
                if has_answered && attempt.cost.usage == Usage::default() && !self.is_simulated() {
                    sum.unmetered_attempts += 1;
                }
            }
        }
        let api_equivalent = matches!(self.setup.backend.as_str(), "claude" | "codex");
        Spending { spent: Dollars::of(spent), reused: Dollars::of(reused), api_equivalent }
    }

    fn saved(&self) -> Usage {
        let mut saved = Usage::default();
        for call in self.calls.iter().filter(|call| call.verdict().is_some() && call.live_in != Some(self.openings)) {
            saved += call.usage();
        }
        saved
    }

    fn failures(&self) -> impl Iterator<Item = String> {
        let calls = self.calls.iter().filter_map(|call| call.failure().map(|why| format!("{}: {why}", call.name())));
        calls.chain(self.failed_slots.iter().map(|cause| format!("a slot threw: {cause}")))
    }

    /// The last record of a run whose script ended this way.
    pub fn ending(&self, ending: &Ending) -> Ended {
        let failed = Ended { status: Status::Failed, result: None, error: None, limit: None };
        match ending.clone() {
            Ending::Returned(result) => {
                let status = if self.failures().next().is_some() { Status::Degraded } else { Status::Completed };
                Ended { status, result: Some(result), ..failed }
            }
            Ending::Threw(error) => Ended { error: Some(error), ..failed },
            Ending::ThrewWithResult(error, result) => Ended { error: Some(error), result: Some(result), ..failed },
            Ending::Exceeded { limit, message } => Ended { error: Some(message.into()), limit: Some(limit), ..failed },
            Ending::Invalid(errors) => Ended { error: errors.into_iter().next(), ..failed },
        }
    }
}
