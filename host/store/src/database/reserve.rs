//! Disk space that the embedded database keeps in hand, because deleting a run needs some too.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

/// Several times the write-ahead log, which has to be copied into the database before it can be used again.
const BYTES: u64 = 16 << 20;

pub(super) struct Reserve {
    file: File,
    /// Whether the space was given up, or was not to be had.
    pub is_spent: bool,
}

impl Reserve {
    pub fn beside(database: &Path) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(database.with_extension("reserve"))?;
        let mut reserve = Self { is_spent: file.metadata()?.len() < BYTES, file };
        reserve.restore();
        Ok(reserve)
    }

    /// Gives the space to the file system, and returns whether it had any.
    pub fn spend(&mut self) -> bool {
        !std::mem::replace(&mut self.is_spent, true) && self.file.set_len(0).is_ok()
    }

    /// Takes the space back once the disk has room to spare. A file system that cannot set space aside goes without.
    pub fn restore(&mut self) {
        if self.is_spent && fstatvfs(&self.file).is_ok_and(|disk| disk.f_bavail * disk.f_frsize >= 2 * BYTES) {
            _ = fallocate(&self.file, FallocateFlags::empty(), 0, BYTES);
            self.is_spent = false;
        }
    }
}
