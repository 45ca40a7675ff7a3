//! Grep and Glob: a parallel walk whose results come back in path order, with bounded memory.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::TypesBuilder;
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use serde::Deserialize;

use super::workspace::{Workspace, open_at, split};
use super::{MAX_OUTPUT, Output, clipped};

const MAX_LINE: usize = 500;
const MAX_LINES: usize = 20_000;
/// For one line, or in a multiline search for one file.
const MAX_HELD: usize = 32 << 20;

type Fallible<T> = Result<T, Box<dyn Error>>;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Show {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

#[derive(Deserialize)]
pub struct Query {
    pattern: String,
    #[serde(default)]
    path: String,
    glob: Option<String>,
    r#type: Option<String>,
    #[serde(default)]
    output_mode: Show,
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
    fn limit(&self, default: usize) -> usize {
        self.offset.saturating_add(self.head_limit.filter(|&limit| limit > 0).unwrap_or(default)).min(MAX_LINES)
    }
}

pub fn glob(workspace: &Workspace, query: Query) -> Output {
    let list = || |place: &Path| vec![place.display().to_string()];
    walk(workspace, &query, Some(&query.pattern), query.limit(1000), list).map_err(|error| error.to_string())
}

pub fn grep(workspace: &Workspace, query: Query) -> Output {
    let mut matcher = RegexMatcherBuilder::new();
    matcher.case_insensitive(query.ignore_case).multi_line(true).dot_matches_new_line(query.multiline).crlf(true);
    matcher.line_terminator((!query.multiline).then_some(b'\n'));
    let matcher = matcher.build(&query.pattern).map_err(|error| error.to_string())?;
    let (show, limit) = (query.output_mode, query.limit(250));
    let context = |lines: Option<usize>| if show == Show::Content { lines.unwrap_or(query.around).min(200) } else { 0 };
    let mut builder = SearcherBuilder::new();
    builder.binary_detection(BinaryDetection::quit(0)).multi_line(query.multiline).line_number(show == Show::Content);
    builder.before_context(context(query.before)).after_context(context(query.after)).heap_limit(Some(MAX_HELD));

    let search = || {
        let (mut searcher, matcher) = (builder.build(), matcher.clone());
        // The walk yields a folder's files together, so its handle is worth keeping.
        let mut last: Option<(PathBuf, Dir)> = None;
        move |place: &Path| {
            let mut hits = Hits { place, show, limit, lines: Vec::new(), count: 0 };
            let mut open = || -> io::Result<File> {
                let (above, name) = split(place)?;
                let held = last.take().filter(|(path, _)| path.as_os_str() == above.as_os_str());
                let folder = held.map_or_else(|| workspace.folder(above, false).map(|dir| (above.into(), dir)), Ok)?;
                Ok(open_at(&last.insert(folder).1, name, OFlags::empty())?.into())
            };
            // As in ripgrep, a file that cannot be read does not spoil the search.
            if let Ok(Err(error)) = open().map(|file| searcher.search_file(&matcher, &file, &mut hits)) {
                hits.lines.push(format!("[{} was not searched to its end: {error}]", place.display()));
            }
            match show {
                Show::FilesWithMatches if hits.count > 0 => vec![place.display().to_string()],
                Show::Count if hits.count > 0 => vec![format!("{}:{}", place.display(), hits.count)],
                _ => hits.lines,
            }
        }
    };
    let glob = query.glob.as_deref().filter(|glob| !glob.is_empty());
    let glob = glob.map(|glob| if glob.contains('/') { glob.to_owned() } else { anywhere(glob) });
    walk(workspace, &query, glob.as_deref(), limit, search).map_err(|error| error.to_string())
}

fn anywhere(glob: &str) -> String {
    glob.strip_prefix('!').map_or_else(|| format!("**/{glob}"), |glob| format!("!**/{glob}"))
}

struct Hits<'a> {
    place: &'a Path,
    show: Show,
    limit: usize,
    lines: Vec<String>,
    count: usize,
}

