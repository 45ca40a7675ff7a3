//! One run's folder. It may have come with a cloned repository, so no link leads out of it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use wfx_core::Hash;

use crate::archive::{JOURNAL, LARGEST_RUN, OUTPUTS, SCRIPT, STATE};
use crate::error::failed_to;
use crate::spill::{Blobs, references};
use crate::{Archive, Batch, Damage, Error, Snapshot, Writer};

/// An empty file that asks the writer to stop.
pub(crate) const STOP: &str = "stop";
const STOP_POLL: Duration = Duration::from_millis(50);

pub(crate) struct Folder {
    pub dir: Dir,
    /// For messages.
    pub path: PathBuf,
}

pub(crate) struct FolderWriter {
    pub folder: Arc<Folder>,
    /// Locked for as long as it is open.
    pub journal: File,
    /// Whether a crash may have left half a line at the end.
    pub may_be_torn: bool,
}

impl Folder {
    pub fn open(&self, name: &str, write: bool) -> io::Result<File> {
        // Without NONBLOCK, a named pipe in a file's place would hang the open.
        let mut options = OpenOptions::new();
        options.read(true).write(write).custom_flags(OFlags::NONBLOCK.bits() as i32);
        let file = self.dir.open_with(name, &options)?.into_std();
        match file.metadata()? {
            found if !found.is_file() => Err(io::Error::other("not a plain file")),
            found if found.len() > LARGEST_RUN => Err(io::Error::other("larger than 4 GiB")),
            _ => Ok(file),
        }
    }

    /// The file from `offset` on, if it exists.
    pub fn read(&self, name: &str, offset: u64) -> Result<Option<Vec<u8>>, Error> {
        let read = |mut file: File| {
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(offset))?;
            file.read_to_end(&mut bytes).map(|_| Some(bytes))
        };
        match self.open(name, false).and_then(read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map_err(failed_to("read", &self.path.join(name))),
        }
    }

    /// The first two lines of the journal, which say what the run is and who began it.
    pub fn opening(&self) -> Result<Vec<u8>, Error> {
        let read = |file: File| {
            let (mut lines, mut file) = (Vec::new(), BufReader::new(file.take(1 << 20)));
            (0..2).try_for_each(|_| file.read_until(b'\n', &mut lines).map(drop)).map(|()| lines)
        };
        self.open(JOURNAL, false).and_then(read).map_err(failed_to("read", &self.path.join(JOURNAL)))
    }

    pub fn archive(&self) -> Result<Archive, Error> {
        // The state first: a writer replaces it after appending, so it is never ahead of a journal read later.
        let state = self.read(STATE, 0)?.filter(|state| !state.is_empty());
        Ok(Archive { state, script: self.required(SCRIPT, 0)?, ..self.archive_after(0)? })
    }

    pub fn archive_after(&self, offset: u64) -> Result<Archive, Error> {
        let journal = self.required(JOURNAL, offset)?;
        let (mut blobs, mut size) = (Blobs::new(), 0);
        for hash in references(&journal) {
            if !blobs.contains_key(&hash) {
                let name = format!("{OUTPUTS}/{hash}");
                size += self.dir.metadata(&name).map_or(0, |blob| blob.len());
                if size > LARGEST_RUN {
                    return Err(Damage::file(OUTPUTS, "its files come to more than 4 GiB").into());
                }
                blobs.extend(self.read(&name, 0)?.map(|blob| (hash, blob)));
            }
        }
        Ok(Archive { journal, blobs, ..Archive::default() })
    }

    fn required(&self, name: &str, offset: u64) -> Result<Vec<u8>, Error> {
        Ok(self.read(name, offset)?.ok_or_else(|| Damage::file(name, "the file is missing"))?)
    }

    /// Fills a new, empty folder, and returns its journal, locked.
    pub fn fill(&self, script: &str, first: &Batch) -> io::Result<File> {
        make_private_dir(&self.dir, OUTPUTS)?;
        self.write_blobs(&first.blobs)?;
        let script = create(&self.dir, SCRIPT, script.as_bytes())?;
        let journal = create(&self.dir, JOURNAL, &first.lines)?;
        journal.lock()?;
        journal.sync_data()?;
        script.sync_data()?;
        sync_dir(&self.dir)?;
        self.write_snapshot(first.snapshot.as_ref());
        Ok(journal)
    }

    fn write_blobs(&self, blobs: &Blobs) -> io::Result<()> {
        if blobs.is_empty() {
            return Ok(());
        }
        // Git and some archivers drop empty folders.
        self.dir.create_dir_all(OUTPUTS)?;
        let outputs = self.dir.open_dir(OUTPUTS)?;
        blobs.iter().try_for_each(|(hash, blob)| keep(&outputs, *hash, blob))?;
        sync_dir(&outputs)
    }

    /// The journal is durable already and the snapshot may lag it, so neither a failure nor a power cut loses anything.
    fn write_snapshot(&self, snapshot: Option<&Snapshot>) {
        if let Some(snapshot) = snapshot {
            _ = replace(&self.dir, STATE, &snapshot.to_bytes(), |_| Ok(()));
        }
    }
}

