//! An index of the pure calls in the runs of one workflow, so that a look-up need not read their journals.
//!
//! It is derived from the runs, brought up to date when it is loaded, and can be deleted. Nothing in it is trusted: an
//! entry only says which journal to read.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use wfx_core::{Call, CallId, Hash, Json, RunId, Seq, Signer, State};

use crate::{Engine, Error};

/// The entries that were used least recently are dropped beyond this many, and beyond those of the latest run.
const MOST_ENTRIES: usize = 20_000;
/// A tenant's index is not stored, and a tenant can have millions of runs.
const MOST_TENANT_RUNS: usize = 50;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    /// The finished runs that have been looked at, whichever workflow they are of.
    seen: HashSet<RunId>,
    /// The oldest come first.
    entries: Vec<Candidate>,
}

/// A recorded answer that another run may take.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// See [`identity`].
    pub identity: Hash,
    /// The call that paid for it.
    pub origin: CallId,
    /// The latest run that has it, and its number there.
    pub run: RunId,
    pub seq: Seq,
    /// A list of observations. Few entries are ever checked, so they stay text until then.
    pub observations: Json,
}

/// The candidates for each identity, newest first.
pub type Index = HashMap<Hash, Vec<Candidate>>;

/// All that must match for one call to take another's answer: key, context, back end, model and grants.
pub fn identity(key: Hash, context: Hash, agent: Option<Hash>) -> Hash {
    Hash::of_parts(&[&key.0, &context.0, &agent.unwrap_or_default().0])
}

impl Candidate {
    /// The call as a candidate, if it is pure and has an answer.
    pub fn of(state: &State, call: &Call) -> Option<Self> {
        let footprint = call.pure_footprint()?;
        Some(Self {
            identity: identity(call.issued.key, call.context?, footprint.agent),
            origin: call.id(state.id()),
            run: state.id().clone(),
            seq: call.seq(),
            observations: Json::of(&footprint.observations),
        })
    }
}

pub fn add(index: &mut Index, candidate: Candidate) {
    index.entry(candidate.identity).or_default().push(candidate);
}

impl Engine {
    /// The index of the runs of `workflow` that say that they are by one of `signers`.
    pub(super) async fn load_index(&self, workflow: &str, signers: &[Signer]) -> Result<Index, Error> {
        let name = Hash::of(Json::of(&(workflow, signers)).as_str());
        let mut stored: Stored =
            self.store.read_index(name).await.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let limit = if self.policy.is_for_tenant() { MOST_TENANT_RUNS } else { usize::MAX };
        let ids = self.store.ids("", None, limit).await?;

        let mut is_changed = false;
        for id in ids.iter().rev() {
            if stored.seen.contains(id) {
                continue;
            }
            // A run that is live or was interrupted has no summary, and no signature over its latest answers.
            let Ok(Some(summary)) = self.store.summary(id).await else { continue };
            if summary.name == workflow && self.is_by_any(id, signers).await {
                let Ok(journal) = self.journal(id).await else { continue };
                stored
                    .entries
                    .extend(journal.state.calls.iter().filter_map(|call| Candidate::of(&journal.state, call)));
                keep_latest_copies(&mut stored.entries, MOST_ENTRIES + journal.state.calls.len());
            }
            if summary.status.is_finished() {
                stored.seen.insert(id.clone());
            }
            is_changed = true;
        }
        let existing: HashSet<_> = ids.iter().collect();
        stored.entries.retain(|entry| existing.contains(&entry.run));
        if is_changed {
            stored.seen.retain(|id| existing.contains(id));
            self.store.write_index(name, Json::of(&stored).as_str().as_bytes()).await;
        }

        let mut index = Index::new();
        for candidate in stored.entries.into_iter().rev() {
            add(&mut index, candidate);
        }
        Ok(index)
    }

    pub(super) async fn is_by_any(&self, id: &RunId, signers: &[Signer]) -> bool {
        for &signer in signers {
            if self.store.is_by(id, Some(signer)).await {
                return true;
            }
        }
        false
    }
}

/// Each run that reuses an answer has a copy of it. This keeps the latest copy of each, and at most `limit` in all.
fn keep_latest_copies(entries: &mut Vec<Candidate>, limit: usize) {
    let mut origins = HashSet::new();
    entries.reverse();
    entries.retain(|entry| origins.insert(entry.origin.clone()));
    entries.truncate(limit);
    entries.reverse();
}
