//! The store that keeps a folder for each run. Other tools keep their runs in the same place, and are left alone.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use ulid::Ulid;
use wfx_core::{Hash, RunId, Signer, Summary};

use crate::archive::{JOURNAL, STATE};
use crate::chain::{claimed_author, identify};
use crate::doorbell::{FolderWatcher, address_of, ring_holder};
use crate::error::failed_to;
use crate::files::{create, make_private_dir, store_by_hash, sync_dir};
use crate::folder::{Folder, FolderTranscripts};
use crate::folder_writer::FolderWriter;
use crate::ids::{LATEST_TIME, run_id};
use crate::notes::Notes;
use crate::{
    Archive, Batch, Damage, Error, Signal, Snapshot, Store, Successor, Transcripts, Watcher, Writer, now, time_of,
};

const RUNTIMES: &str = ".runtimes";

#[derive(Clone, Debug)]
pub struct Folders {
    root: PathBuf,
    /// A run whose folder is somewhere else, under any name.
    visitor: Option<(RunId, PathBuf)>,
}

impl Folders {
    /// Touches nothing: the folder is made with the first run.
    pub fn new(root: PathBuf) -> Self {
        Self { root, visitor: None }
    }

    /// These runs and also the one at `path`.
    pub fn with_folder(&self, path: &Path) -> Result<(Self, RunId), Error> {
        let id = identify(&Folder::at(path)?.opening()?)?;
        Ok((Self { root: self.root.clone(), visitor: Some((id.clone(), path.into())) }, id))
    }

    /// The files of the folder at `path`, whatever they hold.
    pub fn read_folder(path: &Path) -> Result<Archive, Error> {
        Folder::at(path)?.archive()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, id: &RunId) -> PathBuf {
        match &self.visitor {
            Some((visitor, path)) if visitor == id => path.clone(),
            _ => self.root.join(id.as_str()),
        }
    }

    fn folder(&self, id: &RunId) -> Result<Folder, Error> {
        Folder::at(&self.path(id))
    }

    fn make_root(&self) -> io::Result<Dir> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
        Dir::open_ambient_dir(&self.root, ambient_authority())
    }

    fn notes(&self) -> Notes {
        Notes::new(&self.root)
    }

    fn make_run(&self, id: &RunId, script: &str, first: Batch) -> io::Result<FolderWriter> {
        let root = self.make_root()?;
        let draft = format!(".{id}");
        make_private_dir(&root, &draft)?;
        let make = || {
            let folder = Folder { dir: root.open_dir(&draft)?, path: self.path(id) };
            // Each run hides itself from git, so that the runs folder can be one that holds other things.
            create(&folder.dir, ".gitignore", b"*\n")?;
            let parent = first.parent.as_ref().and_then(|parent| self.folder(parent).ok());
            folder.share_blobs(&first.blobs, parent.as_ref())?;
            for shared in &first.shared_transcripts {
                let parent = self.folder(&shared.old_run).map_err(io::Error::other)?;
                folder.share_transcript(shared.new, &parent, shared.old)?;
            }
            let journal = folder.fill(script, &first)?;
            let mut writer = FolderWriter::new(folder, journal, self.notes())?;
            if let Some(time) = time_of(id).filter(|&time| Some(time) > self.notes().latest_time()) {
                self.notes().set_latest_time(time);
            }
            writer.finish_batch(first.snapshot);
            root.rename(&draft, &root, id.as_str())?;
            sync_dir(&root)?;
            Ok(writer)
        };
        make().inspect_err(|_| _ = root.remove_dir_all(&draft))
    }

    /// The snapshot, if it describes the whole journal.
    fn snapshot(&self, id: &RunId) -> Result<Option<Snapshot>, Error> {
        let folder = self.folder(id)?;
        let snapshot = folder.read(STATE, 0)?.and_then(|bytes| Snapshot::parse(&bytes).ok());
        let length = folder.dir.metadata(JOURNAL).ok().map(|journal| journal.len());
        Ok(snapshot.filter(|snapshot| Some(snapshot.journal.bytes) == length && snapshot.summary.run_id == *id))
    }

    /// For a folder that has no clock of its own yet, as one that an earlier release made.
    async fn time_of_newest_run(&self) -> Result<u64, Error> {
        let ids = self.ids("", None, usize::MAX).await?;
        let Some((id, began)) = ids.iter().find_map(|id| Some((id, time_of(id)?))) else { return Ok(0) };
        let ended = self.snapshot(id).ok().flatten().map(|snapshot| snapshot.summary.updated_at);
        Ok(began.max(ended.filter(|&time| time < LATEST_TIME).unwrap_or_default()))
    }

    fn doorbell_address(&self, folder: &Folder) -> Result<String, Error> {
        address_of(&folder.open_journal(false)?).map_err(failed_to("open", &folder.path))
    }

    async fn lock(&self, id: &RunId, folder: &Folder) -> Result<File, Error> {
        let path = folder.path.join(JOURNAL);
        let journal = folder.open_journal(true)?;
        // A reader that asks whether the run is live holds the lock for an instant.
        for _ in 0..40 {
            match journal.try_lock() {
                Ok(()) => return Ok(journal),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(5)).await,
                Err(TryLockError::Error(cause)) => return Err(failed_to("lock", &path)(cause)),
            }
        }
        Err(Error::Live(id.clone()))
    }
}

/// A folder that has been renamed must not pass for another run.
fn of_run(id: &RunId, archive: Archive) -> Result<Archive, Error> {
    match identify(&archive.journal)? {
        found if found == *id => Ok(archive),
        found => Err(Damage::Line { line: 1, problem: format!("it is the journal of run {found}") }.into()),
    }
}

