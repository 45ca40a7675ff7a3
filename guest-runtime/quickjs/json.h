// `JSON.parse`: quicker than that of QuickJS, and with the error messages of V8, which end up in prompts.

typedef struct {
    JSContext *ctx;
    // UTF-8, with a NUL at `end`.
    const uint8_t *start, *at, *end;
} WfxJson;

// Throws `problem` at the cursor. Without one, what is at the cursor was unexpected.
static no_inline JSValue wfx_json_fail(WfxJson *json, const char *problem) {
    JSContext *ctx = json->ctx;
    int position = 0, c = *json->at;
    for (const uint8_t *p = json->start; p < json->at; p++) position += ((*p & 0xC0) != 0x80) + (*p >= 0xF0);
    if (!problem && json->at == json->end) return JS_ThrowSyntaxError(ctx, "Unexpected end of JSON input");
    if (!problem && c == '"') problem = "Unexpected string in";
    if (!problem && (c == '-' || is_digit(c))) problem = "Unexpected number in";
    if (problem) return JS_ThrowSyntaxError(ctx, "%s JSON at position %d", problem, position);

    static const char *const not_json[] = {"undefined", "NaN", "Infinity", "[object Object]"};
    for (size_t i = 0; i < countof(not_json); i++) {
        if (strlen(not_json[i]) == (size_t)(json->end - json->start) && !strcmp(not_json[i], (const char *)json->start))
            return JS_ThrowSyntaxError(ctx, "\"%s\" is not valid JSON", not_json[i]);
    }
    JSValue source = JS_NewStringLen(ctx, (const char *)json->start, json->end - json->start);
    if (JS_IsException(source)) return source;
    JSString *text = JS_VALUE_GET_STRING(source);
    int length = text->len;
    bool cut_start = length > 20 && position >= 10, cut_end = length > 20 && position < length - 10;
    StringBuffer message;
    string_buffer_init(ctx, &message, 80);
    string_buffer_puts8(&message, "Unexpected token '");
    string_buffer_concat(&message, text, position, position + 1);
    string_buffer_puts8(&message, cut_start ? "', ...\"" : "', \"");
    string_buffer_concat(&message, text, cut_start ? position - 10 : 0, cut_end ? position + 10 : length);
    string_buffer_puts8(&message, cut_end ? "\"... is not valid JSON" : "\" is not valid JSON");
    JS_FreeValue(ctx, source);
    JSValue words = string_buffer_end(&message);
    JSValue error = js_error_constructor(ctx, JS_UNDEFINED, 1, vc(&words), JS_SYNTAX_ERROR);
    JS_FreeValue(ctx, words);
    return JS_Throw(ctx, error);
}

