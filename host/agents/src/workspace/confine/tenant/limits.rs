//! What all the commands of one tenant may use together, on one server.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::processes::RunningCommands;
use super::storage::Storage;

#[derive(Clone)]
pub struct ShellLimits {
    /// Each thread counts as one.
    pub processes: u64,
    /// In bytes.
    pub memory: u64,
    pub cores: usize,
    /// How many bytes the workspace and the temporary folders may take in all, as things stand now.
    pub room_for_files: Arc<dyn Fn() -> u64 + Send + Sync>,
    pub used: ShellUse,
}

/// What a tenant's commands are using. A server keeps one for each tenant, through any change of its limits.
#[derive(Clone)]
pub struct ShellUse {
    pub(super) commands: Arc<RunningCommands>,
    pub(super) storage: Arc<Storage>,
    /// Where its cores begin among those that shells may use, so that tenants spread over them.
    pub(super) first_core: usize,
}

impl Default for ShellUse {
    fn default() -> Self {
        static TENANTS: AtomicUsize = AtomicUsize::new(0);
        Self { commands: Arc::default(), storage: Arc::default(), first_core: TENANTS.fetch_add(1, Ordering::Relaxed) }
    }
}

impl fmt::Debug for ShellLimits {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} processes, {} bytes, {} cores", self.processes, self.memory, self.cores)
    }
}
