//! The tools that an agent is offered, as a model is told of them.

use serde::Deserialize;
use serde_json::{Value, json};
use wfx_core::Fault;

use super::{Failure, Output, bash, mcp};
use crate::job::Job;
use crate::permissions::Tool;

/// These two stand in for the MCP tools when there are too many to describe in every request.
pub const SEARCH_TOOL: &str = "FindTools";
pub const CALL_TOOL: &str = "CallTool";
const MAX_DESCRIBED: usize = 30;
const MAX_DESCRIBED_BYTES: usize = 40_000;
/// The longest name that every provider takes.
const MAX_NAME: usize = 64;
const MAX_FOUND: usize = 8;

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// Of its arguments.
    pub schema: Value,
}

impl ToolSpec {
    pub fn new(name: &str, description: &str, schema: Value) -> Self {
        Self { name: name.into(), description: description.into(), schema }
    }

    /// As an MCP server lists it.
    pub fn to_json(&self) -> Value {
        json!({"name": self.name, "description": self.description, "inputSchema": self.schema})
    }
}

/// The call's built-in tools, of those that `wanted` accepts.
pub fn built_in(job: &Job, wanted: impl Fn(Tool) -> bool) -> Vec<ToolSpec> {
    let is_of_use = |tool| tool != Tool::Skill || !job.project.skills().by_name.is_empty();
    let tools = job.plan.permissions.usable.iter().copied().filter(|&tool| wanted(tool) && is_of_use(tool));
    tools.map(|tool| describe(job, tool)).collect()
}

/// The call's MCP tools, or the means to find and call them.
pub async fn of_servers(job: &Job<'_>, skip_claude_codes: bool) -> Result<Vec<ToolSpec>, Fault> {
    let specs = mcp::specs(job, skip_claude_codes).await?;
    let bytes: usize = specs.iter().map(|spec| spec.to_json().to_string().len()).sum();
    if specs.len() <= MAX_DESCRIBED && bytes <= MAX_DESCRIBED_BYTES && specs.iter().all(|it| it.name.len() <= MAX_NAME)
    {
        return Ok(specs);
    }
    let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
    let search = format!("Gives the description and arguments of more tools, which you can then use with {CALL_TOOL}.");
    // The list is in the schema because Claude Code cuts a long description short.
    let query = format!("Words to look for, or some of these names: {:.20000}", names.join(", "));
    let call = [("name", "string", "The tool's name"), ("arguments", "string", "Its arguments, as a JSON object")];
    Ok(vec![
        ToolSpec::new(SEARCH_TOOL, &search, takes(1, &[("query", "string", &query)])),
        ToolSpec::new(CALL_TOOL, &format!("Calls a tool that {SEARCH_TOOL} has described."), takes(1, &call)),
    ])
}

#[derive(Deserialize)]
pub struct Search {
    query: String,
}

pub async fn search(job: &Job<'_>, Search { query }: Search) -> Result<Output, Failure> {
    let query = query.to_lowercase();
    let words: Vec<_> = query.split([' ', ',', ':']).filter(|word| !word.is_empty()).collect();
    let score = |spec: &ToolSpec| -> usize {
        let (name, description) = (spec.name.to_lowercase(), spec.description.to_lowercase());
        let of_word = |word: &&str| {
            100 * usize::from(name == *word)
                + 3 * usize::from(name.contains(word))
                + usize::from(description.contains(word))
        };
        words.iter().map(of_word).sum()
    };
    let mut specs = mcp::specs(job, false).await?;
    specs.retain(|spec| score(spec) > 0);
    specs.sort_by_cached_key(|spec| std::cmp::Reverse(score(spec)));
    let found: Vec<_> = specs.iter().take(MAX_FOUND).map(|spec| spec.to_json().to_string()).collect();
    Ok(if found.is_empty() { "No tool matches.".to_owned() } else { found.join("\n") }.into())
}

/// The schema of an object with these fields, each a name, a type and a description. The first `required` must be given.
fn takes(required: usize, fields: &[(&str, &str, &str)]) -> Value {
    let field = |&(name, kind, about): &(&str, &str, &str)| (name.into(), json!({"type": kind, "description": about}));
    let properties: serde_json::Map<_, _> = fields.iter().map(field).collect();
    let required: Vec<_> = fields[..required].iter().map(|(name, ..)| name).collect();
    json!({"type": "object", "required": required, "properties": properties})
}

fn describe(job: &Job, tool: Tool) -> ToolSpec {
    let bash = bash::description(job);
    let file = ("file_path", "string", "Path of the file");
    let within = ("path", "string", "Where to search; the default is the workspace");
    let (description, schema) = match tool {
        Tool::Read => (
            "Reads a text file, with line numbers, or shows you a picture or a PDF.",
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
            "Creates a file, and any folders above it. It overwrites only a file that you have read whole.",
            takes(2, &[file, ("content", "string", "The whole content")]),
        ),
        Tool::Bash => (
            bash.as_str(),
            takes(1, &[("command", "string", "The command"), ("timeout", "integer", "Milliseconds, up to 600000")]),
        ),
        Tool::WebFetch => (
            "Fetches a public web page as text.",
            takes(1, &[("url", "string", "An http or https URL"), ("offset", "integer", "Bytes of text to skip")]),
        ),
        Tool::WebSearch => (
            "Searches the web, and gives what was found with the addresses of its sources.",
            takes(1, &[("query", "string", "What to search for")]),
        ),
        Tool::Skill => (
            "Loads a skill: instructions for a kind of task. Before you start, load any that fits your task.",
            takes(1, &[("skill", "string", "Its name"), ("args", "string", "Arguments, if it takes any")]),
        ),
    };
    ToolSpec::new(tool.name(), description, schema)
}
