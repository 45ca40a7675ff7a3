//! Measures the files of a tenant's workspace and temporary folders while its commands run.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::processes::RunningCommands;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// The least that a file or a folder counts as, since each takes an inode.
const BLOCK: u64 = 4096;
const MAX_DEPTH: usize = 128;
/// Any command may write this much, so that a tenant with no room can still look at its files and delete them.
const ALLOWED_GROWTH: u64 = 4 * BLOCK;
/// With less than this free on a disk, commands are ended once it has lost [`NOTABLE_LOSS`] since they began.
const DISK_RESERVE: u64 = 256 << 20;
const NOTABLE_LOSS: u64 = 16 << 20;
const TMPFS_MAGIC: u64 = 0x0102_1994;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

#[derive(Default)]
pub struct Storage {
    /// An attempt's temporary folder outlasts its commands, and counts for as long as it exists.
    temporary: Mutex<BTreeSet<PathBuf>>,
    /// Held during a walk, so that a tenant has one at a time.
    latest: Arc<tokio::sync::Mutex<Option<Measurement>>>,
}

#[derive(Clone, Copy)]
pub struct Measurement {
    began: Instant,
    took: Duration,
    bytes: u64,
    /// The part of `bytes` that is on a file system in memory.
    in_memory: u64,
    /// The free bytes of the fullest disk that commands write to.
    free: u64,
    is_complete: bool,
}

impl Storage {
    pub fn add_temporary(&self, folder: &Path) {
        self.temporary.lock().insert(folder.into());
    }

    /// A measurement that began no earlier than `since`. Commands that ask at about the same time share one.
    pub async fn measure(
        self: &Arc<Self>,
        workspace: &Path,
        commands: &Arc<RunningCommands>,
        since: Instant,
    ) -> io::Result<Measurement> {
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(measurement) = latest.filter(|measurement| measurement.began >= since) {
            return Ok(measurement);
        }
        let storage = self.clone();
        let workspace = workspace.to_owned();
        let commands = commands.clone();
        Ok(tokio::task::spawn_blocking(move || *latest.insert(storage.walk(workspace, &commands))).await?)
    }

    fn walk(&self, workspace: PathBuf, commands: &RunningCommands) -> Measurement {
        let began = Instant::now();
        let bytes = commands.deleted_bytes();
        let mut found =
            Measurement { began, took: Duration::ZERO, bytes, in_memory: 0, free: u64::MAX, is_complete: true };
        self.temporary.lock().retain(|folder| folder.exists());
        let temporary = self.temporary.lock().clone();
        for path in temporary.iter().chain([&workspace]) {
            match found.add_tree(path) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(_) => found.is_complete = false,
            }
        }
        Measurement { took: began.elapsed(), ..found }
    }
}

impl Measurement {
    fn add_tree(&mut self, path: &Path) -> Result<(), Errno> {
        let folder = rustix::fs::open(path, FOLDER, Mode::empty())?;
        let disk = rustix::fs::fstatfs(&folder)?;
        self.free = self.free.min(disk.f_bavail.saturating_mul(disk.f_bsize as u64));
        let bytes = size_of_folder(folder, 0)?;
        self.bytes += bytes;
        if disk.f_type as u64 == TMPFS_MAGIC {
            self.in_memory += bytes;
        }
        Ok(())
    }

    /// How long to wait before the next one, so that measuring takes a third of a core at most.
    pub fn pause(&self) -> Duration {
        SHORTEST_PAUSE.max(2 * self.took)
    }

    /// The most that one file may grow to. The kernel enforces it between measurements.
    pub fn largest_file(&self, room: u64) -> u64 {
        if self.is_complete && self.bytes < room { room.max(ALLOWED_GROWTH) } else { ALLOWED_GROWTH }
    }

    /// The limit that has been passed since `before`, in words for the tenant.
    pub fn exceeded(&self, before: &Self, room: u64, memory: u64) -> Option<String> {
        let has_passed = |now: u64, before: u64, limit| now > limit && now >= before + ALLOWED_GROWTH;
        if !self.is_complete {
            Some(format!(
                "your files cannot be held to the storage quota, since a folder is unreadable or over {MAX_DEPTH} deep"
            ))
        } else if has_passed(self.bytes, before.bytes, room) {
            Some(format!("your files passed the {} MiB that the storage quota leaves for them (storage)", room >> 20))
        } else if has_passed(self.in_memory, before.in_memory, memory) {
            Some(format!("your files are kept in memory here, and passed {} MiB (shell-memory)", memory >> 20))
        } else if self.free < DISK_RESERVE && self.free + NOTABLE_LOSS < before.free {
            Some("the server's disk is nearly full".into())
        } else {
            None
        }
    }
}

/// The bytes that a folder takes on its disk. It is `None` if some of it is unreadable or too deep.
pub fn disk_use(folder: &Path) -> Option<u64> {
    match rustix::fs::open(folder, FOLDER, Mode::empty()).and_then(|folder| size_of_folder(folder, 0)) {
        Err(Errno::NOENT) => Some(0),
        bytes => bytes.ok(),
    }
}

/// Follows no link, even one that takes the place of a folder during the walk.
fn size_of_folder(folder: OwnedFd, depth: usize) -> Result<u64, Errno> {
    if depth > MAX_DEPTH {
        return Err(Errno::NAMETOOLONG);
    }
    let mut folder = Dir::new(folder)?;
    let mut total = 0;
    while let Some(entry) = folder.read() {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        let size = rustix::fs::statat(folder.fd()?, name, AtFlags::SYMLINK_NOFOLLOW).and_then(|found| {
            let bytes = found.st_blocks as u64 * 512;
            if FileType::from_raw_mode(found.st_mode).is_dir() {
                let inner = rustix::fs::openat(folder.fd()?, name, FOLDER, Mode::empty())?;
                return Ok(bytes + size_of_folder(inner, depth + 1)?);
            }
            // Each name of a file takes its share.
            Ok((bytes as f64 / found.st_nlink.max(1) as f64) as u64)
        });
        match size {
            Ok(size) => total += size.max(BLOCK),
            // A command has just removed or replaced it.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn measured(bytes: u64, in_memory: u64, free: u64) -> Measurement {
        Measurement { began: Instant::now(), took: Duration::ZERO, bytes, in_memory, free, is_complete: true }
    }

    #[test]
    fn only_growth_past_a_limit_ends_a_command() {
        let verdict = |before: Measurement, now: Measurement| now.exceeded(&before, 100 * MIB, 10 * MIB);
        let empty = measured(0, 0, 1000 * MIB);
        assert_eq!(verdict(empty, measured(99 * MIB, 0, 900 * MIB)), None);
        assert_eq!(verdict(measured(200 * MIB, 0, 99 * MIB), measured(150 * MIB, 0, 149 * MIB)), None);
        assert!(verdict(empty, measured(101 * MIB, 0, 900 * MIB)).unwrap().contains("(storage)"));
        assert!(verdict(empty, measured(11 * MIB, 11 * MIB, 900 * MIB)).unwrap().contains("(shell-memory)"));
        assert!(verdict(empty, measured(0, 0, 200 * MIB)).unwrap().contains("nearly full"));
    }
}
