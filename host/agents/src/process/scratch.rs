//! The private folder of an attempt.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use wfx_core::{CallId, Fault};

use crate::fault::unavailable;
use crate::workspace::removal::remove_tree;

/// A temporary folder. Its name comes from the call's id, so that a later process can find a supervisor's lock on it.
pub struct Scratch(PathBuf);

impl Scratch {
    fn of(id: &CallId) -> PathBuf {
        std::env::temp_dir().join(format!("wfx-{id}"))
    }

    fn is_ours(path: &Path) -> bool {
        fs::symlink_metadata(path)
            .is_ok_and(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
    }

    pub fn new(id: &CallId) -> Self {
        Self(Self::of(id))
    }

    /// A folder for work that belongs to no call.
    pub fn anonymous() -> Self {
        Self(std::env::temp_dir().join(format!("wfx-{:032x}", fastrand::u128(..))))
    }

    /// Returns the folder, and creates it if it is missing. A supervisor that believes wfx to be dead may have removed
    /// it.
    pub fn ensure(&self) -> Result<&Path, Fault> {
        match DirBuilder::new().mode(0o700).create(&self.0) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists || !Self::is_ours(&self.0) => {
                Err(unavailable(format!("cannot create {}: {error}; set TMPDIR", self.0.display())))
            }
            _ => Ok(&self.0),
        }
    }

    /// Returns once no supervisor of this call is left.
    pub async fn wait_for_supervisors(id: &CallId) {
        let path = Self::of(id);
        if Self::is_ours(&path) {
            let _ = tokio::task::spawn_blocking(move || File::open(path)?.lock()).await;
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.0);
    }
}
