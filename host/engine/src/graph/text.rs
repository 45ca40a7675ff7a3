//! The text of a JSON workflow: reads it, and points at the place of a mistake in it.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use wfx_core::{Diagnostic, Position};

// A value that knows where in the file it was written.
#[derive(Clone, Default, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub(super) struct Placed<T> {
    pub value: T,
    /// The address in memory of the value's text, which lies inside a [`Text`]. That gives its offset in the file.
    #[serde(skip)]
    address: usize,
}

impl<T> Placed<T> {
    /// A value made from this one, whose mistakes are shown here.
    pub fn with<U>(&self, value: U) -> Placed<U> {
        Placed { value, address: self.address }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Placed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        let value = serde_json::from_str(raw).map_err(|error| serde::de::Error::custom(cause(&error)))?;
        Ok(Self { value, address: raw.as_ptr().addr() })
    }
}

pub(super) struct Text<'a> {
    pub file: &'a str,
    pub text: &'a str,
}

impl Text<'_> {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        serde_json::from_str(self.text).map_err(|error| {
            let line_start: usize =
                self.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            let mut offset = self.text.floor_char_boundary(line_start + error.column().saturating_sub(1));
            let mut message = cause(&error);
            let mut help = None;
            // Serde says: unknown field `x`, expected one of `a`, `b`
            if message.starts_with("unknown field") {
                let mut names = message.split('`').skip(1).step_by(2);
                let unknown = names.next().unwrap_or_default();
                offset = self.text[..offset].rfind(&format!("\"{unknown}")).unwrap_or(offset);
                help = Some(suggest(unknown, names, "fields"));
                message = format!("unknown field {unknown:?}");
            } else if error.is_syntax() && self.text[offset..].starts_with('/') {
                help = Some("JSON has no comments".into());
            }
            Diagnostic { message, position: Some(self.position(offset)), help }
        })
    }

    pub fn error<T>(&self, at: &Placed<T>, message: impl Into<String>, help: Option<&str>) -> Diagnostic {
        let position = Some(self.position(at.address - self.text.as_ptr().addr()));
        Diagnostic { message: message.into(), position, help: help.map(Into::into) }
    }

    /// The number in the field `name`, if the file gives one and it is in `range`.
    pub fn within(
        &self,
        name: &str,
        number: &Option<Placed<u32>>,
        range: RangeInclusive<u32>,
    ) -> Result<Option<u32>, Diagnostic> {
        match number {
            Some(number) if !range.contains(&number.value) => {
                Err(self.error(number, format!("{name} is {} to {}", range.start(), range.end()), None))
            }
            number => Ok(number.as_ref().map(|number| number.value)),
        }
    }

    fn position(&self, offset: usize) -> Position {
        const AROUND: usize = 60;
        let (before, after) = self.text.split_at(offset);
        let lead: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
        let shown = &lead[lead.len().saturating_sub(AROUND)..];
        let rest = after.chars().take_while(|c| !matches!(c, '\r' | '\n')).take(AROUND);
        Position {
            file: self.file.into(),
            line: before.matches('\n').count() as u32 + 1,
            column: lead.len() as u32 + 1,
            excerpt: shown.iter().copied().chain(rest).collect(),
            offset: shown.len() as u32,
        }
    }
}

/// The nearest of `known` to a misspelt name, or else the list.
pub(super) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>, plural: &str) -> String {
    let known: Vec<_> = known.into_iter().take(100).collect();
    match crate::spelling::nearest(name, &known) {
        Some(nearest) => format!("did you mean {nearest:?}?"),
        None if known.is_empty() => format!("declare it under \"{plural}\""),
        None => format!("the {plural} are {:.1000}", known.join(", ")),
    }
}

/// Serde's message with no position, and in JSON's words.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let words = [
        ("type: sequence", "type: array"),
        ("type: map", "type: object"),
        ("expected a sequence", "expected an array"),
        ("expected a map", "expected an object"),
        ("expected u32", "expected a whole number"),
        ("expected u64", "expected a whole number"),
        ("EOF while parsing", "the file ends inside"),
    ];
    words.iter().fold(cause.into(), |cause, (serde, json)| cause.replace(serde, json))
}
