//! A JSON workflow as it is written, with the place of each thing that an error can point at.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use wfx_core::{Diagnostic, Position};

/// A graph of agent calls, for work whose shape is known in advance.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "wfx JSON workflow")]
pub(super) struct File {
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// A new run reuses the results of the latest run with this id.
    pub id: Placed<String>,
    pub title: Option<String>,
    pub description: Option<String>,
    /// How many nodes run at once: 1 to 8, and 1 by default.
    pub concurrency: Option<Placed<u32>>,
    /// Agents that several nodes share, by id.
    #[serde(default)]
    pub agents: BTreeMap<String, Agent>,
    #[serde(default)]
    pub roles: BTreeMap<String, Role>,
    #[schemars(length(min = 1, max = 100))]
    pub nodes: Vec<FileNode>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Agent {
    pub title: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Role {
    pub title: Option<String>,
    /// The system prompt of each stage that has this role.
    pub prompt: Option<String>,
    /// `[]` forbids every tool. Left out, it means the granted ones.
    pub tools: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Node")]
pub(super) struct FileNode {
    /// Unique in the workflow.
    pub id: Placed<String>,
    pub prompt: String,
    pub title: Option<String>,
    /// The nodes whose results follow the prompt.
    #[serde(default)]
    pub deps: Vec<Placed<String>>,
    pub provider: Option<Placed<String>>,
    pub model: Option<String>,
    /// A JSON Schema for the node's result.
    pub schema: Option<Placed<Value>>,
    /// Whether an interrupted attempt may be repeated without review.
    #[serde(default)]
    pub retry_safe: bool,
    /// Nodes with the same agent are stages of one session.
    pub agent_id: Option<Placed<String>>,
    pub role: Option<Placed<String>>,
    /// Overrides the role's.
    pub tools: Option<Vec<String>>,
    /// Display only.
    pub agent_title: Option<String>,
}

/// A value and the address of its text.
#[derive(JsonSchema)]
#[schemars(transparent, inline)]
pub(super) struct Placed<T> {
    pub value: T,
    #[schemars(skip)]
    address: usize,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Placed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        let value = serde_json::from_str(raw).map_err(|error| serde::de::Error::custom(cause(&error)))?;
        Ok(Self { value, address: raw.as_ptr().addr() })
    }
}

/// The JSON Schema of the format, for editors.
pub fn json_schema() -> Value {
    schemars::schema_for!(File).into()
}

pub(super) struct Text<'a> {
    pub file: &'a str,
    pub text: &'a str,
}

impl Text<'_> {
    pub fn parse(&self) -> Result<File, Diagnostic> {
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
            }
            Diagnostic { message, position: Some(self.position(offset)), help }
        })
    }

    pub fn error<T>(&self, at: &Placed<T>, message: String, help: Option<String>) -> Diagnostic {
        Diagnostic { message, position: Some(self.position(at.address - self.text.as_ptr().addr())), help }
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
    let known: Vec<_> = known.into_iter().collect();
    let name = name[..name.floor_char_boundary(200)].to_lowercase();
    let scored = known.iter().map(|known| (strsim::jaro_winkler(&name, &known.to_lowercase()), known));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, nearest)) if likeness > 0.75 => format!("did you mean {nearest:?}?"),
        Some(_) => format!("the {plural} are {}", known.join(", ")),
        None => format!("declare it under \"{plural}\""),
    }
}

fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause).to_owned()
}
