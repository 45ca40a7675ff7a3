//! Has glibc's allocator give freed memory back to the system. With any other allocator these do nothing.

/// Has the C library give its free memory back to the system. glibc would otherwise keep most of it.
pub(crate) fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "only the C library can do this")]
    // SAFETY: It takes no pointer, and locks each arena that it works on.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has glibc map each large block by itself, so that freeing it gives it back at once.
pub(crate) fn map_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "only the C library can do this")]
    // SAFETY: It takes no pointer, and only changes how later blocks are found.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}
