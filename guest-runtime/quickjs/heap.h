// QuickJS's allocator. Nearly all its blocks are small and short-lived, so those come from free lists by size.
// Nothing here fails: the host ends the run when memory cannot grow.

// A block follows a word that holds its usable size. Both together are a multiple of 8 bytes.
#define WFX_WORD sizeof(size_t)
#define WFX_SMALL 508
#define WFX_CHUNK (64 << 10)

static struct {
    void *free[WFX_SMALL / 8 + 1];
    uint8_t *next, *end;
} wfx_heap;

static inline size_t wfx_size(const void *block) {
    return ((const size_t *)block)[-1];
}

// Puts a large block in what libc returned.
static void *wfx_large(size_t *start, size_t size) {
    if (!start) return NULL;
    start[1] = size;
    return start + 2;
}

static no_inline void *wfx_malloc_new(size_t size) {
    if (size > WFX_SMALL) return size > INT32_MAX ? NULL : wfx_large(malloc(size + 2 * WFX_WORD), size);
    size = ((size + WFX_WORD + 7) & ~7) - WFX_WORD;
    if ((size_t)(wfx_heap.end - wfx_heap.next) < size + WFX_WORD) {
        uint8_t *chunk = malloc(WFX_CHUNK);
        if (!chunk) return NULL;
        wfx_heap.next = chunk + WFX_WORD;
        wfx_heap.end = chunk + WFX_CHUNK;
    }
    size_t *header = (size_t *)wfx_heap.next;
    wfx_heap.next += size + WFX_WORD;
    *header = size;
    return header + 1;
}

static inline void *wfx_malloc(size_t size) {
    if (likely(size <= WFX_SMALL)) {
        void **list = &wfx_heap.free[(size + WFX_WORD - 1) / 8], *block = *list;
        if (likely(block)) {
            *list = *(void **)block;
            return block;
        }
    }
    return wfx_malloc_new(size);
}

static inline void *wfx_calloc(size_t size) {
    void *block = wfx_malloc(size);
    return block ? memset(block, 0, size) : NULL;
}

static inline void wfx_free(void *block) {
    size_t size = wfx_size(block);
    if (unlikely(size > WFX_SMALL)) return free((size_t *)block - 2);
    *(void **)block = wfx_heap.free[size / 8];
    wfx_heap.free[size / 8] = block;
}

static void *wfx_realloc(void *block, size_t size) {
    size_t old = wfx_size(block);
    if (size <= old && old - size < 32) return block;
    if (old > WFX_SMALL && size > WFX_SMALL && size <= INT32_MAX)
        return wfx_large(realloc((size_t *)block - 2, size + 2 * WFX_WORD), size);
    void *moved = wfx_malloc(size);
    if (!moved) return NULL;
    memcpy(moved, block, size < old ? size : old);
    wfx_free(block);
    return moved;
}

// Before the snapshot: blocks scattered through it would make each sandbox copy a page to reuse a few bytes.
void wfx_forget_free_blocks(void) {
    for (size_t list = 0; list < countof(wfx_heap.free); list++) {
        for (void *block; (block = wfx_heap.free[list]); memset(block, 0, wfx_size(block)))
            wfx_heap.free[list] = *(void **)block;
    }
}

// Stands in for the stack check that every recursive function of QuickJS makes. By giving each a frame in the guest's
// own stack, it makes that one overflow before the native one, whose frames differ between machines.
#define WFX_CLAIM_STACK(size)                \
    ({                                       \
        volatile char frame[size];           \
        frame[0] = 0;                        \
        __asm__ volatile("" : : "r"(frame)); \
        false;                               \
    })