// Moves past white space, and returns the byte there.
static inline int wfx_json_peek(WfxJson *json) {
    const uint8_t *at = json->at;
    while (unlikely(*at <= ' ') && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')) at++;
    return *(json->at = at);
}

static inline bool wfx_json_accept(WfxJson *json, int byte) {
    return wfx_json_peek(json) == byte && ++json->at;
}

// Reads the escape whose backslash the cursor is at. Returns its character, or throws and returns -1.
static int wfx_json_escape(WfxJson *json) {
    static const char names[] = "\"\\/bfnrt", characters[] = "\"\\/\b\f\n\r\t";
    int c = *++json->at;
    if (c != 'u') {
        for (int i = 0; names[i]; i++) {
            if (names[i] == c) return json->at++, characters[i];
        }
        // V8 has no name for the mistake at the end of the text, or beyond Latin-1.
        return wfx_json_fail(json, json->at == json->end || c >= 0xC4 ? NULL : "Bad escaped character in"), -1;
    }
    c = 0;
    for (int i = 0; i < 4; i++) {
        int digit = from_hex(*++json->at);
        if (digit < 0) return wfx_json_fail(json, "Bad Unicode escape in"), -1;
        c = c << 4 | digit;
    }
    return json->at++, c;
}

// Reads the rest of a string that has an escape or a character beyond ASCII.
static no_inline JSValue wfx_json_mixed_string(WfxJson *json) {
    StringBuffer buffer;
    string_buffer_init(json->ctx, &buffer, 64);
    for (;;) {
        size_t plain = wfx_plain_bytes(json->at, json->end - json->at, true);
        if (plain) string_buffer_write8(&buffer, json->at, plain);
        int c = *(json->at += plain);
        if (c == '"') return json->at++, string_buffer_end(&buffer);
        if (c < ' ') {
            wfx_json_fail(
                json, json->at == json->end ? "Unterminated string in" : "Bad control character in string literal in");
            break;
        }
        c = c == '\\' ? wfx_json_escape(json) : (int)utf8_decode(json->at, &json->at);
        if (c < 0 || string_buffer_putc(&buffer, c)) break;
    }
    string_buffer_free(&buffer);
    return JS_EXCEPTION;
}

// If the rest of this string is plain ASCII, moves past it and returns its length. Otherwise returns -1.
static inline int wfx_json_plain_string(WfxJson *json) {
    size_t plain = wfx_plain_bytes(json->at, json->end - json->at, true);
    if (json->at[plain] != '"') return -1;
    json->at += plain + 1;
    return plain;
}

static JSAtom wfx_json_key(WfxJson *json) {
    const char *text = (const char *)json->at;
    int length = wfx_json_plain_string(json);
    if (length >= 0) return JS_NewAtomLen(json->ctx, text, length);
    JSValue key = wfx_json_mixed_string(json);
    return JS_IsException(key) ? JS_ATOM_NULL : JS_NewAtomStr(json->ctx, JS_VALUE_GET_STRING(key));
}

static JSValue wfx_json_number(WfxJson *json) {
    static const double tens[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const uint8_t *start = json->at, *at = start + (*start == '-');
    uint64_t digits = 0;
    int decimals = 0;
    if (!is_digit(*at)) return json->at = at, wfx_json_fail(json, "No number after minus sign in");
    if (*at == '0' && is_digit(at[1])) return json->at = at + 1, wfx_json_fail(json, NULL);
    while (is_digit(*at)) digits = digits * 10 + (*at++ - '0');
    if (*at == '.') {
        if (!is_digit(*++at)) return json->at = at, wfx_json_fail(json, "Unterminated fractional number in");
        for (; is_digit(*at); decimals++) digits = digits * 10 + (*at++ - '0');
    }
    bool has_exponent = (*at | ' ') == 'e';
    if (has_exponent) {
        at += 1 + (at[1] == '+' || at[1] == '-');
        if (!is_digit(*at)) return json->at = at, wfx_json_fail(json, "Exponent part is missing a number in");
        while (is_digit(*at)) at++;
    }
    json->at = at;
    if (has_exponent || at - start > 15) return js_number(strtod((const char *)start, NULL));
    // Both numbers are exact, so their quotient is correctly rounded.
    double size = decimals ? (int64_t)digits / tens[decimals] : (int64_t)digits;
    return js_number(*start == '-' ? -size : size);
}

static JSValue wfx_json_word(WfxJson *json, const char *word, JSValue value) {
    for (; *word; word++, json->at++) {
        if (*json->at != *word) return wfx_json_fail(json, NULL);
    }
    return value;
}

static no_inline JSValue wfx_json_value(WfxJson *json);

// Fills `array`, whose bracket the cursor has passed. Returns an exception or `undefined`.
static JSValue wfx_json_items(WfxJson *json, JSObject *array) {
    if (wfx_json_accept(json, ']')) return JS_UNDEFINED;
    do {
        JSValue item = wfx_json_value(json);
        if (JS_IsException(item) || add_fast_array_element(json->ctx, array, item, 0) < 0) return JS_EXCEPTION;
    } while (wfx_json_accept(json, ','));
    return wfx_json_accept(json, ']') ? JS_UNDEFINED
                                      : wfx_json_fail(json, "Expected ',' or ']' after array element in");
}

// Fills `object`, whose brace the cursor has passed. Returns an exception or `undefined`.
static JSValue wfx_json_fields(WfxJson *json, JSObject *object) {
    JSContext *ctx = json->ctx;
    if (wfx_json_accept(json, '}')) return JS_UNDEFINED;
    do {
        bool first = !object->shape->prop_count;
        if (!wfx_json_accept(json, '"'))
            return wfx_json_fail(
                json, first ? "Expected property name or '}' in" : "Expected double-quoted property name in");
        JSAtom key = wfx_json_key(json);
        if (key == JS_ATOM_NULL) return JS_EXCEPTION;
        JSValue value = wfx_json_accept(json, ':')
                            ? wfx_json_value(json)
                            : wfx_json_fail(json, first ? "Expected ':' after property name in" : NULL);
        JSProperty *field = NULL;
        if (!JS_IsException(value)) {
            if (find_own_property(&field, object, key)) JS_FreeValue(ctx, field->u.value);
            else field = add_property(ctx, object, key, JS_PROP_C_W_E);
        }
        JS_FreeAtom(ctx, key);
        if (!field) return JS_FreeValue(ctx, value), JS_EXCEPTION;
        field->u.value = value;
    } while (wfx_json_accept(json, ','));
    return wfx_json_accept(json, '}') ? JS_UNDEFINED
                                      : wfx_json_fail(json, "Expected ',' or '}' after property value in");
}

static no_inline JSValue wfx_json_value(WfxJson *json) {
    JSContext *ctx = json->ctx;
    int c = wfx_json_peek(json);
    if (c == '"') {
        const char *text = (const char *)++json->at;
        int length = wfx_json_plain_string(json);
        return length < 0 ? wfx_json_mixed_string(json) : js_new_string8_len(ctx, text, length);
    }
    if (c == '-' || is_digit(c)) return wfx_json_number(json);
    if (c == 't') return wfx_json_word(json, "true", JS_TRUE);
    if (c == 'f') return wfx_json_word(json, "false", JS_FALSE);
    if (c == 'n') return wfx_json_word(json, "null", JS_NULL);
    if (c != '[' && c != '{') return wfx_json_fail(json, NULL);

    (void)WFX_CLAIM_STACK(64);
    json->at++;
    JSValue value = c == '[' ? JS_NewArray(ctx) : JS_NewObject(ctx);
    if (JS_IsException(value)) return value;
    JSObject *object = JS_VALUE_GET_OBJ(value);
    if (!JS_IsException(c == '[' ? wfx_json_items(json, object) : wfx_json_fields(json, object))) return value;
    return JS_FreeValue(ctx, value), JS_EXCEPTION;
}

static JSValue wfx_json_parse(JSContext *ctx, const char *text, size_t length) {
    WfxJson json = {ctx, (const uint8_t *)text, (const uint8_t *)text, (const uint8_t *)text + length};
    JSValue value = wfx_json_value(&json);
    if (JS_IsException(value) || (wfx_json_peek(&json), json.at == json.end)) return value;
    JS_FreeValue(ctx, value);
    return wfx_json_fail(&json, "Unexpected non-whitespace character after");
}
