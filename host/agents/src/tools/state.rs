//! What an attempt's tools remember: what they have read, which files the agent has seen, and which of its calls keep
//! failing.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wfx_core::Footprint;

use crate::workspace::changes::Recorder;

#[derive(Default)]
pub struct ToolState {
    /// Gathers what the attempt changes.
    pub recorder: Option<Arc<Recorder>>,
    /// The checkout's dependency folders that the attempt's worktree links to.
    pub dependencies: Vec<PathBuf>,
    pub footprint: Footprint,
    /// Whether the tools only make recorded observations again, and so must change nothing.
    pub is_recheck: bool,
    files: HashMap<PathBuf, SeenFile>,
    /// How often each call has failed in the same way since the agent last changed anything.
    failures: HashMap<u64, u32>,
}

/// How much the agent has been shown of one version of a file.
struct SeenFile {
    version: u64,
    /// The first line that it has not been shown, or `None` if it knows them all.
    unseen_from: Option<usize>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl ToolState {
    /// Records that the lines from `first` were shown, up to `next` or else to the end.
    pub fn saw_lines(&mut self, path: &Path, content: &[u8], first: usize, next: Option<usize>) {
        let version = hash(content);
        let earlier = self.files.get(path).filter(|seen| seen.version == version);
        let unseen_from = match earlier.map_or(Some(1), |seen| seen.unseen_from) {
            Some(unseen) if first <= unseen => next.map(|next| next.max(unseen)),
            unchanged => unchanged,
        };
        self.files.insert(path.into(), SeenFile { version, unseen_from });
    }

    pub fn saw_whole(&mut self, path: &Path, content: &[u8]) {
        self.saw_lines(path, content, 1, None);
    }

    /// Fails unless the agent knows all of `content`, which is what the file holds now.
    pub fn check_seen(&self, path: &Path, content: &[u8]) -> Result<(), String> {
        match self.files.get(path) {
            None => Err("it exists, and you have not read it; read it first".into()),
            Some(seen) if seen.version != hash(content) => {
                Err("it has changed since you read it; read it again, and keep that change".into())
            }
            Some(SeenFile { unseen_from: Some(line), .. }) => {
                Err(format!("you have not seen line {line} whole; use Edit, or read the rest first"))
            }
            Some(_) => Ok(()),
        }
    }

    /// Returns how often this has now happened.
    pub fn failed(&mut self, call_and_error: impl Hash) -> u32 {
        let count = self.failures.entry(hash(call_and_error)).or_default();
        *count += 1;
        *count
    }

    pub fn forget_failures(&mut self) {
        self.failures.clear();
    }
}
