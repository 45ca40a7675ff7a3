//! Counts the heap memory that each tenant's threads have allocated and that nobody has freed yet.
#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The counter that a block was added to. Any thread may free the block, so this is stored after its last byte.
type Owner = Option<&'static AtomicUsize>;

thread_local! {
    static OWNER: Cell<Owner> = const { Cell::new(None) };
}

/// The system's allocator, with counting. A program that serves tenants makes this its `#[global_allocator]`.
pub struct CountingAllocator;

/// Adds all that this thread allocates from now on to `counter`.
pub(crate) fn count_this_thread(counter: &'static AtomicUsize) {
    OWNER.set(Some(counter));
}

fn with_owner(size: usize, align: usize) -> Option<Layout> {
    Layout::from_size_align(size + size_of::<Owner>(), align).ok()
}

/// # Safety
///
/// `block` is null, or has room for an [`Owner`] after `size` bytes.
unsafe fn claim(block: *mut u8, size: usize) -> *mut u8 {
    if !block.is_null() {
        let owner = OWNER.get();
        if let Some(counter) = owner {
            counter.fetch_add(size, Relaxed);
        }
        // SAFETY: The caller has made room for it.
        unsafe { block.add(size).cast::<Owner>().write_unaligned(owner) };
    }
    block
}

/// # Safety
///
/// `block` was given to [`claim`] with this `size`, and has not been freed.
unsafe fn owner_of(block: *mut u8, size: usize) -> Owner {
    // SAFETY: `claim` wrote it there, past the bytes that the block's user may touch.
    unsafe { block.add(size).cast::<Owner>().read_unaligned() }
}

// SAFETY: Each block comes from `System` with the alignment that was asked for and room for its owner, and goes back to
// `System` with that same layout.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(whole) = with_owner(layout.size(), layout.align()) else { return std::ptr::null_mut() };
        // SAFETY: `whole` is not empty, and has room for the owner.
        unsafe { claim(System.alloc(whole), layout.size()) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some(whole) = with_owner(layout.size(), layout.align()) else { return std::ptr::null_mut() };
        // SAFETY: As in `alloc`.
        unsafe { claim(System.alloc_zeroed(whole), layout.size()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(whole) = with_owner(layout.size(), layout.align()) else { return };
        // SAFETY: The caller had the block from this allocator, with this layout.
        unsafe {
            if let Some(counter) = owner_of(block, layout.size()) {
                counter.fetch_sub(layout.size(), Relaxed);
            }
            System.dealloc(block, whole);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let (Some(old), Some(new)) = (with_owner(layout.size(), layout.align()), with_owner(new_size, layout.align()))
        else {
            return std::ptr::null_mut();
        };
        // SAFETY: The caller had the block from this allocator, with this layout. If `System` fails, the block and its
        // owner stay as they were.
        unsafe {
            let owner = owner_of(block, layout.size());
            let moved = System.realloc(block, old, new.size());
            if let Some(counter) = owner
                && !moved.is_null()
            {
                counter.fetch_sub(layout.size(), Relaxed);
            }
            claim(moved, new_size)
        }
    }
}
