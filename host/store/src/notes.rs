//! What a runs folder knows that no journal says: the order of its runs, and which forks took a run's place.
//! It also keeps the indexes that are derived from the runs.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use wfx_core::{Hash, RunId};

use crate::Successor;
use crate::files::{open_plain, sync_dir};
use crate::ids::{LATEST_TIME, random_id};

const NOTES: &str = ".wfx";
const CLOCK: &str = "clock";
const LARGEST_INDEX: u64 = 256 << 20;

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
        self.read_text(CLOCK)?.parse().ok().filter(|&time| time < LATEST_TIME)
    }

    /// Runs are still ordered by the system's clock if this cannot be written.
    pub fn set_latest_time(&self, time: u64) {
        _ = self
            .open_to_write(CLOCK, false)
            .and_then(|(_, file)| file.write_all_at(format!("{time:020}").as_bytes(), 0));
    }

    /// The forks that were recorded as taking the run's place, oldest first.
    pub fn forks(&self, id: &RunId) -> Vec<Successor> {
        Successor::parse_list(&self.read_text(&forks_file(id)).unwrap_or_default())
    }

    pub fn add_fork(&self, id: &RunId, fork: &Successor) -> io::Result<()> {
        let (dir, mut file) = self.open_to_write(&forks_file(id), true)?;
        // The line feed comes first, so that half a line from a crash does not spoil this one.
        file.write_all(format!("\n{fork}").as_bytes())?;
        file.sync_data()?;
        sync_dir(&dir)
    }

    pub fn index(&self, name: Hash) -> Option<Vec<u8>> {
        self.read(&index_file(name), LARGEST_INDEX)
    }

    /// It is not synced, since an index that a crash spoils is built again.
    pub fn set_index(&self, name: Hash, bytes: &[u8]) -> io::Result<()> {
        let draft = format!("{}.draft", random_id());
        let (dir, mut file) = self.open_to_write(&draft, false)?;
        let written = file.write_all(bytes).and_then(|()| dir.rename(&draft, &dir, index_file(name)));
        written.inspect_err(|_| _ = dir.remove_file(&draft))
    }

    pub fn forget(&self, id: &RunId) {
        _ = self.dir().and_then(|dir| dir.remove_file(forks_file(id)));
    }

    fn dir(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.root, ambient_authority())?.open_dir(NOTES)
    }

    fn read(&self, name: &str, most_bytes: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        open_plain(&self.dir().ok()?, name, false).ok()?.take(most_bytes).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    fn read_text(&self, name: &str) -> Option<String> {
        String::from_utf8(self.read(name, 1 << 20)?).ok()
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

fn index_file(name: Hash) -> String {
    format!("{name}.index")
}

fn forks_file(id: &RunId) -> String {
    format!("{id}.forks")
}
