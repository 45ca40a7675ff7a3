//! Divides the memory and threads of a server among its tenants.
//!
//! A tenant's memory is the sum of two things. The [`CountingAllocator`] counts all that its threads have allocated,
//! whatever the code that did so. A [`Reservation`] stands for what is about to be allocated, and for the memory of
//! sandboxes, which is not on the heap. Work whose size a tenant chooses makes a reservation first, and waits or is
//! refused if its [`Share`] has no room.

mod allocator;
mod heaps;
mod resident;
mod share;
#[cfg(test)]
mod tests;

pub use allocator::{CountingAllocator, use_server_heap};
pub use heaps::release_free_memory;
pub use resident::resident_bytes;
pub use share::{Memory, NoRoom, Reservation, Share};
