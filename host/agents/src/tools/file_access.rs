//! What the tools that work on files share.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use wfx_core::Json;

use super::arguments::parse;
use super::output::{Failure, Output};
use super::state::ToolState;
use crate::job::Job;
use crate::permissions::Tool;
use crate::workspace::{Bounds, replace};

/// What a file tool works with.
pub struct FileAccess {
    pub bounds: Bounds,
    /// Set when nobody waits for the tool any more.
    pub stop: CancellationToken,
    /// Set when a script calls the tool, which gets its result whole up to this many bytes.
    pub script_limit: Option<u64>,
    pub tool_state: Arc<Mutex<ToolState>>,
    /// Whether a credential has been replaced in anything that this run showed.
    pub has_redacted: bool,
}

/// Runs a file tool on a blocking thread.
pub async fn on_files<T: DeserializeOwned + Send + 'static>(
    job: &Job<'_>,
    arguments: &Json,
    tool: fn(&FileAccess, T) -> Result<Output, Failure>,
) -> Result<Output, Failure> {
    let arguments = parse(arguments)?;
    let bounds = job.bounds();
    let script_limit = job.spec.is_step().then_some(job.attempt.max_answer);
    let tool_state = job.tool_state.clone();
    let has_redacted = job.has_redacted();
    job.run_blocking(move |stop| tool(&FileAccess { bounds, stop, script_limit, tool_state, has_redacted }, arguments))
        .await?
}

impl FileAccess {
    /// Replaces a file's content, and records that as the call's change.
    pub fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let recorder = self.tool_state.lock().recorder.clone();
        match recorder {
            Some(recorder) => recorder.write_file(path, content),
            None => replace::file(path, content),
        }
    }

    pub fn locate(&self, tool: Tool, given: &str) -> Result<PathBuf, Failure> {
        self.bounds.locate(tool, given).map_err(|refusal| Failure::from(refusal).about(given))
    }
}
