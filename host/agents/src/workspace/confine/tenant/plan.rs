//! What the server and the helper inside a sandbox tell each other.

use std::os::fd::RawFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::workspace::confine::policy::Access;

/// Where the proxy listens, in the sandbox's own network.
pub const PROXY_ADDRESS: &str = "127.0.0.1:3128";

/// The helper reads this from a file.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub workspace: PathBuf,
    /// The workspace, and then the paths in it that have an access of their own.
    pub mounts: Vec<(PathBuf, Access)>,
    /// What is shown in the place of a hidden folder.
    pub empty_folder: PathBuf,
    pub network: bool,
    pub first_core: usize,
    pub cores: usize,
    /// The helper sends its [`Descriptors`] here as a line of JSON. It starts the command once it has the reply, which
    /// is the most bytes that a file may have.
    pub socket: PathBuf,
}

/// Open files of the helper, which the server copies.
#[derive(Serialize, Deserialize)]
pub struct Descriptors {
    /// The sandbox's own `/proc`, which lists the command's processes and no others.
    pub processes: RawFd,
    /// The socket that listens on [`PROXY_ADDRESS`].
    pub proxy: Option<RawFd>,
}
