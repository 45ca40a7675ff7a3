//! What goes into the sandbox, and what one turn of the script sends out.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Hash, Json, Limits, Seq, is_default};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    /// The name that errors show. Never a host path.
    pub file: String,
    pub source: String,
    /// The text of each file that it imports, directly or not, by its path from the script's folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imports: BTreeMap<String, String>,
}

impl Script {
    pub fn new(file: impl Into<String>, source: impl Into<String>) -> Self {
        Self { file: file.into(), source: source.into(), imports: BTreeMap::new() }
    }

    /// The bytes of all its files.
    pub fn size(&self) -> usize {
        self.source.len() + self.imports.values().map(String::len).sum::<usize>()
    }

    /// Whether any of its files holds `text`.
    pub fn contains(&self, text: &str) -> bool {
        self.source.contains(text) || self.imports.values().any(|source| source.contains(text))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    #[default]
    Claude,
    /// A `schema` answer is JSON text, and a `null` goes on to the next pipeline stage.
    Peri,
}

/// Everything that a script can see besides its outcomes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub script: Script,
    /// `None` is `undefined`.
    pub args: Option<Json>,
    /// `budget.total`, in output tokens.
    pub budget: Option<u64>,
    pub dialect: Dialect,
    pub limits: Limits,
}

/// What starts a turn, after the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// `agent()` resolves to `value`, which is `null` for a failed call, and `budget.spent()` grows.
    Answer {
        seq: Seq,
        value: Json,
        output_tokens: u64,
    },
    /// `agent()` rejects, for a mistake in the script that only the host can see. Or `tool()` rejects, and the message
    /// is the JSON of a [`ToolError`](crate::ToolError).
    Rejection {
        seq: Seq,
        message: String,
    },
    Timer {
        id: u32,
    },
    /// The source that `workflow()` asked for, or why it rejects.
    Child {
        id: u32,
        script: Result<Script, String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Turn {
    /// Empty if the turn trapped.
    pub commands: Vec<Command>,
    pub ending: Option<Ending>,
    /// What the operator is told. A replay does not compare these.
    pub notices: Vec<String>,
}

/// Calls, timers and children are each numbered from 0, in the order the script asks for them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// The script's `meta`: the first command of the first turn.
    Meta(Meta),
    Agent(Issued),
    SetTimer {
        id: u32,
        ms: u64,
    },
    /// Sent only for a timer that is pending.
    ClearTimer {
        id: u32,
    },
    Workflow {
        id: u32,
        child: ChildRef,
    },
    Phase(String),
    Log(String),
    Warning(Diagnostic),
    /// A slot of `parallel` or `pipeline` threw and became `null`.
    SlotFailed(Diagnostic),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// `undefined` is returned as `null`.
    Returned(Json),
    /// The script threw, left a rejection unhandled, or awaits what can never settle.
    Threw(Diagnostic),
    /// The script threw an error that has a `result`, so the run fails and has that result.
    ThrewWithResult(Diagnostic, Json),
    /// The script passed a limit.
    Exceeded { limit: Limit, message: String },
    /// The script or its args cannot be loaded. Only the first turn ends this way.
    Invalid(Vec<Diagnostic>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Fuel,
    Memory,
    Stack,
    Size,
    Count,
}

/// One call of `agent()` or `tool()`, as the script made it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Issued {
    pub seq: Seq,
    pub key: Hash,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// The `phase` option, or else the phase that was current.
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: Option<String>,
    /// For `tool()`, the tool's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool: Option<String>,
    /// For `tool()`, the tool's name, a space, and its arguments as JSON.
    pub prompt: String,
    /// The other options, if any, as an object with no lone surrogate in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Option<Json>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChildRef {
    Name(String),
    Path(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    /// Without `meta.name`, the file's name less its extension.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub when_to_use: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub phases: Vec<PhaseMeta>,
    /// The JSON Schema of the script's args.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Option<Json>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PhaseMeta {
    pub title: String,
    #[serde(skip_serializing_if = "is_default")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
}

/// What the sandbox finds in a script without running it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Checked {
    pub meta: Meta,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// The calls that it may make, as far as its literals show them. The label of each is its place in the file.
    #[serde(skip)]
    pub calls: Vec<Issued>,
}

/// What the sandbox finds in one file by parsing it alone. A file that does not parse has nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    pub meta: Meta,
    /// The path from the script's folder of each file that it imports, and where it does so.
    pub imports: Vec<(String, Position)>,
    /// Whether it has exports and no `meta`, so that it can be imported and cannot be run.
    pub is_library: bool,
}

/// What happened, where, and what mends it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub position: Option<Position>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub help: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub file: String,
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
    /// The source line, cut to what is around the column if it is long.
    pub excerpt: String,
    /// How many characters of `excerpt` come before the column.
    pub offset: u32,
}

impl From<String> for Diagnostic {
    fn from(message: String) -> Self {
        Self { message, ..Self::default() }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(Position { file, line, column, excerpt, offset }) = &self.position {
            let gutter = " ".repeat(line.to_string().len());
            let indent: String =
                excerpt.chars().take(*offset as usize).map(|c| if c == '\t' { c } else { ' ' }).collect();
            write!(f, "\n {gutter}--> {file}:{line}:{column}\n {line} | {excerpt}\n {gutter} | {indent}^")?;
        }
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}
