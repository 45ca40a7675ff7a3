//! What this server keeps for a tenant, through changes of its terms and of the lease.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wfx_engine::agents::ShellUse;
use wfx_share::{Memory, Reservation, Share};

use crate::files::Files;
use crate::problem::Problem;
use crate::quota::Quota;
use crate::threads::Threads;

const MOST_REQUESTS: usize = 1024;
/// What the connection of an open request holds.
const REQUEST_BYTES: u64 = 32 << 10;
const MOST_REBUILDING: usize = 256;
/// Each waits for its client in a temporary file.
const MOST_DOWNLOADS: usize = 4;

pub(crate) struct Account {
    pub name: String,
    pub share: Share,
    pub threads: Threads,
    pub files: Files,
    pub shell: ShellUse,
    /// Its runs that this server drives, and that others do.
    pub here: AtomicI64,
    pub elsewhere: AtomicI64,
    /// Requests that read a whole run. More of them wait.
    pub readers: Arc<Semaphore>,
    /// Runs that are being taken over. More of them stay in the queue.
    pub rebuilding: Arc<Semaphore>,
    /// Requests in flight, open streams included. More of them are refused.
    requests: Arc<Semaphore>,
    downloads: Arc<Semaphore>,
}

/// A request's place among those of its tenant.
pub(crate) struct OpenRequest {
    _permit: OwnedSemaphorePermit,
    _memory: Reservation,
}

/// One run's place in its tenant's quota.
pub(crate) struct Ticket(Arc<Account>);

impl Account {
    pub fn new(name: String, memory: &Arc<Memory>, cores: usize) -> std::io::Result<Self> {
        let share = memory.share(cores);
        Ok(Self {
            name,
            threads: Threads::start(&share, cores)?,
            share,
            files: Files::default(),
            shell: ShellUse::default(),
            here: AtomicI64::new(0),
            elsewhere: AtomicI64::new(0),
            readers: Semaphore::new(1).into(),
            rebuilding: Semaphore::new(MOST_REBUILDING).into(),
            requests: Semaphore::new(MOST_REQUESTS).into(),
            downloads: Semaphore::new(MOST_DOWNLOADS).into(),
        })
    }

    pub fn open_request(&self) -> Result<OpenRequest, Problem> {
        let refuse =
            |_| Problem::over_quota(Quota::Requests, format!("you have {MOST_REQUESTS} requests open; end one"));
        let permit = self.requests.clone().try_acquire_owned().map_err(refuse)?;
        Ok(OpenRequest { _permit: permit, _memory: self.share.count(REQUEST_BYTES) })
    }

    pub fn open_download(&self) -> Result<OwnedSemaphorePermit, Problem> {
        let message = format!("{MOST_DOWNLOADS} of your bundles are being downloaded; wait for one");
        self.downloads.clone().try_acquire_owned().map_err(|_| Problem::over_quota(Quota::Downloads, message))
    }

    pub fn ticket(self: &Arc<Self>) -> Ticket {
        self.here.fetch_add(1, Relaxed);
        Ticket(self.clone())
    }
}

impl Ticket {
    pub fn tenant(&self) -> &str {
        &self.0.name
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.here.fetch_sub(1, Relaxed);
        self.0.files.may_have_changed();
    }
}
