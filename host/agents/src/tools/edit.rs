//! The Edit and Write tools, which change files.

use std::io;
use std::path::Path;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use wfx_core::Json;

use super::BuiltIn;
use super::file_access::{FileAccess, on_files};
use super::output::{Failure, Output};
use super::spec::object_schema;
use super::text_file::{MAX_EDITED, TextFile, not_text};
use crate::job::Job;
use crate::permissions::Tool;
use crate::secrets;
use crate::workspace::disk;

/// Agents that edit one file at the same time must not undo each other's edits.
static EDIT_LOCK: Mutex<()> = Mutex::new(());

pub struct WriteTool;

impl BuiltIn for WriteTool {
    fn description(&self, _: &Job) -> String {
        "Creates a file, and any folders above it. It overwrites only a file that you have read whole.".into()
    }

    fn parameters(&self) -> Value {
        object_schema(2, &[("file_path", "string", "Path of the file"), ("content", "string", "The whole content")])
    }

    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>> {
        Box::pin(on_files(job, arguments, write))
    }
}

pub struct EditTool;

impl BuiltIn for EditTool {
    fn description(&self, _: &Job) -> String {
        "Replaces exact text in a file. Read the file first, and leave out the line numbers.".into()
    }

    fn parameters(&self) -> Value {
        object_schema(
            3,
            &[
                ("file_path", "string", "Path of the file"),
                ("old_string", "string", "The text to replace, which must occur once"),
                ("new_string", "string", "What to put in its place"),
                ("replace_all", "boolean", "Replace every occurrence"),
            ],
        )
    }

    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>> {
        Box::pin(on_files(job, arguments, edit))
    }
}

#[derive(Deserialize)]
struct WriteArguments {
    #[serde(alias = "path")]
    file_path: String,
    content: String,
}

fn write(access: &FileAccess, WriteArguments { file_path, content }: WriteArguments) -> Result<Output, Failure> {
    let _lock = EDIT_LOCK.lock();
    let path = access.locate(Tool::Write, &file_path)?;
    overwrite(access, &path, &content).map_err(|error| Failure::from(error).about(&file_path))?;
    Ok(format!("Wrote {} bytes to {file_path}.", content.len()).into())
}

fn overwrite(access: &FileAccess, path: &Path, content: &str) -> io::Result<()> {
    let is_script = access.script_limit.is_some();
    let old = match disk::read(path, MAX_EDITED) {
        Err(error) if is_script || error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let file = TextFile::new(&old);
    check_redaction_marks(access, &file.shown, content)?;
    // A script sees the real line ends, so its text is written as given. Only the bytes that Read had to hide from it
    // are put back.
    let new = if is_script && !content.contains(char::REPLACEMENT_CHARACTER) {
        file.with_own_bom(content)
    } else {
        let shown = file.as_shown(content);
        if !is_script && !old.is_empty() && shown != file.shown {
            access.tool_state.lock().check_seen(path, &old).map_err(io::Error::other)?;
        }
        file.replace(Some(0..file.shown.len()), &shown)?
    };
    access.write(path, &new)?;
    access.tool_state.lock().saw_whole(path, &new);
    Ok(())
}

#[derive(Deserialize)]
struct EditArguments {
    #[serde(alias = "path")]
    file_path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

fn edit(access: &FileAccess, arguments: EditArguments) -> Result<Output, Failure> {
    let _lock = EDIT_LOCK.lock();
    let path = access.locate(Tool::Edit, &arguments.file_path)?;
    let count =
        replace_text(access, &path, &arguments).map_err(|error| Failure::from(error).about(&arguments.file_path))?;
    Ok(format!("Replaced {count} in {}.", arguments.file_path).into())
}

fn replace_text(access: &FileAccess, path: &Path, arguments: &EditArguments) -> io::Result<usize> {
    let before = disk::read(path, MAX_EDITED)?;
    if before.contains(&0) {
        return Err(not_text());
    }
    let file = TextFile::new(&before);
    let old = file.as_shown(&arguments.old_string);
    let new = file.as_shown(&arguments.new_string);
    let count = file.shown.matches(&old).count();
    let problem = match count {
        _ if old.is_empty() => Some("old_string is empty; use Write for a whole file".into()),
        0 if old.contains(secrets::MARK) => Some(hidden_credential()),
        0 => Some(
            "old_string was not found; copy it exactly from what Read shows, without the line numbers, and try again"
                .into(),
        ),
        2.. if !arguments.replace_all => {
            Some(format!("old_string occurs {count} times; give more of it, or set replace_all"))
        }
        1 if !arguments.replace_all && file.shown.find(&old) != file.shown.rfind(&old) => {
            Some("old_string occurs in places that overlap; give more of it".into())
        }
        _ if count.saturating_mul(new.len()) as u64 > MAX_EDITED => {
            Some("the result would be larger than 16 MiB".into())
        }
        _ => None,
    };
    if let Some(problem) = problem {
        return Err(io::Error::other(problem));
    }
    if new.contains(secrets::MARK) {
        check_redaction_marks(access, &file.shown, &file.shown.replace(&old, &new))?;
    }
    let after = file.replace(file.shown.match_indices(&old).map(|(at, _)| at..at + old.len()), &new)?;
    access.write(path, &after)?;
    let mut tool_state = access.tool_state.lock();
    if tool_state.check_seen(path, &before).is_ok() {
        tool_state.saw_whole(path, &after);
    }
    Ok(count)
}

/// Refuses to write `[redacted]` where it may stand for a credential that the writer was not shown.
fn check_redaction_marks(access: &FileAccess, old: &str, new: &str) -> io::Result<()> {
    if !new.contains(secrets::MARK) {
        return Ok(());
    }
    let marks = |text: &str| text.matches(secrets::MARK).count();
    let credentials = |text: &str| marks(&secrets::scrubbed(text.into())).saturating_sub(marks(text));
    let adds_mark = marks(new) > marks(old) && (access.has_redacted || credentials(old) > 0);
    if adds_mark || credentials(new) < credentials(old) {
        return Err(io::Error::other(hidden_credential()));
    }
    Ok(())
}

fn hidden_credential() -> String {
    format!("{} stands for a credential that you were not shown; use Edit on the text around it", secrets::MARK)
}
