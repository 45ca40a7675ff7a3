//! What both databases are given: values, appends and migrations.

use std::sync::Arc;

use wfx_core::{RunId, SharedTranscript, TranscriptLine};

use crate::Error;

/// Each brings the schema from one version to the next.
const MIGRATIONS: [&str; 2] = [include_str!("schema-1.sql"), include_str!("schema-2.sql")];

/// A parameter or a column.
#[derive(Clone, Debug)]
pub(crate) enum Cell {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// One batch of one run.
pub(super) struct Append {
    pub id: RunId,
    pub tenant: Arc<str>,
    pub fence: i64,
    /// Where its lines go in the journal. An append at 0 makes the run.
    pub position: i64,
    pub lines: Vec<u8>,
    pub blobs: Vec<(String, Vec<u8>)>,
    pub transcript_lines: Vec<TranscriptLine>,
    pub shared_transcripts: Vec<SharedTranscript>,
    /// This is given when the run comes to rest, which also lets it go.
    pub snapshot: Option<Vec<u8>>,
    /// The key and the request's hash.
    pub idempotency: Option<(String, String)>,
}

impl Append {
    pub fn size(&self) -> usize {
        let blobs: usize = self.blobs.iter().map(|(_, blob)| blob.len()).sum();
        let transcripts: usize = self.transcript_lines.iter().map(|line| line.text.len()).sum();
        self.lines.len() + blobs + transcripts
    }

    /// The transcripts that the run gains: each one's name, and the run and name that it has its file from.
    pub fn new_transcripts(&self) -> impl Iterator<Item = (String, &str, String)> {
        let begun = self.transcript_lines.iter().filter(|line| line.offset == 0).map(|line| line.transcript);
        let begun = begun.map(|id| (id.to_string(), self.id.as_str(), id.to_string()));
        let shared = self.shared_transcripts.iter();
        begun.chain(shared.map(|shared| (shared.new.to_string(), shared.old_run.as_str(), shared.old.to_string())))
    }
}

pub(super) fn only_reads(sql: &str) -> bool {
    sql.starts_with("SELECT")
}

/// The migrations that a database at `version` has yet to have, as one script.
pub(super) fn migration(version: i64) -> Result<String, Error> {
    let newer =
        || Error::Database(format!("its schema is version {version}, which is newer than this wfx; upgrade wfx"));
    let steps = MIGRATIONS.get(version as usize..).ok_or_else(newer)?.iter().zip(version + 1..);
    Ok(steps.map(|(sql, version)| format!("{sql}\nINSERT INTO migrations VALUES ({version});\n")).collect())
}

impl Cell {
    pub(super) fn int(&self) -> i64 {
        if let Self::Int(n) = self { *n } else { 0 }
    }

    pub(super) fn text(self) -> Option<String> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn bytes(self) -> Option<Vec<u8>> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub(super) fn id(self) -> Option<RunId> {
        self.text()?.try_into().ok()
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&RunId> for Cell {
    fn from(id: &RunId) -> Self {
        id.as_str().into()
    }
}

impl From<i64> for Cell {
    fn from(n: i64) -> Self {
        Self::Int(n)
    }
}
