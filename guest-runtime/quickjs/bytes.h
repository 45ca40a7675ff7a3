// Copies and compares memory with SIMD. These replace libc's, which work a word or a byte at a time, and are
// quicker than `memory.copy` for the short strings that scripts mostly handle, since that leaves WebAssembly.

#include <wasm_simd128.h>

#define WFX_LIBC __attribute__((no_builtin, noinline))

// Copies `n` bytes, from one `type` to two, as a first and a last piece that may overlap.
#define WFX_COPY_ENDS(type)                                                  \
    do {                                                                     \
        typedef type __attribute__((aligned(1), may_alias)) piece;           \
        piece first = *(piece *)s, last = *(piece *)(s + n - sizeof(piece)); \
        *(piece *)d = first;                                                 \
        *(piece *)(d + n - sizeof(piece)) = last;                            \
    } while (0)

__attribute__((no_builtin, always_inline)) static inline void wfx_move(uint8_t *d, const uint8_t *s, size_t n) {
    if (n > 32) {
        v128_t first = wasm_v128_load(s), last = wasm_v128_load(s + n - 16);
        if ((uintptr_t)d - (uintptr_t)s >= n) {
#pragma clang loop unroll_count(4)
            for (size_t i = 16; i < n - 16; i += 16) wasm_v128_store(d + i, wasm_v128_load(s + i));
        } else {
            for (size_t i = n - 16; i > 16; i -= 16) wasm_v128_store(d + i - 16, wasm_v128_load(s + i - 16));
        }
        wasm_v128_store(d, first);
        wasm_v128_store(d + n - 16, last);
    } else if (n >= 16) {
        WFX_COPY_ENDS(v128_t);
    } else if (n >= 8) {
        WFX_COPY_ENDS(uint64_t);
    } else if (n >= 4) {
        WFX_COPY_ENDS(uint32_t);
    } else if (n >= 2) {
        WFX_COPY_ENDS(uint16_t);
    } else if (n) {
        *d = *s;
    }
}

WFX_LIBC void *memmove(void *to, const void *from, size_t n) {
    wfx_move(to, from, n);
    return to;
}

WFX_LIBC void *memcpy(void *to, const void *from, size_t n) {
    wfx_move(to, from, n);
    return to;
}

WFX_LIBC int memcmp(const void *left, const void *right, size_t n) {
    const uint8_t *a = left, *b = right;
    size_t i = 0;
    for (; i + 16 <= n; i += 16) {
        int differ = wasm_i8x16_bitmask(wasm_i8x16_ne(wasm_v128_load(a + i), wasm_v128_load(b + i)));
        if (differ) {
            i += __builtin_ctz(differ);
            return a[i] - b[i];
        }
    }
    for (; i < n; i++) {
        if (a[i] != b[i]) return a[i] - b[i];
    }
    return 0;
}
