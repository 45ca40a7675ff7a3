//! A number of places that tenants share, such as the slots for calls.
//!
//! Whoever holds a place is never cut short, so some must stay free for a tenant that has yet to come. A tenant gets
//! another only while it holds fewer than four times as many as are free. A place that is given back goes to the
//! waiting tenant that holds the fewest.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::oneshot;

const HELD_FOR_EACH_FREE: usize = 4;

pub struct FairPool {
    size: usize,
    state: Mutex<State>,
}

struct State {
    free: usize,
    waiting: Vec<(Holder, oneshot::Sender<Place>)>,
}

/// How many places one tenant holds.
#[derive(Clone, Default)]
pub struct Holder(Arc<AtomicUsize>);

/// Dropping it gives the place back.
pub struct Place {
    pool: Arc<FairPool>,
    holder: Holder,
}

impl Holder {
    pub fn held(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl FairPool {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { size, state: Mutex::new(State { free: size, waiting: Vec::new() }) })
    }

    pub fn taken(&self) -> usize {
        self.size - self.state.lock().free
    }

    pub fn try_take(self: &Arc<Self>, holder: &Holder) -> Option<Place> {
        self.place_for(&mut self.state.lock().free, holder)
    }

    pub async fn take(self: &Arc<Self>, holder: &Holder) -> Place {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.state.lock();
            match self.place_for(&mut state.free, holder) {
                Some(place) => return place,
                None => state.waiting.push((holder.clone(), sender)),
            }
        }
        receiver.await.expect("the pool keeps the sender of whoever still waits")
    }

    fn place_for(self: &Arc<Self>, free: &mut usize, holder: &Holder) -> Option<Place> {
        if holder.held() >= HELD_FOR_EACH_FREE * *free {
            return None;
        }
        *free -= 1;
        holder.0.fetch_add(1, Relaxed);
        Some(Place { pool: self.clone(), holder: holder.clone() })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut granted = Vec::new();
        let mut guard = self.pool.state.lock();
        let state = &mut *guard;
        state.free += 1;
        self.holder.0.fetch_sub(1, Relaxed);
        state.waiting.retain(|(_, sender)| !sender.is_closed());
        while let Some((index, (holder, _))) = state.waiting.iter().enumerate().min_by_key(|(_, (it, _))| it.held())
            && let Some(place) = self.pool.place_for(&mut state.free, holder)
        {
            granted.push((state.waiting.remove(index).1, place));
        }
        // A place that nobody receives is dropped, which takes the lock again.
        drop(guard);
        for (sender, place) in granted {
            _ = sender.send(place);
        }
    }
}
