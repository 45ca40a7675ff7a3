// Every `match` and `replace` reads a pattern's `flags`, which calls eight getters. This spares those calls.

// In the order in which `RegExp.prototype` has their getters.
static const int wfx_getter_flags[] = {
    LRE_FLAG_GLOBAL,  LRE_FLAG_IGNORECASE,   LRE_FLAG_MULTILINE, LRE_FLAG_DOTALL,
    LRE_FLAG_UNICODE, LRE_FLAG_UNICODE_SETS, LRE_FLAG_STICKY,    LRE_FLAG_INDICES,
};

// Whether the script has left those getters alone, on the pattern and on its prototype.
static bool wfx_has_plain_flags(JSContext *ctx, JSValueConst value) {
    JSObject *pattern = JS_VALUE_GET_OBJ(value), *prototype = JS_VALUE_GET_OBJ(ctx->class_proto[JS_CLASS_REGEXP]);
    if (pattern->class_id != JS_CLASS_REGEXP || pattern->shape->proto != prototype || pattern->shape->prop_count != 1)
        return false;
    size_t found = 0;
    for (int i = 0; i < prototype->shape->prop_count && found < countof(wfx_getter_flags); i++) {
        if ((prototype->shape->prop[i].flags & JS_PROP_TMASK) != JS_PROP_GETSET) continue;
        JSObject *getter = prototype->prop[i].u.getset.getter;
        found += getter && getter->class_id == JS_CLASS_C_FUNCTION &&
                 getter->u.cfunc.c_function.getter_magic == js_regexp_get_flag &&
                 getter->u.cfunc.magic == wfx_getter_flags[found];
    }
    return found == countof(wfx_getter_flags);
}

static JSValue wfx_plain_flags(JSContext *ctx, JSValueConst pattern) {
    int flags = lre_get_flags(str8(JS_VALUE_GET_OBJ(pattern)->u.regexp.bytecode)), length = 0;
    char letters[8] = {'d'};
    length += (flags & LRE_FLAG_INDICES) != 0;
    for (int i = 0; i < 7; i++) {
        if (flags & wfx_getter_flags[i]) letters[length++] = "gimsuvy"[i];
    }
    return length ? js_new_string8_len(ctx, letters, length) : js_empty_string(ctx->rt);
}
