// Connects QuickJS to the allocator of wasi-libc, which is dlmalloc, through a cache of freed blocks.
//
// Nearly all of QuickJS's blocks are small and short-lived, so a small block that is freed waits in a list for the next
// request of its size. dlmalloc gets all such blocks back whenever the heap grows, and merges them, so that memory
// which was freed in one size can be used in any other.

#include <malloc.h>

// List `n` holds blocks with room for at least `16 * n + 12` bytes. These are the sizes that dlmalloc rounds up to.
#define WFX_LIST_COUNT 32
#define WFX_BLOCK_SIZE(list) (16 * (list) + 12)
#define WFX_LARGEST_CACHED WFX_BLOCK_SIZE(WFX_LIST_COUNT - 1)

// A request of this size could grow the heap by a lot, so the cache is emptied before it and not after.
#define WFX_HUGE_REQUEST (1 << 20)

// The first word of each cached block points to the next block of its list.
static void *wfx_free_lists[WFX_LIST_COUNT];

// The size of memory, in pages, when the cache was last emptied.
static size_t wfx_pages_at_flush;

static no_inline void wfx_flush_cache(void) {
    for (int list = 0; list < WFX_LIST_COUNT; list++) {
        while (wfx_free_lists[list]) {
            void *block = wfx_free_lists[list];
            wfx_free_lists[list] = *(void **)block;
            free(block);
        }
    }
    wfx_pages_at_flush = __builtin_wasm_memory_size(0);
}

// Call this before asking dlmalloc for `size` bytes.
static inline void wfx_flush_if_growing(size_t size) {
    if (unlikely(size >= WFX_HUGE_REQUEST || __builtin_wasm_memory_size(0) != wfx_pages_at_flush)) wfx_flush_cache();
}

static no_inline void *wfx_malloc_uncached(size_t size) {
    wfx_flush_if_growing(size);
    return size > INT32_MAX ? NULL : malloc(size);
}

static inline void *wfx_malloc(size_t size) {
    if (unlikely(size > WFX_LARGEST_CACHED)) return wfx_malloc_uncached(size);
    size_t list = (size + 3) / 16;
    void *block = wfx_free_lists[list];
    if (unlikely(!block)) return wfx_malloc_uncached(WFX_BLOCK_SIZE(list));
    wfx_free_lists[list] = *(void **)block;
    return block;
}

static inline void *wfx_calloc(size_t size) {
    void *block = wfx_malloc(size);
    return block ? memset(block, 0, size) : NULL;
}

// The same as `malloc_usable_size`, without the cost of a call in every allocation. dlmalloc keeps the size of a chunk
// in the word before the block, with flags in its low bits. `wfx_forget_free_blocks` checks this while sealing.
static inline size_t wfx_size(const void *block) {
    return (((const size_t *)block)[-1] & ~7) - sizeof(size_t);
}

// `size` is the block's `wfx_size`, which QuickJS has already looked up.
static inline void wfx_free(void *block, size_t size) {
    if (unlikely(size > WFX_LARGEST_CACHED)) return free(block);
    size_t list = (size - WFX_BLOCK_SIZE(0)) / 16;
    *(void **)block = wfx_free_lists[list];
    wfx_free_lists[list] = block;
}

static void *wfx_realloc(void *block, size_t old_size, size_t size) {
    if (size <= old_size && old_size - size < 32) return block;
    if (old_size > WFX_LARGEST_CACHED && size > WFX_LARGEST_CACHED) {
        wfx_flush_if_growing(size);
        return size > INT32_MAX ? NULL : realloc(block, size);
    }
    void *moved = wfx_malloc(size);
    if (!moved) return NULL;
    memcpy(moved, block, size < old_size ? size : old_size);
    wfx_free(block, old_size);
    return moved;
}

// Leaks the cached blocks before the snapshot is taken. They are scattered through it, so each sandbox would copy a
// whole page to reuse a few bytes. Zeroing them helps the snapshot compress.
void wfx_forget_free_blocks(void) {
    for (int list = 0; list < WFX_LIST_COUNT; list++) {
        while (wfx_free_lists[list]) {
            void *block = wfx_free_lists[list];
            wfx_free_lists[list] = *(void **)block;
            if (wfx_size(block) != malloc_usable_size(block)) abort();
            memset(block, 0, wfx_size(block));
        }
    }
}
