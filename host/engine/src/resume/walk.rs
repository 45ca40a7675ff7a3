//! Walks an old run with a new script, and chooses the run of a lineage that gives the script the most.
//!
//! These are steps of [`Resume`], so this file and its parent import each other in a circle.

use std::collections::HashSet;

use wfx_core::{Input, Ledger, Preview, Reuse, RunId, State, Step, TermsOf, Walk};
use wfx_sandbox::{NEW_SANDBOX_BYTES, Sealed};
use wfx_store::Journal;

use super::{Access, Resume};
use crate::guest::{Guest, larger_reservation};
use crate::library::Children;
use crate::lineage::{Progress, fingerprint};
use crate::start::{RunSpec, loaded};
use crate::{Engine, Error};

/// A new script that has been given all that it can take from an old run.
pub(crate) struct Walked {
    pub guest: Guest,
    pub ledger: Ledger,
    pub preview: Preview,
}

impl Engine {
    /// Starts the script of `input` and gives it what it can take from `old`.
    pub(crate) async fn walk(
        &self,
        old: &Journal,
        input: &Input,
        ledger: Ledger,
        reuse: &Reuse,
        children: &mut Children,
        terms_of: TermsOf<'_>,
    ) -> Result<Walked, Error> {
        let mut bytes = NEW_SANDBOX_BYTES;
        loop {
            let walk = async {
                let (mut guest, first) =
                    self.boot_within(self.reserve(bytes).await?, &Sealed::current(), input).await?;
                let mut ledger = ledger.clone();
                ledger.turn(loaded(first)?);
                let mut walk = Walk::new(ledger, &old.state, &old.entries, reuse);
                loop {
                    let outcome = match walk.step(terms_of) {
                        Step::Deliver(outcome) => outcome,
                        Step::Load { id, child } => walk.ledger.child_loaded(id, children.load(self, child).await),
                        _ => break,
                    };
                    walk.ledger.turn(self.turn(&mut guest, &outcome).await?);
                }
                let preview = walk.preview();
                walk.note_reasons(&preview);
                Ok(Walked { guest, ledger: walk.ledger, preview })
            };
            let walked = walk.await;
            match larger_reservation(&walked, &input.limits) {
                Some(larger) => bytes = larger,
                None => return walked,
            }
        }
    }
}

impl RunSpec {
    pub(super) async fn walk(&mut self, old: &Journal, reuse: &Reuse) -> Result<Walked, Error> {
        let id = self.engine.store.next_id().await?;
        let ledger = self.engine.begin(id, &self.input, self.setup.clone(), Some(old.state.id().clone()));
        let terms_of: TermsOf = &|_, options| self.executor.terms(options);
        self.engine.walk(old, &self.input, ledger, reuse, &mut self.children, terms_of).await
    }
}

impl Resume {
    /// Walks the run of the lineage that gives the script the most.
    ///
    /// That is nearly always the latest. When an edit has been taken back it is the last run of this very script, or
    /// the named one. Only those are tried, so that the twentieth fork takes as long as the first.
    pub(super) async fn best_walk(&mut self) -> Result<Walked, Error> {
        let named = &self.named.journal;
        // The numbers and labels of `redo` are those of the named run.
        let latest = match &self.latest {
            Some(latest) if self.reuse.redo.is_empty() => latest,
            _ => return self.spec.walk(named, &self.reuse).await,
        };
        let mut best = self.spec.walk(&latest.journal, &self.reuse).await?;
        let mut same_script = None;
        let input = fingerprint(&self.spec.input);
        if !best.preview.finishes
            && let Some(fork) = self.lineage.forks.iter().rev().skip(1).find(|fork| fork.input == input)
        {
            let journal = self.spec.engine.take(&fork.run, Access::Read).await?.journal;
            self.spec.engine.check_decisions(&journal, &*self.spec.executor)?;
            same_script = Some(journal);
        }
        for other in same_script.iter().chain([named]) {
            // An abortive fork is made from the named run, so that resuming it finds the whole lineage again.
            let is_dead_end = is_abortive(&best.preview) && self.lineage.first == *named.state.id();
            if !is_dead_end && !has_more_for(&other.state, &best) {
                continue;
            }
            // A tenant may have room for one sandbox only, so the first walk is done again if it stays the best.
            let progress = Progress::of(best.ledger.state());
            let donor = donor_of(&best).clone();
            drop(best);
            best = self.spec.walk(other, &self.reuse).await?;
            if !(Progress::of(best.ledger.state()).exceeds(&progress) || is_dead_end && best.preview.finishes) {
                drop(best);
                let previous = same_script.iter().find(|run| *run.state.id() == donor).unwrap_or(&latest.journal);
                best = self.spec.walk(previous, &self.reuse).await?;
            }
        }
        let (id, donor) = (named.state.id(), donor_of(&best));
        if donor == &self.lineage.first && donor != id {
            self.spec.notices.push(format!("run {id} ended early and did no work, so run {donor} is forked again"));
        } else if donor != id {
            let notice = format!("run {donor} has done more of this work than run {id}, so it is forked in its place");
            self.spec.notices.push(notice);
        }
        Ok(best)
    }
}

/// Whether the script ended during the walk, and left work of the old run behind.
pub(super) fn is_abortive(preview: &Preview) -> bool {
    preview.finishes
        && (!preview.left_out.is_empty() || preview.calls.iter().any(|call| !call.reused && call.old_seq.is_some()))
}

/// The old run that the walk took its answers from.
pub(super) fn donor_of(walked: &Walked) -> &RunId {
    walked.ledger.state().header.forked_from.as_ref().expect("a walk makes a fork")
}

/// Whether `other` has an answer to a call that the walk leaves waiting.
fn has_more_for(other: &State, walked: &Walked) -> bool {
    let unsettled = walked.ledger.state().calls.iter().filter(|call| call.verdict().is_none());
    let keys: HashSet<_> = unsettled.map(|call| call.issued.key).collect();
    !walked.preview.finishes
        && other.calls.iter().any(|call| call.answer().is_some() && keys.contains(&call.issued.key))
}
