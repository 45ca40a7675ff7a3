//! Replaces a file's content, and keeps its owner, its permissions, its attributes and its other names.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags, XattrFlags};

use super::disk;

/// Where it can, this takes one step, so that a crash leaves the old content or the new.
pub fn file(path: &Path, content: &[u8]) -> io::Result<()> {
    let (above, name) = disk::split(path)?;
    let folder = disk::open_folder(above, true)?;
    let old = match disk::open_file_in(&folder, name) {
        Ok(file) => Some((file.metadata()?, file)),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    match &old {
        Some((metadata, _)) if metadata.permissions().readonly() => Err(io::Error::other("it is read-only")),
        Some((metadata, _)) if metadata.nlink() > 1 => write_in_place(&folder, name, content),
        _ => match swap(&folder, name, content, old.as_ref()) {
            // The file may be another user's, be in a folder that takes no new file, or be mounted.
            Err(error)
                if old.is_some() && matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy) =>
            {
                write_in_place(&folder, name, content)
            }
            swapped => swapped,
        },
    }
}

fn write_in_place(folder: &Dir, name: &OsStr, content: &[u8]) -> io::Result<()> {
    let mut file = open_to_write(folder, name, OFlags::NONBLOCK)?;
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    file.sync_data()
}

fn swap(folder: &Dir, name: &OsStr, content: &[u8], old: Option<&(Metadata, File)>) -> io::Result<()> {
    let fill = |mut temporary: &File| {
        if let Some((metadata, old)) = old {
            std::os::unix::fs::fchown(temporary, Some(metadata.uid()), Some(metadata.gid()))?;
            temporary.set_permissions(metadata.permissions())?;
            copy_attributes(old, temporary);
        }
        temporary.write_all(content)?;
        temporary.sync_data()
    };
    // The temporary name depends only on the file's name, so the next write removes one that a crash left behind.
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    let temporary = format!(".wfx-{:016x}.tmp", hasher.finish());
    let _ = folder.remove_file(&temporary);
    let written = match write_unnamed(folder, &temporary, fill) {
        Ok(()) => Ok(()),
        Err(_) => open_to_write(folder, temporary.as_ref(), OFlags::CREATE | OFlags::EXCL).and_then(|file| fill(&file)),
    };
    written.and_then(|()| folder.rename(&temporary, folder, name)).inspect_err(|_| drop(folder.remove_file(&temporary)))
}

/// Fills a file that has no name, and names it only when it is whole. Not every file system can.
#[cfg(target_os = "linux")]
fn write_unnamed(folder: &Dir, name: &str, fill: impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD};

    let file = open_to_write(folder, ".".as_ref(), OFlags::TMPFILE)?;
    fill(&file)?;
    let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(rustix::fs::linkat(CWD, unnamed, folder, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn write_unnamed(_: &Dir, _: &str, _: impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// Extended attributes hold access lists and labels. One that this user may not set is left out.
fn copy_attributes(from: &File, to: &File) {
    let mut names = vec![0; 1 << 16];
    let mut value = vec![0; 1 << 16];
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value[..]) {
            let _ = rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}

fn open_to_write(folder: &Dir, name: &OsStr, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(0o666))?.into())
}
