// Small additions that quickjs.patch calls: quicker objects and strings, and the place where a script got stuck.

// This is false until the first turn.
static bool wfx_running;

// QuickJS grows a shape in place when one object has it, so the next object with the same keys finds none of the
// steps and builds them all again. Holding on to the latest small shapes lets it find them.
static void wfx_keep_shape(JSRuntime *rt, JSShape *shape) {
    static JSShape *kept[256];
    static uint8_t next;
    // The guest has a second runtime, which takes no turns, and whose shapes must not get in here.
    if (!wfx_running || !shape->is_hashed || shape->prop_count > 16) return;
    JSShape *oldest = kept[next];
    kept[next++] = js_dup_shape(shape);
    if (oldest) js_free_shape(rt, oldest);
}

// How many of the `n` bytes stand for themselves in a JSON string. With `ascii`, only those below 0x80 do.
static inline size_t wfx_plain_bytes(const uint8_t *text, size_t n, bool ascii) {
    size_t i = 0;
    for (; i + 16 <= n; i += 16) {
        v128_t bytes = wasm_v128_load(text + i), space = wasm_i8x16_splat(' ');
        v128_t quoting = wasm_i8x16_eq(bytes, wasm_i8x16_splat('"')) | wasm_i8x16_eq(bytes, wasm_i8x16_splat('\\'));
        int special = wasm_i8x16_bitmask(quoting | (ascii ? wasm_i8x16_lt(bytes, space) : wasm_u8x16_lt(bytes, space)));
        if (special) return i + __builtin_ctz(special);
    }
    while (i < n && text[i] >= ' ' && text[i] != '"' && text[i] != '\\' && !(ascii && text[i] >= 0x80)) i++;
    return i;
}

// For `JSON.stringify`: appends the characters from `start` on that need no escape, and returns where they end.
static int wfx_append_plain(StringBuffer *buffer, JSString *text, int start) {
    int end = start;
    if (text->is_wide_char) {
        const uint16_t *c = str16(text);
        while (end < text->len && c[end] >= ' ' && c[end] != '"' && c[end] != '\\' && !is_surrogate(c[end])) end++;
    } else {
        end += wfx_plain_bytes(str8(text) + start, text->len - start, false);
    }
    string_buffer_concat(buffer, text, start, end);
    return end;
}

// Whether `wfx_concat` suits these parts of a template literal: a long one is better shared than copied.
static bool wfx_are_short(int count, JSValueConst *parts) {
    for (int i = 0; i < count; i++) {
        if (JS_VALUE_GET_TAG(parts[i]) == JS_TAG_STRING_ROPE) return false;
        if (JS_VALUE_GET_TAG(parts[i]) == JS_TAG_STRING && JS_VALUE_GET_STRING(parts[i])->len > 8192) return false;
    }
    return true;
}

static JSValue wfx_concat(JSContext *ctx, JSValueConst first, int count, JSValueConst *rest) {
    StringBuffer buffer;
    string_buffer_init(ctx, &buffer, 96);
    string_buffer_concat_value(&buffer, first);
    for (int i = 0; i < count; i++) {
        char digits[16];
        if (JS_VALUE_GET_TAG(rest[i]) == JS_TAG_INT)
            string_buffer_write8(&buffer, (uint8_t *)digits, i32toa(digits, JS_VALUE_GET_INT(rest[i])));
        else string_buffer_concat_value(&buffer, rest[i]);
    }
    return string_buffer_end(&buffer);
}

static struct {
    char file[256];
    int offset;
} wfx_stuck;

// Notes the `await` that a suspended function is at, if it is in a script and none is noted yet.
static void wfx_note_await(JSRuntime *rt, JSAsyncFunctionData *function) {
    JSStackFrame *frame = &function->func_state.frame;
    // While cycles are freed, the function's code may be gone already.
    if (wfx_stuck.offset || !function->is_active || rt->gc_phase == JS_GC_PHASE_REMOVE_CYCLES) return;
    JSFunctionBytecode *code = JS_VALUE_GET_OBJ(frame->cur_func)->u.func.function_bytecode;
    const char *file = JS_AtomGetStrRT(rt, wfx_stuck.file, sizeof wfx_stuck.file, code->filename);
    if (file[0] != '<') find_line_num(code->realm, code, frame->cur_pc - code->byte_code_buf - 1, &wfx_stuck.offset);
}

void wfx_begin_turn(void) {
    wfx_running = true;
    wfx_stuck.offset = 0;
}

// Returns the file and offset of the `await` that a script is stuck at. That is the first one whose function was freed
// in this turn, because nothing could resume it, or else the latest one that is still suspended.
const char *wfx_stuck_at(JSContext *ctx, int *offset) {
    struct list_head *link;
    list_for_each_prev(link, &ctx->rt->gc_obj_list) {
        JSGCObjectHeader *object = list_entry(link, JSGCObjectHeader, link);
        if (object->gc_obj_type == JS_GC_OBJ_TYPE_ASYNC_FUNCTION)
            wfx_note_await(ctx->rt, (JSAsyncFunctionData *)object);
    }
    *offset = wfx_stuck.offset;
    return wfx_stuck.file;
}
