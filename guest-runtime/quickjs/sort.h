// `Array.prototype.sort` as Timsort, comparing the same pairs in the same order as V8. Any stable sort agrees with V8
// for a consistent comparator, but scripts also have ones that return NaN or a boolean, and then only this one does.

#define WFX_GALLOP 7

typedef struct {
    struct array_sort_context *comparator;
    ValueSlot *spare;
    int min_gallop, count;
    struct {
        ValueSlot *start;
        int length;
    } runs[64];
} WfxSort;

static inline bool wfx_less(WfxSort *sort, ValueSlot *a, ValueSlot *b) {
    return js_array_cmp_generic(a, b, sort->comparator) < 0;
}

static inline void wfx_move_slots(ValueSlot *to, ValueSlot *from, int count) {
    memmove(to, from, count * sizeof *to);
}

// The length of the run that `slots` begin with, which is turned round if it descends.
static int wfx_make_run(WfxSort *sort, ValueSlot *slots, int count) {
    if (count == 1) return 1;
    bool descends = wfx_less(sort, &slots[1], &slots[0]);
    int length = 2;
    while (length < count && wfx_less(sort, &slots[length], &slots[length - 1]) == descends) length++;
    for (int low = 0, high = length - 1; descends && low < high; low++, high--) {
        ValueSlot held = slots[low];
        slots[low] = slots[high];
        slots[high] = held;
    }
    return length;
}

// Whether `slot` belongs before `key`. With `after_equals`, so does one that is equal to it.
static inline bool wfx_precedes(WfxSort *sort, ValueSlot *slot, ValueSlot *key, bool after_equals) {
    return after_equals ? !wfx_less(sort, key, slot) : wfx_less(sort, slot, key);
}

