//! Counts the heap memory that each tenant's threads have allocated and that nobody has freed yet.
#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::heaps::{self, ServerHeap};

/// The counter that a block was added to. Any thread may free the block, so this is stored after its last byte.
///
/// Counted blocks come from the [`ServerHeap`]. Until a server starts none is counted, so other commands keep the system's
/// allocator.
type Owner = Option<&'static AtomicUsize>;

thread_local! {
    static TENANT: Cell<Owner> = const { Cell::new(None) };
}

/// The owner of what a server allocates for no tenant.
static SERVER: OnceLock<AtomicUsize> = OnceLock::new();

/// An allocator that counts. A program that serves tenants makes this its `#[global_allocator]`.
pub struct CountingAllocator;

/// Adds all that this thread allocates from now on to `counter`.
pub(crate) fn count_this_thread(counter: &'static AtomicUsize) {
    TENANT.set(Some(counter));
}

/// Takes all later blocks from the heap that suits a server, and not only tenants'.
pub fn use_server_heap() {
    heaps::configure();
    SERVER.get_or_init(AtomicUsize::default);
}

fn current_owner() -> Owner {
    TENANT.get().or_else(|| SERVER.get())
}

fn heap_of(owner: Owner) -> &'static dyn GlobalAlloc {
    if owner.is_some() { &ServerHeap } else { &System }
}

fn with_owner(size: usize, align: usize) -> Option<Layout> {
    Layout::from_size_align(size + size_of::<Owner>(), align).ok()
}

/// # Safety
///
/// `block` is null, or has room for an [`Owner`] after `size` bytes.
unsafe fn claim(block: *mut u8, size: usize, owner: Owner) -> *mut u8 {
    if !block.is_null() {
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

// These are never inlined, since a copy at each use would add a megabyte to the binary.
//
// SAFETY: Each block comes from its owner's heap with the alignment that was asked for and room for the owner, and goes back
// to that heap with that same layout.
unsafe impl GlobalAlloc for CountingAllocator {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(whole) = with_owner(layout.size(), layout.align()) else { return std::ptr::null_mut() };
        let owner = current_owner();
        // SAFETY: `whole` is not empty, and has room for the owner.
        unsafe { claim(heap_of(owner).alloc(whole), layout.size(), owner) }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some(whole) = with_owner(layout.size(), layout.align()) else { return std::ptr::null_mut() };
        let owner = current_owner();
        // SAFETY: As in `alloc`.
        unsafe { claim(heap_of(owner).alloc_zeroed(whole), layout.size(), owner) }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(whole) = with_owner(layout.size(), layout.align()) else { return };
        // SAFETY: The caller had the block from this allocator, with this layout.
        unsafe {
            let owner = owner_of(block, layout.size());
            if let Some(counter) = owner {
                counter.fetch_sub(layout.size(), Relaxed);
            }
            heap_of(owner).dealloc(block, whole);
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let (Some(old), Some(new)) = (with_owner(layout.size(), layout.align()), with_owner(new_size, layout.align()))
        else {
            return std::ptr::null_mut();
        };
        // SAFETY: The caller had the block from this allocator, with this layout. If there is no new block, the old one
        // and its owner stay as they were.
        unsafe {
            let (old_owner, owner) = (owner_of(block, layout.size()), current_owner());
            let moved = if old_owner.is_some() == owner.is_some() {
                heap_of(owner).realloc(block, old, new.size())
            } else {
                let moved = heap_of(owner).alloc(new);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, layout.size().min(new_size));
                    heap_of(old_owner).dealloc(block, old);
                }
                moved
            };
            if let Some(counter) = old_owner
                && !moved.is_null()
            {
                counter.fetch_sub(layout.size(), Relaxed);
            }
            claim(moved, new_size, owner)
        }
    }
}
