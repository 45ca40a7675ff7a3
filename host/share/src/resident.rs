//! Measures the process's memory, which has more in it than is counted: the stacks of sandboxes, the database's cache,
//! and blocks that the allocator has yet to give back.

use std::time::{Duration, Instant};

/// How long one measurement is used.
const FRESH_FOR: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct Resident(Option<(Instant, u64)>);

impl Resident {
    pub fn bytes(&mut self) -> u64 {
        match self.0 {
            Some((at, bytes)) if at.elapsed() < FRESH_FOR => bytes,
            _ => self.0.insert((Instant::now(), resident_bytes().unwrap_or(0))).1,
        }
    }
}

/// The pages that the process has written to. Only Linux says.
pub fn resident_bytes() -> Option<u64> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    let mut pages = statm.split(' ').map(str::parse::<u64>).skip(1);
    let (resident, shared) = (pages.next()?.ok()?, pages.next()?.ok()?);
    Some(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
}
