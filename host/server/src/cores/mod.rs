//! Keeps busy tenants off the first core, which is then free for the server itself and for tenants with little to do.
//!
//! Only Linux lets a program choose the cores of a thread. Elsewhere the system shares all cores among all threads.

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
pub(crate) use linux::{ThreadGroup, confine_busy};

#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub(crate) struct ThreadGroup;

#[cfg(not(target_os = "linux"))]
impl ThreadGroup {
    pub fn join(&self) {}

    pub fn leave(&self) {}

    pub fn is_confined(&self) -> bool {
        false
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn confine_busy(_groups: &[&ThreadGroup]) {}

/// The cores that tenants may keep busy, together.
pub fn tenants_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().saturating_sub(1).max(1))
}
