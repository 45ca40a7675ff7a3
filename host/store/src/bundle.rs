//! A run as one file: a gzipped tar of its folder and its runtime. It is never unpacked.
//!
//! The journal and its large texts are read into memory. Transcripts are hashed as they pass, and read again on demand.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use wfx_core::{Hash, State, TranscriptId};

use crate::archive::{JOURNAL, OUTPUTS, RUNTIME, SCRIPT, STATE};
use crate::error::failed_to;
use crate::transcripts::{TRANSCRIPTS, not_as_recorded, path_of};
use crate::{Archive, Damage, Error, TranscriptFiles, Transcripts};

/// The most that a bundle may hold unpacked, besides the content of its transcripts.
const LARGEST: u64 = 1 << 30;
const BLOCK: u64 = 512;

struct BundleTranscripts {
    hashes: HashMap<TranscriptId, Hash>,
    /// Where the bundle can be read again.
    path: Option<PathBuf>,
}

impl Archive {
    /// Writes the run with the transcripts that `state` names, if it is given. The same run always gives the same bytes.
    pub async fn write_bundle(&self, state: Option<&State>, out: impl Write) -> Result<(), Error> {
        let mut blobs: Vec<_> = self.blobs.iter().map(|(hash, blob)| (format!("{OUTPUTS}/{hash}"), blob)).collect();
        blobs.sort_by(|a, b| a.0.cmp(&b.0));
        let named = [
            (JOURNAL, Some(&self.journal)),
            (SCRIPT, Some(&self.script)),
            (STATE, self.state.as_ref()),
            (RUNTIME, self.runtime.as_ref()),
        ];
        let files: Vec<_> =
            named.into_iter().filter_map(|(name, bytes)| Some((name.to_owned(), bytes?))).chain(blobs).collect();
        let transcripts: Vec<_> =
            state.iter().flat_map(|state| &state.calls).flat_map(|call| call.transcripts()).collect();
        let size = files.iter().map(|(_, bytes)| BLOCK + bytes.len() as u64).sum::<u64>();
        if size + BLOCK * transcripts.len() as u64 > LARGEST {
            let why = "a bundle holds at most 1 GiB besides its transcripts; copy the run's folder instead";
            return Err(unwritable(io::Error::other(why)));
        }

        let mut tar = tar::Builder::new(GzEncoder::new(out, Compression::fast()));
        for (name, bytes) in files {
            tar.append(&header(&name, bytes.len() as u64)?, bytes.as_slice()).map_err(unwritable)?;
        }
        for (id, transcript) in transcripts {
            // The library takes its content from a blocking reader, so this entry is written by hand.
            let out = tar.get_mut();
            out.write_all(header(&path_of(id), transcript.bytes)?.as_bytes()).map_err(unwritable)?;
            let mut hasher = Sha256::new();
            let mut offset = 0;
            while offset < transcript.bytes {
                let mut piece = self.transcripts.read(id, offset).await?;
                if piece.is_empty() {
                    break;
                }
                piece.truncate((transcript.bytes - offset) as usize);
                hasher.update(&piece);
                out.write_all(&piece).map_err(unwritable)?;
                offset += piece.len() as u64;
            }
            if offset != transcript.bytes || Hash(hasher.finalize().into()) != transcript.hash {
                return Err(not_as_recorded(id));
            }
            out.write_all(&[0; BLOCK as usize][..(offset.next_multiple_of(BLOCK) - offset) as usize])
                .map_err(unwritable)?;
        }
        tar.into_inner().and_then(GzEncoder::finish).and_then(|mut out| out.flush()).map_err(unwritable)
    }

    pub fn open_bundle(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).map_err(|error| Error::NoRun(format!("at {}: {error}", path.display())))?;
        unpack(file, Some(path.into())).map_err(unreadable)
    }

    /// Reads a bundle that is in no file. Its transcripts can be verified, but not loaded.
    pub fn read_bundle(input: impl Read) -> Result<Self, Error> {
        unpack(input, None).map_err(unreadable)
    }
}

