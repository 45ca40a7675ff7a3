//! The folder that keeps each recorded content once, compressed and under its hash.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wfx_core::{FileVersion, Hash};

const CONTENTS: &str = "contents";
const LOCKS: &str = "locks";

/// Nothing is created until something is stored.
#[derive(Clone, Debug)]
pub struct Store {
    pub root: PathBuf,
}

/// Microseconds since 1970. No two calls in one process give the same.
pub fn timestamp() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_max(UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64), Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}

impl Store {
    pub fn has(&self, hash: &Hash) -> bool {
        self.root.join(CONTENTS).join(hash.to_string()).exists()
    }

    /// Stores content so that it survives a kill, though perhaps not a loss of power.
    pub fn put(&self, content: &[u8]) -> io::Result<Hash> {
        let hash = Hash::of(content);
        if !self.has(&hash) {
            write_whole(&self.folder(CONTENTS)?.join(hash.to_string()), &compress(content)?, false)?;
        }
        Ok(hash)
    }

    /// Stores content of which this is about to be the only copy.
    pub fn put_durably(&self, content: &[u8]) -> io::Result<()> {
        write_whole(&self.folder(CONTENTS)?.join(Hash::of(content).to_string()), &compress(content)?, true)
    }

    pub fn get(&self, hash: &Hash) -> io::Result<Vec<u8>> {
        let file = File::open(self.root.join(CONTENTS).join(hash.to_string()))?;
        let mut content = Vec::new();
        ZlibDecoder::new(file).take(FileVersion::MAX_SIZE).read_to_end(&mut content)?;
        if Hash::of(&content) != *hash {
            return Err(io::Error::other(format!("the stored content {hash:.12} is damaged")));
        }
        Ok(content)
    }

    /// Removes one content, which nothing else may name.
    pub fn discard(&self, hash: &Hash) -> io::Result<()> {
        self.remove(CONTENTS, &hash.to_string())
    }

    /// Removes every other content, and returns the bytes freed. The caller holds [`Self::try_lock_for_pruning`].
    pub fn retain(&self, needed: &HashSet<Hash>) -> io::Result<u64> {
        let mut freed = 0;
        for name in self.names(CONTENTS)? {
            if !name.parse().is_ok_and(|hash| needed.contains(&hash)) {
                let path = self.root.join(CONTENTS).join(name);
                freed += path.metadata()?.len();
                fs::remove_file(path)?;
            }
        }
        Ok(freed)
    }

    /// One of the store's folders, which is created if it is missing.
    pub fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.root.join(name);
        if !folder.is_dir() {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            fs::write(self.root.join(".gitignore"), "*\n")?;
        }
        Ok(folder)
    }

    /// The names in one of the store's folders, in order.
    pub fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(self.root.join(folder)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut names: Vec<_> = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        Ok(names)
    }

    pub fn save(&self, folder: &str, name: &str, value: &impl Serialize) -> io::Result<()> {
        write_whole(&self.folder(folder)?.join(name), &serde_json::to_vec(value)?, true)
    }

    pub fn load<T: DeserializeOwned>(&self, folder: &str, name: &str) -> io::Result<Option<T>> {
        match fs::read(self.root.join(folder).join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        }
    }

    pub fn remove(&self, folder: &str, name: &str) -> io::Result<()> {
        fs::remove_file(self.root.join(folder).join(name))
    }

    /// Waits until no other thread or process holds the lock of this name. Dropping the file frees it.
    pub fn lock(&self, name: &str) -> io::Result<File> {
        let file = self.lock_file(name)?;
        file.lock()?;
        Ok(file)
    }

    /// Keeps pruning away while contents are stored that nothing names yet.
    pub fn lock_for_use(&self) -> io::Result<File> {
        let file = self.lock_file(CONTENTS)?;
        file.lock_shared()?;
        Ok(file)
    }

    /// `None` while the store is in use.
    pub fn try_lock_for_pruning(&self) -> io::Result<Option<File>> {
        let file = self.lock_file(CONTENTS)?;
        Ok(file.try_lock().is_ok().then_some(file))
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        File::options().create(true).read(true).append(true).open(self.folder(LOCKS)?.join(name))
    }
}

pub fn compress(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content)?;
    encoder.finish()
}

/// The file appears whole or not at all. What a kill leaves behind has a name that begins with a dot.
fn write_whole(path: &Path, bytes: &[u8], durably: bool) -> io::Result<()> {
    let temporary = path.with_file_name(format!(".{:016x}", fastrand::u64(..)));
    let mut file = File::create_new(&temporary)?;
    file.write_all(bytes)?;
    if durably {
        file.sync_data()?;
    }
    fs::rename(temporary, path)?;
    match path.parent() {
        Some(folder) if durably => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}
