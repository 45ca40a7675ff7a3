//! Divides one machine among tenants: its cores, its agent slots and its sandboxes.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wfx_core::Usage;
use wfx_engine::agents::{self, Agents};
use wfx_engine::{Permit, Scheduler};

/// How long a request waits for a script's first turn before the run is accepted without one.
const FIRST_TURN_TIMEOUT: Duration = Duration::from_millis(50);
/// A run that has waited less than this is about to go on, and rebuilding it would cost more than waiting for it.
const SHORTEST_IDLE_TIME: Duration = Duration::from_millis(25);
/// A run that has waited this long is likely to wait much longer. It is evicted even if nobody needs its place.
const LONG_WAIT: Duration = Duration::from_secs(1);
/// It first waits this many times as long as rebuilding it would take, so that rebuilds take little of the machine.
const WAIT_PER_REBUILD_TIME: u32 = 200;
/// An attempt counts as a million dollars at most, so that no reported cost can overflow a total.
const MOST_FOR_AN_ATTEMPT: u64 = 1_000_000_000_000_000;

/// What all tenants draw on.
pub struct Capacity {
    slots: Arc<Semaphore>,
    pool: SandboxPool,
}

/// How much of it one tenant may have at once.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub cores: usize,
    pub slots: usize,
    pub sandboxes: usize,
    pub tokens: i64,
    pub nanodollars: Option<i64>,
    pub bytes: i64,
}

/// One tenant's part.
pub struct TenantScheduler {
    capacity: Arc<Capacity>,
    allowance: Allowance,
    cores: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    /// Calls of `tool()` take no agent's slot, but a tenant has no more of them at once.
    tool_slots: Arc<Semaphore>,
    /// Lets one of its calls at a time queue for the machine's slots, so that tenants take turns.
    slot_queue: Semaphore,
    /// A check takes no place in the pool, so a tenant has one at a time.
    checks: Arc<Semaphore>,
    readers: Arc<Semaphore>,
    pool: SandboxPool,
    tokens: Arc<Meter>,
    nanodollars: Arc<Meter>,
    bytes: Arc<Meter>,
    agents: Mutex<HashMap<[Option<String>; 2], Agents>>,
}

/// Use that several servers add up in their database.
#[derive(Debug, Default)]
pub struct Meter {
    /// The database's total.
    pub saved: AtomicI64,
    /// What this server has used since.
    pub unsaved: Arc<AtomicI64>,
}

/// A number of places for sandboxes. Whoever waits for one asks an idle run to give its own up.
struct SandboxPool {
    size: usize,
    places: Arc<Semaphore>,
    /// One permit for each place that an idle run should give up.
    wanted: Semaphore,
    waiting: AtomicUsize,
}

impl Meter {
    pub fn total(&self) -> i64 {
        self.saved.load(Relaxed) + self.unsaved.load(Relaxed)
    }
}

impl Capacity {
    pub fn new(slots: usize, sandboxes: usize) -> Self {
        Self { slots: Semaphore::new(slots).into(), pool: SandboxPool::new(sandboxes) }
    }

    pub fn resident(&self) -> usize {
        self.pool.size - self.pool.places.available_permits()
    }

    /// Has the `count` runs that have waited longest drop their sandboxes, in place of any earlier such request.
    pub fn evict(&self, count: usize) {
        self.pool.retract();
        self.pool.wanted.add_permits(count);
    }
}

impl SandboxPool {
    fn new(size: usize) -> Self {
        Self { size, places: Semaphore::new(size).into(), wanted: Semaphore::new(0), waiting: AtomicUsize::new(0) }
    }

    async fn enter(&self) -> OwnedSemaphorePermit {
        struct Waiting<'a>(&'a SandboxPool);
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

impl TenantScheduler {
    pub fn new(
        capacity: Arc<Capacity>,
        allowance: Allowance,
        tokens: Arc<Meter>,
        nanodollars: Arc<Meter>,
        bytes: Arc<Meter>,
        readers: Arc<Semaphore>,
    ) -> Self {
        Self {
            capacity,
            allowance,
            cores: Semaphore::new(allowance.cores).into(),
            slots: Semaphore::new(allowance.slots).into(),
            tool_slots: Semaphore::new(allowance.slots).into(),
            slot_queue: Semaphore::new(1),
            checks: Semaphore::new(1).into(),
            readers,
            pool: SandboxPool::new(allowance.sandboxes),
            tokens,
            nanodollars,
            bytes,
            agents: Mutex::default(),
        }
    }
}

#[async_trait]
impl Scheduler for TenantScheduler {
    fn try_slot(&self) -> Option<Permit> {
        let own = self.slots.clone().try_acquire_owned().ok()?;
        Some(vec![own, self.capacity.slots.clone().try_acquire_owned().ok()?])
    }

    async fn slot(&self) -> Permit {
        let own = take(&self.slots).await;
        let _in_queue = self.slot_queue.acquire().await;
        vec![own, take(&self.capacity.slots).await]
    }

    async fn tool_slot(&self) -> Permit {
        vec![take(&self.tool_slots).await]
    }

    async fn sandbox(&self) -> Permit {
        vec![self.pool.enter().await, self.capacity.pool.enter().await]
    }

    async fn check(&self) -> Permit {
        vec![take(&self.checks).await]
    }

    async fn core(&self) -> Permit {
        vec![take(&self.cores).await]
    }

    async fn reader(&self) -> Permit {
        vec![take(&self.readers).await]
    }

    async fn eviction(&self, rebuild_time: Duration) {
        tokio::time::sleep(SHORTEST_IDLE_TIME).await;
        let request = tokio::select! {
            request = self.pool.wanted.acquire() => request,
            request = self.capacity.pool.wanted.acquire() => request,
            () = tokio::time::sleep(LONG_WAIT.max(rebuild_time * WAIT_PER_REBUILD_TIME)) => return,
        };
        request.expect("the semaphore is never closed").forget();
    }

    fn first_turn_timeout(&self) -> Option<Duration> {
        Some(FIRST_TURN_TIMEOUT)
    }

    fn exhausted_quota(&self) -> Option<&'static str> {
        if self.tokens.total() >= self.allowance.tokens {
            Some("today's token quota is used up; it starts again at midnight UTC")
        } else if self.allowance.nanodollars.is_some_and(|quota| self.nanodollars.total() >= quota) {
            Some("today's quota of cost is used up; it starts again at midnight UTC")
        } else if self.bytes.total() >= self.allowance.bytes {
            Some("the storage quota is used up; delete old runs")
        } else {
            None
        }
    }

    fn charge(&self, usage: Usage) {
        let tokens = usage.input_tokens.saturating_add(usage.output_tokens).min(u32::MAX.into());
        self.tokens.unsaved.fetch_add(tokens as i64, Relaxed);
        self.nanodollars.unsaved.fetch_add(usage.nanodollars.min(MOST_FOR_AN_ATTEMPT) as i64, Relaxed);
    }

    fn needs_prices(&self) -> bool {
        self.allowance.nanodollars.is_some()
    }

    /// A tenant's runs differ only in their model and its fallback, so those with the same two share a back end.
    fn agents(&self, config: agents::Config) -> Result<Agents, agents::Error> {
        let models = [config.model.clone(), config.fallback_model.clone()];
        let mut made = self.agents.lock();
        match made.get(&models) {
            Some(first) => first.for_another_run(),
            None => made.entry(models).or_insert(Agents::new(config)?).for_another_run(),
        }
    }
}

async fn take(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("never closed")
}
