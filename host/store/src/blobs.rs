//! Moves a record's large fields out of its line and back. The line keeps `{"$blob":"<SHA-256>"}` in their place.

use std::borrow::Cow;
use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::value::RawValue;
use wfx_core::Hash;

/// A blob costs two flushes of its own, so only fields that would make a line unwieldy get one.
const LARGEST_INLINE: usize = 64 * 1024;
const MARK: &str = r#"{"$blob":""#;

/// Large fields as JSON text, by hash.
pub type Blobs = HashMap<Hash, Vec<u8>>;

type Fields<'a> = IndexMap<&'a str, &'a RawValue>;

pub fn move_to_blobs(line: String, blobs: &mut Blobs) -> String {
    if line.len() <= LARGEST_INLINE && !has_mark(&line) {
        return line;
    }
    let fields: Fields = serde_json::from_str(&line).expect("a record that we wrote");
    let shortened = fields.iter().map(|(&name, value)| match value.get() {
        // Args or a result that look like a reference go to a blob too, so that a reference is never ambiguous.
        text if text.len() > LARGEST_INLINE || text.starts_with(MARK) => {
            let hash = Hash::of(text);
            blobs.entry(hash).or_insert_with(|| text.into());
            (name, Cow::Owned(format!("{MARK}{hash}\"}}")))
        }
        text => (name, Cow::Borrowed(text)),
    });
    object(shortened)
}

pub fn restore_from_blobs<'a>(line: &'a str, blobs: &Blobs) -> Result<Cow<'a, str>, String> {
    if !has_mark(line) {
        return Ok(Cow::Borrowed(line));
    }
    let fields: Fields = serde_json::from_str(line).map_err(|error| error.to_string())?;
    let restored = fields.iter().map(|(&name, value)| match reference(value.get()) {
        None => Ok((name, Cow::Borrowed(value.get()))),
        Some(hash) => {
            let blob = blobs.get(&hash).ok_or_else(|| format!("outputs/{hash} is missing"))?;
            let value: &RawValue = serde_json::from_slice(blob).map_err(|_| format!("outputs/{hash} is not JSON"))?;
            Ok((name, Cow::Borrowed(value.get())))
        }
    });
    Ok(Cow::Owned(object(restored.collect::<Result<Vec<_>, String>>()?)))
}

/// Every hash that `lines` may refer to.
pub fn references(lines: &[u8]) -> impl Iterator<Item = Hash> {
    memchr::memmem::find_iter(lines, MARK).filter_map(|at| {
        let digits = lines.get(at + MARK.len()..at + MARK.len() + 64)?;
        str::from_utf8(digits).ok()?.parse().ok()
    })
}

fn reference(value: &str) -> Option<Hash> {
    value.strip_prefix(MARK)?.strip_suffix("\"}")?.parse().ok()
}

fn has_mark(line: &str) -> bool {
    line.contains(MARK)
}

fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Cow<'a, str>)>) -> String {
    let mut line = String::new();
    for (name, value) in fields {
        line.extend([if line.is_empty() { "{\"" } else { ",\"" }, name, "\":", &value]);
    }
    line + "}"
}
