//! A folder whose files are tracked, and how one of them is read.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use parking_lot::Mutex;
use rustix::io::Errno;
use wfx_core::{FilePath, FileVersion, Hash};

use crate::process::find_program;
use crate::workspace::git::Git;
use crate::workspace::{Repository, disk};

/// Where Claude Code and wfx keep their worktrees.
pub const TREES_FOLDER: &str = ".claude/worktrees";

/// A workspace, or a worktree.
pub struct Folder {
    /// It has no link in it.
    pub root: PathBuf,
    /// The repository around the folder, if it was found above `root` or must not be looked for.
    repository: Option<Repository>,
    /// A tenant's repository is never shown to git, which is not confined here.
    uses_git: bool,
    pub excluded: Vec<FilePath>,
    /// Files that have been hashed, so that one whose stamp is the same is not read again.
    hashed: Mutex<HashMap<FilePath, (Stamp, FileVersion)>>,
}

/// The inode, the size and the times. Only the kernel sets the time of change, so no edit keeps all of them.
type Stamp = [i64; 6];

impl Folder {
    pub fn new(root: PathBuf, repository: Option<Repository>, protected: &[PathBuf], is_tenant: bool) -> Self {
        let inside = protected.iter().filter_map(|folder| folder.strip_prefix(&root).ok());
        let mut excluded: Vec<_> = inside.filter(|rest| *rest != Path::new("")).map(FilePath::new).collect();
        excluded.push(FilePath::new(TREES_FOLDER));
        Self { root, repository, uses_git: !is_tenant, excluded, hashed: Mutex::default() }
    }

    /// Git for `folder`, if that is the root or a repository of its own.
    pub fn git_at(&self, folder: &FilePath) -> Option<Git> {
        if !self.uses_git {
            return None;
        }
        let dir = self.absolute(folder);
        let repository = match &self.repository {
            Some(repository) if dir == self.root => repository.clone(),
            _ => Repository::at(&dir)?,
        };
        let is_usable = repository.git_dir.join("HEAD").is_file() && find_program("git").is_some();
        is_usable.then_some(Git { repository, dir })
    }

    pub fn absolute(&self, path: &FilePath) -> PathBuf {
        self.root.iter().chain(path.as_path()).collect()
    }

    /// Whether the path is git's own or wfx's, and so no part of any state or change.
    pub fn excludes(&self, path: &FilePath) -> bool {
        let path = path.as_path();
        path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
            || self.excluded.iter().any(|folder| path.starts_with(folder.as_path()))
    }

    /// The version of the file or link at `path`. Anything else, and what lies behind a link, counts as missing.
    pub fn version(&self, path: &FilePath) -> io::Result<Option<FileVersion>> {
        let Some((_, metadata)) = self.look_up(path)? else { return Ok(None) };
        if let Some((known, version)) = self.hashed.lock().get(path)
            && *known == stamp(&metadata)
        {
            return Ok(Some(*version));
        }
        let version = self.read(path)?.map(|(version, _)| version);
        if let Some(version) = version
            && disk::has_settled(metadata.ctime())
        {
            self.hashed.lock().insert(path.clone(), (stamp(&metadata), version));
        }
        Ok(version)
    }

    /// The version and its bytes. A file that is too large or may not be read has none, and is known by its stamp.
    pub fn read(&self, path: &FilePath) -> io::Result<Option<(FileVersion, Option<Vec<u8>>)>> {
        let Some((above, metadata)) = self.look_up(path)? else { return Ok(None) };
        let absolute = self.absolute(path);
        let content = if metadata.is_symlink() {
            above.read_link_contents(disk::split(&absolute)?.1).map(|target| target.into_os_string().into_vec())
        } else {
            disk::read_in(&above, disk::split(&absolute)?.1, FileVersion::MAX_SIZE)
        };
        match content {
            Ok(bytes) => Ok(Some((FileVersion::of(metadata.mode(), &bytes), Some(bytes)))),
            Err(error) if matches!(error.kind(), ErrorKind::FileTooLarge | ErrorKind::PermissionDenied) => {
                let content = Hash::of(format!("{:?}", stamp(&metadata)));
                Ok(Some((FileVersion { mode: metadata.mode(), size: metadata.len(), content }, None)))
            }
            Err(error) if is_missing(&error) => Ok(None),
            Err(error) => Err(io::Error::new(error.kind(), format!("{path}: {error}"))),
        }
    }

    fn look_up(&self, path: &FilePath) -> io::Result<Option<(Dir, Metadata)>> {
        let absolute = self.absolute(path);
        let (above, name) = disk::split(&absolute)?;
        let found = disk::open_folder(above, false).and_then(|above| Ok((above.symlink_metadata(name)?, above)));
        match found {
            Ok((metadata, above)) if metadata.is_file() || metadata.is_symlink() => Ok(Some((above, metadata))),
            Ok(_) => Ok(None),
            Err(error) if is_missing(&error) => Ok(None),
            Err(error) => Err(io::Error::new(error.kind(), format!("{path}: {error}"))),
        }
    }
}

fn stamp(found: &Metadata) -> Stamp {
    [found.ino() as i64, found.len() as i64, found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()]
}

fn is_missing(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}
