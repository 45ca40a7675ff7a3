//! Repairs the JSON of a server that cuts its text into events by UTF-16 code units.
//!
//! Such a server can end one event's string with `\ud83d` and begin the next one's with `\ude00`. Neither is valid
//! alone.

const ESCAPE_LENGTH: usize = r"\uD800".len();

#[derive(Default)]
pub struct SurrogateJoiner {
    /// The escape of a first half that ended a string in an earlier event.
    held: Option<Vec<u8>>,
}

enum Half {
    First,
    Second,
}

impl SurrogateJoiner {
    /// Moves a first half that ends a string to the front of the second half, once that comes. Any other lone half
    /// becomes U+FFFD.
    pub fn repair(&mut self, mut json: &[u8]) -> Vec<u8> {
        let mut repaired = Vec::with_capacity(json.len());
        while !json.is_empty() {
            let Some(half) = half_at(json) else {
                // A backslash takes the next byte with it, which may be another backslash.
                let length = if json[0] == b'\\' { json.len().min(2) } else { 1 };
                repaired.extend(&json[..length]);
                json = &json[length..];
                continue;
            };
            let (escape, rest) = json.split_at(ESCAPE_LENGTH);
            json = rest;
            match half {
                Half::First if matches!(half_at(rest), Some(Half::Second)) => {
                    repaired.extend([escape, &rest[..ESCAPE_LENGTH]].concat());
                    json = &rest[ESCAPE_LENGTH..];
                }
                Half::First if rest.starts_with(b"\"") => self.held = Some(escape.to_vec()),
                Half::Second if let Some(first) = self.held.take() => repaired.extend([&first, escape].concat()),
                Half::First | Half::Second => repaired.extend(br"\ufffd"),
            }
        }
        repaired
    }
}

/// Which half of a surrogate pair the escape at the start of `json` is, if it is one.
fn half_at(json: &[u8]) -> Option<Half> {
    let digits = str::from_utf8(json.strip_prefix(br"\u")?.get(..4)?).ok()?;
    match u16::from_str_radix(digits, 16).ok()? {
        0xd800..0xdc00 => Some(Half::First),
        0xdc00..0xe000 => Some(Half::Second),
        _ => None,
    }
}
