//! A workflow's text, from a file or a request, as the sandbox will take it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use serde_json::json;
use tokio::runtime::{Handle, RuntimeFlavor};
use wfx_core::{Checked, Diagnostic, Hash, Json, Limits, Outline, Script};
use wfx_sandbox::{Runtime, Sealed};
use wfx_share::Reservation;

use crate::graph::{self, Graph};
use crate::{Engine, Error, Permit, Request, Requester};

pub(crate) const SAVED: &str = ".claude/workflows";
const SCRIPT_EXTENSIONS: [&str; 4] = ["js", "mjs", "ts", "mts"];
const ONE_WORKFLOW: &str = "give either `script`, the workflow's text, or `name`, a saved workflow";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub script: Script,
    /// For a JSON workflow: `script` is the built-in one, and this is its `args`.
    pub graph: Option<Graph>,
    /// The file that it was read from.
    pub path: Option<PathBuf>,
}

impl Source {
    /// A script or a JSON workflow. Errors call it `file`.
    pub fn new(file: &str, text: String) -> Result<Self, Error> {
        // A generator that fails leaves an empty file, and running that would pass for success.
        if text.trim_start_matches('\u{feff}').trim().is_empty() {
            return Err(Diagnostic::from(format!("{file} is empty")).into());
        }
        if !graph::is_graph(file, &text) {
            return Ok(Self { script: Script::new(file, text), graph: None, path: None });
        }
        let file = Path::new(file).with_extension("json").display().to_string();
        let graph = off_async_threads(|| Graph::parse(&file, &text)).map_err(Error::Invalid)?;
        Ok(Self { script: graph.script(file), graph: Some(graph), path: None })
    }

    /// Whether the script can do without a back end.
    pub(crate) fn only_calls_tools(&self) -> bool {
        let calls = |name: &str| self.script.contains(&format!("{name}("));
        calls("tool") && !calls("agent") && !calls("workflow")
    }

    pub fn from_reader(file: &str, reader: impl Read, limits: &Limits) -> Result<Self, Error> {
        let text = read_text(reader, limits.source).map_err(|error| unreadable(file, &error))?;
        Self::new(file, text)
    }

    pub fn from_file(path: &Path, limits: &Limits) -> Result<Self, Error> {
        Ok(Self { path: std::path::absolute(path).ok(), ..Self::new(&file_name(path), read_workflow(path, limits)?)? })
    }
}

impl Request {
    /// The request, with the workflow in a file that the operator names.
    pub fn with_file(self, path: &Path, limits: &Limits) -> Result<Self, Error> {
        let request = self.with_script(&file_name(path), read_workflow(path, limits)?);
        Ok(Self { path: std::path::absolute(path).ok(), ..request })
    }

    /// The request, with the workflow that `reader` gives. Errors call it `file`.
    pub fn with_reader(self, file: &str, reader: impl Read, limits: &Limits) -> Result<Self, Error> {
        Ok(self.with_script(file, read_text(reader, limits.source).map_err(|error| unreadable(file, &error))?))
    }
}

/// Parsing a JSON workflow compiles its schemas, which must not hold up a server's other requests.
fn off_async_threads<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

fn read_workflow(path: &Path, limits: &Limits) -> Result<String, Error> {
    let text = File::open(path).and_then(|file| read_text(file, limits.source));
    text.map_err(|error| unreadable(&path.display().to_string(), &error))
}

impl Engine {
    /// The workflow that a request names, if it names one.
    pub async fn source_of(&self, request: &Request) -> Result<Option<Source>, Error> {
        let requester = self.policy.requester;
        let source = match (&request.script, &request.name, &request.path) {
            (None, None, None) => return Ok(None),
            (Some(script), None, path) if path.is_none() || requester == Requester::Operator => {
                let file = request.file.as_deref().unwrap_or("script.js");
                let is_name = file.len() <= 255
                    && file_name(file.as_ref()) == file
                    && !file.is_empty()
                    && !file.contains(char::is_control);
                if !is_name && requester != Requester::Operator {
                    return Err(Error::Malformed("`file` is a file's name, with no folder".into()));
                }
                Source { path: path.clone(), ..Source::from_reader(file, script.as_bytes(), &self.settings.limits)? }
            }
            (None, Some(name), None) => Box::pin(self.saved_source(name)).await?,
            (None, None, Some(path)) if requester != Requester::Tenant => self.workspace_source(path)?,
            _ => return Err(Error::Malformed(ONE_WORKFLOW.into())),
        };
        Ok(Some(Box::pin(self.with_imports(source, &request.imports)).await?))
    }

