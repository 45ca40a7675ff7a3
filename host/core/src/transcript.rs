//! Keeps long conversations out of the journal, so that a journal's size follows the number of its calls.
//!
//! An attempt's first messages are `said` records. Once they pass [`MOST_INLINE_BYTES`], the rest go to a file of the
//! attempt's own, one line each. The journal says when that file was opened, and what it held when it was closed.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Hash, Message, ModelUsage, RunId, Seq, Usage, is_default};

/// A file costs flushes of its own, so a short conversation does without one.
pub const MOST_INLINE_BYTES: usize = 8 << 10;

/// Names a transcript within its run. It is written as the file's name, such as `3-1.jsonl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, std::hash::Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TranscriptId {
    pub seq: Seq,
    /// The attempt's number, from 1.
    pub attempt: u32,
}

/// What a transcript holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transcript {
    pub messages: u64,
    /// The messages that are not the user's.
    pub replies: u64,
    pub bytes: u64,
    pub hash: Hash,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The model that wrote the last reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// As in the attempt's [`Cost`](crate::Cost).
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier_models: Vec<ModelUsage>,
}

/// A transcript that a run takes over from another. The two runs share its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedTranscript {
    pub old_run: RunId,
    pub old: TranscriptId,
    pub new: TranscriptId,
}

/// A message's place in a transcript.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TranscriptLine {
    pub transcript: TranscriptId,
    /// Where the line begins, in bytes.
    pub offset: u64,
    /// The line as it is stored, with its line feed.
    pub text: Arc<str>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LineContent {
    pub message: Arc<Message>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    pub at: u64,
}

impl TranscriptLine {
    pub(crate) fn new(transcript: TranscriptId, offset: u64, content: &LineContent) -> Self {
        let text = serde_json::to_string(content).expect("messages serialise") + "\n";
        Self { transcript, offset, text: text.into() }
    }
}

impl fmt::Display for TranscriptId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}.jsonl", self.seq, self.attempt)
    }
}

impl FromStr for TranscriptId {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (seq, attempt) = name.strip_suffix(".jsonl")?.split_once('-')?;
            Some(Self { seq: Seq(seq.parse().ok()?), attempt: attempt.parse().ok()? })
        };
        parse().ok_or("a transcript is named CALL-ATTEMPT.jsonl")
    }
}
