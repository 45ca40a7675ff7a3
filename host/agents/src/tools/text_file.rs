//! A file as a model is shown it, and the way back from a change to that text to the file's own bytes.
//!
//! The model sees no byte order mark and no carriage return, and sees U+FFFD for bytes that are not UTF-8. Whatever it
//! leaves as it was keeps its bytes, and a new line takes the ending of the line that it replaces or follows.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

/// The size of the largest file that Edit and Write can change.
pub const MAX_EDITED: u64 = 16 << 20;
/// After this the lines that are left count as changed.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

pub struct TextFile<'a> {
    bytes: &'a [u8],
    pub shown: String,
    /// Pairs of an offset in `shown` and the matching offset in `bytes`. Between two pairs, both advance by the same
    /// amount.
    anchors: Vec<(usize, usize)>,
    is_utf8: bool,
    has_crlf: bool,
    ends_lines_with_cr: bool,
}

impl<'a> TextFile<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let body = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mut at = bytes.len() - body.len();
        let ends_lines_with_cr = !body.contains(&b'\n') && body.contains(&b'\r');
        let mut file = Self {
            bytes,
            shown: String::new(),
            anchors: vec![(0, at)],
            is_utf8: true,
            has_crlf: false,
            ends_lines_with_cr,
        };
        for chunk in body.utf8_chunks() {
            for (n, line) in chunk.valid().split("\r\n").enumerate() {
                if n > 0 {
                    at += 2;
                    file.has_crlf = true;
                    file.show_as('\n', at);
                }
                file.shown += line;
                at += line.len();
            }
            if !chunk.invalid().is_empty() {
                at += chunk.invalid().len();
                file.is_utf8 = false;
                file.show_as(char::REPLACEMENT_CHARACTER, at);
            }
        }
        file
    }

    fn show_as(&mut self, shown: char, end: usize) {
        self.shown.push(shown);
        self.anchors.push((self.shown.len(), end));
    }

    /// `text` as it would be shown if it were in this file.
    pub fn as_shown(&self, text: &str) -> String {
        let has_bom = self.anchors[0].1 > 0;
        let text = if has_bom { text.strip_prefix('\u{feff}').unwrap_or(text) } else { text };
        if self.has_crlf { text.replace("\r\n", "\n") } else { text.to_owned() }
    }

    /// `text` with this file's byte order mark, if it has one.
    pub fn with_own_bom(&self, text: &str) -> Vec<u8> {
        let mark = &self.bytes[..self.byte_offset(0)];
        [mark, text.as_bytes().strip_prefix(mark).unwrap_or(text.as_bytes())].concat()
    }

    /// The file with `new` in the place of each of these ranges of `shown`, which are in order.
    pub fn replace(&self, ranges: impl IntoIterator<Item = Range<usize>>, new: &str) -> io::Result<Vec<u8>> {
        let mut result = Vec::with_capacity(self.bytes.len());
        let mut copied = 0;
        for range in ranges {
            let changes = self.changes(range.clone(), new);
            // Every invalid byte is shown as U+FFFD. If some are removed and others stay, nothing says which ones were
            // meant.
            let removes_hidden = changes.iter().any(|(old, _)| self.hidden(old.clone()).next().is_some());
            if removes_hidden
                && new.contains(char::REPLACEMENT_CHARACTER)
                && self.hidden(range).collect::<HashSet<_>>().len() > 1
            {
                return Err(not_utf8());
            }
            for (old, new) in changes {
                result.extend(&self.bytes[copied..self.byte_offset(old.start)]);
                result.extend(self.encode(new, old.clone())?);
                copied = self.byte_offset(old.end);
            }
        }
        result.extend(&self.bytes[copied..]);
        if !self.is_utf8 && self.has_mixed_up_lines(&result) {
            return Err(not_utf8());
        }
        Ok(result)
    }

    /// The bytes behind each U+FFFD in the range.
    fn hidden(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let chunks = self.bytes[self.byte_offset(range.start)..self.byte_offset(range.end)].utf8_chunks();
        chunks.map(|chunk| chunk.invalid()).filter(|bytes| !bytes.is_empty())
    }

    /// Whether a line of `result` looks like one of this file's and has other bytes, as one that was moved would.
    fn has_mixed_up_lines(&self, result: &[u8]) -> bool {
        let old: HashSet<_> = self.bytes.split(|&byte| byte == b'\n').collect();
        let shown: HashSet<_> = old.iter().map(|line| String::from_utf8_lossy(line)).collect();
        result
            .split(|&byte| byte == b'\n')
            .any(|line| !old.contains(line) && shown.contains(&String::from_utf8_lossy(line)))
    }

    /// The parts of the range that differ from `new`, each with what takes its place.
    fn changes<'n>(&self, range: Range<usize>, new: &'n str) -> Vec<(Range<usize>, &'n str)> {
        if self.anchors.len() == 1 {
            return vec![(range, new)];
        }
        let old_parts = self.parts(&self.shown[range.clone()]);
        let new_parts = self.parts(new);
        let old_starts = starts(&old_parts, range.start);
        let new_starts = starts(&new_parts, 0);
        let deadline = Some(Instant::now() + DIFF_TIMEOUT);
        let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old_parts, &new_parts, deadline);
        let changed = steps.iter().map(|step| step.as_tag_tuple()).filter(|(tag, ..)| *tag != DiffTag::Equal);
        let in_bytes = |(_, old, added): (_, Range<usize>, Range<usize>)| {
            (old_starts[old.start]..old_starts[old.end], &new[new_starts[added.start]..new_starts[added.end]])
        };
        changed.map(in_bytes).collect()
    }

    /// Splits a text into lines for the diff. In a file that is not UTF-8, each character outside ASCII is a part of
    /// its own, so that a change beside it leaves it alone.
    fn parts<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let stands_apart = |c: char| !self.is_utf8 && !c.is_ascii();
        let mut parts = Vec::new();
        for piece in text.split_inclusive(|c| c == '\n' || stands_apart(c)) {
            let (before, last) = piece.split_at(piece.trim_end_matches(stands_apart).len());
            parts.extend([before, last].into_iter().filter(|part| !part.is_empty()));
        }
        parts
    }

    fn byte_offset(&self, shown: usize) -> usize {
        let (anchor, at) = self.anchors[self.anchors.partition_point(|&(anchor, _)| anchor <= shown) - 1];
        at + shown - anchor
    }

    /// The bytes of `new`, where it replaces the range `old`.
    fn encode(&self, new: &str, old: Range<usize>) -> io::Result<Vec<u8>> {
        // In Shift-JIS and GBK, a letter after a hidden byte can be the second half of its character.
        let first = self.shown[old.start..].bytes().next().filter(|byte| (b'@'..=b'~').contains(byte));
        let may_split = self.shown[..old.start].ends_with(char::REPLACEMENT_CHARACTER)
            && first.is_some()
            && first != new.bytes().next();
        if !self.is_utf8 && (may_split || !new.is_ascii()) {
            return Err(not_utf8());
        }
        if self.ends_lines_with_cr {
            return Ok(new.replace("\r\n", "\r").replace('\n', "\r").into());
        }
        if !self.has_crlf {
            return Ok(new.into());
        }
        let mut replaced_ends = self.shown[old.clone()].match_indices('\n').map(|(at, _)| old.start + at);
        let mut end = self.shown[..old.start].rfind('\n').or_else(|| self.shown.find('\n'));
        let mut result = Vec::with_capacity(new.len());
        for byte in new.bytes() {
            if byte == b'\n' {
                end = replaced_ends.next().or(end);
                result.extend(end.map(|end| self.bytes[self.byte_offset(end)]).filter(|&first| first == b'\r'));
            }
            result.push(byte);
        }
        Ok(result)
    }
}

