//! The native code that a package ships beside the binary, which spares a first run the compiler.
//!
//! The file has the hash of the sealed runtime, the hash of the code, and the code. It runs as wfx does, so it is used
//! only if whoever could have written it could also have replaced the binary.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use wasmtime::Engine;
use wasmtime::component::Component;
use wfx_core::Hash;

use crate::sealed::Sealed;

const FILE: &str = "wfx.runtime";
const ROOT: u32 = 0;

/// Why the file is not used.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("there is no {FILE} beside the binary")]
    Missing,
    #[error("{FILE} cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("{FILE} or its folder can be written by someone who cannot write the binary")]
    Untrusted,
    #[error("{FILE} is damaged")]
    Damaged,
    #[error("{FILE} was made for another version of wfx or another machine")]
    Foreign,
}

impl From<io::Error> for Unusable {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Unreadable(error) }
    }
}

#[allow(unsafe_code)]
pub(crate) fn load(engine: &Engine, sealed: &Sealed) -> Result<Component, Unusable> {
    let bytes = read_trusted(&binary()?)?;
    let rest = bytes.strip_prefix(&sealed.hash().0).ok_or(Unusable::Foreign)?;
    let (hash, code) = rest.split_first_chunk().ok_or(Unusable::Damaged)?;
    if Hash::of(code) != Hash(*hash) {
        return Err(Unusable::Damaged);
    }
    // SAFETY: the file is as trusted as the binary, and its hash shows that it holds what `save` wrote. wasmtime checks
    // that its version, its settings and this processor fit the code.
    unsafe { Component::deserialize(engine, code) }.map_err(|_| Unusable::Foreign)
}

/// Writes the file beside the binary, and returns its path.
pub(crate) fn save(sealed: &Sealed, code: &[u8]) -> io::Result<PathBuf> {
    let path = binary()?.with_file_name(FILE);
    let mut file = NamedTempFile::new_in(folder_of(&path))?;
    for part in [&sealed.hash().0[..], &Hash::of(code).0, code] {
        file.write_all(part)?;
    }
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(&path)?;
    Ok(path)
}

fn binary() -> io::Result<PathBuf> {
    std::env::current_exe()?.canonicalize()
}

fn folder_of(file: &Path) -> &Path {
    file.parent().expect("an absolute path of a file")
}

fn read_trusted(binary: &Path) -> Result<Vec<u8>, Unusable> {
    let path = binary.with_file_name(FILE);
    let binary = fs::metadata(binary)?;
    // In a folder that others can add to, such as /tmp, the name could be a link to any file of the binary's owner.
    if !fs::symlink_metadata(&path)?.is_file() || !is_as_guarded(&fs::metadata(folder_of(&path))?, &binary) {
        return Err(Unusable::Untrusted);
    }
    let mut file = File::open(&path)?;
    if !is_as_guarded(&file.metadata()?, &binary) {
        return Err(Unusable::Untrusted);
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether all who can write `other` can also write the binary.
fn is_as_guarded(other: &Metadata, binary: &Metadata) -> bool {
    let group_writes = |file: &Metadata| file.mode() & 0o020 != 0;
    let is_group_safe = !group_writes(other) || (group_writes(binary) && other.gid() == binary.gid());
    [binary.uid(), ROOT].contains(&other.uid()) && is_group_safe && other.mode() & 0o002 == 0
}
