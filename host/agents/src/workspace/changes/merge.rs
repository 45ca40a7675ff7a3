//! Merges one file three ways.

use std::io;

use similar::TextMerge;
use wfx_core::{FileChange, FileVersion};

use super::store::Store;

const OPENING_MARKER: &[u8] = b"<<<<<<< workspace";

pub enum Merged {
    /// The result, whose content is stored. `None` means that the file is deleted.
    Clean(Option<FileVersion>),
    /// Both sides changed the same lines. This is the text with conflict markers around them.
    Overlap(Vec<u8>),
    /// One side deleted the file, or it is not text.
    Incompatible,
}

/// Makes `change` to a file whose version is `current`. The three contents must be in the store.
pub fn merge(store: &Store, current: Option<FileVersion>, change: &FileChange) -> io::Result<Merged> {
    if current == change.after {
        return Ok(Merged::Clean(current));
    }
    if current == change.before {
        return Ok(Merged::Clean(change.after));
    }
    let (Some(ours), Some(theirs)) = (current, change.after) else { return Ok(Merged::Incompatible) };
    let base = change.before;
    let keeps_mode = base.is_some_and(|base| base.git_mode() == theirs.git_mode());
    let is_plain_file = |version: &FileVersion| !version.is_link() && !version.is_too_large();
    if ![ours, theirs].iter().chain(&base).all(is_plain_file) {
        return Ok(Merged::Incompatible);
    }
    let mode = if keeps_mode { ours.mode } else { theirs.mode };
    let base_content = base.map(|base| base.content);
    if ours.content == theirs.content || base_content == Some(theirs.content) {
        return Ok(Merged::Clean(Some(FileVersion { mode, ..ours })));
    }
    if base_content == Some(ours.content) {
        return Ok(Merged::Clean(Some(FileVersion { mode, ..theirs })));
    }

    let ours = store.get(&ours.content)?;
    let theirs = store.get(&theirs.content)?;
    let mut base = base_content.map(|hash| store.get(&hash)).transpose()?.unwrap_or_default();
    if [&base, &ours, &theirs].iter().any(|content| is_binary(content)) {
        return Ok(Merged::Incompatible);
    }
    // A base that comes from a commit has LF where git gives every checkout CRLF.
    if !base.contains(&b'\r') && ours.contains(&b'\r') && theirs.contains(&b'\r') {
        base = with_carriage_returns(&base);
    }
    let mut lines = TextMerge::from_lines(&base[..], &ours[..], &theirs[..]);
    let mut text = Vec::new();
    lines.labels("base", "workspace", "worktree").to_writer(&mut text)?;
    if lines.is_conflicted() {
        return Ok(Merged::Overlap(text));
    }
    store.put(&text)?;
    Ok(Merged::Clean(Some(FileVersion::of(mode, &text))))
}

/// Whether the text holds the markers of a [`Merged::Overlap`].
pub fn has_conflict_markers(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'\n').any(|line| line.trim_ascii_end() == OPENING_MARKER)
}

pub fn is_binary(content: &[u8]) -> bool {
    content.contains(&0)
}

pub fn with_carriage_returns(text: &[u8]) -> Vec<u8> {
    text.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..])
}
