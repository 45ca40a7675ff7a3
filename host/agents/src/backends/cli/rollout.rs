//! Follows the file in which Codex keeps a thread. Only there does it give the usage and the model of each request: its
//! events have one sum, and only for a turn that completes.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde_json::Value;
use wfx_core::Usage;

use crate::backends::prices::price::count;
use crate::job::Job;
use crate::process::Lines;

/// The file of one launch.
#[derive(Default)]
pub struct Rollout {
    /// Codex's folder of sessions.
    folder: Option<PathBuf>,
    pub thread: String,
    file: Option<File>,
    lines: Lines,
    /// The model of the thread's last answer, until this launch's turn begins. When the model changes, Codex first has
    /// the old one summarise the history, and records that request under the new one.
    earlier_model: Option<String>,
    /// Whether any request of this launch was found.
    pub has_usage: bool,
}

impl Rollout {
    /// `resumed` is the thread that the launch goes on with, whose earlier requests are already counted.
    pub fn new(codex_home: Option<PathBuf>, resumed: Option<&str>, earlier_model: Option<String>) -> Self {
        let folder = codex_home.map(|home| home.join("sessions"));
        let mut rollout =
            Self { folder, thread: resumed.unwrap_or_default().to_owned(), earlier_model, ..Self::default() };
        if let Some(file) = rollout.file() {
            let _ = file.seek(SeekFrom::End(0));
        }
        rollout
    }

    /// Charges the job for the requests that have ended since the last look.
    pub fn charge(&mut self, job: &Job) {
        let mut bytes = Vec::new();
        if let Some(file) = self.file() {
            // What cannot be read now is read at the next look.
            let _ = file.read_to_end(&mut bytes);
        }
        for line in self.lines.push(&bytes).unwrap_or_default() {
            let entry: Value = serde_json::from_slice(&line).unwrap_or_default();
            let record = &entry["payload"];
            if entry["type"] == "turn_context" {
                self.earlier_model = None;
            }
            // A fork's file may repeat the records of the thread that it came from.
            if entry["type"] == "token_usage_record" && record["thread_id"] == self.thread {
                let model = format!("openai/{}", record["model"].as_str().unwrap_or_default());
                job.charge(self.earlier_model.as_ref().unwrap_or(&model), &tokens(&record["usage"]).into());
                job.cost().model = Some(model);
                self.has_usage = true;
            }
        }
    }

    fn file(&mut self) -> Option<&mut File> {
        if self.file.is_none() && !self.thread.is_empty() {
            self.file = File::open(find(self.folder.as_ref()?, &format!("-{}.jsonl", self.thread))?).ok();
        }
        self.file.as_mut()
    }
}

/// Searches the folders of years, months and days, the latest first.
fn find(folder: &Path, ending: &str) -> Option<PathBuf> {
    let mut entries: Vec<_> = std::fs::read_dir(folder).ok()?.flatten().collect();
    entries.sort_by_cached_key(std::fs::DirEntry::file_name);
    entries.iter().rev().find_map(|entry| {
        if entry.file_type().ok()?.is_dir() {
            return find(&entry.path(), ending);
        }
        entry.file_name().to_string_lossy().ends_with(ending).then(|| entry.path())
    })
}

/// Reads Codex's counts.
pub fn tokens(usage: &Value) -> Usage {
    Usage {
        input_tokens: count(&usage["input_tokens"]),
        output_tokens: count(&usage["output_tokens"]),
        cached_tokens: count(&usage["cached_input_tokens"]),
        cache_write_tokens: count(&usage["cache_write_input_tokens"]),
        ..Usage::default()
    }
}
