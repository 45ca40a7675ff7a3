//! Grep and Glob: a parallel walk whose results come back in path order, with bounded memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use futures_util::future::BoxFuture;
use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::TypesBuilder;
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use wfx_core::{Json, ToolError};

use super::BuiltIn;
use super::file_access::{FileAccess, on_files};
use super::output::{Failure, MAX_OUTPUT, Output, clipped};
use super::spec::object_schema;
use crate::job::Job;
use crate::permissions::Tool;
use crate::workspace::disk::{open_file_in, open_folder, split};

const MAX_LINE: usize = 500;
const MAX_LINES: usize = 20_000;
/// For one line, or in a multiline search for one file.
const MAX_HELD: usize = 32 << 20;

const PATH_PARAMETER: (&str, &str, &str) = ("path", "string", "Where to search; the default is the workspace");

pub struct GrepTool;

impl BuiltIn for GrepTool {
    fn description(&self, _: &Job) -> String {
        "Searches the contents of files with a regular expression (ripgrep's syntax). Skips what git ignores.".into()
    }

    fn parameters(&self) -> Value {
        object_schema(
            1,
            &[
                ("pattern", "string", "Regular expression"),
                PATH_PARAMETER,
                ("glob", "string", "Only files that match, such as *.{ts,tsx}"),
                ("type", "string", "Only files of a type, such as rust or py"),
                ("output_mode", "string", "content (the default), files_with_matches or count"),
                ("-i", "boolean", "Ignore case"),
                ("-C", "integer", "Lines of context"),
                ("multiline", "boolean", "Let a match span lines"),
                ("head_limit", "integer", "Most lines of output; the default is 250"),
                ("offset", "integer", "Lines of output to skip"),
            ],
        )
    }

    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>> {
        Box::pin(on_files(job, arguments, grep))
    }
}

pub struct GlobTool;

impl BuiltIn for GlobTool {
    fn description(&self, _: &Job) -> String {
        "Lists the files whose paths match a pattern. Skips what git ignores.".into()
    }

