//! What the server tells the helper inside a sandbox.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::workspace::confine::policy::Access;

/// The helper reads this from a file.
#[derive(Serialize, Deserialize)]
pub struct SandboxPlan {
    pub workspace: PathBuf,
    /// The workspace, and then the paths in it that have an access of their own.
    pub mounts: Vec<(PathBuf, Access)>,
    /// What is shown in the place of a hidden folder.
    pub empty_folder: PathBuf,
    pub network: bool,
    pub first_core: usize,
    pub cores: usize,
    /// Where the helper hands its open files over.
    pub socket: PathBuf,
}
