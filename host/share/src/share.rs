//! Decides whether a tenant may have more memory.
//!
//! No tenant has a fixed part. Its runs may grow for as long as the tenant then holds no more than is still free. So one
//! tenant alone can have half of the memory, four can have a fifth each, and there is always some left for the next.
//! Its requests may go on to twice what is free, so that a tenant whose runs have filled its share can still read,
//! start and stop them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use crate::allocator::count_this_thread;
use crate::resident::Resident;

/// Nothing announces that heap memory was freed, so whoever waits looks this often.
const POLL: Duration = Duration::from_millis(10);
/// Work is refused once it has waited this long with no other work of its tenant under way, whose end would make room.
const STUCK_AFTER: Duration = Duration::from_secs(10);
/// After one refusal the next in the queue waits this long again, since the refused run is about to free its memory.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);

/// The tenant's share of the memory has no room for the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "your share of the server's memory is used up; wait for your other runs and requests to end, or stop some. If this \
     one is too large by itself, only the operator can give the server more memory"
)]
pub struct NoRoom;

/// The memory that all tenants draw on.
pub struct Memory {
    size: u64,
    uses: Mutex<Uses>,
    overdraft: Arc<Semaphore>,
}

#[derive(Default)]
struct Uses {
    tenants: Vec<&'static Use>,
    resident: Resident,
}

/// One tenant's part of the machine. The default is that of a machine which is not shared, and holds nothing back.
#[derive(Clone, Default)]
pub struct Share(Option<Arc<Tenant>>);

/// Memory that counts against a tenant until this is dropped.
#[derive(Default)]
pub struct Reservation {
    share: Share,
    bytes: AtomicU64,
    purpose: Purpose,
    _overdraft: Option<OwnedSemaphorePermit>,
}

/// The allocator keeps a pointer to this in each block, so it is never freed.
#[derive(Default)]
struct Use {
    heap: AtomicUsize,
    reserved: AtomicU64,
}

struct Tenant {
    memory: Arc<Memory>,
    used: &'static Use,
    threads: Arc<Semaphore>,
    is_busy: AtomicBool,
    /// Its runs' work waits here for room, in order.
    queue: Semaphore,
    work: Mutex<Work>,
    freed: Notify,
    wanted: Notify,
}

/// The reservations of a tenant's runs.
struct Work {
    under_way: usize,
    last_ended: Instant,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Purpose {
    Run,
    Request,
    /// It is counted, and never refused.
    #[default]
    Unconditional,
}

impl Use {
    fn total(&self) -> u64 {
        self.heap.load(Relaxed) as u64 + self.reserved.load(Relaxed)
    }
}

impl Uses {
    fn counted(&self) -> u64 {
        self.tenants.iter().map(|used| used.total()).sum()
    }

    fn free_of(&mut self, size: u64) -> u64 {
        size.saturating_sub(self.counted().max(self.resident.bytes()))
    }
}

impl Memory {
    pub fn new(size: u64) -> Arc<Self> {
        Arc::new(Self { size, uses: Mutex::default(), overdraft: Semaphore::new(1).into() })
    }

    /// The share of one more tenant, whose blocking work may take this many threads at once.
    pub fn share(self: &Arc<Self>, threads: usize) -> Share {
        let used: &'static Use = Box::leak(Box::default());
        self.uses.lock().tenants.push(used);
        Share(Some(Arc::new(Tenant {
            memory: self.clone(),
            used,
            threads: Semaphore::new(threads).into(),
            is_busy: AtomicBool::new(false),
            queue: Semaphore::new(1),
            work: Mutex::new(Work { under_way: 0, last_ended: Instant::now() }),
            freed: Notify::new(),
            wanted: Notify::new(),
        })))
    }

    /// What all tenants hold.
    pub fn used(&self) -> u64 {
        self.uses.lock().counted()
    }
}

impl Tenant {
    fn try_add(&self, bytes: u64, purpose: Purpose) -> Result<(), NoRoom> {
        let mut uses = self.memory.uses.lock();
        let free = uses.free_of(self.memory.size).saturating_sub(bytes);
        let most = match purpose {
            Purpose::Run => free,
            Purpose::Request => 2 * free,
            Purpose::Unconditional => u64::MAX,
        };
        if self.used.total().saturating_add(bytes) > most {
            return Err(NoRoom);
        }
        self.used.reserved.fetch_add(bytes, Relaxed);
        Ok(())
    }

    fn subtract(&self, bytes: u64) {
        self.used.reserved.fetch_sub(bytes, Relaxed);
        self.freed.notify_waiters();
    }

    fn is_stuck(&self, waiting_since: Instant) -> bool {
        let work = self.work.lock();
        work.under_way == 0 && waiting_since.max(work.last_ended).elapsed() >= STUCK_AFTER
    }
}

impl Share {
    /// Counts all that the calling thread allocates from now on against this share.
    pub fn adopt_thread(&self) {
        if let Some(tenant) = &self.0 {
            count_this_thread(&tenant.used.heap);
        }
    }