    fn parameters(&self) -> Value {
        object_schema(1, &[("pattern", "string", "Such as src/**/*.rs"), PATH_PARAMETER])
    }

    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>> {
        Box::pin(on_files(job, arguments, glob))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

#[derive(Deserialize)]
struct Query {
    pattern: String,
    #[serde(default)]
    path: String,
    glob: Option<String>,
    r#type: Option<String>,
    #[serde(default)]
    output_mode: OutputMode,
    #[serde(default, rename = "-i")]
    ignore_case: bool,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[serde(default, rename = "-C", alias = "context")]
    around: usize,
    #[serde(default)]
    multiline: bool,
    head_limit: Option<usize>,
    #[serde(default)]
    offset: usize,
}

impl Query {
    /// How many lines are wanted, those before `offset` included. A script gets all, unless it asks for fewer.
    fn limit(&self, access: &FileAccess, default: usize) -> usize {
        let asked = self.head_limit.filter(|&limit| limit > 0);
        match access.script_limit {
            Some(_) => self.offset.saturating_add(asked.unwrap_or(usize::MAX)),
            None => self.offset.saturating_add(asked.unwrap_or(default)).min(MAX_LINES),
        }
    }
}

fn glob(access: &FileAccess, query: Query) -> Result<Output, Failure> {
    let list = || |path: &Path| vec![access.bounds.shown(path).display().to_string()];
    walk(access, Tool::Glob, &query, Some(&query.pattern), query.limit(access, 1000), list)
}

fn grep(access: &FileAccess, query: Query) -> Result<Output, Failure> {
    let mut matcher = RegexMatcherBuilder::new();
    matcher.case_insensitive(query.ignore_case).multi_line(true).dot_matches_new_line(query.multiline).crlf(true);
    matcher.line_terminator((!query.multiline).then_some(b'\n'));
    let matcher = matcher.build(&query.pattern).map_err(invalid)?;
    let mode = query.output_mode;
    let limit = query.limit(access, 250);
    let line_limit = if access.script_limit.is_some() { usize::MAX } else { MAX_LINE };
    let context =
        |lines: Option<usize>| if mode == OutputMode::Content { lines.unwrap_or(query.around).min(200) } else { 0 };
    let mut builder = SearcherBuilder::new();
    builder
        .binary_detection(BinaryDetection::quit(0))
        .multi_line(query.multiline)
        .line_number(mode == OutputMode::Content);
    builder.before_context(context(query.before)).after_context(context(query.after)).heap_limit(Some(MAX_HELD));

    let search = || {
        let mut searcher = builder.build();
        let matcher = matcher.clone();
        // The walk yields a folder's files together, so its handle is worth keeping.
        let mut last: Option<(PathBuf, Dir)> = None;
        move |path: &Path| {
            let shown_path = access.bounds.shown(path);
            let mut matches = FileMatches { shown_path, mode, limit, line_limit, lines: Vec::new(), count: 0 };
            let mut open = || -> io::Result<File> {
                let (above, name) = split(path)?;
                let held = last.take().filter(|(path, _)| path.as_os_str() == above.as_os_str());
                let folder = held.map_or_else(|| open_folder(above, false).map(|dir| (above.into(), dir)), Ok)?;
                open_file_in(&last.insert(folder).1, name)
            };
            // As in ripgrep, a file that cannot be read does not spoil the search.
            if let Ok(Err(error)) = open().map(|file| searcher.search_file(&matcher, &file, &mut matches)) {
                matches.lines.push(format!("[{} was not searched to its end: {error}]", shown_path.display()));
            }
            match mode {
                OutputMode::FilesWithMatches if matches.count > 0 => vec![shown_path.display().to_string()],
                OutputMode::Count if matches.count > 0 => vec![format!("{}:{}", shown_path.display(), matches.count)],
                _ => matches.lines,
            }
        }
    };
    let glob = query.glob.as_deref().filter(|glob| !glob.is_empty());
    let glob = glob.map(|glob| if glob.contains('/') { glob.to_owned() } else { anywhere(glob) });
    walk(access, Tool::Grep, &query, glob.as_deref(), limit, search)
}

fn invalid(error: impl ToString) -> Failure {
    ToolError::new(ToolError::INVALID_ARGUMENTS, error).into()
}

fn anywhere(glob: &str) -> String {
    glob.strip_prefix('!').map_or_else(|| format!("**/{glob}"), |glob| format!("!**/{glob}"))
}

struct FileMatches<'a> {
    shown_path: &'a Path,
    mode: OutputMode,
    limit: usize,
    line_limit: usize,
    lines: Vec<String>,
    count: usize,
}

impl FileMatches<'_> {
    fn add(&mut self, mark: char, number: Option<u64>, line: &[u8]) {
        if self.lines.len() <= self.limit {
            let path = self.shown_path.display();
            let number = number.unwrap_or(0);
            self.lines.push(format!("{path}{mark}{number}{mark}{}", clipped(line, self.line_limit)));
        }
    }
}

impl Sink for FileMatches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.count += 1;
        if self.mode == OutputMode::Content {
            for (n, line) in (0..).zip(found.lines()) {
                self.add(':', found.line_number().map(|at| at + n), line);
            }
        }
        Ok(self.mode != OutputMode::FilesWithMatches && self.lines.len() <= self.limit)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        self.add('-', context.line_number(), context.bytes());
        Ok(true)
    }
}

/// The first lines of output in path order: one more than are shown, which tells that there are more.
#[derive(Default)]
struct FirstResults {
    by_path: BTreeMap<PathBuf, Vec<String>>,
    lines: usize,
    bytes: usize,
}

impl FirstResults {
    fn add(&mut self, shown_path: &Path, lines: Vec<String>, limit: usize) {
        let bytes = |lines: &[String]| lines.iter().map(String::len).sum::<usize>();
        self.lines += lines.len();
        self.bytes += bytes(&lines);
        self.by_path.insert(shown_path.to_owned(), lines);
        while let Some(last) = self.by_path.last_entry().filter(|last| self.lines - last.get().len() > limit) {
            let dropped = last.remove();
            self.lines -= dropped.len();
            self.bytes -= bytes(&dropped);
        }
    }

    fn render(&self, offset: usize, limit: usize) -> String {
        let mut output = String::new();
        for (at, line) in self.by_path.values().flatten().enumerate().skip(offset) {
            if at >= limit || output.len() > MAX_OUTPUT {
                return format!("{output}[there is more; narrow the search, or go on with offset {at}]");
            }
            output += line;
            output.push('\n');
        }
        if output.is_empty() { "No matches.".into() } else { output }
    }
}

