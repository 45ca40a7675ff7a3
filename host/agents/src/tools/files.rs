//! Read, Edit and Write.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use base64::Engine;
use parking_lot::Mutex;
use serde::Deserialize;
use wfx_core::Media;

use super::{Failure, FileAccess, MAX_OUTPUT, Output, clipped};
use crate::permissions::Tool;
use crate::secrets;
use crate::workspace::disk;

const MAX_LINE: usize = 4000;
const MAX_EDITED: u64 = 16 << 20;
/// In base64 these come to what the strictest provider takes.
const MAX_PICTURE: u64 = 3_750_000;
const MAX_PDF: u64 = 10 << 20;

/// Agents that edit one file at the same time must not undo each other's edits.
static CHANGING: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
pub struct ReadArguments {
    #[serde(alias = "path")]
    file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub fn read(access: &FileAccess, arguments: ReadArguments) -> Result<Output, Failure> {
    let path = access.locate(Tool::Read, &arguments.file_path)?;
    let read = match access.script_limit {
        Some(limit) => plain_text(&path, &arguments, limit).map(Output::from),
        None => for_model(access, &path, &arguments),
    };
    read.map_err(|error| Failure::from(error).about(&arguments.file_path))
}

fn not_text() -> io::Error {
    io::Error::other("it is not a text file")
}

fn plain_text(path: &Path, arguments: &ReadArguments, limit: u64) -> io::Result<String> {
    let bytes = if arguments.offset.is_none() && arguments.limit.is_none() {
        disk::read(path, limit)?
    } else {
        let (mut file, mut bytes) = (BufReader::new(disk::open_file(path)?), Vec::new());
        let (mut skipped, mut taken) = (1, 0);
        while skipped < arguments.offset.unwrap_or(1) && file.skip_until(b'\n')? > 0 {
            skipped += 1;
        }
        // One byte more than the limit is enough for the result to be refused.
        let mut rest = file.take(limit.saturating_add(1));
        while taken < arguments.limit.unwrap_or(usize::MAX) && rest.read_until(b'\n', &mut bytes)? > 0 {
            taken += 1;
        }
        bytes
    };
    if bytes.contains(&0) {
        return Err(not_text());
    }
    Ok(String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).into_owned())
}

fn for_model(access: &FileAccess, path: &Path, arguments: &ReadArguments) -> io::Result<Output> {
    let mut file = BufReader::new(disk::open_file(path)?);
    let (media_type, limit) = match file.fill_buf()? {
        [0x89, b'P', b'N', b'G', ..] => ("image/png", MAX_PICTURE),
        [0xff, 0xd8, 0xff, ..] => ("image/jpeg", MAX_PICTURE),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => ("image/gif", MAX_PICTURE),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => ("image/webp", MAX_PICTURE),
        [b'%', b'P', b'D', b'F', b'-', ..] => ("application/pdf", MAX_PDF),
        start if start.contains(&0) => return Err(not_text()),
        _ => return numbered_lines(access, file, arguments).map(Output::from),
    };
    let base64 = base64::engine::general_purpose::STANDARD.encode(disk::read(path, limit)?);
    let media = vec![Media { media_type: media_type.into(), base64 }];
    Ok(Output { media, ..format!("{} is attached as {media_type}.", arguments.file_path).into() })
}

fn numbered_lines(access: &FileAccess, mut file: impl BufRead, arguments: &ReadArguments) -> io::Result<String> {
    let first = arguments.offset.unwrap_or(1).max(1);
    let end = first.saturating_add(arguments.limit.filter(|&limit| limit > 0).unwrap_or(2000));
    let (mut output, mut line, mut number) = (String::new(), Vec::new(), 0);
    while !access.stop.is_cancelled() && (&mut file).take(MAX_LINE as u64 + 2).read_until(b'\n', &mut line)? > 0 {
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

pub fn write(access: &FileAccess, WriteArguments { file_path, content }: WriteArguments) -> Result<Output, Failure> {
    let _turn = CHANGING.lock();
    let path = access.locate(Tool::Write, &file_path)?;
    // The model was shown the mark in place of a credential, and would write the mark over it.
    if content.contains(secrets::MARK) && whole(&path).is_ok_and(|old| secrets::any_in(&old)) {
        let why = "it holds a credential that you were not shown; use Edit on the other lines";
        return Err(Failure::error(why).about(&file_path));
    }
    disk::replace(&path, &content).map_err(|error| Failure::from(error).about(&file_path))?;
    Ok(format!("Wrote {} bytes to {file_path}.", content.len()).into())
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

pub fn edit(access: &FileAccess, arguments: EditArguments) -> Result<Output, Failure> {
    let _turn = CHANGING.lock();
    let path = access.locate(Tool::Edit, &arguments.file_path)?;
    replace_text(&path, &arguments).map(Output::from).map_err(|error| Failure::from(error).about(&arguments.file_path))
}

fn whole(path: &Path) -> io::Result<String> {
    let file = disk::open_file(path)?;
    if file.metadata()?.len() > MAX_EDITED {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    io::read_to_string(file)
}

fn replace_text(path: &Path, arguments: &EditArguments) -> io::Result<String> {
    let text = whole(path)?;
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
            disk::replace(path, &text.replace(&old, &new))?;
            return Ok(format!("Replaced {count} in {}.", arguments.file_path));
        }
    };
    Err(io::Error::other(problem))
}
