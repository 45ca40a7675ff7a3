//! JSON carried as text, since key order and number spelling end up in prompts.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// One valid JSON value on one line. Cheap to clone.
#[derive(Clone, Serialize)]
pub struct Json(Arc<RawValue>);

impl Json {
    /// Validates `text`, at any depth of nesting, and keeps its spelling.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// The JSON form of a value of ours.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("our types serialise").into())
    }

    pub fn null() -> Self {
        Self::of(&())
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    /// A string's own text, or the JSON of any other value.
    pub fn to_text(&self) -> String {
        self.decode().unwrap_or_else(|_| self.as_str().to_owned())
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        // A line break in valid JSON is always white space, and a journal needs one record a line.
        let bytes = raw.get().as_bytes();
        if !bytes.contains(&b'\n') && !bytes.contains(&b'\r') {
            return Ok(Self(raw.into()));
        }
        let one_line = raw.get().split(['\n', '\r']).map(str::trim_ascii).collect();
        RawValue::from_string(one_line).map(|raw| Self(raw.into())).map_err(serde::de::Error::custom)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// For `skip_serializing_if`: records leave out what has its default value.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For `deserialize_with`: keeps a JSON `null` apart from a missing field.
pub fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}
