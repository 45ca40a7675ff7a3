//! One run's folder. It may have come with a cloned repository, so no link leads out of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use wfx_core::{Json, TranscriptId, TranscriptLine};

use crate::archive::{JOURNAL, OUTPUTS, SCRIPT, STATE};
use crate::blobs::{Blobs, references};
use crate::chain::LARGEST_RUN;
use crate::error::failed_to;
use crate::files::{create, make_private_dir, open_or_make_dir, open_plain, replace, store_by_hash, sync_dir};
use crate::transcripts::{TRANSCRIPTS, path_of};
use crate::{Archive, Batch, Damage, Error, Signal, Snapshot, TranscriptFiles, Transcripts};

/// An empty file that asks the holder to stop.
const STOP: &str = "stop";
/// A person's decision for the holder to record.
const DECISION: &str = "decision";
/// Why the last holder gave up, padded with spaces.
const FAILURE: &str = "failure";
const FAILURE_BYTES: usize = 2048;
const TRANSCRIPT_PIECE: u64 = 1 << 20;

pub(crate) struct Folder {
    pub dir: Dir,
    /// The path that messages show.
    pub path: PathBuf,
}

impl Folder {
    pub fn at(path: &Path) -> Result<Self, Error> {
        match Dir::open_ambient_dir(path, ambient_authority()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::NoRun(format!("at {}", path.display())))
            }
            dir => Ok(Self { dir: dir.map_err(failed_to("open", path))?, path: path.into() }),
        }
    }

    pub fn open_journal(&self, write: bool) -> Result<File, Error> {
        open_plain(&self.dir, JOURNAL, write).map_err(failed_to("open", &self.path.join(JOURNAL)))
    }

    /// The file from `offset` on, if it exists.
    pub fn read(&self, name: &str, offset: u64) -> Result<Option<Vec<u8>>, Error> {
        self.read_with(name, |mut file| {
            if file.metadata()?.len() > LARGEST_RUN {
                return Err(io::Error::other("larger than 4 GiB"));
            }
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(offset))?;
            file.read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    fn read_with(&self, name: &str, read: impl Fn(File) -> io::Result<Vec<u8>>) -> Result<Option<Vec<u8>>, Error> {
        match open_plain(&self.dir, name, false).and_then(read) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed_to("read", &self.path.join(name))(error)),
        }
    }

    /// The first two lines of the journal, which say what the run is and who began it.
    pub fn opening(&self) -> Result<Vec<u8>, Error> {
        let mut file = BufReader::new(self.open_journal(false)?.take(1 << 20));
        let mut lines = Vec::new();
        for _ in 0..2 {
            file.read_until(b'\n', &mut lines).map_err(failed_to("read", &self.path.join(JOURNAL)))?;
        }
        Ok(lines)
    }

    pub fn archive(&self) -> Result<Archive, Error> {
        // The state is read first. A writer replaces it after appending, so it is never ahead of the journal.
        let state = self.read(STATE, 0)?.filter(|state| !state.is_empty());
        Ok(Archive { state, script: self.required(SCRIPT, 0)?, ..self.archive_after(0)? })
    }

    pub fn archive_after(&self, offset: u64) -> Result<Archive, Error> {
        let journal = self.required(JOURNAL, offset)?;
        let mut blobs = Blobs::new();
        let mut size = 0;
        for hash in references(&journal) {
            if blobs.contains_key(&hash) {
                continue;
            }
            let name = format!("{OUTPUTS}/{hash}");
            size += self.dir.metadata(&name).map_or(0, |blob| blob.len());
            if size > LARGEST_RUN {
                return Err(Damage::file(OUTPUTS, "its files come to more than 4 GiB").into());
            }
            if let Some(blob) = self.read(&name, 0)? {
                blobs.insert(hash, blob);
            }
        }
        let transcripts = Transcripts::new(FolderTranscripts(self.path.clone()));
        Ok(Archive { journal, blobs, transcripts, ..Archive::default() })
    }

    fn required(&self, name: &str, offset: u64) -> Result<Vec<u8>, Error> {
        Ok(self.read(name, offset)?.ok_or_else(|| Damage::file(name, "the file is missing"))?)
    }

    /// Fills a new, empty folder, and returns its journal, locked.
    pub fn fill(&self, script: &str, first: &Batch) -> io::Result<File> {
        self.write_side_files(first)?;
        let script = create(&self.dir, SCRIPT, script.as_bytes())?;
        let journal = create(&self.dir, JOURNAL, &first.lines)?;
        journal.lock()?;
        journal.sync_data()?;
        script.sync_data()?;
        sync_dir(&self.dir)?;
        Ok(journal)
    }

    /// Gives a new folder those of its large texts that `parent` has, as links to the same files.
    pub fn share_blobs(&self, blobs: &Blobs, parent: Option<&Folder>) -> io::Result<()> {
        make_private_dir(&self.dir, OUTPUTS)?;
        let Some(parent) = parent else { return Ok(()) };
        for hash in blobs.keys() {
            let name = format!("{OUTPUTS}/{hash}");
            // A link would have been followed when the parent was read, and would not lead to the same file from here.
            if parent
                .dir
                .symlink_metadata(&name)
                .is_ok_and(|blob| blob.is_file() && blob.len() == blobs[hash].len() as u64)
            {
                _ = parent.dir.hard_link(&name, &self.dir, &name);
            }
        }
        Ok(())
    }

    /// Gives this run a transcript of `parent`'s. Nothing is appended to a transcript after its attempt, so the two can
    /// be one file. It is copied where the file system cannot link it.
    pub fn share_transcript(&self, new: TranscriptId, parent: &Folder, old: TranscriptId) -> io::Result<()> {
        open_or_make_dir(&self.dir, TRANSCRIPTS)?;
        let (old, new) = (path_of(old), path_of(new));
        let named = |error: io::Error| io::Error::other(format!("{}: {error}", parent.path.join(&old).display()));
        let is_file = parent.dir.symlink_metadata(&old).map_err(named)?.is_file();
        if is_file && parent.dir.hard_link(&old, &self.dir, &new).is_ok() {
            return Ok(());
        }
        let mut copy = create(&self.dir, &new, b"")?;
        io::copy(&mut open_plain(&parent.dir, &old, false).map_err(named)?, &mut copy)?;
        copy.sync_data()
    }

    /// Makes the batch's large texts and transcripts durable, which must come before the lines that name them.
    pub fn write_side_files(&self, batch: &Batch) -> io::Result<()> {
        if !batch.blobs.is_empty() {
            // Git and some archivers drop empty folders, so this one may have gone.
            let outputs = open_or_make_dir(&self.dir, OUTPUTS)?;
            batch.blobs.iter().try_for_each(|(hash, blob)| store_by_hash(&outputs, *hash, blob))?;
            sync_dir(&outputs)?;
        }
        if batch.transcript_lines.is_empty() && batch.shared_transcripts.is_empty() {
            return Ok(());
        }
        let transcripts = open_or_make_dir(&self.dir, TRANSCRIPTS)?;
        let mut by_file = BTreeMap::<_, Vec<&TranscriptLine>>::new();
        for line in &batch.transcript_lines {
            by_file.entry(line.transcript).or_default().push(line);
        }
        let mut has_new_names = !batch.shared_transcripts.is_empty();
        for (id, lines) in by_file {
            let name = id.to_string();
            let mut file = if lines[0].offset == 0 {
                has_new_names = true;
                // A crash may have left a file that the journal never came to name.
                _ = transcripts.remove_file(&name);
                create(&transcripts, &name, b"")?
            } else {
                open_plain(&transcripts, &name, true)?
            };
            file.seek(SeekFrom::Start(lines[0].offset))?;
            lines.iter().try_for_each(|line| file.write_all(line.text.as_bytes()))?;
            file.sync_data()?;
        }
        if has_new_names { sync_dir(&transcripts) } else { Ok(()) }
    }

    /// The journal is durable already and the snapshot may lag it, so neither a failure nor a power cut loses anything.
    pub fn write_snapshot(&self, snapshot: &Snapshot) {
        _ = replace(&self.dir, STATE, &snapshot.to_bytes(), |_| Ok(()));
        _ = self.dir.remove_file(FAILURE);
    }

    pub fn put_signal(&self, signal: &Signal) -> Result<(), Error> {
        let written = match signal {
            Signal::Stop => replace(&self.dir, STOP, b"", |_| Ok(())),
            Signal::Decide(decision) => {
                replace(&self.dir, DECISION, Json::of(decision).as_str().as_bytes(), |_| Ok(()))
            }
        };
        written.map_err(failed_to("write to", &self.path))
    }

    pub fn take_signals(&self) -> Vec<Signal> {
        let mut signals = Vec::new();
        if let Ok(Some(bytes)) = self.read(DECISION, 0) {
            _ = self.dir.remove_file(DECISION);
            signals.extend(serde_json::from_slice(&bytes).map(Signal::Decide));
        }
        if self.dir.remove_file(STOP).is_ok() {
            signals.push(Signal::Stop);
        }
        signals
    }

    /// The file has a fixed size and is written in place, so that a full disk still takes a second text.
    pub fn set_failure(&self, text: &str) -> io::Result<()> {
        let mut bytes = text.as_bytes()[..text.floor_char_boundary(FAILURE_BYTES)].to_vec();
        bytes.resize(FAILURE_BYTES, b' ');
        let file = open_plain(&self.dir, FAILURE, true).or_else(|_| create(&self.dir, FAILURE, b""))?;
        file.write_all_at(&bytes, 0)
    }

    pub fn failure(&self) -> Result<Option<String>, Error> {
        let bytes = self.read(FAILURE, 0)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes).trim().to_owned();
        Ok(if text.is_empty() { None } else { Some(text) })
    }

    pub fn clear_failure(&self) {
        _ = self.dir.remove_file(FAILURE);
    }
}

/// The transcripts in the run folder at this path.
pub(crate) struct FolderTranscripts(pub PathBuf);

#[async_trait]
impl TranscriptFiles for FolderTranscripts {
    async fn read(&self, id: TranscriptId, offset: u64) -> Result<Vec<u8>, Error> {
        let piece = Folder::at(&self.0)?.read_with(&path_of(id), |mut file| {
            let left = file.metadata()?.len().saturating_sub(offset);
            let mut bytes = Vec::with_capacity(left.min(TRANSCRIPT_PIECE) as usize);
            file.seek(SeekFrom::Start(offset))?;
            file.take(TRANSCRIPT_PIECE).read_to_end(&mut bytes).map(|_| bytes)
        });
        Ok(piece?.unwrap_or_default())
    }
}
