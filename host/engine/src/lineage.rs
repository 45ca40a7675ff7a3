//! Follows a run to the forks that took its place, so that resuming it does not pay again for their work.
//!
//! A fork is recorded as the successor of the latest run of its line. So a line never branches, and finding its end
//! takes no search and no clock.

use std::collections::{BTreeMap, HashMap};

use wfx_core::{Call, Decision, Entry, Hash, Header, Input, Json, Record, RunId, Stage, State};
use wfx_store::{Journal, Successor, Writer};

use crate::{Engine, Error};

/// A run, and the forks that took its place one after another.
pub(crate) struct Lineage {
    pub first: RunId,
    /// The forks that still exist, oldest first.
    pub forks: Vec<Successor>,
    /// Whether the latest run's place was taken by a fork that has been deleted since.
    pub ends_in_deleted_run: bool,
}

/// The run whose place a fork is about to take.
pub(crate) struct Predecessor {
    pub id: RunId,
    /// The runs that the fork was made from. They are held until it is recorded, so that nobody changes them first.
    pub _held: Vec<Box<dyn Writer>>,
    /// This is false for a fork that must not take the run's place.
    pub is_replaced: bool,
}

/// How far a walk got with each key.
pub(crate) struct Progress(HashMap<(Hash, Milestone), usize>);

#[derive(PartialEq, Eq, Hash)]
enum Milestone {
    Begun,
    Answered(Hash),
    Failed,
}

/// Tells runs with the same script and args from others.
pub(crate) fn fingerprint(input: &Input) -> Hash {
    fingerprint_of(Hash::of(&input.script.source), &input.script.imports, input.args.as_ref())
}

fn fingerprint_of(script: Hash, imports: &BTreeMap<String, String>, args: Option<&Json>) -> Hash {
    let imports = Json::of(imports);
    Hash::of_parts(&[&script.0, imports.as_str().as_bytes(), args.map_or("", Json::as_str).as_bytes()])
}

impl Lineage {
    pub fn alone(id: RunId) -> Self {
        Self { first: id, forks: Vec::new(), ends_in_deleted_run: false }
    }

    pub fn latest(&self) -> &RunId {
        self.forks.last().map_or(&self.first, |fork| &fork.run)
    }
}

impl Predecessor {
    pub async fn record_successor(self, engine: &Engine, fork: &State) -> Result<(), Error> {
        if !self.is_replaced {
            return Ok(());
        }
        let Header { id, script, imports, args, .. } = &*fork.header;
        let successor = Successor { run: id.clone(), input: fingerprint_of(*script, imports, args.as_ref()) };
        Ok(engine.store.add_successor(&self.id, &successor).await?)
    }
}

impl Engine {
    /// This user's fork that took the run's place. It may have been deleted since.
    pub(crate) async fn successor(&self, id: &RunId) -> Result<Option<Successor>, Error> {
        for successor in self.store.successors(id).await?.into_iter().rev() {
            if self.is_own(&successor.run).await? || !self.exists(&successor.run).await? {
                return Ok(Some(successor));
            }
        }
        Ok(None)
    }

    /// The end of the line that `id` is in.
    pub(crate) async fn latest_successor(&self, id: RunId) -> Result<RunId, Error> {
        if !self.exists(&id).await? {
            return Ok(id);
        }
        Ok(self.line_from(id).await?.latest().clone())
    }

    /// The line that a resume of `named` takes its answers from.
    pub(crate) async fn lineage(&self, named: &Journal) -> Result<Lineage, Error> {
        let first = self.parent_of_abortive_fork(named).await?.unwrap_or_else(|| named.state.id().clone());
        self.line_from(first).await
    }

    async fn line_from(&self, first: RunId) -> Result<Lineage, Error> {
        let mut lineage = Lineage::alone(first);
        while let Some(successor) = self.successor(lineage.latest()).await? {
            let is_loop = successor.run == lineage.first || lineage.forks.iter().any(|fork| fork.run == successor.run);
            if is_loop || !self.exists(&successor.run).await? {
                lineage.ends_in_deleted_run = true;
                break;
            }
            lineage.forks.push(successor);
        }
        Ok(lineage)
    }

    /// A fork that ends during its walk, as after an edit with a typo in it, leaves the rest of its parent's work
    /// behind. It does not take the parent's place, and mending the typo goes back to the parent.
    async fn parent_of_abortive_fork(&self, fork: &Journal) -> Result<Option<RunId>, Error> {
        let Journal { entries, state, .. } = fork;
        let Some(parent) = &state.header.forked_from else { return Ok(None) };
        let is_own_work = |entry: &Entry| match &entry.record {
            Record::Started(started) => started.origin.is_none(),
            record => matches!(record, Record::Decided(_)),
        };
        if state.ended.is_none() || entries.iter().any(is_own_work) {
            return Ok(None);
        }
        let is_usable = self.store.is_live(parent).await.is_ok_and(|is_live| !is_live)
            && self.store.is_by(parent, state.opener).await
            && !self.store.successors(parent).await?.iter().any(|successor| successor.run == *state.id());
        Ok(if is_usable { Some(parent.clone()) } else { None })
    }

    async fn exists(&self, id: &RunId) -> Result<bool, Error> {
        match self.store.is_live(id).await {
            Err(wfx_store::Error::NoRun(_)) => Ok(false),
            other => Ok(other.map(|_| true)?),
        }
    }
}

impl Progress {
    pub fn of(walked: &State) -> Self {
        let mut progress = HashMap::new();
        for call in &walked.calls {
            for milestone in milestones(call) {
                *progress.entry((call.issued.key, milestone)).or_default() += 1;
            }
        }
        Self(progress)
    }

    /// Whether this has more than `other`, and loses no answer, overrules no person and forgets no call in doubt.
    pub fn exceeds(&self, other: &Self) -> bool {
        let covers = other.0.iter().all(|(milestone, calls)| self.0.get(milestone) >= Some(calls));
        covers && self.0.values().sum::<usize>() > other.0.values().sum()
    }
}

fn milestones(call: &Call) -> Vec<Milestone> {
    let mut milestones = Vec::new();
    if !call.attempts.is_empty() {
        milestones.push(Milestone::Begun);
    }
    match (&call.stage, call.answer()) {
        (Stage::Decided(Decision::Answer(answer)), _) | (_, Some(answer)) => {
            milestones.push(Milestone::Answered(Hash::of(answer.as_str())));
        }
        (Stage::Decided(Decision::Fail), _) => milestones.push(Milestone::Failed),
        _ if call.failure().is_some() => milestones.push(Milestone::Failed),
        _ => {}
    }
    milestones
}
