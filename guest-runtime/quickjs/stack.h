// Replaces the stack check that every recursive function of QuickJS makes, and never reports an overflow. It gives the
// function a frame of `size` bytes in the guest's own stack, so that this stack overflows before the native one does.
// Native frames differ between machines, and the depth that a script can reach must not.
#define WFX_CLAIM_STACK(size)                \
    ({                                       \
        volatile char frame[size];           \
        frame[0] = 0;                        \
        __asm__ volatile("" : : "r"(frame)); \
        false;                               \
    })
