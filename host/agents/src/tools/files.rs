//! Read, Edit and Write.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use parking_lot::Mutex;
use serde::Deserialize;

use super::workspace::Workspace;
use super::{MAX_OUTPUT, Output, clipped};
use crate::secrets;

const MAX_LINE: usize = 4000;
const MAX_EDITED: u64 = 16 << 20;

/// Agents that edit one file at the same time must not undo each other's edits.
static CHANGING: Mutex<()> = Mutex::new(());

fn about(path: &str, result: io::Result<String>) -> Output {
    result.map_err(|error| format!("{path}: {error}"))
}

#[derive(Deserialize)]
pub struct ReadArguments {
    #[serde(alias = "path")]
    file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub fn read(workspace: &Workspace, arguments: ReadArguments) -> Output {
    about(&arguments.file_path, numbered_lines(workspace, &arguments))
}

fn numbered_lines(workspace: &Workspace, arguments: &ReadArguments) -> io::Result<String> {
    let mut file = BufReader::new(workspace.open_file(&workspace.resolve(&arguments.file_path)?)?);
    if file.fill_buf()?.contains(&0) {
        return Err(io::Error::other("it is not a text file"));
    }
    let first = arguments.offset.unwrap_or(1).max(1);
    let end = first.saturating_add(arguments.limit.filter(|&limit| limit > 0).unwrap_or(2000));
    let (mut output, mut line, mut number) = (String::new(), Vec::new(), 0);
    while !workspace.stop.is_cancelled() && (&mut file).take(MAX_LINE as u64 + 2).read_until(b'\n', &mut line)? > 0 {
        number += 1;
        if number == end || output.len() > MAX_OUTPUT {
            return Ok(format!("{output}[the file goes on; read more with offset {number}]"));
        }
        if number >= first {
            output += &format!("{number}\t{}\n", clipped(&line, MAX_LINE).trim_start_matches('\u{feff}'));
        }
        if !line.ends_with(b"\n") {
            file.skip_until(b'\n')?;
        }
        line.clear();
    }
    Ok(if output.is_empty() { format!("[the file has {number} lines]") } else { output })
}

#[derive(Deserialize)]
pub struct WriteArguments {
    #[serde(alias = "path")]
    file_path: String,
    content: String,
}

pub fn write(workspace: &Workspace, WriteArguments { file_path, content }: WriteArguments) -> Output {
    let _turn = CHANGING.lock();
    let written = workspace.resolve(&file_path).and_then(|place| {
        // The model was shown the mark in place of a credential, and would write the mark over it.
        if content.contains(secrets::MARK) && whole(workspace, &place).is_ok_and(|old| secrets::any_in(&old)) {
            return Err(io::Error::other("it holds a credential that you were not shown; use Edit on the other lines"));
        }
        workspace.replace(&place, &content)
    });
    about(&file_path, written.map(|()| format!("Wrote {} bytes to {file_path}.", content.len())))
}

#[derive(Deserialize)]
pub struct EditArguments {
    #[serde(alias = "path")]
    file_path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

pub fn edit(workspace: &Workspace, arguments: EditArguments) -> Output {
    about(&arguments.file_path, replace_text(workspace, &arguments))
}

fn whole(workspace: &Workspace, place: &Path) -> io::Result<String> {
    let file = workspace.open_file(place)?;
    if file.metadata()?.len() > MAX_EDITED {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    io::read_to_string(file)
}

fn replace_text(workspace: &Workspace, arguments: &EditArguments) -> io::Result<String> {
    let _turn = CHANGING.lock();
    let place = workspace.resolve(&arguments.file_path)?;
    let text = whole(workspace, &place)?;
    // Read shows no carriage returns, so the model writes none.
    let crlf = text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count();
    let spelled = |lines: &str| if crlf { lines.replace("\r\n", "\n").replace('\n', "\r\n") } else { lines.to_owned() };
    let (old, new) = (spelled(&arguments.old_string), spelled(&arguments.new_string));
    let count = text.matches(&old).count();
    let problem = match count {
        _ if old.is_empty() => "old_string is empty; use Write for a whole file".into(),
        0 => "old_string was not found; it must match exactly, white space included".into(),
        2.. if !arguments.replace_all => {
            format!("old_string occurs {count} times; give more of it, or set replace_all")
        }
        _ if count.saturating_mul(new.len()) as u64 > MAX_EDITED => "the result would be larger than 16 MiB".into(),
        _ => {
            workspace.replace(&place, &text.replace(&old, &new))?;
            return Ok(format!("Replaced {count} in {}.", arguments.file_path));
        }
    };
    Err(io::Error::other(problem))
}
