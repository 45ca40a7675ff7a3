//! A run's stored bytes, wherever they came from, and the checks that turn them into records.

use std::sync::Arc;

use wfx_core::{Call, Entry, Hash, Seq, Spending, State, Summary, Usage};
use wfx_share::Reservation;

use crate::blobs::{Blobs, references};
use crate::chain::{Extent, LARGEST_RUN, identify, whole_lines};
use crate::{Chain, Damage, Error, Snapshot, Transcripts};

pub(crate) const SCRIPT: &str = "script.js";
pub(crate) const JOURNAL: &str = "journal.jsonl";
pub(crate) const STATE: &str = "state.json";
pub(crate) const OUTPUTS: &str = "outputs";
pub(crate) const RUNTIME: &str = "runtime.wasm.gz";

/// A run's files in memory, but for its transcripts. Nothing in it has been checked.
#[derive(Clone, Debug, Default)]
pub struct Archive {
    pub script: Vec<u8>,
    pub journal: Vec<u8>,
    pub state: Option<Vec<u8>>,
    pub blobs: Blobs,
    /// The sealed runtime, in a bundle.
    pub runtime: Option<Vec<u8>>,
    pub transcripts: Transcripts,
    /// On a server, the memory that it takes to decode the run.
    pub reservation: Arc<Reservation>,
}

/// A run whose chain, signatures, script and blobs hold, and whose records are in a possible order.
#[derive(Debug)]
pub struct Journal {
    pub source: String,
    pub entries: Vec<Entry>,
    pub state: State,
    pub chain: Chain,
    pub transcripts: Transcripts,
}

impl Journal {
    /// Brings the state up to date with the attempts that are running or were cut short, whose latest messages and
    /// usage are only in their transcripts.
    pub async fn read_open_transcripts(&mut self) -> Result<(), Error> {
        let is_open = |call: &&Call| call.attempts.last().is_some_and(|last| last.has_open_transcript());
        let open: Vec<_> = self.state.calls.iter().filter(is_open).map(Call::latest_transcript).collect();
        let mut latest = self.state.last_at;
        for id in open {
            let mut offset = 0;
            loop {
                let entries = self.transcripts.read_messages(id, &mut offset).await?;
                let Some(last) = entries.last() else { break };
                latest = latest.max(last.at);
                entries.iter().try_for_each(|entry| self.state.apply(entry))?;
            }
        }
        self.state.last_at = latest;
        Ok(())
    }

    /// A call with all its messages.
    pub async fn load_call(&self, seq: Seq) -> Result<Call, Error> {
        let mut call = self.state.call(seq).clone();
        self.transcripts.load(&mut call).await?;
        Ok(call)
    }

    /// Checks each closed transcript against the hash that the journal has for it.
    pub async fn verify_transcripts(&self) -> Result<(), Error> {
        for call in &self.state.calls {
            for (id, transcript) in call.transcripts() {
                if !call.attempts[id.attempt as usize - 1].has_open_transcript() {
                    self.transcripts.verify(id, transcript).await?;
                }
            }
        }
        Ok(())
    }
}

impl Archive {
    pub fn decode(&self) -> Result<Journal, Error> {
        let mut chain = Chain::new(identify(&self.journal)?);
        let entries = self.read_on(&mut chain)?;
        let state = State::of(&entries)?;
        if Hash::of(&self.script) != state.header.script {
            let problem = "not the script that the journal names; to run an edited copy, pass it with --script";
            return Err(Damage::file(SCRIPT, problem).into());
        }
        let source = String::from_utf8(self.script.clone()).map_err(|error| Damage::file(SCRIPT, error))?;
        Ok(Journal { source, entries, state, chain, transcripts: self.transcripts.clone() })
    }

    /// The records of an archive that begins where `chain` ends.
    pub fn read_on(&self, chain: &mut Chain) -> Result<Vec<Entry>, Error> {
        if let Some((hash, _)) = self.blobs.iter().find(|(hash, blob)| Hash::of(blob) != **hash) {
            return Err(Damage::file(format!("{OUTPUTS}/{hash}"), "its content does not have that hash").into());
        }
        let sizes = references(&self.journal).filter_map(|hash| self.blobs.get(&hash)).map(|blob| blob.len() as u64);
        if sizes.sum::<u64>() > LARGEST_RUN {
            return Err(Damage::file(JOURNAL, "its records come to more than 4 GiB").into());
        }
        chain.read(&self.journal, &self.blobs)
    }

    /// What only an audit asks: that `state.json` and a bundled runtime agree with the journal, and that nothing
    /// follows an ending.
    pub fn check_files(&self, journal: &Journal) -> Result<(), Error> {
        if journal.state.ended.is_some() && journal.chain.bytes != self.journal.len() as u64 {
            let line = journal.chain.records + 1;
            return Err(Damage::Line { line, problem: "text follows the end of the run".into() }.into());
        }
        if self.runtime.as_ref().is_some_and(|runtime| Hash::of(runtime) != journal.state.versions().runtime) {
            return Err(Damage::file(RUNTIME, "not the runtime that the journal names").into());
        }
        let Some(bytes) = &self.state else { return Ok(()) };
        let snapshot = Snapshot::parse(bytes).map_err(|error| Damage::file(STATE, error))?;
        let Extent { records, .. } = snapshot.journal;
        if records > journal.chain.records {
            let problem = format!(
                "it describes {records} records and the journal has {}: the journal was cut",
                journal.chain.records
            );
            return Err(Damage::file(STATE, problem).into());
        }
        let described = if records == journal.chain.records {
            Snapshot::of(&journal.state, &journal.chain)
        } else {
            let mut chain = Chain::new(journal.chain.id.clone());
            whole_lines(&self.journal).take(records as usize).for_each(|line| chain.advance(line));
            Snapshot::of(&State::of(&journal.entries[..records.max(1) as usize])?, &chain)
        };
        // A file from before costs were recorded has none.
        let cost = snapshot.summary.cost;
        let has_wrong_cost = cost != Spending::default() && cost != described.summary.cost;
        if snapshot.journal != described.journal
            || has_wrong_cost
            || facts(snapshot.summary) != facts(described.summary)
        {
            return Err(Damage::file(STATE, "it disagrees with the journal").into());
        }
        Ok(())
    }
}

/// A summary without its sentences, which each release of wfx words in its own way, and without what format 1 lacks.
fn facts(summary: Summary) -> Summary {
    let failures = vec![String::new(); summary.failures.len()];
    Summary {
        error: None,
        pause: None,
        failures,
        paused_ms: 0,
        saved: Usage::default(),
        cost: Spending::default(),
        ..summary
    }
}
