//! Opens files without following any link, so that one made after a path was checked leads nowhere.
//!
//! Every path here is absolute, and has had its links resolved.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::UNIX_EPOCH;

use cap_std::fs::Dir;
use rustix::fs::{CWD, Mode, OFlags};

/// Passing through a folder takes no permission to list it.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::DIRECTORY;

const SETTLING_SECONDS: i64 = 2;

pub fn open_folder(path: &Path, create: bool) -> io::Result<Dir> {
    let mut folder = open_at(CWD, "/".as_ref(), PASS_THROUGH)?;
    for name in path.iter().skip(1) {
        folder = match open_at(&folder, name, PASS_THROUGH) {
            Err(error) if create && error.kind() == ErrorKind::NotFound => {
                // Another agent may make it first. If nobody can, the next step says why.
                let made = rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777));
                open_at(&folder, name, PASS_THROUGH).map_err(|error| made.err().map_or(error, Into::into))?
            }
            opened => opened?,
        };
    }
    Ok(Dir::from_std_file(folder.into()))
}

pub fn open_file(path: &Path) -> io::Result<File> {
    let (above, name) = split(path)?;
    open_file_in(&open_folder(above, false)?, name)
}

pub fn open_file_in(folder: &Dir, name: &OsStr) -> io::Result<File> {
    let file = File::from(open_at(folder, name, OFlags::empty())?);
    match file.metadata()?.file_type() {
        kind if kind.is_file() => Ok(file),
        kind if kind.is_dir() => Err(is_folder()),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// The whole file, which may have at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (above, name) = split(path)?;
    read_in(&open_folder(above, false)?, name, limit)
}

pub fn read_in(folder: &Dir, name: &OsStr, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_file_in(folder, name)?;
    let size = file.metadata()?.len();
    if size > limit {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it has {size} bytes, and the limit is {limit}")));
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether a time of change, in seconds since 1970, is old enough to rely on. A file or folder that changed more
/// recently could change again within the same tick of the clock.
pub fn has_settled(ctime: i64) -> bool {
    UNIX_EPOCH.elapsed().is_ok_and(|now| ctime < now.as_secs() as i64 - SETTLING_SECONDS)
}

fn is_folder() -> io::Error {
    io::Error::new(ErrorKind::IsADirectory, "it is a folder; list it with Glob")
}

pub fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(is_folder)
}

/// Opens one name in `folder` for reading, without following a link or waiting on a pipe.
fn open_at(folder: impl AsFd, name: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?)
}
