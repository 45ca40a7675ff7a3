//! Reads git's index, to learn which tracked files are as git last saw them.
//!
//! `git status` would not do. It runs a repository's filters, it believes `--assume-unchanged`, and it compares times
//! in whole seconds, so it can miss an edit that keeps a file's size and modification time.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;

use sha2::Digest;
use wfx_core::FilePath;

use crate::workspace::disk;
use crate::workspace::git::{self, Git};

const SUBMODULE: u32 = 0o160000;
const HAS_MORE_FLAGS: u16 = 0x4000;
const SKIP_WORKTREE: u16 = 0x4000;

/// The entries in and below one folder, sorted by path.
#[derive(Default)]
pub struct Index {
    pub entries: Vec<Entry>,
    /// When the index was written, in seconds and nanoseconds.
    written: (u32, u32),
}

#[derive(Default)]
pub struct Entry {
    pub path: FilePath,
    pub mode: u32,
    /// The id of its blob.
    pub id: Vec<u8>,
    /// The size of the file in the checkout, which differs from the blob's where git converts it.
    pub size: u32,
    /// Whether a sparse checkout leaves it out.
    pub is_sparse: bool,
    changed: (u32, u32),
    modified: (u32, u32),
    inode: u32,
}

impl Index {
    pub fn read(git: &Git) -> io::Result<Self> {
        let mut file: File = match disk::open_file(&git.repository.git_dir.join("index")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            opened => opened?,
        };
        let metadata = file.metadata()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut prefix = git.prefix().as_bytes().to_vec();
        if !prefix.is_empty() {
            prefix.push(b'/');
        }
        let id_length = if git.repository.uses_sha256() { 32 } else { 20 };
        let entries = match parse(&bytes, id_length, &prefix) {
            Some(entries) => entries,
            None => entries_without_times(git)?,
        };
        Ok(Self { entries, written: (metadata.mtime() as u32, metadata.mtime_nsec() as u32) })
    }

    pub fn get(&self, path: &FilePath) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| entry.path.cmp(path)).ok().map(|place| &self.entries[place])
    }

    pub fn has_submodule(&self, path: &FilePath) -> bool {
        self.get(path).is_some_and(Entry::is_submodule)
    }

    /// Whether the file is known to be unchanged without reading it. One that was changed in the same tick as the index
    /// was written could have changed again since.
    pub fn vouches_for(&self, entry: &Entry, found: &Metadata) -> bool {
        entry.changed == (found.ctime() as u32, found.ctime_nsec() as u32)
            && entry.modified == (found.mtime() as u32, found.mtime_nsec() as u32)
            && entry.size == found.len() as u32
            && entry.inode == found.ino() as u32
            && entry.changed < self.written
    }
}

impl Entry {
    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE
    }

    /// Whether `content` is this entry's blob, or the same checkout of it with CRLF.
    pub fn matches(&self, content: &[u8]) -> bool {
        let is_blob = |bytes: &[u8]| match self.id.len() {
            32 => blob_id::<sha2::Sha256>(bytes) == self.id,
            _ => blob_id::<sha1::Sha1>(bytes) == self.id,
        };
        is_blob(content) || (content.len() == self.size as usize && is_blob(&without_carriage_returns(content)))
    }
}

pub fn blob_id<D: Digest>(content: &[u8]) -> Vec<u8> {
    D::new().chain_update(format!("blob {}\0", content.len())).chain_update(content).finalize().to_vec()
}

fn without_carriage_returns(content: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(content.len());
    for &byte in content {
        if byte == b'\n' {
            plain.pop_if(|last| *last == b'\r');
        }
        plain.push(byte);
    }
    plain
}

/// Parses versions 2 to 4 of the format in git's `gitformat-index`. An index that is split over two files gives `None`.
pub fn parse(mut rest: &[u8], id_length: usize, prefix: &[u8]) -> Option<Vec<Entry>> {
    let signature = rest.split_off(..4)?;
    let version = take_u32(&mut rest)?;
    if signature != b"DIRC" || !(2..=4).contains(&version) {
        return None;
    }
    let mut entries = Vec::new();
    let mut path = Vec::new();
    for _ in 0..take_u32(&mut rest)? {
        let start = rest.len();
        let changed = (take_u32(&mut rest)?, take_u32(&mut rest)?);
        let modified = (take_u32(&mut rest)?, take_u32(&mut rest)?);
        let _device = take_u32(&mut rest)?;
        let inode = take_u32(&mut rest)?;
        let mode = take_u32(&mut rest)?;
        let _owners = rest.split_off(..8)?;
        let size = take_u32(&mut rest)?;
        let id = rest.split_off(..id_length)?;
        let more_flags = if take_u16(&mut rest)? & HAS_MORE_FLAGS != 0 { take_u16(&mut rest)? } else { 0 };

        // Version 4 writes a path as the number of bytes to drop from the one before, and the bytes to add.
        let kept = if version == 4 { path.len().checked_sub(take_varint(&mut rest)?)? } else { 0 };
        path.truncate(kept);
        let length = rest.iter().position(|&byte| byte == 0)?;
        path.extend_from_slice(rest.split_off(..length)?);
        let padding = if version == 4 { 1 } else { 8 - (start - rest.len()) % 8 };
        rest.split_off(..padding)?;

        if let Some(inside) = path.strip_prefix(prefix) {
            let path = FilePath::from_bytes(inside);
            let is_sparse = more_flags & SKIP_WORKTREE != 0;
            entries.push(Entry { path, mode, id: id.to_vec(), size, is_sparse, changed, modified, inode });
        }
    }
    while rest.len() > id_length {
        if rest.split_off(..4)? == b"link" {
            return None;
        }
        let length = take_u32(&mut rest)? as usize;
        rest.split_off(..length)?;
    }
    Some(entries)
}

/// Asks git for the entries. The index then vouches for no file, so each is read.
fn entries_without_times(git: &Git) -> io::Result<Vec<Entry>> {
    let parse = |line| {
        let (words, path) = git::split_entry(line)?;
        let [tag, mode, id, _stage] = words[..] else { return None };
        Some(Entry {
            path: FilePath::from_bytes(path),
            mode: u32::from_str_radix(mode, 8).ok()?,
            id: hex::decode(id).ok()?,
            is_sparse: tag == "S",
            ..Entry::default()
        })
    };
    Ok(git::entries(&git.output(&["ls-files", "-z", "-t", "--stage"])?).filter_map(parse).collect())
}

fn take_u32(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?))
}

fn take_u16(rest: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?))
}

fn take_varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *rest.split_off_first()?;
        value += usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
