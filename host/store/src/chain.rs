//! Records as journal lines: each names the hash of the line before it, and some are signed.

use std::borrow::Cow;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use wfx_core::{
    Entry, FORMAT, Hash, Json, Record, RunId, Said, SharedTranscript, Signer, State, Summary, TranscriptLine, Usage,
};

use crate::blobs::{Blobs, move_to_blobs, restore_from_blobs};
use crate::key::verify;
use crate::{Damage, Error, Key};

const SIGNATURE: &str = r#","signature":""#;

/// The most that a run's records may come to, with their large fields in place. A reader holds them in memory, and a
/// small hostile run can name one large blob many times.
pub const LARGEST_RUN: u64 = 4 << 30;

/// The end of a journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    pub id: RunId,
    /// The journal's own format, which its signatures name. It is known once the first line is read or written.
    format: u32,
    pub records: u64,
    pub bytes: u64,
    /// The size of the records with their large fields in place, which [`LARGEST_RUN`] bounds.
    pub expanded_bytes: u64,
    /// The hash of the last line, without its line feed. All zeros before the first.
    pub head: Hash,
}

/// What one flush makes durable.
#[derive(Debug)]
pub struct Batch {
    /// The journal before it.
    pub after: Chain,
    pub lines: Vec<u8>,
    pub blobs: Blobs,
    pub transcript_lines: Vec<TranscriptLine>,
    pub shared_transcripts: Vec<SharedTranscript>,
    /// The run that this one is a fork of, which may have the same large texts.
    pub parent: Option<RunId>,
    /// What the run has paid for since the last batch.
    pub spent: Usage,
    /// `state.json`, when the batch ends or pauses the run.
    pub snapshot: Option<Snapshot>,
}

/// `state.json`: a summary, and the journal that it describes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Snapshot {
    #[serde(flatten)]
    pub summary: Summary,
    pub journal: Extent,
    /// See [`Store::rested_at`](crate::Store::rested_at).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub records: u64,
    pub bytes: u64,
    pub head: Hash,
}

impl Snapshot {
    pub(crate) fn of(state: &State, chain: &Chain) -> Self {
        let journal = Extent { records: chain.records, bytes: chain.bytes, head: chain.head };
        Self { summary: state.summary(), journal, order: None }
    }

    pub(crate) fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Rest {
            journal: Extent,
            order: Option<u64>,
        }
        let Rest { journal, order } = serde_json::from_slice(bytes)?;
        Ok(Self { summary: serde_json::from_slice(bytes)?, journal, order })
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(self).expect("a snapshot serialises");
        bytes.push(b'\n');
        bytes
    }
}

impl Batch {
    /// A batch with nothing in it, to follow `after`.
    pub fn new(after: Chain) -> Self {
        Self {
            after,
            lines: Vec::new(),
            blobs: Blobs::new(),
            transcript_lines: Vec::new(),
            shared_transcripts: Vec::new(),
            parent: None,
            spent: Usage::default(),
            snapshot: None,
        }
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    at: u64,
    prev: Hash,
    signer: Option<Signer>,
}

impl Chain {
    pub fn new(id: RunId) -> Self {
        Self { id, format: FORMAT, records: 0, bytes: 0, expanded_bytes: 0, head: Hash::default() }
    }