/// Matches a path relative to the search's folder or to the workspace, or an absolute one. A leading `!` turns it
/// round.
fn path_filter(glob: &str) -> Result<(GlobMatcher, bool), Failure> {
    let bare = glob.trim_start_matches('!');
    let matcher = GlobBuilder::new(bare.trim_start_matches("./")).literal_separator(true).build().map_err(invalid)?;
    Ok((matcher.compile_matcher(), bare.len() == glob.len()))
}

/// Where the search starts. With no `path`, an absolute pattern says so itself.
fn start_of(query: &Query, tool: Tool) -> &str {
    if tool != Tool::Glob || !query.path.is_empty() || !query.pattern.starts_with('/') {
        return &query.path;
    }
    let fixed = query.pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
    &fixed[..=fixed.rfind('/').unwrap_or(0)]
}

/// Gives each file to one of the visitors that `visitor` makes, one a thread.
fn walk<V: FnMut(&Path) -> Vec<String> + Send>(
    access: &FileAccess,
    tool: Tool,
    query: &Query,
    glob: Option<&str>,
    limit: usize,
    visitor: impl Fn() -> V,
) -> Result<Output, Failure> {
    if query.offset >= MAX_LINES && access.script_limit.is_none() {
        return Err(invalid(format!("only the first {MAX_LINES} lines can be shown; narrow the search")));
    }
    let bounds = &access.bounds;
    let given = start_of(query, tool);
    let top = bounds.locate_folder(tool, given).map_err(|refusal| Failure::from(refusal).about(given))?;
    if top.symlink_metadata().map_err(|error| Failure::from(error).about(given))?.is_file() {
        access.locate(tool, given)?;
    }
    let filter = glob.map(path_filter).transpose()?;
    let wanted = |path: &Path| {
        filter.as_ref().is_none_or(|(glob, keep)| {
            let names = [bounds.shown(path), path.strip_prefix(&top).unwrap_or(path)];
            let is_absolute = glob.glob().glob().starts_with('/');
            *keep == (names.iter().any(|name| glob.is_match(name)) || (is_absolute && glob.is_match(path)))
        })
    };
    let mut walk = WalkBuilder::new(&top);
    // Outside a repository `.gitignore` still says what is worth searching.
    walk.hidden(false).require_git(top.ancestors().any(|folder| folder.join(".git").exists()));
    if let Some(kind) = query.r#type.as_deref().filter(|kind| !kind.is_empty()) {
        walk.types(TypesBuilder::new().add_defaults().select(kind).build().map_err(invalid)?);
    }
    let found = Mutex::new(FirstResults::default());
    let is_too_large = |found: &FirstResults| access.script_limit.is_some_and(|limit| found.bytes as u64 > limit);
    walk.build_parallel().run(|| {
        let mut visit = visitor();
        let found = &found;
        let wanted = &wanted;
        Box::new(move |entry| {
            let Ok(entry) = entry else { return WalkState::Continue };
            let path = entry.path();
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
            if access.stop.is_cancelled() {
                return WalkState::Quit;
            }
            if (entry.depth() > 0 && entry.file_name() == ".git") || (!is_file && bounds.project.is_protected(path)) {
                return WalkState::Skip;
            }
            let lines = if is_file && wanted(path) { visit(path) } else { Vec::new() };
            // Few files have a match, so this check, which may open the file, is made last.
            if !lines.is_empty() && bounds.check_file(tool, path).is_ok() {
                let mut found = found.lock();
                found.add(path, lines, limit);
                if is_too_large(&found) {
                    return WalkState::Quit;
                }
            }
            WalkState::Continue
        })
    });
    let found = found.into_inner();
    match access.script_limit {
        None => Ok(found.render(query.offset, limit).into()),
        Some(limit) if is_too_large(&found) => {
            Err(Failure::error(format!("the matches pass the limit of {limit} bytes")))
        }
        Some(_) => {
            let lines: Vec<_> = found.by_path.into_values().flatten().take(limit).skip(query.offset).collect();
            Ok(Output { data: Some(Json::of(&lines)), ..lines.join("\n").into() })
        }
    }
}
