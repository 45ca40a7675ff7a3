//! Keeps the runtime's native code between processes, in a folder that only this user can write.
//!
//! Running damaged code would crash the process, but hashing its megabytes at each start would double the time of a
//! short run. So each code file has a receipt beside it, which holds the code's hash and what the file's metadata was
//! when that hash last matched. The code is hashed again only when the metadata differs.

use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash as _, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;
use wasmtime::Engine;
use wasmtime::component::Component;
use wfx_core::Hash;

use crate::packaged;
use crate::sealed::Sealed;

const SECONDS_PER_DAY: u64 = 24 * 60 * 60;

/// Maps the cached code, compiling it first if it is missing or damaged. A cache that cannot be trusted or written is
/// not used.
pub(crate) fn load(engine: &Engine, sealed: &Sealed, folder: &Path) -> wasmtime::Result<Component> {
    let Ok(lock) = open_private(folder) else { return compile(engine, sealed) };
    let entry = Entry::new(engine, sealed, folder);
    if let Some(component) = entry.map(engine) {
        return Ok(component);
    }
    // When many processes start at once, the lock lets one compile for all. Failing to take it only wastes time.
    let _ = lock.lock();
    if let Some(component) = entry.map(engine) {
        return Ok(component);
    }
    let component = compile(engine, sealed)?;
    if entry.save(&component.serialize()?).is_err() {
        return Ok(component);
    }
    // Mapped code shares its pages with other processes, so prefer it to the copy that was just compiled.
    Ok(entry.map(engine).unwrap_or(component))
}

/// Takes the package's code if that can be used, and otherwise runs the compiler.
pub(crate) fn compile(engine: &Engine, sealed: &Sealed) -> wasmtime::Result<Component> {
    packaged::load(engine, sealed).or_else(|_| Component::from_binary(engine, &sealed.component()?))
}

/// Fails if the folder cannot serve as a cache.
pub fn check_cache(folder: &Path) -> io::Result<()> {
    open_private(folder).map(drop)
}

/// The two files that the cache holds for one runtime and one configuration of the engine.
struct Entry<'a> {
    folder: &'a Path,
    code: PathBuf,
    receipt: PathBuf,
}

impl<'a> Entry<'a> {
    fn new(engine: &Engine, sealed: &Sealed, folder: &'a Path) -> Self {
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let code = folder.join(format!("{:.32}-{:016x}.cwasm", sealed.hash(), settings.finish()));
        Self { folder, receipt: code.with_extension("receipt"), code }
    }

    #[allow(unsafe_code)]
    fn map(&self, engine: &Engine) -> Option<Component> {
        if !self.is_intact().unwrap_or(false) {
            return None;
        }
        // SAFETY: only this user can write the file, and it holds what `save` wrote. wfx replaces such a file by
        // renaming another over it, and never changes one in place.
        unsafe { Component::deserialize_file(engine, &self.code) }.ok()
    }

    fn is_intact(&self) -> io::Result<bool> {
        let code = self.code.metadata()?;
        let receipt = self.receipt.metadata()?;
        if !is_private(&code) || !is_private(&receipt) {
            return Ok(false);
        }
        let text = fs::read_to_string(&self.receipt)?;
        let Some((hash, verified)) = text.split_once('\n') else { return Ok(false) };
        // File times advance in ticks. A receipt from the same tick as the code could miss a later write in that tick.
        if verified == fingerprint(&code) && change_time(&receipt) > change_time(&code) {
            return Ok(true);
        }
        let actual = Hash::of(fs::read(&self.code)?);
        if actual.to_string() != hash {
            return Ok(false);
        }
        // If the receipt cannot be written, the next start hashes the code again.
        let _ = self.write_receipt(actual, &code);
        Ok(true)
    }

    fn save(&self, code: &[u8]) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(self.folder)?;
        file.write_all(code)?;
        file.as_file().sync_all()?;
        let file = file.persist(&self.code)?;
        self.write_receipt(Hash::of(code), &file.metadata()?)
    }

    /// The receipt is not flushed, because losing it only causes another compilation.
    fn write_receipt(&self, hash: Hash, code: &Metadata) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(self.folder)?;
        file.write_all(format!("{hash}\n{}", fingerprint(code)).as_bytes())?;
        file.persist(&self.receipt)?;
        Ok(())
    }
}

/// A text that differs after any write to the file. It also differs each day, because a failing disk can damage a file
/// and leave its metadata alone.
fn fingerprint(file: &Metadata) -> String {
    let (seconds, nanoseconds) = change_time(file);
    let today = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / SECONDS_PER_DAY;
    format!("inode {}, {} bytes, changed at {seconds}.{nanoseconds:09}, day {today}\n", file.ino(), file.len())
}

/// The inode's change time. Unlike the modification time, no user can set it.
fn change_time(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

/// Opens the folder, creating it if need be. Fails if another user could write there.
fn open_private(folder: &Path) -> io::Result<File> {
    let opened = File::open(folder).or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        File::open(folder)
    })?;
    if !is_private(&opened.metadata()?) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(opened)
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}
