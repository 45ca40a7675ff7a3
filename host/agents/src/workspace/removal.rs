//! Removes a folder that an agent has filled. The usual functions recurse once a level, so a deep enough tree would
//! overflow the stack and end the process.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Permissions, PermissionsExt};
use rustix::fs::{Mode, OFlags};

/// Removes the file, link or folder `name`, and follows no link.
pub fn remove_tree_in(parent: &Dir, name: &OsStr) -> io::Result<()> {
    if !parent.symlink_metadata(name)?.is_dir() {
        return parent.remove_file(name);
    }
    unlock(parent, name);
    let mut queue = Queue { top: open(parent, name)?, prefix: format!("{:x}-", fastrand::u64(..)), length: 0 };
    queue.empty(&open(parent, name)?)?;
    let mut next = 0;
    while next < queue.length {
        let name = queue.name_of(next);
        queue.empty(&open(&queue.top, name.as_ref())?)?;
        queue.top.remove_dir(name)?;
        next += 1;
    }
    parent.remove_dir(name)
}

/// The folders above `path` must be wfx's own.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    remove_tree_in(&Dir::open_ambient_dir(parent, ambient_authority())?, name)
}

/// The folders that are still to be emptied. Each is moved to the top of the tree, and named by its number.
struct Queue {
    top: Dir,
    prefix: String,
    length: u64,
}

impl Queue {
    fn name_of(&self, number: u64) -> String {
        format!("{}{number}", self.prefix)
    }

    fn empty(&mut self, folder: &Dir) -> io::Result<()> {
        for entry in folder.entries()? {
            let name = entry?.file_name();
            if !folder.symlink_metadata(&name)?.is_dir() {
                folder.remove_file(&name)?;
            } else if !name.as_encoded_bytes().starts_with(self.prefix.as_bytes()) {
                unlock(folder, &name);
                folder.rename(&name, &self.top, self.name_of(self.length))?;
                self.length += 1;
            }
        }
        Ok(())
    }
}

/// Some tools leave folders that their owner cannot write. If this fails, the next step says why.
fn unlock(parent: &Dir, name: &OsStr) {
    _ = parent.set_permissions(name, Permissions::from_mode(0o700));
}

fn open(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(Dir::from_std_file(rustix::fs::openat(parent, name, flags, Mode::empty())?.into()))
}
