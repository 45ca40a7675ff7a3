//! The Read tool, which gives the text of a file or attaches a picture or a PDF.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use base64::Engine;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;
use wfx_core::{Json, Media};

use super::BuiltIn;
use super::file_access::{FileAccess, on_files};
use super::output::{Failure, MAX_OUTPUT, Output, clipped, without_line_end};
use super::spec::object_schema;
use super::text_file::{MAX_EDITED, not_text};
use crate::job::Job;
use crate::permissions::Tool;
use crate::workspace::disk;

const MAX_LINE: usize = 4000;
/// In base64 these come to what the strictest provider takes.
const MAX_PICTURE: u64 = 3_750_000;
const MAX_PDF: u64 = 10 << 20;

pub struct ReadTool;

impl BuiltIn for ReadTool {
    fn description(&self, _: &Job) -> String {
        "Reads a text file, with line numbers, or shows you a picture or a PDF.".into()
    }

    fn parameters(&self) -> Value {
        object_schema(
            1,
            &[
                ("file_path", "string", "Path of the file"),
                ("offset", "integer", "First line, from 1"),
                ("limit", "integer", "Number of lines"),
            ],
        )
    }

    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>> {
        Box::pin(on_files(job, arguments, read))
    }
}

#[derive(Deserialize)]
struct ReadArguments {
    #[serde(alias = "path")]
    file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

fn read(access: &FileAccess, arguments: ReadArguments) -> Result<Output, Failure> {
    let path = access.locate(Tool::Read, &arguments.file_path)?;
    let read = match access.script_limit {
        Some(limit) => plain_text(&path, &arguments, limit).map(Output::from),
        None => for_model(access, &path, &arguments),
    };
    read.map_err(|error| Failure::from(error).about(&arguments.file_path))
}

fn plain_text(path: &Path, arguments: &ReadArguments, limit: u64) -> io::Result<String> {
    let bytes = if arguments.offset.is_none() && arguments.limit.is_none() {
        disk::read(path, limit)?
    } else {
        let mut file = BufReader::new(disk::open_file(path)?);
        let mut bytes = Vec::new();
        let mut skipped = 1;
        let mut taken = 0;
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
        _ => return text_for_model(access, path, file, arguments).map(Output::from),
    };
    let content = disk::read(path, limit)?;
    let base64 = base64::engine::general_purpose::STANDARD.encode(&content);
    access.tool_state.lock().saw_whole(path, &content);
    let media = vec![Media { media_type: media_type.into(), base64 }];
    Ok(Output { media, ..format!("{} is attached as {media_type}.", arguments.file_path).into() })
}

/// An agent that may overwrite the file is shown one version of it, and what it saw is remembered.
fn text_for_model(
    access: &FileAccess,
    path: &Path,
    mut file: BufReader<File>,
    arguments: &ReadArguments,
) -> io::Result<String> {
    if !access.bounds.permissions.usable.contains(&Tool::Write) || file.get_ref().metadata()?.len() > MAX_EDITED {
        return Ok(numbered_lines(access, file, arguments)?.text);
    }
    let mut content = Vec::new();
    file.read_to_end(&mut content)?;
    let page = numbered_lines(access, &content[..], arguments)?;
    access.tool_state.lock().saw_lines(path, &content, arguments.offset.unwrap_or(1), page.unseen_from);
    Ok(page.text)
}

struct Page {
    text: String,
    /// The first line from its start on that it does not show whole.
    unseen_from: Option<usize>,
}

fn numbered_lines(access: &FileAccess, mut file: impl BufRead, arguments: &ReadArguments) -> io::Result<Page> {
    let first = arguments.offset.unwrap_or(1).max(1);
    let end = first.saturating_add(arguments.limit.filter(|&limit| limit > 0).unwrap_or(2000));
    let mut text = String::new();
    let mut line = Vec::new();
    let mut number = 0;
    let mut unseen_from = None;
    while !access.stop.is_cancelled() && (&mut file).take(MAX_LINE as u64 + 5).read_until(b'\n', &mut line)? > 0 {
        number += 1;
        if number == end || text.len() > MAX_OUTPUT {
            text += &format!("[the file goes on; read more with offset {number}]");
            return Ok(Page { text, unseen_from: unseen_from.or(Some(number)) });
        }
        if number >= first {
            let shown = match line.strip_prefix("\u{feff}".as_bytes()) {
                Some(rest) if number == 1 => rest,
                _ => &line,
            };
            text += &format!("{number}\t{}\n", clipped(shown, MAX_LINE));
            if without_line_end(shown).len() > MAX_LINE {
                unseen_from.get_or_insert(number);
            }
        }
        if !line.ends_with(b"\n") {
            file.skip_until(b'\n')?;
        }
        line.clear();
    }
    if text.is_empty() {
        text = format!("[the file has {number} lines]");
    }
    Ok(Page { text, unseen_from })
}
