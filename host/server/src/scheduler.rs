//! Divides one machine among tenants: its cores, its agent slots and its sandboxes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use wfx_core::Usage;
use wfx_engine::agents::{self, Agents};
use wfx_engine::{Permit, Scheduler};
use wfx_share::Share;

use crate::fair_pool::{FairPool, Holder};
use crate::quota::Quota;
use crate::quota_use::Quotas;

/// How long a request waits for a script's first turn before the run is accepted without one.
const FIRST_TURN_TIMEOUT: Duration = Duration::from_millis(50);
/// A run that has waited less than this is about to go on, and rebuilding it would cost more than waiting for it.
const SHORTEST_IDLE_TIME: Duration = Duration::from_millis(25);
/// A run that has waited this long is likely to wait much longer. It is evicted even if nobody needs its place.
const LONG_WAIT: Duration = Duration::from_secs(1);
/// It first waits this many times as long as rebuilding it would take, so that rebuilds take little of the machine.
const WAIT_PER_REBUILD_TIME: u32 = 200;

/// What all tenants draw on.
pub struct Capacity {
    slots: Arc<FairPool>,
    sandboxes: Arc<FairPool>,
    reclaim: Reclaim,
}

/// How much of it one tenant may have at once.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub cores: usize,
    pub slots: usize,
    pub sandboxes: usize,
}

/// One tenant's part.
pub struct TenantScheduler {
    capacity: Arc<Capacity>,
    quotas: Quotas,
    cores: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    slot_holder: Holder,
    /// Lets one of its calls at a time queue for the machine's slots, which keeps that queue short.
    slot_queue: Semaphore,
    /// Calls of `tool()` take no agent's slot, but a tenant has no more of them at once.
    tool_slots: Arc<Semaphore>,
    sandboxes: Arc<Semaphore>,
    sandbox_holder: Holder,
    reclaim: Reclaim,
    /// A check takes no place in the pool, so a tenant has one at a time.
    checks: Arc<Semaphore>,
    agents: Mutex<HashMap<[Option<String>; 3], Arc<Agents>>>,
}

/// Has whoever waits for the place of a sandbox ask an idle run to give its own up.
struct Reclaim {
    /// One permit for each place that an idle run should give up.
    wanted: Semaphore,
    waiting: AtomicUsize,
}

impl Capacity {
    pub fn new(slots: usize, sandboxes: usize) -> Self {
        Self { slots: FairPool::new(slots), sandboxes: FairPool::new(sandboxes), reclaim: Reclaim::new() }
    }

    pub fn resident(&self) -> usize {
        self.sandboxes.taken()
    }
}

impl Reclaim {
    fn new() -> Self {
        Self { wanted: Semaphore::new(0), waiting: AtomicUsize::new(0) }
    }

    async fn wait_for<T>(&self, place: impl Future<Output = T>) -> T {
        struct Waiting<'a>(&'a Reclaim);
        impl Drop for Waiting<'_> {
            /// Takes back the requests that nobody is waiting on.
            fn drop(&mut self) {
                let Reclaim { wanted, waiting } = self.0;
                let others = waiting.fetch_sub(1, Relaxed) - 1;
                wanted.forget_permits(wanted.available_permits().saturating_sub(others));
            }
        }
        let mut place = pin!(place);
        if let Some(free) = place.as_mut().now_or_never() {
            return free;
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(self);
        // A request can go astray, when the run that takes it is woken for something else.
        loop {
            if self.wanted.available_permits() < self.waiting.load(Relaxed) {
                self.wanted.add_permits(1);
            }
            if let Ok(place) = timeout(Duration::from_secs(1), &mut place).await {
                return place;
            }
        }
    }

    /// Resolves when the caller should give up its place.
    async fn asked(&self) {
        self.wanted.acquire().await.expect("the semaphore is never closed").forget();
    }
}

impl TenantScheduler {
    pub fn new(capacity: Arc<Capacity>, allowance: Allowance, quotas: Quotas) -> Self {
        Self {
            capacity,
            quotas,
            cores: Semaphore::new(allowance.cores).into(),
            slots: Semaphore::new(allowance.slots).into(),
            slot_holder: Holder::default(),
            slot_queue: Semaphore::new(1),
            tool_slots: Semaphore::new(allowance.slots).into(),
            sandboxes: Semaphore::new(allowance.sandboxes).into(),
            sandbox_holder: Holder::default(),
            reclaim: Reclaim::new(),
            checks: Semaphore::new(1).into(),
            agents: Mutex::default(),
        }
    }

    pub fn calls_in_flight(&self) -> usize {
        self.slot_holder.held()
    }
}

#[async_trait]
impl Scheduler for TenantScheduler {
    fn share(&self) -> Share {
        self.quotas.account.share.clone()
    }

    fn try_slot(&self) -> Option<Permit> {
        let own = self.slots.clone().try_acquire_owned().ok()?;
        Some(vec![Box::new((own, self.capacity.slots.try_take(&self.slot_holder)?))])
    }

    async fn slot(&self) -> Permit {
        let own = take(&self.slots).await;
        let _in_queue = self.slot_queue.acquire().await;
        let shared = self.capacity.slots.take(&self.slot_holder).await;
        vec![Box::new((own, shared))]
    }

    async fn tool_slot(&self) -> Permit {
        take(&self.tool_slots).await
    }

    async fn sandbox(&self) -> Permit {
        let own = self.reclaim.wait_for(take(&self.sandboxes)).await;
        let shared = self.capacity.reclaim.wait_for(self.capacity.sandboxes.take(&self.sandbox_holder)).await;
        vec![Box::new((own, shared))]
    }

    async fn check(&self) -> Permit {
        take(&self.checks).await
    }

    async fn core(&self) -> Permit {
        take(&self.cores).await
    }

    async fn reader(&self) -> Permit {
        take(&self.quotas.account.readers).await
    }

    async fn eviction(&self, rebuild_time: Duration) {
        sleep(SHORTEST_IDLE_TIME).await;
        tokio::select! {
            () = self.reclaim.asked() => {}
            () = self.capacity.reclaim.asked() => {}
            () = self.quotas.account.share.wanted() => {}
            () = sleep(LONG_WAIT.max(rebuild_time * WAIT_PER_REBUILD_TIME)) => {}
        }
    }

    fn first_turn_timeout(&self) -> Option<Duration> {
        Some(FIRST_TURN_TIMEOUT)
    }

    fn exhausted_quota(&self) -> Option<&'static str> {
        self.quotas.exhausted().map(Quota::message)
    }

    fn charge(&self, usage: Usage) {
        self.quotas.meter.add(usage.into());
    }

    fn needs_prices(&self) -> bool {
        self.quotas.terms.cost.is_some()
    }

    /// A tenant's runs differ only in their model and its fallback, so those with the same two share a back end. A
    /// rehearsal has a back end of its own.
    fn agents(&self, config: agents::Config) -> Result<Agents, agents::Error> {
        let choices = [Some(config.backend.to_string()), config.model.clone(), config.fallback_model.clone()];
        let first = match self.agents.lock().entry(choices) {
            Entry::Occupied(first) => first.get().clone(),
            Entry::Vacant(place) => place.insert(Agents::new(config)?.into()).clone(),
        };
        first.for_another_run()
    }
}

async fn take(semaphore: &Arc<Semaphore>) -> Permit {
    vec![Box::new(semaphore.clone().acquire_owned().await.expect("the semaphore is never closed"))]
}