    /// Encodes the records that led to `state`, and marks those that it signs.
    pub fn write(&mut self, entries: &mut [Entry], state: &State, key: &Key) -> Batch {
        let mut batch = Batch { parent: state.header.forked_from.clone(), ..Batch::new(self.clone()) };
        for entry in &mut *entries {
            if let Record::Said(Said { line: Some(line), .. }) = &entry.record {
                batch.transcript_lines.push(line.clone());
                continue;
            }
            self.note_format(&entry.record);
            entry.signer = entry.record.is_signed().then(|| key.signer());
            let whole = serde_json::to_string(entry).expect("records serialise");
            let whole_length = whole.len();
            let mut line = move_to_blobs(whole, &mut batch.blobs);
            let moved_out = whole_length.saturating_sub(line.len());
            line.pop();
            _ = write!(line, r#","prev":"{}""#, self.head);
            if entry.signer.is_some() {
                let signature = hex::encode(key.sign(self.statement(&line).as_bytes()));
                line.extend([SIGNATURE, &signature, "\""]);
            }
            line.push('}');
            self.advance(line.as_bytes());
            self.expanded_bytes += (line.len() + moved_out) as u64;
            batch.lines.extend_from_slice(line.as_bytes());
            batch.lines.push(b'\n');
        }
        let last = entries.last().map(|last| &last.record);
        if matches!(last, Some(Record::Paused(_) | Record::Ended(_) | Record::Decided(_))) {
            batch.snapshot = Some(Snapshot::of(state, self));
        }
        batch
    }

    /// Verifies and decodes the whole lines of `journal`. An unterminated last line was never durable.
    pub(crate) fn read(&mut self, journal: &[u8], blobs: &Blobs) -> Result<Vec<Entry>, Error> {
        whole_lines(journal).map(|line| self.read_line(line, blobs)).collect()
    }

    fn read_line(&mut self, bytes: &[u8], blobs: &Blobs) -> Result<Entry, Error> {
        let number = self.records + 1;
        let damaged = |problem: String| Damage::Line { line: number, problem };
        let line = str::from_utf8(bytes).map_err(|_| damaged("not UTF-8".into()))?;
        if line.ends_with('\r') {
            let problem = "its line ends were changed to CRLF; restore the run's files, and mark them `-text` for git";
            return Err(damaged(problem.into()).into());
        }
        let envelope: Envelope = serde_json::from_str(line).map_err(|error| damaged(not_a_record(&error)))?;
        if envelope.prev != self.head {
            let problem = "it does not follow the line before: one of them was changed, or lines were moved or dropped";
            return Err(damaged(problem.into()).into());
        }
        let whole = restore_from_blobs(line, blobs).map_err(damaged)?;
        self.expanded_bytes += whole.len() as u64;
        if self.expanded_bytes > LARGEST_RUN {
            return Err(damaged("the records come to more than 4 GiB".into()).into());
        }
        let record = Record::parse(&envelope.kind, &whole).map_err(|error| damaged(not_a_record(&error)))?;
        self.note_format(&record);
        match (record.is_signed(), envelope.signer) {
            (false, None) => {}
            (true, Some(signer)) if self.is_signed_by(signer, line) => {}
            _ => return Err(damaged("the signature is missing or does not hold".into()).into()),
        }
        self.advance(bytes);
        Ok(Entry { record, at: envelope.at, signer: envelope.signer })
    }

    fn note_format(&mut self, record: &Record) {
        if let Record::Run(header) = record {
            self.format = header.format;
        }
    }

    fn is_signed_by(&self, signer: Signer, line: &str) -> bool {
        let Some((signed, digits)) = line.strip_suffix("\"}").and_then(|line| line.rsplit_once(SIGNATURE)) else {
            return false;
        };
        // Upper case would decode too, and a last line has no successor to notice the change.
        if digits.bytes().any(|digit| digit.is_ascii_uppercase()) {
            return false;
        }
        hex::FromHex::from_hex(digits)
            .is_ok_and(|signature| verify(signer, self.statement(signed).as_bytes(), &signature))
    }

    /// What a signature covers: the run, the line's number, and the line so far, which names all before it.
    fn statement(&self, line_so_far: &str) -> String {
        format!("wfx journal {}\n{}\n{}\n{}\n", self.format, self.id, self.records + 1, Hash::of(line_so_far))
    }

    pub(crate) fn advance(&mut self, line: &[u8]) {
        self.head = Hash::of(line);
        self.records += 1;
        self.bytes += line.len() as u64 + 1;
    }
}

/// Whose journal this says it is, once its format is known to be ours.
pub(crate) fn identify(journal: &[u8]) -> Result<RunId, Error> {
    #[derive(Deserialize)]
    struct First {
        format: u32,
        id: Json,
    }
    let damaged = |problem: String| Damage::Line { line: 1, problem };
    let line = whole_lines(journal).next().ok_or_else(|| damaged("the journal is empty".into()))?;
    let first: First = serde_json::from_slice(line).map_err(|error| damaged(not_a_record(&error)))?;
    if first.format > FORMAT {
        return Err(Error::NewerFormat(first.format));
    }
    Ok(first.id.decode().map_err(|error| damaged(not_a_record(&error)))?)
}

/// The signer that the second line, which opens the run, claims.
pub(crate) fn claimed_author(journal: &[u8]) -> Option<Signer> {
    serde_json::from_slice::<Envelope>(whole_lines(journal).nth(1)?).ok()?.signer
}

pub(crate) fn whole_lines(journal: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', journal).map(move |end| &journal[std::mem::replace(&mut start, end + 1)..end])
}

fn not_a_record(error: &serde_json::Error) -> String {
    let cause = error.to_string();
    format!("not a wfx record: {}", &cause[..cause.floor_char_boundary(200)]).replace(" at line 1 column", " at column")
}
