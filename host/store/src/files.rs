//! Makes and opens files inside a folder that no link can lead out of.

use std::fs::File;
use std::io::{self, Write};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use wfx_core::Hash;

/// Opens a file that exists and is a plain one.
pub fn open_plain(dir: &Dir, name: &str, write: bool) -> io::Result<File> {
    // Without NONBLOCK, a named pipe in a file's place would hang the open.
    let mut options = OpenOptions::new();
    options.read(true).write(write).custom_flags(OFlags::NONBLOCK.bits() as i32);
    let file = dir.open_with(name, &options)?.into_std();
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a plain file")) }
}

/// Stores content under its hash, unless it is there. The caller flushes the folder.
pub fn store_by_hash(dir: &Dir, hash: Hash, bytes: &[u8]) -> io::Result<()> {
    let name = hash.to_string();
    if dir.exists(&name) { Ok(()) } else { replace(dir, &name, bytes, File::sync_data) }
}

/// Readers see the old file or the new one. Without a `flush`, a power cut can leave it empty.
pub fn replace(dir: &Dir, name: &str, bytes: &[u8], flush: fn(&File) -> io::Result<()>) -> io::Result<()> {
    let draft = format!(".{}", ulid::Ulid::generate());
    let replaced =
        create(dir, &draft, bytes).and_then(|file| flush(&file)).and_then(|()| dir.rename(&draft, dir, name));
    replaced.inspect_err(|_| _ = dir.remove_file(&draft))
}

/// Makes a new file that only this user can read.
pub fn create(dir: &Dir, name: &str, bytes: &[u8]) -> io::Result<File> {
    let mut file = dir.open_with(name, OpenOptions::new().write(true).create_new(true).mode(0o600))?.into_std();
    file.write_all(bytes).map(|()| file)
}

pub fn make_private_dir(parent: &Dir, name: &str) -> io::Result<()> {
    parent.create_dir_with(name, DirBuilder::new().mode(0o700))
}

/// Opens a folder, and makes it durably if it is not there.
pub fn open_or_make_dir(parent: &Dir, name: &str) -> io::Result<Dir> {
    if !parent.exists(name) {
        make_private_dir(parent, name)?;
        sync_dir(parent)?;
    }
    parent.open_dir(name)
}

pub fn sync_dir(dir: &Dir) -> io::Result<()> {
    dir.open(".")?.sync_all()
}
