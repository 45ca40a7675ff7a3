//! Finds the run that a resume takes its answers from, when another holds more of them than the one that was named.

use std::collections::{HashMap, HashSet};

use wfx_core::{Call, Decision, Entry, Hash, Record, RunId, Stage, State};
use wfx_store::Journal;

use crate::{Engine, Error};

/// How many of a tenant's newest runs are searched for forks. A server can hold millions.
const TENANT_REACH: usize = 100;

/// What a walk took from an old run.
pub(crate) struct Haul {
    /// How many calls of each key got this far.
    progress: HashMap<(Hash, Progress), usize>,
    records: u64,
}

#[derive(PartialEq, Eq, Hash)]
enum Progress {
    Begun,
    Answered(Hash),
    Failed,
}

impl Haul {
    pub fn of(walked: &State) -> Self {
        let mut progress = HashMap::new();
        for call in &walked.calls {
            let answer = match &call.stage {
                Stage::Decided(Decision::Answer(answer)) => Some(answer),
                _ => call.answer(),
            };
            let failed = call.failure().is_some() || call.stage == Stage::Decided(Decision::Fail);
            let steps = [
                (!call.attempts.is_empty()).then_some(Progress::Begun),
                answer.map(|answer| Progress::Answered(Hash::of(answer.as_str()))),
                failed.then_some(Progress::Failed),
            ];
            steps.into_iter().flatten().for_each(|step| *progress.entry((call.issued.key, step)).or_default() += 1);
        }
        Self { progress, records: walked.records }
    }

    /// Whether taking this in place of `other` loses no answer, overrules no person and forgets no call in doubt.
    pub fn covers(&self, other: &Self) -> bool {
        other.progress.iter().all(|(step, calls)| self.progress.get(step) >= Some(calls))
    }

    /// Records tell two hauls apart by their attempts, messages and decisions to retry.
    pub fn size(&self) -> (usize, u64) {
        (self.progress.values().sum(), self.records)
    }
}

impl Engine {
    /// This user's forks of a run, and theirs in turn, newest first.
    pub(crate) async fn forks_of(&self, id: &RunId, before: Option<&RunId>) -> Result<Vec<RunId>, Error> {
        let reach = if self.share.is_some() { TENANT_REACH } else { usize::MAX };
        let (mut family, mut forks) = (HashSet::from([id.clone()]), Vec::new());
        for later in self.store.ids("", before, reach).await?.into_iter().rev().filter(|later| later > id) {
            let parent = self.summary(&later).await.ok().and_then(|run| run.forked_from);
            if parent.is_some_and(|parent| family.contains(&parent)) && self.is_own(&later).await? {
                family.insert(later.clone());
                forks.push(later);
            }
        }
        forks.reverse();
        Ok(forks)
    }

    /// A fork that ends during its walk, as after an edit with a typo in it, leaves the rest of its parent's work
    /// behind. Mending the typo must not pay for that again.
    pub(crate) async fn fuller_parent(&self, fork: &Journal) -> Option<Journal> {
        let Journal { entries, state, .. } = fork;
        let id = state.header.forked_from.as_ref().filter(|_| state.ended.is_some())?;
        let own_work = |entry: &Entry| match &entry.record {
            Record::Started(started) => started.origin.is_none(),
            record => matches!(record, Record::Decided(_)),
        };
        if entries.iter().any(own_work) || self.store.is_live(id).await.ok()? {
            return None;
        }
        let parent = self.journal(id).await.ok()?;
        (parent.state.opener == state.opener && worth(&parent) > worth(fork)).then_some(parent)
    }
}

/// How much a fork could take from a run: its started calls, its answers, and the decisions yet to take effect.
fn worth(Journal { entries, state, .. }: &Journal) -> usize {
    let unclaimed = |entry: &&Entry| matches!(&entry.record, Record::Faulted(faulted) if faulted.unclaimed.is_some());
    let answered = |call: &&Call| call.answer().is_some() || matches!(call.stage, Stage::Decided(_));
    state.started as usize + state.calls.iter().filter(answered).count() + entries.iter().filter(unclaimed).count()
}
