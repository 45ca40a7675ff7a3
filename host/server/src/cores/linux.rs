//! Finds the busy tenants by the kernel's figures for their threads, and sets the affinity of those threads.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, getpid};
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

/// A tenant is busy if its threads ran, or waited for a core, for more than this part of the time.
const BUSY: f64 = 0.5;
/// It counts as busy, or as active at all, for this long afterwards.
const REMEMBERED: Duration = Duration::from_secs(3);

/// All the cores of the process, and those for busy tenants.
static CORES: LazyLock<Option<(CpuSet, CpuSet)>> = LazyLock::new(|| {
    let all = sched_getaffinity(Some(getpid())).ok()?;
    // Tenants' commands keep off the first core too.
    let numbers: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| all.is_set(core)).skip(1).collect();
    // A container may see far more cores than it may use, and several servers should not all choose the same ones.
    let first = usize::try_from(getrandom::u32().ok()?).ok()?.checked_rem(numbers.len())?;
    let mut for_busy = CpuSet::new();
    for &core in numbers.iter().cycle().skip(first).take(super::tenants_cores()) {
        for_busy.set(core);
    }
    Some((all, for_busy))
});

/// The threads of one tenant.
#[derive(Default)]
pub(crate) struct ThreadGroup(Mutex<Group>);

#[derive(Default)]
struct Group {
    /// How long each thread had run or waited for a core when it was last looked at, in nanoseconds.
    threads: HashMap<Pid, u64>,
    looked_at: Option<Instant>,
    active_at: Option<Instant>,
    busy_at: Option<Instant>,
    is_confined: bool,
}

impl ThreadGroup {
    /// Adds the calling thread.
    pub fn join(&self) {
        let mut group = self.0.lock();
        group.threads.insert(gettid(), 0);
        group.place(gettid());
    }

    pub fn leave(&self) {
        self.0.lock().threads.remove(&gettid());
    }

    pub fn is_confined(&self) -> bool {
        self.0.lock().is_confined
    }
}

impl Group {
    fn place(&self, thread: Pid) {
        if let Some((all, for_busy)) = &*CORES {
            _ = sched_setaffinity(Some(thread), if self.is_confined { for_busy } else { all });
        }
    }

    fn look(&mut self) {
        let mut demand = Duration::ZERO;
        for (thread, before) in &mut self.threads {
            let now = demand_of(*thread).unwrap_or(*before);
            demand += Duration::from_nanos(now.saturating_sub(std::mem::replace(before, now)));
        }
        let now = Instant::now();
        if !demand.is_zero() {
            self.active_at = Some(now);
        }
        if self.looked_at.replace(now).is_some_and(|then| demand > (now - then).mul_f64(BUSY)) {
            self.busy_at = Some(now);
        }
    }
}

/// Call this a few times a second. A tenant that is alone keeps all the cores.
pub(crate) fn confine_busy(groups: &[&ThreadGroup]) {
    let is_recent = |time: Option<Instant>| time.is_some_and(|time| time.elapsed() < REMEMBERED);
    let mut active = 0;
    for group in groups {
        let mut group = group.0.lock();
        group.look();
        active += usize::from(is_recent(group.active_at));
    }
    for group in groups {
        let mut group = group.0.lock();
        let is_confined = active > 1 && is_recent(group.busy_at);
        if std::mem::replace(&mut group.is_confined, is_confined) != is_confined {
            group.threads.keys().for_each(|&thread| group.place(thread));
        }
    }
}

fn demand_of(thread: Pid) -> Option<u64> {
    let figures = std::fs::read_to_string(format!("/proc/self/task/{}/schedstat", thread.as_raw_pid())).ok()?;
    figures.split(' ').take(2).map(|nanoseconds| nanoseconds.parse::<u64>().ok()).sum()
}
