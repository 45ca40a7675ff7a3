//! A run as one file: a gzipped tar of its folder and its runtime. It is read into memory and never unpacked.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::archive::{JOURNAL, OUTPUTS, RUNTIME, SCRIPT, STATE};
use crate::{Archive, Damage, Error};

/// Unpacked, headers included.
const LARGEST: u64 = 1 << 30;

impl Archive {
    /// The same run always gives the same bytes.
    pub fn write_bundle(&self, out: impl Write) -> io::Result<()> {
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
        if files.iter().map(|(_, bytes)| bytes.len() as u64 + 1024).sum::<u64>() > LARGEST {
            return Err(io::Error::other("a bundle holds at most 1 GiB; copy the run's folder instead"));
        }
        let mut tar = tar::Builder::new(GzEncoder::new(out, Compression::fast()));
        for (name, bytes) in files {
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o600);
            tar.append_data(&mut header, name, bytes.as_slice())?;
        }
        tar.into_inner()?.finish()?.flush()
    }

    pub fn read_bundle(input: impl Read) -> Result<Self, Error> {
        unpack(input).map_err(|error| Damage::file("the bundle", error).into())
    }
}

fn unpack(input: impl Read) -> io::Result<Archive> {
    let mut archive = Archive::default();
    let (mut journal, mut script) = (None, None);
    let mut tar = tar::Archive::new(GzDecoder::new(input));
    // Raw entries, because the library would read a long-name entry of any size into memory.
    for entry in tar.entries()?.raw(true) {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let refuse = |why| Err(io::Error::other(format!("{name:?} {why}")));
        if !entry.header().entry_type().is_file() {
            return refuse("is not a plain file");
        }
        if entry.raw_file_position().saturating_add(entry.size()) > LARGEST {
            return refuse("takes it past 1 GiB");
        }
        let mut blob = None;
        let hash = name.strip_prefix(OUTPUTS).and_then(|rest| rest.strip_prefix('/')?.parse().ok());
        let slot = match name.as_str() {
            JOURNAL => &mut journal,
            SCRIPT => &mut script,
            STATE => &mut archive.state,
            RUNTIME => &mut archive.runtime,
            _ if hash.is_some_and(|hash| !archive.blobs.contains_key(&hash)) => &mut blob,
            _ => return refuse("does not belong in a run"),
        };
        if slot.is_some() {
            return refuse("is there twice");
        }
        entry.read_to_end(slot.insert(Vec::new()))?;
        archive.blobs.extend(hash.zip(blob));
    }
    // Reading to the end is what makes gzip check its checksum.
    io::copy(&mut tar.into_inner().take(1 << 20), &mut io::sink())?;
    let missing = |name| io::Error::other(format!("it has no {name}"));
    Ok(Archive { journal: journal.ok_or(missing(JOURNAL))?, script: script.ok_or(missing(SCRIPT))?, ..archive })
}
