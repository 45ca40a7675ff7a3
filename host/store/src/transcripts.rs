//! Reads a run's transcripts on demand, a piece at a time, wherever they are kept.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use wfx_core::{Call, Entry, Hash, Record, Transcript, TranscriptId, TranscriptLine};

use crate::{Damage, Error};

pub(crate) const TRANSCRIPTS: &str = "transcripts";
/// The longest line that a reader holds in memory. No provider takes or gives a message of this size.
const LONGEST_LINE: usize = 1 << 30;

/// The transcripts of one run.
#[async_trait]
pub trait TranscriptFiles: Send + Sync {
    /// Some of the bytes from `offset` on. It gives none at the end of the file, or if there is no such file.
    async fn read(&self, id: TranscriptId, offset: u64) -> Result<Vec<u8>, Error>;

    /// The hash of the first `bytes` bytes, or of all that there are if the file is shorter.
    async fn hash(&self, id: TranscriptId, bytes: u64) -> Result<Hash, Error> {
        let mut hasher = Sha256::new();
        let mut offset = 0;
        while offset < bytes {
            let mut piece = self.read(id, offset).await?;
            if piece.is_empty() {
                break;
            }
            piece.truncate((bytes - offset) as usize);
            hasher.update(&piece);
            offset += piece.len() as u64;
        }
        Ok(Hash(hasher.finalize().into()))
    }
}

/// A handle on a run's transcripts. The default has none.
#[derive(Clone, Default)]
pub struct Transcripts(Option<Arc<dyn TranscriptFiles>>);

impl Transcripts {
    pub fn new(files: impl TranscriptFiles + 'static) -> Self {
        Self(Some(Arc::new(files)))
    }

    /// As [`TranscriptFiles::read`].
    pub async fn read(&self, id: TranscriptId, offset: u64) -> Result<Vec<u8>, Error> {
        match &self.0 {
            Some(files) => files.read(id, offset).await,
            None => Ok(Vec::new()),
        }
    }

    /// The next few messages from `offset` on, which it moves past them. An unterminated last line was never durable.
    pub async fn read_messages(&self, id: TranscriptId, offset: &mut u64) -> Result<Vec<Entry>, Error> {
        let mut bytes = Vec::new();
        loop {
            let piece = self.read(id, *offset + bytes.len() as u64).await?;
            if piece.is_empty() {
                return Ok(Vec::new());
            }
            if let Some(end) = memchr::memrchr(b'\n', &piece) {
                bytes.extend_from_slice(&piece[..=end]);
                break;
            }
            if bytes.len() > LONGEST_LINE {
                return Err(damaged(id, "it has a line of over 1 GiB"));
            }
            bytes.extend(piece);
        }
        let text = str::from_utf8(&bytes).map_err(|_| damaged(id, "it is not UTF-8"))?;
        let mut entries = Vec::new();
        for text in text.split_inclusive('\n') {
            let line = TranscriptLine { transcript: id, offset: *offset, text: text.into() };
            entries.push(Entry::from_transcript(line).map_err(|_| damaged(id, "it has a line that is no message"))?);
            *offset += text.len() as u64;
        }
        Ok(entries)
    }

    /// Adds the messages of the call's transcripts to its attempts, once they are seen to be the recorded ones.
    pub async fn load(&self, call: &mut Call) -> Result<(), Error> {
        let transcripts: Vec<_> = call.transcripts().map(|(id, it)| (id, it.bytes, it.hash)).collect();
        for (id, bytes, hash) in transcripts {
            let messages = &mut call.attempts[id.attempt as usize - 1].messages;
            let mut hasher = Sha256::new();
            let mut offset = 0;
            let mut unread = bytes;
            while unread > 0 {
                let entries = self.read_messages(id, &mut offset).await?;
                if entries.is_empty() {
                    break;
                }
                for entry in entries {
                    if let Record::Said(said) = entry.record
                        && let Some(line) = said.line
                        && unread > 0
                    {
                        hasher.update(line.text.as_bytes());
                        unread = unread.saturating_sub(line.text.len() as u64);
                        messages.push(said.message);
                    }
                }
            }
            if Hash(hasher.finalize().into()) != hash {
                return Err(not_as_recorded(id));
            }
        }
        Ok(())
    }

    /// Checks a transcript against what its journal says of it.
    pub async fn verify(&self, id: TranscriptId, recorded: &Transcript) -> Result<(), Error> {
        let hash = match &self.0 {
            Some(files) => files.hash(id, recorded.bytes).await?,
            None => Hash::of(""),
        };
        if hash == recorded.hash { Ok(()) } else { Err(not_as_recorded(id)) }
    }
}

impl fmt::Debug for Transcripts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Transcripts")
    }
}

/// The transcript's path in a run's folder or bundle.
pub(crate) fn path_of(id: TranscriptId) -> String {
    format!("{TRANSCRIPTS}/{id}")
}

pub(crate) fn not_as_recorded(id: TranscriptId) -> Error {
    damaged(id, "it is missing, or is not the transcript that the journal names")
}

fn damaged(id: TranscriptId, problem: &str) -> Error {
    Damage::file(path_of(id), problem).into()
}
