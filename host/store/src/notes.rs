//! What a runs folder knows that no journal says: the order of its runs, and which forks took a run's place.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use wfx_core::RunId;

use crate::Successor;
use crate::files::{open_plain, sync_dir};
use crate::ids::LATEST_TIME;

const NOTES: &str = ".wfx";
const CLOCK: &str = "clock";

#[derive(Clone, Debug)]
pub(crate) struct Notes {
    root: PathBuf,
}

impl Notes {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into() }
    }

    /// The latest time at which a run began or came to rest here.
    pub fn latest_time(&self) -> Option<u64> {
        self.read(CLOCK)?.parse().ok().filter(|&time| time < LATEST_TIME)
    }

    /// Runs are still ordered by the system's clock if this cannot be written.
    pub fn set_latest_time(&self, time: u64) {
        _ = self
            .open_to_write(CLOCK, false)
            .and_then(|(_, file)| file.write_all_at(format!("{time:020}").as_bytes(), 0));
    }

    /// The forks that were recorded as taking the run's place, oldest first.
    pub fn forks(&self, id: &RunId) -> Vec<Successor> {
        Successor::parse_list(&self.read(&forks_file(id)).unwrap_or_default())
    }

    pub fn add_fork(&self, id: &RunId, fork: &Successor) -> io::Result<()> {
        let (dir, mut file) = self.open_to_write(&forks_file(id), true)?;
        // The line feed comes first, so that half a line from a crash does not spoil this one.
        file.write_all(format!("\n{fork}").as_bytes())?;
        file.sync_data()?;
        sync_dir(&dir)
    }

    pub fn forget(&self, id: &RunId) {
        _ = self.dir().and_then(|dir| dir.remove_file(forks_file(id)));
    }

    fn dir(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.root, ambient_authority())?.open_dir(NOTES)
    }

    fn read(&self, name: &str) -> Option<String> {
        let mut text = String::new();
        open_plain(&self.dir().ok()?, name, false).ok()?.take(1 << 20).read_to_string(&mut text).ok()?;
        Some(text)
    }

    fn open_to_write(&self, name: &str, append: bool) -> io::Result<(Dir, File)> {
        let dir = self.dir().or_else(|_| {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(self.root.join(NOTES))?;
            let dir = self.dir()?;
            dir.write(".gitignore", "*\n").map(|()| dir)
        })?;
        let file = dir.open_with(name, OpenOptions::new().read(true).write(true).append(append).create(true))?;
        Ok((dir, file.into_std()))
    }
}

fn forks_file(id: &RunId) -> String {
    format!("{id}.forks")
}