impl Hits<'_> {
    fn add(&mut self, mark: char, number: Option<u64>, line: &[u8]) {
        if self.lines.len() <= self.limit {
            let (path, number) = (self.place.display(), number.unwrap_or(0));
            self.lines.push(format!("{path}{mark}{number}{mark}{}", clipped(line, MAX_LINE)));
        }
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.count += 1;
        if self.show == Show::Content {
            (0..).zip(found.lines()).for_each(|(n, line)| self.add(':', found.line_number().map(|at| at + n), line));
        }
        Ok(self.show != Show::FilesWithMatches && self.lines.len() <= self.limit)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        self.add('-', context.line_number(), context.bytes());
        Ok(true)
    }
}

/// The first lines of output in path order: one more than are shown, which tells that there are more.
#[derive(Default)]
struct Earliest {
    by_path: BTreeMap<PathBuf, Vec<String>>,
    lines: usize,
}

impl Earliest {
    fn add(&mut self, place: &Path, lines: Vec<String>, limit: usize) {
        self.lines += lines.len();
        self.by_path.insert(place.to_owned(), lines);
        while let Some(last) = self.by_path.last_entry().filter(|last| self.lines - last.get().len() > limit) {
            self.lines -= last.remove().len();
        }
    }

    fn show(&self, offset: usize, limit: usize) -> String {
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

/// Matches a path relative to the search's folder or to the workspace. A leading `!` turns it round.
fn path_filter(workspace: &Workspace, glob: &str) -> Fallible<(GlobMatcher, bool)> {
    let bare = glob.trim_start_matches('!');
    let relative = Path::new(bare).strip_prefix(&workspace.root).ok().and_then(Path::to_str).unwrap_or(bare);
    let matcher = GlobBuilder::new(relative.trim_start_matches("./")).literal_separator(true).build()?;
    Ok((matcher.compile_matcher(), bare.len() == glob.len()))
}

/// Gives each file to one of the visitors that `visitor` makes, one a thread.
fn walk<V: FnMut(&Path) -> Vec<String> + Send>(
    workspace: &Workspace,
    query: &Query,
    glob: Option<&str>,
    limit: usize,
    visitor: impl Fn() -> V,
) -> Fallible<String> {
    if query.offset >= MAX_LINES {
        return Err(format!("only the first {MAX_LINES} lines can be shown; narrow the search").into());
    }
    let about = |error| format!("{}: {error}", query.path);
    let start = workspace.resolve(&query.path).map_err(about)?;
    let top: PathBuf = workspace.root.iter().chain(&start).collect();
    top.symlink_metadata().map_err(about)?;
    let filter = glob.map(|glob| path_filter(workspace, glob)).transpose()?;
    let wanted = |place: &Path| {
        filter.as_ref().is_none_or(|(glob, keep)| {
            *keep == (glob.is_match(place) || place.strip_prefix(&start).is_ok_and(|inner| glob.is_match(inner)))
        })
    };
    let mut walk = WalkBuilder::new(&top);
    // Outside a repository `.gitignore` still says what is worth searching.
    walk.hidden(false).require_git(workspace.root.ancestors().any(|folder| folder.join(".git").exists()));
    if let Some(kind) = query.r#type.as_deref().filter(|kind| !kind.is_empty()) {
        walk.types(TypesBuilder::new().add_defaults().select(kind).build()?);
    }
    let found = Mutex::new(Earliest::default());
    walk.build_parallel().run(|| {
        let (mut visit, found, wanted) = (visitor(), &found, &wanted);
        Box::new(move |entry| {
            let Ok(entry) = entry else { return WalkState::Continue };
            let Ok(place) = entry.path().strip_prefix(&workspace.root) else { return WalkState::Skip };
            if workspace.stop.is_cancelled() {
                return WalkState::Quit;
            }
            if workspace.is_protected(place) || (entry.depth() > 0 && entry.file_name() == ".git") {
                return WalkState::Skip;
            }
            if entry.file_type().is_some_and(|kind| kind.is_file()) && wanted(place) {
                let lines = visit(place);
                if !lines.is_empty() {
                    found.lock().add(place, lines, limit);
                }
            }
            WalkState::Continue
        })
    });
    Ok(found.lock().show(query.offset, limit))
}