fn header(name: &str, size: u64) -> Result<tar::Header, Error> {
    let mut header = tar::Header::new_ustar();
    header.set_path(name).map_err(unwritable)?;
    header.set_size(size);
    header.set_mode(0o600);
    header.set_cksum();
    Ok(header)
}

fn unwritable(cause: io::Error) -> Error {
    Error::Io { action: "write the bundle".into(), cause }
}

fn unreadable(error: io::Error) -> Error {
    Damage::file("the bundle", error).into()
}

fn unpack(input: impl Read, path: Option<PathBuf>) -> io::Result<Archive> {
    let mut files = HashMap::new();
    let mut archive = Archive::default();
    let mut hashes = HashMap::new();
    let mut size = 0_u64;
    let mut tar = tar::Archive::new(GzDecoder::new(input));
    // These are raw entries, because the library would read a long-name entry of any size into memory.
    for entry in tar.entries()?.raw(true) {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let refuse = |why| Err(io::Error::other(format!("{name:?} {why}")));
        if !entry.header().entry_type().is_file() {
            return refuse("is not a plain file");
        }
        let transcript = name_in(&name, TRANSCRIPTS);
        size = size.saturating_add(BLOCK).saturating_add(if transcript.is_some() { 0 } else { entry.size() });
        if size > LARGEST {
            return refuse("takes it past 1 GiB");
        }
        let is_repeated = if let Some(id) = transcript {
            hashes.insert(id, hash_of(&mut entry)?).is_some()
        } else if let Some(hash) = name_in(&name, OUTPUTS) {
            archive.blobs.insert(hash, read_all(&mut entry)?).is_some()
        } else if [JOURNAL, SCRIPT, STATE, RUNTIME].contains(&name.as_str()) {
            files.insert(name.clone(), read_all(&mut entry)?).is_some()
        } else {
            return refuse("does not belong in a run");
        };
        if is_repeated {
            return refuse("is there twice");
        }
    }
    // Reading to the end is what makes gzip check its checksum.
    io::copy(&mut tar.into_inner().take(1 << 20), &mut io::sink())?;
    let mut required = |name| files.remove(name).ok_or_else(|| io::Error::other(format!("it has no {name}")));
    archive.journal = required(JOURNAL)?;
    archive.script = required(SCRIPT)?;
    archive.state = files.remove(STATE);
    archive.runtime = files.remove(RUNTIME);
    archive.transcripts = Transcripts::new(BundleTranscripts { hashes, path });
    Ok(archive)
}

/// What `path` names in `folder`.
fn name_in<T: std::str::FromStr>(path: &str, folder: &str) -> Option<T> {
    path.strip_prefix(folder)?.strip_prefix('/')?.parse().ok()
}

fn read_all(mut entry: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    entry.read_to_end(&mut bytes).map(|_| bytes)
}

fn hash_of(mut entry: impl Read) -> io::Result<Hash> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        match entry.read(&mut buffer)? {
            0 => return Ok(Hash(hasher.finalize().into())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

#[async_trait]
impl TranscriptFiles for BundleTranscripts {
    /// A gzip stream cannot seek, so this gives all the rest of the transcript at once.
    async fn read(&self, id: TranscriptId, offset: u64) -> Result<Vec<u8>, Error> {
        let Some(path) = &self.path else { return Ok(Vec::new()) };
        let find = || {
            let mut tar = tar::Archive::new(GzDecoder::new(File::open(path)?));
            for entry in tar.entries()?.raw(true) {
                let mut entry = entry?;
                if *entry.path_bytes() == *path_of(id).as_bytes() {
                    io::copy(&mut entry.by_ref().take(offset), &mut io::sink())?;
                    return read_all(entry.take(LARGEST));
                }
            }
            Ok(Vec::new())
        };
        find().map_err(failed_to("read", path))
    }

    /// A bundle holds no more of a transcript than its journal names.
    async fn hash(&self, id: TranscriptId, _bytes: u64) -> Result<Hash, Error> {
        Ok(self.hashes.get(&id).copied().unwrap_or_default())
    }
}
