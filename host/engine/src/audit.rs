//! Proves a run from its files alone: no back end, no network, no writes.

use std::collections::HashMap;

use serde::Serialize;
use wfx_core::{
    Dialect, Ended, Hash, Input, Issued, Json, Ledger, Limit, Limits, Mismatch, Preview, Reuse, RunId, Setup, Signer,
    State, Summary, Terms, Verdict,
};
use wfx_sandbox::{ENGINE, Sealed};
use wfx_store::{Archive, Journal};

use crate::library::Children;
use crate::resume::Walked;
use crate::{Engine, Error, Source, graph};

/// Fuel costs vary between versions of wasmtime, so a replay under another gets this many times the fuel.
const FUEL_HEADROOM: u64 = 4;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Audit {
    /// `None` if the files are too damaged to tell.
    #[serde(skip)]
    pub summary: Option<Summary>,
    /// The files, the chain, the signatures and the replay all hold, and the run has ended.
    pub holds: bool,
    /// Everyone who signed a record, in order. The last signed the ending.
    pub signers: Vec<Signer>,
    pub finding: Option<Finding>,
    pub notes: Vec<String>,
}

/// The first thing that does not hold.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub message: String,
    /// For a divergence: what the journal has, and what the script did in its place.
    pub recorded: Option<Json>,
    pub replayed: Option<Json>,
}

impl From<String> for Finding {
    fn from(message: String) -> Self {
        Self { message, recorded: None, replayed: None }
    }
}

impl Audit {
    /// Makes the audit fail. An earlier finding stays the one that is shown.
    pub(crate) fn fail(&mut self, message: String) {
        self.holds = false;
        self.finding.get_or_insert(message.into());
    }

    /// The verdict on files that could not be read. An error that says nothing about the run stays an error.
    pub fn of_error(error: Error) -> Result<Self, Error> {
        let finding = match &error {
            Error::Mismatch(mismatch) => match mismatch {
                Mismatch::Diverged { recorded, replayed, .. } => Finding {
                    message: error.to_string(),
                    recorded: Some(Json::of(recorded)),
                    replayed: replayed.as_ref().map(Json::of),
                },
                Mismatch::OutOfPlace(_) => error.to_string().into(),
            },
            Error::Store(wfx_store::Error::Damaged(_)) => error.to_string().into(),
            _ => return Err(error),
        };
        Ok(Self { finding: Some(finding), ..Self::default() })
    }
}

impl Engine {
    /// Writes a run as a bundle, with its runtime and its transcripts.
    pub async fn export(&self, id: &RunId, out: impl std::io::Write) -> Result<(), Error> {
        let mut archive = self.store.read(id).await?;
        let mut journal = archive.decode()?;
        journal.read_open_transcripts().await?;
        let hash = journal.state.versions().runtime;
        let current = Sealed::current();
        archive.runtime =
            if hash == current.hash() { Some(current.bytes().into()) } else { self.store.runtime(hash).await? };
        Ok(archive.write_bundle(Some(&journal.state), out).await?)
    }

    pub async fn audit_run(&self, id: &RunId, trusted: &[Signer]) -> Result<Audit, Error> {
        match self.store.read(id).await {
            Ok(archive) => self.audit(archive, trusted).await,
            Err(error) => Audit::of_error(error.into()),
        }
    }

    /// With `trusted` keys, a record signed by any other fails the audit.
    pub async fn audit(&self, archive: Archive, trusted: &[Signer]) -> Result<Audit, Error> {
        match archive.decode() {
            Ok(journal) => self.audit_journal(archive, &journal, trusted).await,
            Err(error) => Audit::of_error(error.into()),
        }
    }

    async fn audit_journal(&self, archive: Archive, journal: &Journal, trusted: &[Signer]) -> Result<Audit, Error> {
        let mut signers: Vec<_> = journal.entries.iter().filter_map(|entry| entry.signer).collect();
        signers.dedup();
        let mut notes = caveats(journal);
        let finding = match signers.iter().find(|signer| !trusted.is_empty() && !trusted.contains(signer)) {
            Some(stranger) => Some(format!("it is signed by {stranger}, which is not a trusted key").into()),
            None => match self.verify(archive, journal, &mut notes).await {
                Ok(()) => None,
                Err(error) => Audit::of_error(error)?.finding,
            },
        };
        let mut summary = journal.state.summary();
        summary.calls.live = 0;
        summary.calls.reused = journal.state.calls.iter().filter(|call| call.verdict().is_some()).count() as u32;
        let holds = finding.is_none() && summary.status.is_finished();
        Ok(Audit { summary: Some(summary), holds, signers, finding, notes })
    }

