//! Divides one machine among tenants: its cores, its agent slots and its sandboxes.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;

use futures_util::poll;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wfx_agents::Agents;

use crate::{Engine, Error};

/// What all tenants draw on.
#[derive(Debug)]
pub struct Capacity {
    slots: Arc<Semaphore>,
    residents: Arc<Semaphore>,
    sandboxes: usize,
    /// One permit for each sandbox that a waiting run should give up.
    wanted: Semaphore,
}

/// One tenant's part.
pub struct Share {
    capacity: Arc<Capacity>,
    /// How many of its turns may be on a core at once.
    cores: Semaphore,
    slots: Arc<Semaphore>,
    /// Lets one of its calls at a time queue for the machine's slots, so that tenants take turns.
    turnstile: Semaphore,
    exhausted: Mutex<Option<String>>,
    agents: Mutex<HashMap<Option<String>, Arc<Agents>>>,
}

/// Leave to run one attempt.
pub(crate) type Slot = [OwnedSemaphorePermit; 2];

/// Leave to keep one sandbox.
pub(crate) type Resident = Option<OwnedSemaphorePermit>;

impl Capacity {
    /// The sandbox pool needs one more place than `sandboxes` for each tenant that is checking a script.
    pub fn new(slots: usize, sandboxes: usize) -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        Self { slots: semaphore(slots), residents: semaphore(sandboxes), sandboxes, wanted: Semaphore::new(0) }
    }

    pub fn resident(&self) -> usize {
        self.sandboxes - self.residents.available_permits()
    }

    /// Has the `count` runs that have waited longest drop their sandboxes, in place of any earlier request.
    pub fn evict(&self, count: usize) {
        self.wanted.forget_permits(usize::MAX);
        self.wanted.add_permits(count);
    }
}

impl Share {
    pub fn new(capacity: Arc<Capacity>, cores: usize, slots: usize) -> Self {
        Self {
            capacity,
            cores: Semaphore::new(cores),
            slots: Semaphore::new(slots).into(),
            turnstile: Semaphore::new(1),
            exhausted: Mutex::default(),
            agents: Mutex::default(),
        }
    }

    /// Says which quota is used up, if any. Runs suspend at their next step.
    pub fn set_exhausted(&self, cause: Option<String>) {
        *self.exhausted.lock().unwrap_or_else(PoisonError::into_inner) = cause;
    }

    pub fn exhausted(&self) -> Option<String> {
        self.exhausted.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn try_slot(&self) -> Option<Slot> {
        Some([self.slots.clone().try_acquire_owned().ok()?, self.capacity.slots.clone().try_acquire_owned().ok()?])
    }

    pub(crate) async fn slot(self: Arc<Self>) -> Slot {
        let own = take(&self.slots).await;
        let _in_line = self.turnstile.acquire().await;
        [own, take(&self.capacity.slots).await]
    }

    /// Resolves when the caller should drop its sandbox.
    pub(crate) async fn evicted(&self) {
        self.capacity.wanted.acquire().await.expect("never closed").forget();
    }

    /// A tenant's runs share their back end, and so its connections and its back-off.
    pub(crate) fn agents(
        &self,
        model: &Option<String>,
        make: impl FnOnce() -> Result<Arc<Agents>, Error>,
    ) -> Result<Arc<Agents>, Error> {
        let mut made = self.agents.lock().unwrap_or_else(PoisonError::into_inner);
        match made.get(model) {
            Some(agents) => Ok(agents.clone()),
            None => Ok(made.entry(model.clone()).or_insert(make()?).clone()),
        }
    }
}

impl Engine {
    /// Waits for room for one more sandbox, and asks a waiting run to make it.
    pub(crate) async fn admit(&self) -> Resident {
        let capacity = &self.share.as_ref()?.capacity;
        if let Ok(free) = capacity.residents.clone().try_acquire_owned() {
            return Some(free);
        }
        capacity.wanted.add_permits(1);
        Some(take(&capacity.residents).await)
    }

    /// Runs sandbox work a slice at a time, each slice within the tenant's share of the cores.
    pub(crate) async fn paced<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let core = match &self.share {
                Some(share) => share.cores.acquire().await.ok(),
                None => None,
            };
            if let Poll::Ready(done) = poll!(&mut work) {
                return done;
            }
            // This lets sockets and signals be served before the tenant's next slice.
            tokio::task::yield_now().await;
            drop(core);
        }
    }
}

async fn take(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("never closed")
}
