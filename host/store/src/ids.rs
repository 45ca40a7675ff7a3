//! Makes run ids, which are ULIDs, and reads the clock that they begin with.

use ulid::Ulid;
use wfx_core::RunId;

/// A later time is damage. It is in the year 6429, and half of what an id can hold.
pub(crate) const LATEST_TIME: u64 = 1 << 47;

/// Milliseconds since 1970.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

/// An id that is unique, and sorts by the system's clock. A new run takes [`Store::next_id`](crate::Store::next_id).
pub fn random_id() -> RunId {
    run_id(Ulid::generate())
}

/// The time that an id holds.
pub fn time_of(id: &RunId) -> Option<u64> {
    Some(Ulid::from_string(id.as_str()).ok()?.timestamp_ms()).filter(|&time| time < LATEST_TIME)
}

pub(crate) fn run_id(ulid: Ulid) -> RunId {
    ulid.to_string().to_lowercase().try_into().expect("a ULID is a run id")
}
