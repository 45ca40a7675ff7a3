//! Keeps runs: their journals, scripts and large texts.
//!
//! [`Chain`] turns records into signed, hash-chained lines and back. A [`Store`] keeps those bytes and never looks
//! inside them.

mod archive;
mod bundle;
mod chain;
pub mod database;
mod error;
mod folder;
mod folders;
mod key;
mod spill;

use async_trait::async_trait;
use wfx_core::{Hash, RunId, Signer, Summary};

pub use archive::{Archive, Journal, Snapshot};
pub use chain::{Batch, Chain};
pub use error::{Damage, Error};
pub use folders::Folders;
pub use key::Key;

pub fn new_run_id() -> RunId {
    ulid::Ulid::generate().to_string().to_lowercase().try_into().expect("a ULID is a run id")
}

/// The runs of one user or tenant.
#[async_trait]
pub trait Store: Send + Sync {
    /// Makes a run appear, whole or not at all, and holds it.
    async fn create(&self, id: &RunId, script: &str, first: Batch) -> Result<Box<dyn Writer>, Error>;

    /// Holds a run, or fails with [`Error::Live`]. Nothing changes before the first append.
    async fn open(&self, id: &RunId) -> Result<(Box<dyn Writer>, Archive), Error>;

    async fn read(&self, id: &RunId) -> Result<Archive, Error>;

    /// The journal from `offset`, where an earlier read ended, with the large texts that it names.
    async fn read_after(&self, id: &RunId, offset: u64) -> Result<Archive, Error>;

    /// The ids that begin with `prefix` and sort before `before`, newest first.
    async fn ids(&self, prefix: &str, before: Option<&RunId>, limit: usize) -> Result<Vec<RunId>, Error>;

    /// The stored summary, if it describes the whole journal.
    async fn summary(&self, id: &RunId) -> Result<Option<Summary>, Error>;

    /// Whether the run says that `user` began it, which reading it verifies. Only a folder can hold a stranger's.
    async fn is_by(&self, _id: &RunId, _user: Option<Signer>) -> bool {
        true
    }

    async fn is_live(&self, id: &RunId) -> Result<bool, Error>;

    /// Asks whoever holds the run to stop it.
    async fn request_stop(&self, id: &RunId) -> Result<(), Error>;

    /// Deletes a run that nobody holds.
    async fn remove(&self, id: &RunId) -> Result<(), Error>;

    async fn keep_runtime(&self, hash: Hash, bytes: &[u8]) -> Result<(), Error>;

    async fn runtime(&self, hash: Hash) -> Result<Option<Vec<u8>>, Error>;
}

/// The one writer of a run. Dropping it lets the run go.
#[async_trait]
pub trait Writer: Send + Sync {
    /// Returns once the batch is durable. After a failure the writer must be dropped.
    async fn append(&mut self, batch: Batch) -> Result<(), Error>;

    /// Resolves when someone has called [`Store::request_stop`].
    fn stop_requested(&self) -> std::pin::Pin<Box<dyn Future<Output = ()> + Send>>;
}