    /// Whether the tenant keeps its threads busy while another is active. Its use of the database is then held back.
    pub fn is_busy(&self) -> bool {
        self.0.as_ref().is_some_and(|tenant| tenant.is_busy.load(Relaxed))
    }

    pub fn set_busy(&self, is_busy: bool) {
        if let Some(tenant) = &self.0 {
            tenant.is_busy.store(is_busy, Relaxed);
        }
    }

    /// Waits for permission to compute on a blocking thread.
    pub async fn thread(&self) -> Option<OwnedSemaphorePermit> {
        self.0.as_ref()?.threads.clone().acquire_owned().await.ok()
    }

    pub fn used(&self) -> u64 {
        self.0.as_ref().map_or(0, |tenant| tenant.used.total())
    }

    /// The most that its runs could hold, beside what the other tenants hold now.
    pub fn limit(&self) -> Option<u64> {
        let memory = &self.0.as_ref()?.memory;
        Some((memory.uses.lock().free_of(memory.size) + self.used()) / 2)
    }

    pub fn is_exceeded(&self) -> bool {
        self.limit().is_some_and(|limit| self.used() > limit)
    }

    /// Waits for room for the work of a run. The caller must hold no other such reservation, or it may wait for itself.
    pub async fn reserve(&self, bytes: u64) -> Result<Reservation, NoRoom> {
        let Some(tenant) = &self.0 else { return Ok(Reservation::default()) };
        let arrived = Instant::now();
        let _first_in_queue = tenant.queue.acquire().await;
        let became_first = Instant::now();
        loop {
            let freed = tenant.freed.notified();
            if tenant.try_add(bytes, Purpose::Run).is_ok() {
                tenant.work.lock().under_way += 1;
                return Ok(self.reservation(bytes, Purpose::Run, None));
            }
            if tenant.is_stuck(arrived) && became_first.elapsed() >= SHORTEST_WAIT {
                return Err(NoRoom);
            }
            tenant.wanted.notify_waiters();
            _ = timeout(POLL, freed).await;
        }
    }

    /// Reserves room for a request without waiting. With 0 bytes it fails only if the tenant holds too much already.
    pub fn try_reserve(&self, bytes: u64) -> Result<Reservation, NoRoom> {
        if let Some(tenant) = &self.0 {
            tenant.try_add(bytes, Purpose::Request)?;
        }
        Ok(self.reservation(bytes, Purpose::Request, None))
    }

    /// Counts memory for work that has a bound of its own, and that must not fail or wait.
    pub fn count(&self, bytes: u64) -> Reservation {
        if let Some(tenant) = &self.0 {
            tenant.used.reserved.fetch_add(bytes, Relaxed);
        }
        self.reservation(bytes, Purpose::Unconditional, None)
    }

    /// Room past the share, for a run that was refused and needs some in order to come to rest. One run of the whole
    /// server has this at a time.
    pub async fn overdraw(&self) -> Reservation {
        let Some(tenant) = &self.0 else { return Reservation::default() };
        let overdraft = tenant.memory.overdraft.clone().acquire_owned().await.ok();
        self.reservation(0, Purpose::Unconditional, overdraft)
    }

    /// Resolves when some work of this tenant waits for room.
    pub async fn wanted(&self) {
        match &self.0 {
            Some(tenant) => tenant.wanted.notified().await,
            None => std::future::pending().await,
        }
    }

    fn reservation(&self, bytes: u64, purpose: Purpose, overdraft: Option<OwnedSemaphorePermit>) -> Reservation {
        Reservation { share: self.clone(), bytes: bytes.into(), purpose, _overdraft: overdraft }
    }
}

impl Reservation {
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Makes it at least this large, without waiting. A run's work does not overtake other work that waits.
    pub fn grow_to(&self, bytes: u64) -> Result<(), NoRoom> {
        let more = bytes.saturating_sub(self.bytes());
        if let Some(tenant) = &self.share.0
            && more > 0
        {
            if self.purpose == Purpose::Run && tenant.queue.available_permits() == 0 {
                return Err(NoRoom);
            }
            tenant.try_add(more, self.purpose)?;
            self.bytes.fetch_add(more, Relaxed);
        }
        Ok(())
    }

    /// Fails if it is a run's, and its tenant now holds so much that even a request would be refused.
    pub fn check(&self) -> Result<(), NoRoom> {
        match &self.share.0 {
            Some(tenant) if self.purpose == Purpose::Run => tenant.try_add(0, Purpose::Request),
            _ => Ok(()),
        }
    }

    pub fn shrink_to(&self, bytes: u64) {
        let spare = self.bytes.fetch_min(bytes, Relaxed).saturating_sub(bytes);
        if let Some(tenant) = &self.share.0
            && spare > 0
        {
            tenant.subtract(spare);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(tenant) = &self.share.0
            && self.purpose == Purpose::Run
        {
            let mut work = tenant.work.lock();
            work.under_way -= 1;
            work.last_ended = Instant::now();
        }
        self.shrink_to(0);
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Share({} bytes)", self.used())
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Reservation({} bytes)", self.bytes())
    }
}
