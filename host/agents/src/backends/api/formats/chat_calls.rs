//! Joins the fragments in which Chat Completions streams its tool calls.
//!
//! OpenAI gives each call an index of its own, and sends its id and name once. Other servers give every call the index
//! 0 or none, give no id or a new one on each fragment, or repeat the name.

use serde_json::{Value, json};

use super::{append, text};

/// Adds a fragment to the call that it belongs to, or begins a new call with it. Returns the length of its arguments.
pub fn add_fragment(calls: &mut Vec<Value>, fragment: &Value) -> usize {
    let at = match find_call(calls, fragment) {
        Some(at) if !begins_another(&calls[at], fragment) => at,
        earlier => {
            // A call of the same tool as the last one may have sent its name before it could be told apart.
            let name = earlier.map_or("", |at| name_of(&calls[at]));
            calls.push(json!({"function": {"name": name}}));
            calls.len() - 1
        }
    };
    let call = &mut calls[at];
    for (field, value) in fragment.as_object().into_iter().flatten() {
        let is_later_id = field == "id" && !call["id"].is_null();
        if field != "function" && !is_later_id && !is_empty(value) {
            call[field] = value.clone();
        }
    }
    if !name_of(fragment).is_empty() {
        call["function"]["name"] = name_of(fragment).into();
    }
    // Some servers open a call with empty arguments, and then send the real ones.
    if arguments_of(call) == "{}" && text(arguments_of(fragment)).starts_with('{') {
        call["function"]["arguments"] = "".into();
    }
    match arguments_of(fragment) {
        Value::Null => 0,
        Value::String(piece) => append(&mut call["function"]["arguments"], piece),
        whole => append(&mut call["function"]["arguments"], &whole.to_string()),
    }
}

/// Among the calls with the fragment's index, the one with its id, or else the latest.
fn find_call(calls: &[Value], fragment: &Value) -> Option<usize> {
    let has_index = |call: &Value| fragment["index"].is_null() || call["index"] == fragment["index"];
    let has_id = |call: &Value| !is_empty(&fragment["id"]) && call["id"] == fragment["id"];
    calls.iter().rposition(|call| has_index(call) && has_id(call)).or_else(|| calls.iter().rposition(has_index))
}

fn begins_another(call: &Value, fragment: &Value) -> bool {
    let name = name_of(fragment);
    let arguments = arguments_of(fragment);
    if name.is_empty() {
        // With no ids, the only sign of a second call may be that arguments open after the first call's have closed.
        let opens = text(arguments).trim_start().starts_with('{');
        return opens && call["id"].is_null() && arguments_of(call) != "{}" && has_whole_arguments(call);
    }
    if !name_of(call).is_empty() && name_of(call) != name {
        return true;
    }
    if is_empty(arguments) {
        let has_new_id = !is_empty(&fragment["id"]) && !call["id"].is_null() && call["id"] != fragment["id"];
        return has_new_id && (is_empty(arguments_of(call)) || has_whole_arguments(call));
    }
    has_whole_arguments(call)
}

fn has_whole_arguments(call: &Value) -> bool {
    let arguments = text(arguments_of(call));
    arguments.trim_end().ends_with('}') && serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_ok()
}

fn name_of(call: &Value) -> &str {
    text(&call["function"]["name"])
}

fn arguments_of(call: &Value) -> &Value {
    &call["function"]["arguments"]
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == ""
}
