//! The tools of the `api` back end. Their names and arguments are Claude Code's, which models already know.

mod bash;
mod fetch;
mod files;
mod search;
mod workspace;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use wfx_core::{Fault, Json};

use self::workspace::Workspace;
use crate::job::Job;
use crate::toolset::Tool;

/// A tool's output, or an error for the model to read.
pub type Output = Result<String, String>;

/// The most bytes that one tool call adds to a history.
const MAX_OUTPUT: usize = 40_000;

pub async fn run(job: &Job<'_>, tool: Tool, arguments: &Json) -> Result<Output, Fault> {
    job.cost().wrote |= tool.writes();
    Ok(match tool {
        Tool::Read => on_files(job, arguments, files::read).await,
        Tool::Edit => on_files(job, arguments, files::edit).await,
        Tool::Write => on_files(job, arguments, files::write).await,
        Tool::Grep => on_files(job, arguments, search::grep).await,
        Tool::Glob => on_files(job, arguments, search::glob).await,
        Tool::WebFetch => fetch::fetch(job, arguments).await,
        Tool::Bash => match parse(arguments) {
            Ok(arguments) => bash::bash(job, arguments).await?,
            Err(error) => Err(error),
        },
    })
}

fn parse<T: DeserializeOwned>(arguments: &Json) -> Result<T, String> {
    // Models write `null` for an argument that they mean to leave out.
    let mut fields: serde_json::Map<_, _> =
        arguments.decode().map_err(|_| "malformed arguments: they must be one valid JSON object")?;
    fields.retain(|_, value| !value.is_null());
    serde_json::from_value(fields.into()).map_err(|error| format!("malformed arguments: {error}"))
}

async fn on_files<T: DeserializeOwned + Send + 'static>(
    job: &Job<'_>,
    arguments: &Json,
    tool: fn(&Workspace, T) -> Output,
) -> Output {
    let arguments = parse(arguments)?;
    let (dir, protected, stop) = (job.dir.to_owned(), job.config.protected.clone(), CancellationToken::new());
    let _stop_when_dropped = stop.clone().drop_guard();
    let work = move || tool(&Workspace::open(&dir, &protected, stop).map_err(|error| error.to_string())?, arguments);
    job.tasks.spawn_blocking(work).await.map_err(|error| error.to_string())?
}

/// One line of a file, short enough that a minified file cannot fill the output.
fn clipped(line: &[u8], limit: usize) -> String {
    let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
    let text = String::from_utf8_lossy(&line[..line.len().min(limit)]);
    if line.len() > limit { format!("{text} [line cut]") } else { text.into_owned() }
}

/// The tool's description, and the schema of its arguments.
pub fn describe(tool: Tool) -> (&'static str, Value) {
    let takes = |required: usize, fields: &[(&str, &str, &str)]| {
        let field =
            |&(name, kind, about): &(&str, &str, &str)| (name.into(), json!({"type": kind, "description": about}));
        let properties: serde_json::Map<_, _> = fields.iter().map(field).collect();
        let required: Vec<_> = fields[..required].iter().map(|(name, ..)| name).collect();
        let mut schema = json!({"type": "object", "required": required});
        schema["properties"] = properties.into();
        schema
    };
    let file = ("file_path", "string", "Path of the file");
    let within = ("path", "string", "Where to search; the default is the workspace");
    match tool {
        Tool::Read => (
            "Reads a text file, with line numbers.",
            takes(1, &[file, ("offset", "integer", "First line, from 1"), ("limit", "integer", "Number of lines")]),
        ),
        Tool::Grep => (
            "Searches the contents of files with a regular expression (ripgrep's syntax). Skips what git ignores.",
            takes(
                1,
                &[
                    ("pattern", "string", "Regular expression"),
                    within,
                    ("glob", "string", "Only files that match, such as *.{ts,tsx}"),
                    ("type", "string", "Only files of a type, such as rust or py"),
                    ("output_mode", "string", "content (the default), files_with_matches or count"),
                    ("-i", "boolean", "Ignore case"),
                    ("-C", "integer", "Lines of context"),
                    ("multiline", "boolean", "Let a match span lines"),
                    ("head_limit", "integer", "Most lines of output; the default is 250"),
                    ("offset", "integer", "Lines of output to skip"),
                ],
            ),
        ),
        Tool::Glob => (
            "Lists the files whose paths match a pattern. Skips what git ignores.",
            takes(1, &[("pattern", "string", "Such as src/**/*.rs"), within]),
        ),
        Tool::Edit => (
            "Replaces exact text in a file. Read the file first, and leave out the line numbers.",
            takes(
                3,
                &[
                    file,
                    ("old_string", "string", "The text to replace, which must occur once"),
                    ("new_string", "string", "What to put in its place"),
                    ("replace_all", "boolean", "Replace every occurrence"),
                ],
            ),
        ),
        Tool::Write => (
            "Creates or overwrites a file, and any folders above it.",
            takes(2, &[file, ("content", "string", "The whole content")]),
        ),
        Tool::Bash => (
            "Runs a command in a new shell, in the workspace. Its processes end when it does. It is confined: it \
             changes files only with the write grant, and reaches the network only with the net grant.",
            takes(1, &[("command", "string", "The command"), ("timeout", "integer", "Milliseconds, up to 600000")]),
        ),
        Tool::WebFetch => (
            "Fetches a public web page as text.",
            takes(1, &[("url", "string", "An http or https URL"), ("offset", "integer", "Bytes of text to skip")]),
        ),
    }
}