impl FolderWriter {
    fn write(&mut self, batch: &Batch) -> io::Result<()> {
        if std::mem::take(&mut self.may_be_torn) {
            self.journal.set_len(batch.after.bytes)?;
        }
        self.folder.write_blobs(&batch.blobs)?;
        self.journal.write_all_at(&batch.lines, batch.after.bytes)?;
        self.journal.sync_data()
    }
}

#[async_trait]
impl Writer for FolderWriter {
    // This blocks: nothing may leave the process until it is done, and a hop to another thread would add a third
    // to the cost of a chained call.
    async fn append(&mut self, batch: Batch) -> Result<(), Error> {
        if let Err(cause) = self.write(&batch) {
            // A full disk leaves part of a line. Whole lines stay, since they may hold answers that were paid for.
            let length = self.journal.metadata().map_or(0, |file| file.len().saturating_sub(batch.after.bytes));
            let written = &batch.lines[..batch.lines.len().min(length as usize)];
            _ = self.journal.set_len(batch.after.bytes + memchr::memrchr(b'\n', written).map_or(0, |at| at as u64 + 1));
            return Err(failed_to("write", &self.folder.path.join(JOURNAL))(cause));
        }
        self.folder.write_snapshot(batch.snapshot.as_ref());
        Ok(())
    }

    fn stop_requested(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let folder = self.folder.clone();
        Box::pin(async move {
            loop {
                tokio::time::sleep(STOP_POLL).await;
                if folder.dir.remove_file(STOP).is_ok() {
                    return;
                }
            }
        })
    }
}

/// Stores content under its hash, unless it is there. The caller flushes the folder.
pub(crate) fn keep(dir: &Dir, hash: Hash, bytes: &[u8]) -> io::Result<()> {
    let name = hash.to_string();
    if dir.exists(&name) { Ok(()) } else { replace(dir, &name, bytes, File::sync_data) }
}

/// Readers see the old file or the new one. Without a `flush`, a power cut can leave it empty.
fn replace(dir: &Dir, name: &str, bytes: &[u8], flush: fn(&File) -> io::Result<()>) -> io::Result<()> {
    let draft = format!(".{}", crate::new_run_id());
    let replaced =
        create(dir, &draft, bytes).and_then(|file| flush(&file)).and_then(|()| dir.rename(&draft, dir, name));
    replaced.inspect_err(|_| _ = dir.remove_file(&draft))
}

pub(crate) fn create(dir: &Dir, name: &str, bytes: &[u8]) -> io::Result<File> {
    let mut file = dir.open_with(name, OpenOptions::new().write(true).create_new(true).mode(0o600))?.into_std();
    file.write_all(bytes).map(|()| file)
}

pub(crate) fn make_private_dir(parent: &Dir, name: &str) -> io::Result<()> {
    parent.create_dir_with(name, DirBuilder::new().mode(0o700))
}

pub(crate) fn sync_dir(dir: &Dir) -> io::Result<()> {
    dir.open(".")?.sync_all()
}
