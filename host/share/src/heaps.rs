//! Sets a server's allocators up, and has them give freed memory back to the system. Only glibc's needs this help.

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) use std::alloc::System as ServerHeap;

/// mimalloc frees another thread's block without a lock. With glibc's allocator, the server's first threads would wait for
/// locks that a preempted tenant holds. C libraries still use that one.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) use mimalloc::MiMalloc as ServerHeap;

/// Has the allocators keep little free memory.
pub(crate) fn configure() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // A huge page can be given back only when all of it is free.
        mimalloc::option_set(mimalloc::sys::mi_option_allow_thp, 0);
        // A large block that is mapped by itself is given back as soon as it is freed.
        #[expect(unsafe_code, reason = "only the C library can do this")]
        // SAFETY: It takes no pointer, and only changes how later blocks are found.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        }
    }
}

/// Gives back all that is free now. The allocators would otherwise keep most of it.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        mimalloc::collect(true);
        #[expect(unsafe_code, reason = "only the C library can do this")]
        // SAFETY: It takes no pointer, and locks each arena that it works on.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