pub fn not_text() -> io::Error {
    io::Error::other("it is not a text file")
}

fn not_utf8() -> io::Error {
    io::Error::other(
        "it is not UTF-8, so new text must be ASCII, and what is shown as \u{fffd} must stay where it is with the letter \
         after it; use Edit on as little text as you can",
    )
}

/// Where each part starts, and where the last one ends.
fn starts(parts: &[&str], first: usize) -> Vec<usize> {
    let mut starts = vec![first];
    for part in parts {
        starts.push(starts[starts.len() - 1] + part.len());
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_one_line_keeps_every_other_byte() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut pick = |choices: &[&'static [u8]]| choices[rng.usize(..choices.len())];
            let mut lines = vec![pick(&[b"", b"\xef\xbb\xbf"]).to_vec()];
            for n in 0..6 {
                let word = pick(&[b"", b"caf\xe9 ", b"\xe8\xe9 ", b"\xc3\xa9", b"a\rb"]);
                lines.push(
                    [word, format!("key{n}=old").as_bytes(), pick(&[b"", b"\xff"]), pick(&[b"\n", b"\r\n"])].concat(),
                );
            }
            let bytes = lines.concat();
            let old = format!("key{}=old", seed % 6);
            let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
            let expected = [&bytes[..at], b"changed", &bytes[at + old.len()..]].concat();

            let file = TextFile::new(&bytes);
            let rewritten = file.replace(Some(0..file.shown.len()), &file.shown.replace(&old, "changed"));
            let start = file.shown.find(&old).unwrap();
            let edited = file.replace(Some(start..start + old.len()), "changed");
            assert_eq!((&rewritten.unwrap(), &edited.unwrap()), (&expected, &expected), "seed {seed}");
        }
    }
}