#[async_trait]
impl Store for Folders {
    async fn next_id(&self) -> Result<RunId, Error> {
        let latest = match self.notes().latest_time() {
            Some(time) => time,
            None => self.time_of_newest_run().await?,
        };
        Ok(run_id(Ulid::from_parts(now().max(latest + 1), Ulid::generate().random())))
    }

    async fn create(&self, id: &RunId, script: &str, first: Batch) -> Result<Box<dyn Writer>, Error> {
        Ok(Box::new(self.make_run(id, script, first).map_err(failed_to("make a run in", &self.root))?))
    }

    async fn open(&self, id: &RunId) -> Result<(Box<dyn Writer>, Archive), Error> {
        let folder = self.folder(id)?;
        let journal = self.lock(id, &folder).await?;
        // These came too late for the last holder.
        folder.take_signals();
        let archive = of_run(id, folder.archive()?)?;
        let writer = FolderWriter::new(folder, journal, self.notes()).map_err(failed_to("open", &self.path(id)))?;
        Ok((Box::new(writer), archive))
    }

    async fn read(&self, id: &RunId) -> Result<Archive, Error> {
        of_run(id, self.folder(id)?.archive()?)
    }

    async fn read_after(&self, id: &RunId, offset: u64) -> Result<Archive, Error> {
        self.folder(id)?.archive_after(offset)
    }

    fn transcripts(&self, id: &RunId) -> Transcripts {
        Transcripts::new(FolderTranscripts(self.path(id)))
    }

    async fn ids(&self, prefix: &str, before: Option<&RunId>, limit: usize) -> Result<Vec<RunId>, Error> {
        let entries = match fs::read_dir(&self.root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(failed_to("list", &self.root))?,
        };
        let ids = entries.filter_map(|entry| RunId::try_from(entry.ok()?.file_name().into_string().ok()?).ok());
        let mut ids: Vec<_> =
            ids.filter(|id| id.as_str().starts_with(prefix) && before.is_none_or(|before| id < before)).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids.truncate(limit);
        Ok(ids)
    }

    async fn read_index(&self, name: Hash) -> Option<Vec<u8>> {
        self.notes().index(name)
    }

    async fn write_index(&self, name: Hash, bytes: &[u8]) {
        _ = self.notes().set_index(name, bytes);
    }

    async fn summary(&self, id: &RunId) -> Result<Option<Summary>, Error> {
        Ok(self.snapshot(id)?.map(|snapshot| snapshot.summary))
    }

    async fn rested_at(&self, id: &RunId) -> Option<u64> {
        self.snapshot(id).ok()??.order
    }

    async fn is_by(&self, id: &RunId, user: Option<Signer>) -> bool {
        let opening = self.folder(id).and_then(|folder| folder.opening());
        user.is_some() && opening.is_ok_and(|lines| claimed_author(&lines) == user)
    }

    async fn is_live(&self, id: &RunId) -> Result<bool, Error> {
        let journal = self.folder(id)?.open_journal(false)?;
        Ok(matches!(journal.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    async fn signal(&self, id: &RunId, signal: Signal) -> Result<(), Error> {
        let folder = self.folder(id)?;
        folder.put_signal(&signal)?;
        ring_holder(&self.doorbell_address(&folder)?).await;
        Ok(())
    }

    async fn watch(&self, id: &RunId) -> Result<Box<dyn Watcher>, Error> {
        let address = self.doorbell_address(&self.folder(id)?)?;
        Ok(Box::new(FolderWatcher::connect(address).await))
    }

    async fn successors(&self, id: &RunId) -> Result<Vec<Successor>, Error> {
        Ok(self.notes().forks(id))
    }

    async fn add_successor(&self, id: &RunId, fork: &Successor) -> Result<(), Error> {
        self.notes().add_fork(id, fork).map_err(failed_to("record a fork in", &self.root))
    }

    async fn failure(&self, id: &RunId) -> Result<Option<String>, Error> {
        self.folder(id)?.failure()
    }

    async fn set_failure(&self, id: &RunId, text: &str) {
        if let Ok(folder) = self.folder(id) {
            _ = folder.set_failure(text);
        }
    }

    async fn remove(&self, id: &RunId) -> Result<(), Error> {
        let folder = self.folder(id)?;
        let _held = self.lock(id, &folder).await?;
        // Renamed first, so that a crash leaves no half of a run.
        let hidden = self.root.join(format!(".{id}"));
        fs::rename(&folder.path, &hidden)
            .and_then(|()| fs::remove_dir_all(hidden))
            .map_err(failed_to("delete", &folder.path))?;
        self.notes().forget(id);
        Ok(())
    }

    async fn keep_runtime(&self, hash: Hash, bytes: &[u8]) -> Result<(), Error> {
        let path = self.root.join(RUNTIMES);
        let write = || {
            let root = self.make_root()?;
            root.create_dir_all(RUNTIMES)?;
            let runtimes = root.open_dir(RUNTIMES)?;
            runtimes.write(".gitignore", "*\n")?;
            store_by_hash(&runtimes, hash, bytes)?;
            sync_dir(&runtimes)
        };
        if path.join(hash.to_string()).exists() { Ok(()) } else { write().map_err(failed_to("write to", &path)) }
    }

    async fn runtime(&self, hash: Hash) -> Result<Option<Vec<u8>>, Error> {
        match Folder::at(&self.root.join(RUNTIMES)) {
            Err(Error::NoRun(_)) => Ok(None),
            folder => folder?.read(&hash.to_string(), 0),
        }
    }
}