    pub async fn required_source(&self, request: &Request) -> Result<Source, Error> {
        self.source_of(request).await?.ok_or_else(|| Error::Malformed(ONE_WORKFLOW.into()))
    }

    /// The script's `args`. A JSON workflow's hold the hash of each input file, so no result outlives a change to one.
    pub(crate) fn args_of(&self, source: &Source, given: Option<Json>) -> Result<Option<Json>, Error> {
        let Some(graph) = &source.graph else { return Ok(given) };
        if given.is_some() {
            return Err(Error::Refused("a JSON workflow takes no args".into()));
        }
        let hashed = |name: &String| {
            let file = open_within(&self.workspace, Path::new(name), "the workspace");
            let bytes = file.and_then(|(file, _)| read_bytes(file, self.settings.limits.text));
            let bytes = bytes.map_err(|error| unreadable(&format!("the input file {name}"), &error))?;
            Ok::<_, Error>(json!([name, Hash::of(bytes)]))
        };
        let mut args = json!(graph);
        args["inputs"] = graph.input_files.iter().map(hashed).collect::<Result<_, _>>()?;
        Ok(Some(Json::of(&args)))
    }

    /// Finds a script's errors and lints without running it.
    pub async fn check(&self, script: &Script) -> Result<Checked, Error> {
        let (runtime, reservation, _permit) = self.runtime_for_check().await?;
        let (checked, _) = self.in_slices(&reservation, runtime.check(script, &self.settings.limits)).await?;
        Ok(checked)
    }

    pub(crate) async fn outline(&self, script: &Script, is_imported: bool) -> Result<Outline, Error> {
        let (runtime, reservation, _permit) = self.runtime_for_check().await?;
        let (outline, _) =
            self.in_slices(&reservation, runtime.outline(script, is_imported, &self.settings.limits)).await?;
        Ok(outline)
    }

    async fn runtime_for_check(&self) -> Result<(Runtime, Arc<Reservation>, Permit), Error> {
        let permit = self.scheduler.check().await;
        // A run may be waiting for this to load a child, so it cannot be refused. A tenant has one check at a time.
        let reservation = Arc::new(self.scheduler.share().count(0));
        Ok((self.installation.runtime(&Sealed::current())?.within(reservation.clone()), reservation, permit))
    }
}

pub(crate) fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)))
}

/// A plain file in `folder`, and where in it the path leads. Errors call the folder `bounds`.
pub(crate) fn open_within(folder: &Path, path: &Path, bounds: &str) -> io::Result<(File, PathBuf)> {
    let dir = Dir::open_ambient_dir(folder, ambient_authority())?;
    let target = dir.canonicalize(path.strip_prefix(folder).unwrap_or(path)).map_err(|error| {
        let escapes = error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none();
        if escapes { io::Error::other(format!("it is outside {bounds}")) } else { error }
    })?;
    if !dir.is_file(&target) {
        return Err(io::Error::other("it is not a file"));
    }
    Ok((dir.open(&target)?.into_std(), target))
}

/// Reads UTF-8 text of at most `limit` bytes.
pub fn read_text(reader: impl Read, limit: u64) -> io::Result<String> {
    String::from_utf8(read_bytes(reader, limit)?)
        .map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}

fn read_bytes(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {limit} bytes")));
    }
    Ok(bytes)
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn unreadable(file: &str, error: &io::Error) -> Error {
    Diagnostic::from(format!("cannot read {file}: {error}")).into()
}
