//! A run's stored bytes, wherever they came from, and the checks that turn them into records.

use serde::{Deserialize, Serialize};
use wfx_core::{Entry, Hash, State, Summary};

use crate::chain::{identify, whole_lines};
use crate::spill::{Blobs, references};
use crate::{Chain, Damage, Error};

pub(crate) const SCRIPT: &str = "script.js";
pub(crate) const JOURNAL: &str = "journal.jsonl";
pub(crate) const STATE: &str = "state.json";
pub(crate) const OUTPUTS: &str = "outputs";
pub(crate) const RUNTIME: &str = "runtime.wasm.gz";

/// The most that a run may come to in memory. A small hostile one can name a large blob many times.
pub(crate) const LARGEST_RUN: u64 = 4 << 30;

/// A run folder in memory. Nothing in it has been checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Archive {
    pub script: Vec<u8>,
    pub journal: Vec<u8>,
    pub state: Option<Vec<u8>>,
    pub blobs: Blobs,
    /// The sealed runtime, in a bundle.
    pub runtime: Option<Vec<u8>>,
}

/// A run whose chain, signatures, script and blobs hold, and whose records are in a possible order.
#[derive(Debug)]
pub struct Journal {
    pub source: String,
    pub entries: Vec<Entry>,
    pub state: State,
    pub chain: Chain,
}

/// `state.json`: a summary, and the journal that it describes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Snapshot {
    #[serde(flatten)]
    pub summary: Summary,
    pub journal: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub records: u64,
    pub bytes: u64,
    pub head: Hash,
}

impl Snapshot {
    pub(crate) fn of(state: &State, chain: &Chain) -> Self {
        Self {
            summary: state.summary(),
            journal: Extent { records: chain.records, bytes: chain.bytes, head: chain.head },
        }
    }

    pub(crate) fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Rest {
            journal: Extent,
        }
        Ok(Self { summary: serde_json::from_slice(bytes)?, journal: serde_json::from_slice::<Rest>(bytes)?.journal })
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(self).expect("a snapshot serialises");
        bytes.push(b'\n');
        bytes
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
        Ok(Journal { source, entries, state, chain })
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
        if self.runtime.as_ref().is_some_and(|runtime| Hash::of(runtime) != journal.state.header.runtime) {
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
        if snapshot != described {
            return Err(Damage::file(STATE, "it disagrees with the journal").into());
        }
        Ok(())
    }
}
