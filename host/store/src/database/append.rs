//! What one transaction adds to a run, and how a large batch is cut into several.

use std::sync::Arc;

use wfx_core::{RunId, SharedTranscript, TranscriptId};

use super::usage::TenantUsage;

/// About the most that one append holds. All tenants' appends share their commits, so a larger one would delay the rest.
pub(super) const PIECE: usize = 128 << 10;
/// The weight of one tenant's appends that may wait for a commit, which is the most that they can delay another's.
pub(super) const BYTES_UNDER_WAY: usize = 2 * PIECE;
/// An append takes about as long as this many bytes do, however small it is.
const SMALLEST_WEIGHT: usize = 2 << 10;
/// A run is hidden while it is written in several appends, and while it is deleted. Its row then has this before the
/// name of its tenant, so no statement finds it. If its server dies meanwhile, another deletes it.
pub(super) const HIDDEN: &str = "~";

pub(super) struct Append {
    pub id: RunId,
    pub tenant: Arc<str>,
    pub is_hidden: bool,
    pub fence: i64,
    /// The bytes of the run's earlier appends. The append at 0 makes the run.
    pub stored: i64,
    /// Where its lines go in the journal.
    pub position: i64,
    pub content: Content,
    /// This is given when the run comes to rest, which also lets it go.
    pub snapshot: Option<Vec<u8>>,
    /// The key and the request's hash.
    pub idempotency: Option<(String, String)>,
    pub used: TenantUsage,
}

#[derive(Default)]
pub(super) struct Content {
    /// If there are none, the append leaves the run's state as it is.
    pub lines: Vec<u8>,
    pub blobs: Vec<(String, Vec<u8>)>,
    /// Bytes of transcripts, each with its offset.
    pub messages: Vec<(TranscriptId, i64, Vec<u8>)>,
    pub shared_transcripts: Vec<SharedTranscript>,
}

/// The row that holds a piece of a blob. Only the last piece is shorter than [`PIECE`].
pub(super) fn piece_name(blob: &str, number: usize) -> String {
    if number == 0 { blob.to_owned() } else { format!("{blob}/{number}") }
}

impl Append {
    /// What it costs the database, in bytes.
    pub fn weight(&self) -> usize {
        self.content.size().max(SMALLEST_WEIGHT)
    }

    pub fn tenant_column(&self) -> String {
        format!("{}{}", if self.is_hidden { HIDDEN } else { "" }, self.tenant)
    }

    /// The transcripts that the run gains: each one's name, and the run and name that it has its file from.
    pub fn new_transcripts(&self) -> impl Iterator<Item = (String, &str, String)> {
        let begun = self.content.messages.iter().filter(|(_, offset, _)| *offset == 0);
        let begun = begun.map(|(id, ..)| (id.to_string(), self.id.as_str(), id.to_string()));
        let shared = self.content.shared_transcripts.iter();
        begun.chain(shared.map(|shared| (shared.new.to_string(), shared.old_run.as_str(), shared.old.to_string())))
    }
}

impl Content {
    pub fn size(&self) -> usize {
        let blobs: usize = self.blobs.iter().map(|(_, blob)| blob.len()).sum();
        let messages: usize = self.messages.iter().map(|(.., bytes)| bytes.len()).sum();
        self.lines.len() + blobs + messages
    }

    /// The same in pieces, none empty. Whole lines of the journal come last, so that a crash after any piece leaves a
    /// journal that names nothing which is missing.
    pub fn pieces(&self) -> impl Iterator<Item = Self> + Send + '_ {
        let blobs = self.blobs.iter().flat_map(|(name, blob)| {
            let numbered = blob.chunks(PIECE).enumerate();
            numbered.map(|(number, piece)| Self {
                blobs: vec![(piece_name(name, number), piece.into())],
                ..Self::default()
            })
        });
        let messages = self.messages.iter().flat_map(|(id, offset, bytes)| {
            let placed = (*offset..).step_by(PIECE).zip(bytes.chunks(PIECE));
            placed.map(|(offset, piece)| Self { messages: vec![(*id, offset, piece.into())], ..Self::default() })
        });
        let mut rest = self.lines.as_slice();
        let mut shared_transcripts = self.shared_transcripts.clone();
        let lines = std::iter::from_fn(move || {
            let from = PIECE.min(rest.len().checked_sub(1)?);
            let end = from + memchr::memchr(b'\n', &rest[from..])?;
            let lines = rest.split_off(..=end)?.into();
            Some(Self { lines, shared_transcripts: std::mem::take(&mut shared_transcripts), ..Self::default() })
        });
        blobs.chain(messages).chain(lines)
    }
}