// Where `key` belongs among `slots`, given that it is from `low` to `high`.
static inline int wfx_bisect(WfxSort *sort, ValueSlot *key, ValueSlot *slots, int low, int high, bool after_equals) {
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (wfx_precedes(sort, &slots[middle], key, after_equals)) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Where `key` belongs among `slots`, found in steps that double from `hint`.
static int wfx_gallop(WfxSort *sort, ValueSlot *key, ValueSlot *slots, int count, int hint, bool after_equals) {
    bool forwards = wfx_precedes(sort, &slots[hint], key, after_equals);
    int reach = forwards ? count - hint : hint + 1, near = 0, far = 1;
    while (far < reach &&
           wfx_precedes(sort, &slots[forwards ? hint + far : hint - far], key, after_equals) == forwards) {
        near = far;
        far = 2 * far + 1;
    }
    far = min_int(far, reach);
    return wfx_bisect(sort, key, slots, 1 + (forwards ? hint + near : hint - far), forwards ? hint + far : hint - near,
                      after_equals);
}

// What is left of a run that is being merged. `next` is its first slot, or its last if the merge goes backwards.
typedef struct {
    ValueSlot *next;
    int left;
} WfxRun;

// Moves `count` slots from `run` to `*to`, in the direction `step`.
static inline void wfx_take(ValueSlot **to, WfxRun *run, int count, int step) {
    int back = step > 0 ? 0 : count - 1;
    if (count == 1) **to = *run->next;
    else wfx_move_slots(*to - back, run->next - back, count);
    *to += step * count;
    run->next += step * count;
    run->left -= count;
}

// How many slots of `run` go out before `key`.
static inline int wfx_streak(WfxSort *sort, ValueSlot *key, WfxRun *run, int step, bool after_equals) {
    if (step > 0) return wfx_gallop(sort, key, run->next, run->left, 0, after_equals);
    return run->left - wfx_gallop(sort, key, run->next - run->left + 1, run->left, run->left - 1, after_equals);
}

// Merges a run that was `saved` aside with the one that `stays`, into the room that the first left at `to`.
// The first slot to go out is one that stays, and the last is a saved one.
static inline void wfx_merge(WfxSort *sort, ValueSlot *to, WfxRun saved, WfxRun stays, int step) {
#define WFX_TAKE(run, count)                                  \
    do {                                                      \
        wfx_take(&to, &(run), count, step);                   \
        if (stays.left == 0 || saved.left <= 1) goto drained; \
    } while (0)
    // V8 merges from the high end by the mirror image of this, except that it gallops through the left run first.
    WFX_TAKE(stays, 1);
    for (int min_gallop = sort->min_gallop;; sort->min_gallop = ++min_gallop) {
        int saved_wins = 0, stays_wins = 0;
        while (saved_wins < min_gallop && stays_wins < min_gallop) {
            if (step > 0 ? wfx_less(sort, stays.next, saved.next) : wfx_less(sort, saved.next, stays.next)) {
                stays_wins++, saved_wins = 0;
                WFX_TAKE(stays, 1);
            } else {
                saved_wins++, stays_wins = 0;
                WFX_TAKE(saved, 1);
            }
        }
        min_gallop++;
        WfxRun *left = step > 0 ? &saved : &stays, *right = step > 0 ? &stays : &saved;
        int left_wins, right_wins;
        do {
            sort->min_gallop = min_gallop = max_int(1, min_gallop - 1);
            left_wins = wfx_streak(sort, right->next, left, step, true);
            WFX_TAKE(*left, left_wins);
            WFX_TAKE(*right, 1);
            right_wins = wfx_streak(sort, left->next, right, step, false);
            WFX_TAKE(*right, right_wins);
            WFX_TAKE(*left, 1);
        } while (left_wins >= WFX_GALLOP || right_wins >= WFX_GALLOP);
    }
drained:
    wfx_take(&to, &stays, stays.left, step);
    wfx_take(&to, &saved, saved.left, step);
#undef WFX_TAKE
}

// Merges the runs at `index` and after it.
static void wfx_merge_at(WfxSort *sort, int index) {
    ValueSlot *a = sort->runs[index].start, *b = sort->runs[index + 1].start;
    int a_length = sort->runs[index].length, b_length = sort->runs[index + 1].length;
    sort->runs[index].length += b_length;
    if (index == --sort->count - 2) sort->runs[index + 1] = sort->runs[index + 2];

    int in_place = wfx_gallop(sort, b, a, a_length, 0, true);
    a += in_place;
    if (!(a_length -= in_place)) return;
    if (!(b_length = wfx_gallop(sort, b - 1, b, b_length, b_length - 1, false))) return;
    if (a_length <= b_length) {
        wfx_move_slots(sort->spare, a, a_length);
        wfx_merge(sort, a, (WfxRun){sort->spare, a_length}, (WfxRun){b, b_length}, 1);
    } else {
        wfx_move_slots(sort->spare, b, b_length);
        wfx_merge(sort, b + b_length - 1, (WfxRun){sort->spare + b_length - 1, b_length}, (WfxRun){b - 1, a_length},
                  -1);
    }
}

// Merges runs until their lengths fall off as fast as Fibonacci numbers, or with `all`, until there is one.
static void wfx_collapse(WfxSort *sort, bool all) {
#define WFX_LENGTH(index) sort->runs[index].length
    while (sort->count > 1) {
        int n = sort->count - 2;
        bool uneven = (n > 0 && WFX_LENGTH(n - 1) <= WFX_LENGTH(n) + WFX_LENGTH(n + 1)) ||
                      (n > 1 && WFX_LENGTH(n - 2) <= WFX_LENGTH(n - 1) + WFX_LENGTH(n));
        if (all || uneven) wfx_merge_at(sort, n - (n > 0 && WFX_LENGTH(n - 1) < WFX_LENGTH(n + 1)));
        else if (WFX_LENGTH(n) <= WFX_LENGTH(n + 1)) wfx_merge_at(sort, n);
        else break;
    }
#undef WFX_LENGTH
}

static no_inline void wfx_sort(ValueSlot *slots, int count, struct array_sort_context *comparator) {
    WfxSort sort = {comparator, count < 64 ? NULL : js_malloc(comparator->ctx, count / 2 * sizeof *slots), WFX_GALLOP};
    if (count >= 64 && !sort.spare) comparator->exception = 1;
    if (count < 2 || comparator->exception) return;
    int min_run = count, odd = 0;
    for (; min_run >= 64; min_run >>= 1) odd |= min_run & 1;
    for (int length; count; slots += length, count -= length) {
        for (length = wfx_make_run(&sort, slots, count); length < min_int(min_run + odd, count); length++) {
            int place = wfx_bisect(&sort, &slots[length], slots, 0, length, true);
            ValueSlot held = slots[length];
            wfx_move_slots(slots + place + 1, slots + place, length - place);
            slots[place] = held;
        }
        sort.runs[sort.count].start = slots;
        sort.runs[sort.count++].length = length;
        wfx_collapse(&sort, false);
    }
    wfx_collapse(&sort, true);
    js_free(comparator->ctx, sort.spare);
}
