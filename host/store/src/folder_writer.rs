//! The one writer of a run's folder.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::archive::JOURNAL;
use crate::doorbell::{Doorbell, address_of};
use crate::error::failed_to;
use crate::folder::Folder;
use crate::notes::Notes;
use crate::{Batch, Error, Mailbox, Snapshot, Writer, now};

pub(crate) struct FolderWriter {
    folder: Arc<Folder>,
    /// It is locked for as long as it is open. It comes before the doorbell, so that the lock is gone by the time that
    /// watchers are woken.
    journal: File,
    doorbell: Doorbell,
    mailbox: Arc<Mailbox>,
    notes: Notes,
    has_appended: bool,
}

impl FolderWriter {
    pub fn new(folder: Folder, journal: File, notes: Notes) -> io::Result<Self> {
        let folder = Arc::new(folder);
        let mailbox = Arc::new(Mailbox::default());
        let doorbell = Doorbell::listen(&address_of(&journal)?, {
            let (folder, mailbox) = (folder.clone(), mailbox.clone());
            move || folder.take_signals().into_iter().for_each(|signal| mailbox.post(signal))
        });
        Ok(Self { folder, journal, doorbell, mailbox, notes, has_appended: false })
    }

    /// Does what follows once a batch is durable.
    pub fn finish_batch(&mut self, snapshot: Option<Snapshot>) {
        self.has_appended = true;
        if let Some(snapshot) = snapshot {
            let order = self.notes.latest_time().map_or(0, |latest| latest + 1).max(now());
            self.notes.set_latest_time(order);
            self.folder.write_snapshot(&Snapshot { order: Some(order), ..snapshot });
        }
        self.doorbell.ring_watchers();
    }

    fn write(&mut self, batch: &Batch) -> io::Result<()> {
        if !self.has_appended {
            // The last writer may have left half a line, and the reason why it gave up.
            self.journal.set_len(batch.after.bytes)?;
            self.folder.clear_failure();
        }
        self.folder.write_side_files(batch)?;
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
        self.finish_batch(batch.snapshot);
        Ok(())
    }

    fn mailbox(&self) -> Arc<Mailbox> {
        self.mailbox.clone()
    }
}
