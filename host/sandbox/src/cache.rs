//! Keeps the runtime's native code between processes, in a folder that only this user can write.

use std::fs::{DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::Sealed;

/// Maps the cached code, compiling it first if need be. A cache that cannot be trusted or written is passed over.
pub(crate) fn load(engine: &Engine, sealed: &Sealed, folder: &Path) -> wasmtime::Result<Component> {
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    let path = folder.join(format!("{:.32}-{:016x}.cwasm", sealed.hash(), settings.finish()));

    let Ok(lock) = open_private(folder) else { return compile(engine, sealed) };
    if let Some(component) = map(engine, &path) {
        return Ok(component);
    }
    // Of many processes that start at once, one compiles. Without the lock they all do, which is only slower.
    let _ = lock.lock();
    if let Some(component) = map(engine, &path) {
        return Ok(component);
    }
    let component = compile(engine, sealed)?;
    let saved = save(folder, &path, &component.serialize()?).ok();
    Ok(saved.and_then(|()| map(engine, &path)).unwrap_or(component))
}

pub(crate) fn compile(engine: &Engine, sealed: &Sealed) -> wasmtime::Result<Component> {
    Component::from_binary(engine, &sealed.component()?)
}

fn open_private(folder: &Path) -> io::Result<File> {
    let opened = File::open(folder).or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        File::open(folder)
    })?;
    is_private(&opened.metadata()?).then_some(opened).ok_or(io::ErrorKind::PermissionDenied.into())
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

/// The modification time that a whole file of this length is given. Any later write moves it, which shows damage
/// without reading megabytes at each start.
fn stamp(length: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(length)
}

#[allow(unsafe_code)]
fn map(engine: &Engine, path: &Path) -> Option<Component> {
    let metadata = path.metadata().ok()?;
    if !is_private(&metadata) || metadata.modified().ok()? != stamp(metadata.len()) {
        return None;
    }
    // SAFETY: only this user can write the file, and it is as `save` left it. Files are replaced, never changed.
    unsafe { Component::deserialize_file(engine, path) }.ok()
}

fn save(folder: &Path, path: &Path, code: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(code)?;
    file.as_file().set_modified(stamp(code.len() as u64))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
