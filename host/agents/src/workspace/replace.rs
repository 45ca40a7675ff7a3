//! Replaces a file's content, and keeps its owner, its permissions, its attributes and its other names.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags, XattrFlags};
use wfx_core::FileVersion;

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
        _ => match swap(&folder, name, content, old.as_ref(), None) {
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

/// Puts a file or a link at `path` in one step, in place of any file, link or empty folder. A file that was there keeps
/// its permissions, but for whether it is executable.
pub fn with_mode(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let (above, name) = disk::split(path)?;
    let folder = disk::open_folder(above, true)?;
    if folder.symlink_metadata(name).is_ok_and(|found| found.is_dir()) {
        remove_empty(&folder, name)?;
    }
    if mode & FileVersion::LINK == FileVersion::LINK {
        let temporary = temporary_name(name);
        let _ = folder.remove_file(&temporary);
        folder.symlink_contents(OsStr::from_bytes(content), &temporary)?;
        return folder.rename(&temporary, &folder, name);
    }
    let old = disk::open_file_in(&folder, name).and_then(|file| Ok((file.metadata()?, file))).ok();
    let permissions = match old.as_ref().map(|(metadata, _)| metadata.mode()) {
        None => mode & 0o777,
        Some(old) if (old ^ mode) & 0o100 == 0 => old,
        Some(old) if mode & 0o100 == 0 => old & !0o111,
        Some(old) => old | 0o100 | (old & 0o044) >> 2,
    };
    swap(&folder, name, content, old.as_ref(), Some(permissions))
}

/// Removes a file or a link, and each folder below `root` that this leaves empty.
pub fn remove(path: &Path, root: &Path) -> io::Result<()> {
    let (above, name) = disk::split(path)?;
    disk::open_folder(above, false)?.remove_file(name)?;
    remove_empty_folders(above, root);
    Ok(())
}

/// Removes what a write of `path` can leave behind when it is killed: a temporary file, and empty folders.
pub fn remove_leftovers(path: &Path, root: &Path) {
    let Ok((above, name)) = disk::split(path) else { return };
    let _ = disk::open_folder(above, false).and_then(|folder| folder.remove_file(temporary_name(name)));
    remove_empty_folders(above, root);
}

fn remove_empty_folders(innermost: &Path, root: &Path) {
    for folder in innermost.ancestors().take_while(|folder| *folder != root && folder.starts_with(root)) {
        let removed = disk::split(folder).and_then(|(above, name)| disk::open_folder(above, false)?.remove_dir(name));
        if removed.is_err_and(|error| error.kind() != ErrorKind::NotFound) {
            return;
        }
    }
}

/// Removes a folder that holds nothing but folders.
fn remove_empty(above: &Dir, name: &OsStr) -> io::Result<()> {
    let folder = above.open_dir(name)?;
    for entry in folder.entries()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty(&folder, &entry.file_name())?;
        }
    }
    above.remove_dir(name)
}

/// It depends only on the file's name, so the next write removes one that a crash left behind.
fn temporary_name(name: &OsStr) -> String {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    format!(".wfx-{:016x}.tmp", hasher.finish())
}

fn write_in_place(folder: &Dir, name: &OsStr, content: &[u8]) -> io::Result<()> {
    let mut file = open_to_write(folder, name, OFlags::NONBLOCK)?;
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    file.sync_data()
}

fn swap(
    folder: &Dir,
    name: &OsStr,
    content: &[u8],
    old: Option<&(Metadata, File)>,
    mode: Option<u32>,
) -> io::Result<()> {
    let fill = |mut temporary: &File| {
        if let Some((metadata, old)) = old {
            std::os::unix::fs::fchown(temporary, Some(metadata.uid()), Some(metadata.gid()))?;
            temporary.set_permissions(metadata.permissions())?;
            copy_attributes(old, temporary);
        }
        if let Some(mode) = mode {
            temporary.set_permissions(PermissionsExt::from_mode(mode))?;
        }
        temporary.write_all(content)?;
        temporary.sync_data()
    };
    let temporary = temporary_name(name);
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
