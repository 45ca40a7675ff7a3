//! The one way from a file tool to the disk: inside the workspace, and never into a protected folder.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use rustix::fs::{Mode, OFlags};
use tokio_util::sync::CancellationToken;

use crate::confine::protected_within;

pub struct Workspace {
    /// Without links.
    pub root: PathBuf,
    /// Set when nobody waits for the tool any more.
    pub stop: CancellationToken,
    as_given: PathBuf,
    dir: Dir,
    /// Relative to the root.
    protected: Vec<PathBuf>,
}

fn refusal(why: &str) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, why)
}

impl Workspace {
    pub fn open(path: &Path, protected: &[PathBuf], stop: CancellationToken) -> io::Result<Self> {
        let root = path.canonicalize()?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority())?;
        Ok(Self { protected: protected_within(&root, protected), root, stop, as_given: path.to_owned(), dir })
    }

    /// The place that `path` leads to: relative to the root, with no link or `..` left. It need not exist.
    pub fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let path = Path::new(path);
        let relative = path.strip_prefix(&self.root).or(path.strip_prefix(&self.as_given)).unwrap_or(path);
        let outside = || refusal("it is outside the workspace");
        if relative.is_absolute() {
            return Err(outside());
        }
        for existing in relative.ancestors() {
            let real = match self.dir.canonicalize(Path::new(".").join(existing)) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) if error.kind() == ErrorKind::PermissionDenied && error.raw_os_error().is_none() => {
                    return Err(outside());
                }
                found => found?,
            };
            let parts = real.components().chain(relative.components().skip(existing.components().count()));
            let place: PathBuf = parts.filter(|&part| part != Component::CurDir).collect();
            if place.components().any(|part| part == Component::ParentDir) {
                break;
            }
            return if self.is_protected(&place) { Err(refusal("wfx protects it from agents")) } else { Ok(place) };
        }
        Err(ErrorKind::NotFound.into())
    }

    /// Letter case is ignored, as some file systems do.
    pub fn is_protected(&self, place: &Path) -> bool {
        self.protected.iter().any(|folder| {
            let mut parts = place.iter();
            folder.iter().all(|part| parts.next().is_some_and(|own| own.eq_ignore_ascii_case(part)))
        })
    }

    /// Opens a resolved folder. It follows no link, so one made since `resolve` cannot lead elsewhere.
    pub fn folder(&self, place: &Path, create: bool) -> io::Result<Dir> {
        place.iter().try_fold(self.dir.try_clone()?, |above, name| {
            if create
                && let Err(error) = above.create_dir(name)
                && error.kind() != ErrorKind::AlreadyExists
            {
                return Err(error);
            }
            Ok(Dir::from_std_file(open_at(&above, name, OFlags::DIRECTORY)?.into()))
        })
    }

    pub fn open_file(&self, place: &Path) -> io::Result<File> {
        let (above, name) = split(place)?;
        let file = File::from(open_at(&self.folder(above, false)?, name, OFlags::empty())?);
        match file.metadata()?.file_type() {
            kind if kind.is_file() => Ok(file),
            kind if kind.is_dir() => Err(is_folder()),
            _ => Err(refusal("it is not a regular file")),
        }
    }

    /// Replaces the file in one step, so that a crash leaves the old content or the new.
    pub fn replace(&self, place: &Path, content: &str) -> io::Result<()> {
        if place.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return Err(refusal("git's own files, its hooks and config among them, cannot be written"));
        }
        let (above, name) = split(place)?;
        let folder = self.folder(above, true)?;
        let old = folder.symlink_metadata(name).ok();
        if old.as_ref().is_some_and(|old| !old.is_file() || old.permissions().readonly()) {
            return Err(refusal("it is not a regular file that can be written"));
        }
        let draft = format!(".wfx-{:016x}.tmp", fastrand::u64(..));
        let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        let written = old
            .map_or(Ok(()), |old| file.set_permissions(old.permissions()))
            .and_then(|()| file.write_all(content.as_bytes()))
            .and_then(|()| file.sync_data())
            .and_then(|()| folder.rename(&draft, &folder, name));
        written.inspect_err(|_| drop(folder.remove_file(&draft)))
    }
}

fn is_folder() -> io::Error {
    io::Error::new(ErrorKind::IsADirectory, "it is a folder; list it with Glob")
}

pub fn split(place: &Path) -> io::Result<(&Path, &OsStr)> {
    place.parent().zip(place.file_name()).ok_or_else(is_folder)
}

/// Opens one name in `folder` for reading, without following a link or waiting on a pipe.
pub fn open_at(folder: &Dir, name: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?)
}
