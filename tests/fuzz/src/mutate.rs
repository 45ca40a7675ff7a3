//! Changes an input that is JSON so that it stays JSON. Changed bytes seldom get past the parser to our own code.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

/// The fields and literals of the source under test, which `run.sh` lists.
static WORDS: LazyLock<Vec<Value>> = LazyLock::new(|| values(&std::fs::read("words").unwrap()).unwrap());

/// Returns the mutated input, or `None` if libFuzzer should mutate it as bytes.
pub fn json(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut lines = Value::Array(values(input)?);
    for _ in 0..rng.u8(1..4) {
        let replacement = match rng.u8(..3) {
            0 => pick_node(&mut lines, rng).clone(),
            1 => rng.choice(&*WORDS)?.clone(),
            _ => edge_value(rng),
        };
        match pick_node(&mut lines, rng) {
            Value::Array(items) if !items.is_empty() && rng.u8(..8) > 0 => {
                let (a, b) = (rng.usize(..items.len()), rng.usize(..items.len()));
                match rng.u8(..4) {
                    0 => _ = items.remove(a),
                    1 => items.swap(a, b),
                    2 => items.insert(a, items[b].clone()),
                    _ => items.insert(a, replacement),
                }
            }
            Value::Object(fields) if rng.bool() => {
                _ = fields.insert(rng.choice(&*WORDS)?.as_str()?.into(), replacement)
            }
            Value::Object(fields) if rng.bool() => fields.retain(|_, _| rng.u8(..8) > 0),
            Value::String(text) if rng.bool() => {
                text.insert_str(
                    text.floor_char_boundary(rng.usize(..=text.len())),
                    replacement.as_str().unwrap_or("é"),
                );
            }
            value => *value = replacement,
        }
    }
    Some(lines.as_array()?.iter().flat_map(|line| format!("{line}\n").into_bytes()).collect())
}

fn values(input: &[u8]) -> Option<Vec<Value>> {
    serde_json::Deserializer::from_slice(input).into_iter().collect::<Result<_, _>>().ok()
}

fn pick_node<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let size = match value {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => 0,
    };
    if size == 0 || rng.u8(..4) == 0 {
        return value;
    }
    let at = rng.usize(..size);
    match value {
        Value::Object(fields) => pick_node(fields.values_mut().nth(at).unwrap(), rng),
        items => pick_node(&mut items[at], rng),
    }
}

fn edge_value(rng: &mut Rng) -> Value {
    let small = rng.u8(..6);
    let mut edges =
        json!([small, small, -1, 0.5, 1e308, u32::MAX, u64::MAX, null, true, false, "", "\n", "{{", "}}", [], {}]);
    edges[rng.usize(..16)].take()
}