    async fn verify(&self, archive: Archive, journal: &Journal, notes: &mut Vec<String>) -> Result<(), Error> {
        archive.check_files(journal)?;
        journal.verify_transcripts().await?;
        let State { header, opener, ended, .. } = &journal.state;
        let versions = journal.state.versions();
        if exceeds(&header.limits, &self.settings.limits) && !self.installation.is_own(*opener)? {
            let advice =
                "it was recorded under higher limits than yours; to replay it, raise [limits] in your settings";
            return Err(Error::Refused(format!("run {}: {advice} to {}", header.id, Json::of(&header.limits))));
        }
        let Archive { runtime, .. } = archive;
        let mut sealed = Sealed::current();
        if versions.runtime != sealed.hash() {
            let kept = if runtime.is_some() { runtime } else { self.store.runtime(versions.runtime).await? };
            match kept.and_then(Sealed::released).filter(|kept| kept.hash() == versions.runtime) {
                Some(recorded) => sealed = recorded,
                None => notes.push(format!(
                    "runtime {:.12} is not at hand or not a released one, so the current one was used",
                    versions.runtime
                )),
            }
        }
        let mut input = header.input(journal.source.clone());
        let ran_out_of_fuel = ended.as_ref().is_some_and(|ended| ended.limit == Some(Limit::Fuel));
        if versions.engine != ENGINE && !ran_out_of_fuel {
            input.limits.turn_fuel = input.limits.turn_fuel.saturating_mul(FUEL_HEADROOM);
            input.limits.run_fuel = input.limits.run_fuel.saturating_mul(FUEL_HEADROOM);
            notes.push(format!("recorded under another engine than {ENGINE}, so fuel was given headroom"));
        }
        self.rebuild(&sealed, &input, journal).await.map(drop)
    }

    /// Gives an edited script a recorded run's answers. It holds if the script makes the same calls and ends the same.
    pub async fn regress(&self, archive: Archive, source: Source, trusted: &[Signer]) -> Result<Audit, Error> {
        let old = archive.decode()?;
        let mut audit = self.audit_journal(archive, &old, trusted).await?;
        let header = &old.state.header;
        let mut input =
            Input { script: source.script.clone(), limits: self.settings.limits, ..header.input(String::new()) };
        if source.graph.is_some() || graph::Graph::of(header).is_some() {
            input.args = self.args_of(&source, None)?;
            input.dialect = Dialect::Claude;
        }

        let terms = recorded_terms(&old.state);
        let terms_of = |call: &Issued, _: &_| terms.get(&call.key).cloned().unwrap_or_else(|| Ok(Terms::default()));
        let reuse = Reuse { keep_failures: true, any_context: true, ..Reuse::default() };
        let ledger = self.begin(wfx_store::random_id(), &input, Setup::clone(&old.state.setup), None);
        let mut children = Children::recorded(&old.entries, true);
        let Walked { ledger, preview, .. } = self.walk(&old, &input, ledger, &reuse, &mut children, &terms_of).await?;

        audit.finding = audit.finding.or_else(|| difference(&preview, &old.state, &ledger));
        audit.holds &= audit.finding.is_none();
        if audit.holds {
            audit.notes.push(format!("{} makes the same calls and ends the same", input.script.file));
        }
        Ok(audit)
    }
}

/// What a verdict of "holds" would otherwise be taken to cover.
fn caveats(Journal { entries, state, .. }: &Journal) -> Vec<String> {
    let unsigned = entries.iter().rev().take_while(|entry| entry.signer.is_none()).count();
    let mut caveats = Vec::new();
    if unsigned > 0 {
        caveats.push(format!("no signature covers line {} and those after it", entries.len() - unsigned + 1));
    }
    if let Some(old) = &state.header.forked_from {
        caveats.push(format!("a fork of run {old}, which is not audited with it"));
    }
    caveats
}

/// A stranger's run could name limits under which a replay never ends.
fn exceeds(recorded: &Limits, own: &Limits) -> bool {
    let costs = |limits: &Limits| [limits.memory, limits.turn_fuel, limits.run_fuel, limits.command_bytes];
    let allowed = costs(own).into_iter().zip(costs(&Limits::default())).map(|(own, default)| own.max(default));
    costs(recorded).into_iter().zip(allowed).any(|(recorded, allowed)| recorded > allowed)
}

/// With no back end to ask, a call is rejected if it was before.
fn recorded_terms(old: &State) -> HashMap<Hash, Result<Terms, String>> {
    let rejected = old.calls.iter().filter_map(|call| match call.verdict()? {
        Verdict::Rejected(message) => Some((call.issued.key, Err(message.clone()))),
        _ => None,
    });
    rejected.collect()
}

fn difference(preview: &Preview, old: &State, new: &Ledger) -> Option<Finding> {
    let mut recorded = HashMap::<_, usize>::new();
    old.calls.iter().for_each(|call| *recorded.entry(call.issued.key).or_default() += 1);
    // A script can end without waiting for a call, which is still made and paid for.
    let added = new.state().calls.iter().position(|call| {
        let left = recorded.entry(call.issued.key).or_default();
        let is_added = *left == 0;
        *left = left.saturating_sub(1);
        is_added
    });
    let awaited = || preview.calls.iter().find(|call| !call.reused && call.old_seq.is_none() && !preview.finishes);
    if old.ended.is_some()
        && let Some(call) = added.map(|at| &preview.calls[at]).or_else(awaited)
    {
        return Some(format!("call {} ({}) has no recorded answer: {}", call.seq, call.title, call.why).into());
    }
    if let Some(call) = preview.left_out.first() {
        return Some(format!("the script no longer makes recorded call {} ({})", call.seq, call.title).into());
    }
    // An edit moves positions, so only an error's message counts.
    let without_position = |ended: &Ended| {
        let error = ended.error.as_ref().map(|error| error.message.clone().into());
        Json::of(&Ended { error, ..ended.clone() })
    };
    let recorded = Some(without_position(old.ended.as_ref()?));
    let replayed = new.ending().map(|ending| without_position(&new.state().ending(ending)));
    (recorded != replayed).then(|| Finding { message: "the script ends differently".into(), recorded, replayed })
}
