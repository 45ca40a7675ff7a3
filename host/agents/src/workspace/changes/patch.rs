//! Writes recorded changes as a patch that `git apply` takes.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops};
use wfx_core::{FileChange, FilePath, FileVersion};

use super::history::Step;
use super::merge::{Merged, is_binary, merge};
use super::plan::{Cause, Obstacle};
use super::store::{Store, compress};
use crate::workspace::state::Folder;
use crate::workspace::state::index::blob_id;

const CONTEXT_LINES: usize = 3;
/// After this, a file's diff is finished in a way that is right but longer.
const DIFF_TIME: Duration = Duration::from_secs(2);
const BASE85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

#[derive(Clone, Debug, Default)]
pub struct Patch {
    /// Its paths begin at the repository's root, as git expects. It is UTF-8 only if the files are.
    pub text: Vec<u8>,
    pub stat: Vec<FileStat>,
    /// The changes that it lacks, because their contents are not stored.
    pub skipped: Vec<Obstacle>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStat {
    pub path: FilePath,
    pub added_lines: usize,
    pub removed_lines: usize,
    pub is_binary: bool,
}

struct Writer<'a> {
    store: &'a Store,
    /// The workspace's place in its repository.
    prefix: FilePath,
    uses_sha256: bool,
    text: Vec<u8>,
}

pub fn patch(folder: &Folder, store: &Store, steps: Vec<Step>) -> io::Result<Patch> {
    let mut patch = Patch::default();
    // A file has several diffs only where its steps cannot be merged into one.
    let mut by_path = BTreeMap::<FilePath, Vec<FileChange>>::new();
    for step in steps {
        if !step.file.contents().all(|hash| store.has(&hash)) {
            patch.skipped.push(Obstacle::new(&step, Cause::NotStored));
            continue;
        }
        let diffs = by_path.entry(step.file.path.clone()).or_default();
        if let Some(last) = diffs.last_mut()
            && let Merged::Clean(after) = merge(store, last.after, &step.file)?
        {
            last.after = after;
        } else {
            diffs.push(step.file);
        }
    }

    let mut writer = Writer { store, prefix: FilePath::default(), uses_sha256: false, text: Vec::new() };
    if let Some(git) = folder.git_at(&FilePath::default()) {
        writer.prefix = git.prefix();
        writer.uses_sha256 = git.repository.uses_sha256();
    }
    for FileChange { path, before, after, .. } in by_path.into_values().flatten().filter(|it| it.before != it.after) {
        let mut stat = FileStat { path, ..FileStat::default() };
        if before.zip(after).is_some_and(|(before, after)| before.is_link() != after.is_link()) {
            writer.file(&mut stat, before, None)?;
            writer.file(&mut stat, None, after)?;
        } else {
            writer.file(&mut stat, before, after)?;
        }
        patch.stat.push(stat);
    }
    Ok(Patch { text: writer.text, ..patch })
}

impl Writer<'_> {
    fn file(&mut self, stat: &mut FileStat, before: Option<FileVersion>, after: Option<FileVersion>) -> io::Result<()> {
        let old_name = self.name("a", &stat.path);
        let new_name = self.name("b", &stat.path);
        writeln!(self.text, "diff --git {old_name} {new_name}")?;
        let mut unchanged_mode = String::new();
        match (before.map(|it| it.git_mode()), after.map(|it| it.git_mode())) {
            (None, Some(mode)) => writeln!(self.text, "new file mode {mode:o}")?,
            (Some(mode), None) => writeln!(self.text, "deleted file mode {mode:o}")?,
            (Some(old), Some(new)) if old != new => writeln!(self.text, "old mode {old:o}\nnew mode {new:o}")?,
            (mode, _) => unchanged_mode = format!(" {:o}", mode.unwrap_or_default()),
        }
        let old = before.map(|version| self.store.get(&version.content)).transpose()?;
        let new = after.map(|version| self.store.get(&version.content)).transpose()?;
        if old == new {
            return Ok(());
        }
        let ids = format!("{}..{}", self.id(old.as_deref()), self.id(new.as_deref()));
        writeln!(self.text, "index {ids}{unchanged_mode}")?;
        let old = old.unwrap_or_default();
        let new = new.unwrap_or_default();
        if is_binary(&old) || is_binary(&new) {
            stat.is_binary = true;
            writeln!(self.text, "GIT binary patch")?;
            // The second block lets `git apply --reverse` work.
            self.literal(&new)?;
            self.literal(&old)?;
        } else if old != new {
            writeln!(self.text, "--- {}", if before.is_some() { &old_name } else { "/dev/null" })?;
            writeln!(self.text, "+++ {}", if after.is_some() { &new_name } else { "/dev/null" })?;
            self.hunks(stat, &old, &new)?;
        }
        Ok(())
    }

    fn name(&self, side: &str, path: &FilePath) -> String {
        let name = FilePath::new(side).join(&self.prefix).join(path).to_string();
        if name.contains(' ') && !name.starts_with('"') { format!("\"{name}\"") } else { name }
    }

    fn id(&self, content: Option<&[u8]>) -> String {
        match content {
            Some(content) if self.uses_sha256 => hex::encode(blob_id::<sha2::Sha256>(content)),
            Some(content) => hex::encode(blob_id::<sha1::Sha1>(content)),
            None => "0".repeat(if self.uses_sha256 { 64 } else { 40 }),
        }
    }

    /// The lines are split here, because for git a carriage return alone does not end one.
    fn hunks(&mut self, stat: &mut FileStat, old: &[u8], new: &[u8]) -> io::Result<()> {
        let old: Vec<_> = old.split_inclusive(|&byte| byte == b'\n').collect();
        let new: Vec<_> = new.split_inclusive(|&byte| byte == b'\n').collect();
        let range = |start: usize, end: usize| format!("{},{}", start + usize::from(end > start), end - start);
        let edits = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + DIFF_TIME));
        for hunk in group_diff_ops(edits, CONTEXT_LINES) {
            let Some((first, last)) = hunk.first().zip(hunk.last()) else { continue };
            let old_range = range(first.old_range().start, last.old_range().end);
            let new_range = range(first.new_range().start, last.new_range().end);
            writeln!(self.text, "@@ -{old_range} +{new_range} @@")?;
            for line in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
                stat.added_lines += usize::from(line.tag() == ChangeTag::Insert);
                stat.removed_lines += usize::from(line.tag() == ChangeTag::Delete);
                write!(self.text, "{}", line.tag())?;
                self.text.extend(line.value());
                if !line.value().ends_with(b"\n") {
                    self.text.extend(b"\n\\ No newline at end of file\n");
                }
            }
        }
        Ok(())
    }

    /// Git's form for binary content: compressed, then in base 85, with a letter before each line for its length.
    fn literal(&mut self, content: &[u8]) -> io::Result<()> {
        writeln!(self.text, "literal {}", content.len())?;
        for line in compress(content)?.chunks(52) {
            let length = line.len() as u8;
            self.text.push(if length <= 26 { b'A' + length - 1 } else { b'a' + length - 27 });
            for group in line.chunks(4) {
                let mut padded = [0; 4];
                padded[..group.len()].copy_from_slice(group);
                let value = u32::from_be_bytes(padded);
                self.text.extend((0..5).rev().map(|place| BASE85[(value / 85_u32.pow(place) % 85) as usize]));
            }
            self.text.push(b'\n');
        }
        writeln!(self.text)
    }
}
