//! Divides one machine among tenants: its cores, its agent slots and its sandboxes.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use futures_util::poll;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use wfx_agents::Agents;
use wfx_core::Usage;

use crate::Engine;

/// A run that has waited less than this is about to go on, and rebuilding it would cost more than waiting for it.
const SETTLING: Duration = Duration::from_millis(25);

/// After this a run is likely to wait much longer, and its sandbox is worth shrinking.
const LONG_WAIT: Duration = Duration::from_secs(1);

pub(crate) enum Squeeze {
    Shrink,
    Evict,
}

/// What all tenants draw on.
pub struct Capacity {
    slots: Arc<Semaphore>,
    room: Room,
}

/// How much of it one tenant may have at once.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub cores: usize,
    pub slots: usize,
    pub sandboxes: usize,
    pub tokens: i64,
    pub bytes: i64,
}

/// One tenant's part.
pub struct Share {
    capacity: Arc<Capacity>,
    allowance: Allowance,
    cores: Semaphore,
    slots: Arc<Semaphore>,
    tool_slots: Arc<Semaphore>,
    /// Lets one of its calls at a time queue for the machine's slots, so that tenants take turns.
    turnstile: Semaphore,
    checkers: Semaphore,
    room: Room,
    tokens: Arc<Meter>,
    bytes: Arc<Meter>,
    agents: Mutex<HashMap<Option<String>, Agents>>,
}

/// Use that several servers add up in their database.
#[derive(Debug, Default)]
pub struct Meter {
    /// The database's total.
    pub saved: AtomicI64,
    /// What this server has used since.
    pub unsaved: Arc<AtomicI64>,
}

/// Places for sandboxes. Whoever waits for one asks an idle run to give its own up.
struct Room {
    size: usize,
    places: Arc<Semaphore>,
    /// One permit for each place that an idle run should give up.
    wanted: Semaphore,
    waiting: AtomicUsize,
}

/// Leave to run one attempt: the tenant's and the machine's.
pub(crate) type Slot = [OwnedSemaphorePermit; 2];

/// The same, to keep one sandbox.
pub(crate) type Resident = Option<[OwnedSemaphorePermit; 2]>;

impl Meter {
    pub fn total(&self) -> i64 {
        self.saved.load(Relaxed) + self.unsaved.load(Relaxed)
    }
}

impl Capacity {
    pub fn new(slots: usize, sandboxes: usize) -> Self {
        Self { slots: Semaphore::new(slots).into(), room: Room::new(sandboxes) }
    }

    pub fn resident(&self) -> usize {
        self.room.size - self.room.places.available_permits()
    }

    /// Has the `count` runs that have waited longest drop their sandboxes, in place of any earlier such request.
    pub fn evict(&self, count: usize) {
        self.room.retract();
        self.room.wanted.add_permits(count);
    }
}

impl Room {
    fn new(size: usize) -> Self {
        Self { size, places: Semaphore::new(size).into(), wanted: Semaphore::new(0), waiting: AtomicUsize::new(0) }
    }

    async fn enter(&self) -> OwnedSemaphorePermit {
        struct Waiting<'a>(&'a Room);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.waiting.fetch_sub(1, Relaxed);
                self.0.retract();
            }
        }
        if let Ok(free) = self.places.clone().try_acquire_owned() {
            return free;
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(self);
        // A request can go astray, when the run that takes it is woken for something else.
        let mut place = pin!(take(&self.places));
        loop {
            if self.wanted.available_permits() < self.waiting.load(Relaxed) {
                self.wanted.add_permits(1);
            }
            if let Ok(place) = tokio::time::timeout(Duration::from_secs(1), &mut place).await {
                return place;
            }
        }
    }

    /// Takes back the requests that nobody is waiting on.
    fn retract(&self) {
        self.wanted.forget_permits(self.wanted.available_permits().saturating_sub(self.waiting.load(Relaxed)));
    }
}

impl Share {
    pub fn new(capacity: Arc<Capacity>, allowance: Allowance, tokens: Arc<Meter>, bytes: Arc<Meter>) -> Self {
        Self {
            capacity,
            allowance,
            cores: Semaphore::new(allowance.cores),
            slots: Semaphore::new(allowance.slots).into(),
            tool_slots: Semaphore::new(allowance.slots).into(),
            turnstile: Semaphore::new(1),
            checkers: Semaphore::new(1),
            room: Room::new(allowance.sandboxes),
            tokens,
            bytes,
            agents: Mutex::default(),
        }
    }

    /// Says which quota is used up, if any. Runs suspend at their next step.
    pub fn exhausted(&self) -> Option<&'static str> {
        if self.tokens.total() >= self.allowance.tokens {
            return Some("today's token quota is used up; it starts again at midnight UTC");
        }
        (self.bytes.total() >= self.allowance.bytes).then_some("the storage quota is used up; delete old runs")
    }

    /// Leave to check a script. A check takes no place in the capacity, so a tenant has one at a time.
    pub(crate) async fn checker(&self) -> SemaphorePermit<'_> {
        self.checkers.acquire().await.expect("never closed")
    }

    pub(crate) fn count(&self, usage: Usage) {
        let tokens = usage.input_tokens.saturating_add(usage.output_tokens).min(u32::MAX.into());
        self.tokens.unsaved.fetch_add(tokens as i64, Relaxed);
    }

    pub(crate) fn try_slot(&self) -> Option<Slot> {
        Some([self.slots.clone().try_acquire_owned().ok()?, self.capacity.slots.clone().try_acquire_owned().ok()?])
    }

    pub(crate) async fn slot(self: Arc<Self>) -> Slot {
        let own = take(&self.slots).await;
        let _in_line = self.turnstile.acquire().await;
        [own, take(&self.capacity.slots).await]
    }

    /// Resolves when the caller, which is idle, should make do with less memory.
    pub(crate) async fn squeeze(&self, shrunk: bool) -> Squeeze {
        tokio::select! {
            () = self.evicted() => Squeeze::Evict,
            () = tokio::time::sleep(LONG_WAIT), if !shrunk => Squeeze::Shrink,
        }
    }

    async fn evicted(&self) {
        tokio::time::sleep(SETTLING).await;
        let request = tokio::select! {
            request = self.room.wanted.acquire() => request,
            request = self.capacity.room.wanted.acquire() => request,
        };
        request.expect("never closed").forget();
    }

    /// A tenant's runs share their back end, and so its connections and its back-off.
    pub(crate) fn agents(
        &self,
        model: &Option<String>,
        make: impl FnOnce() -> Result<Agents, wfx_agents::Error>,
    ) -> Result<Agents, wfx_agents::Error> {
        let mut made = self.agents.lock();
        match made.get(model) {
            Some(first) => first.for_another_run(),
            None => made.entry(model.clone()).or_insert(make()?).for_another_run(),
        }
    }

    /// Permission to run one call of `tool()`. They take no agent's slot, but a tenant has no more of them at once.
    pub(crate) async fn tool_slot(&self) -> OwnedSemaphorePermit {
        take(&self.tool_slots).await
    }
}

impl Engine {
    /// Waits for room for one more sandbox.
    pub(crate) async fn admit(&self) -> Resident {
        let share = self.share.as_ref()?;
        Some([share.room.enter().await, share.capacity.room.enter().await])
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
