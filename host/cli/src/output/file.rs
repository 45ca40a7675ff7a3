//! A file that a command writes. It appears whole or not at all, and a failure leaves any old file as it was.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::{NamedTempFile, TempPath};

use crate::signals::survive_file_size_limit;

pub struct OutputFile {
    file: File,
    path: PathBuf,
    /// This is `None` for a device or a pipe, such as `/dev/stdout`, which is written directly.
    draft: Option<TempPath>,
}

impl OutputFile {
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        survive_file_size_limit()?;
        let create = || {
            if path.exists() && !path.is_file() || path.starts_with("/dev") {
                return Ok(Self { file: File::create(path)?, path: path.into(), draft: None });
            }
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let (file, draft) = NamedTempFile::with_prefix_in(".wfx-", path.parent().unwrap_or(&path))?.into_parts();
            io::Result::Ok(Self { file, path, draft: Some(draft) })
        };
        create().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn finish(self) -> anyhow::Result<()> {
        let Some(draft) = self.draft else { return Ok(()) };
        let finished = self.file.sync_data().and_then(|()| Ok(draft.persist(&self.path)?));
        finished.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
