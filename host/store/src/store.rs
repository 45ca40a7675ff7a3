//! What the engine needs of a place that keeps runs.

use std::sync::Arc;

use async_trait::async_trait;
use wfx_core::{Hash, RunId, Signer, Summary};

use crate::{Archive, Batch, Error, Mailbox, Signal, Successor, Transcripts};

/// The runs of one user or tenant.
#[async_trait]
pub trait Store: Send + Sync {
    /// An id that sorts after those of the earlier runs, even if the clock has been set back.
    async fn next_id(&self) -> Result<RunId, Error>;

    /// Makes a run appear, whole or not at all, and holds it.
    async fn create(&self, id: &RunId, script: &str, first: Batch) -> Result<Box<dyn Writer>, Error>;

    /// Holds a run, or fails with [`Error::Live`]. Nothing changes before the first append.
    async fn open(&self, id: &RunId) -> Result<(Box<dyn Writer>, Archive), Error>;

    async fn read(&self, id: &RunId) -> Result<Archive, Error>;

    /// As [`Store::read`], for a caller that has reserved the memory itself.
    async fn read_reserved(&self, id: &RunId) -> Result<Archive, Error> {
        self.read(id).await
    }

    /// The bytes that the run takes. Only a database keeps count of them.
    async fn size(&self, _id: &RunId) -> Result<Option<u64>, Error> {
        Ok(None)
    }

    /// The journal from `offset`, where an earlier read ended, with the large texts that it names.
    async fn read_after(&self, id: &RunId, offset: u64) -> Result<Archive, Error>;

    fn transcripts(&self, id: &RunId) -> Transcripts;

    /// The ids that begin with `prefix` and sort before `before`, newest first.
    async fn ids(&self, prefix: &str, before: Option<&RunId>, limit: usize) -> Result<Vec<RunId>, Error>;

    /// The stored summary, if it describes the whole journal.
    async fn summary(&self, id: &RunId) -> Result<Option<Summary>, Error>;

    /// When the run last came to rest, on a clock that is never set back. Only a folder keeps such a clock.
    async fn rested_at(&self, _id: &RunId) -> Option<u64> {
        None
    }

    /// Whether the run says that `user` began it, which reading it verifies. Only a folder can hold a stranger's.
    async fn is_by(&self, _id: &RunId, _user: Option<Signer>) -> bool {
        true
    }

    async fn is_live(&self, id: &RunId) -> Result<bool, Error>;

    /// Passes a signal to whoever holds the run.
    async fn signal(&self, id: &RunId, signal: Signal) -> Result<(), Error>;

    /// Take the watcher first and read the run afterwards, or a change in between is missed.
    async fn watch(&self, id: &RunId) -> Result<Box<dyn Watcher>, Error>;

    /// The forks that were recorded as taking the run's place, oldest first. They may have been deleted since.
    async fn successors(&self, id: &RunId) -> Result<Vec<Successor>, Error>;

    async fn add_successor(&self, id: &RunId, fork: &Successor) -> Result<(), Error>;

    /// Why the run was left unfinished with no record of it, if that is known.
    async fn failure(&self, id: &RunId) -> Result<Option<String>, Error>;

    /// Keeps the error for which the holder gave up. An empty text takes the space for a later one. A server's runs go
    /// back to its queue instead.
    async fn set_failure(&self, _id: &RunId, _text: &str) {}

    /// An index that the engine derived from the runs. It can be lost at any time, and only a folder keeps one.
    async fn read_index(&self, _name: Hash) -> Option<Vec<u8>> {
        None
    }

    async fn write_index(&self, _name: Hash, _bytes: &[u8]) {}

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

    /// Where [`Store::signal`] delivers.
    fn mailbox(&self) -> Arc<Mailbox>;
}

/// Waits for news of one run.
#[async_trait]
pub trait Watcher: Send {
    /// Resolves when the run may have more records or may have been let go. Where that news can be lost, it also
    /// resolves after a few seconds at most. It is safe to cancel.
    async fn changed(&mut self);
}
