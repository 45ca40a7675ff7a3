//! The writer of one run in the database.

use std::collections::HashSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Semaphore;
use wfx_core::{Hash, RunId, Status};
use wfx_share::Share;

use super::append::{Append, BYTES_UNDER_WAY, Content, HIDDEN, PIECE};
use super::lease::{HeldRun, Lease};
use super::sql::Cell;
use super::usage::TenantUsage;
use crate::archive::SCRIPT;
use crate::{Batch, Error, Mailbox, Writer};

/// A snapshot that is larger than a piece is a blob, and the run's row has its name, which begins with this.
pub(super) const LARGE_SNAPSHOT: &str = "state-";

/// How one tenant writes.
#[derive(Clone)]
pub(super) struct Writing {
    pub lease: Arc<Lease>,
    pub tenant: Arc<str>,
    /// It says whether the tenant is busy.
    pub share: Share,
    pub under_way: Arc<Semaphore>,
    /// The key and the request's hash of the next new run.
    pub idempotency: Option<(String, String)>,
    pub stays_at_rest: bool,
}

pub(super) struct Hold {
    writing: Writing,
    id: RunId,
    pub mailbox: Arc<Mailbox>,
    pub fence: i64,
    /// The bytes of the run's appends so far.
    pub stored: i64,
    /// Whether the database may name this server as the owner.
    pub owned: bool,
    /// The large texts that the run has. Each is stored, and counted against the tenant, once.
    pub blobs: HashSet<Hash>,
}

impl Hold {
    pub fn new(writing: Writing, id: &RunId) -> Result<Self, Error> {
        let mailbox = Arc::new(Mailbox::default());
        match writing.lease.held.lock().entry(id.clone()) {
            Entry::Occupied(_) => return Err(Error::Live(id.clone())),
            Entry::Vacant(place) => place.insert(HeldRun { mailbox: mailbox.clone(), is_watched_elsewhere: false }),
        };
        Ok(Self { writing, id: id.clone(), mailbox, fence: 0, stored: 0, owned: false, blobs: HashSet::new() })
    }

    /// `script` is given with the first batch.
    pub async fn write(&mut self, batch: Batch, script: Option<&str>) -> Result<(), Error> {
        let blobs = batch.blobs.into_iter().filter(|(hash, _)| self.blobs.insert(*hash));
        let mut blobs: Vec<_> = blobs.map(|(hash, blob)| (hash.to_string(), blob)).collect();
        blobs.extend(script.map(|script| (SCRIPT.into(), script.into())));
        // A batch can end in a decision while its run goes on.
        let rests = |status| self.writing.stays_at_rest || status != Status::Running;
        let mut snapshot = batch.snapshot.filter(|it| rests(it.summary.status)).map(|snapshot| snapshot.to_bytes());
        if let Some(large) = snapshot.take_if(|snapshot| snapshot.len() > PIECE) {
            let name = format!("{LARGE_SNAPSHOT}{}", Hash::of(&large));
            snapshot = Some(name.clone().into_bytes());
            blobs.push((name, large));
        }
        let messages = batch.transcript_lines.into_iter();
        let messages =
            messages.map(|line| (line.transcript, line.offset as i64, line.text.as_bytes().into())).collect();
        let content = Content { lines: batch.lines, blobs, messages, shared_transcripts: batch.shared_transcripts };

        let rests = snapshot.is_some();
        let position = batch.after.bytes as i64;
        // Until the reply comes the run may or may not be this server's, and letting go of it is harmless.
        self.owned = true;
        if content.size() <= PIECE {
            let idempotency = self.writing.idempotency.take();
            self.send(Append { snapshot, idempotency, ..self.append_of(position, content, batch.spent.into()) })
                .await?;
        } else {
            self.send_in_pieces(position, &content, batch.spent.into(), snapshot).await?;
        }
        self.owned = !rests;
        let lease = &self.writing.lease;
        let is_watched_elsewhere = lease.held.lock().get(&self.id).is_some_and(|it| it.is_watched_elsewhere);
        lease.announce_change(&self.id, is_watched_elsewhere);
        Ok(())
    }

    fn append_of(&self, position: i64, content: Content, spent: TenantUsage) -> Append {
        Append {
            id: self.id.clone(),
            tenant: self.writing.tenant.clone(),
            is_hidden: false,
            fence: self.fence,
            stored: self.stored,
            position,
            used: TenantUsage { bytes: content.size() as i64, ..spent },
            content,
            snapshot: None,
            idempotency: None,
        }
    }

    async fn send(&mut self, append: Append) -> Result<(), Error> {
        let Writing { lease, tenant, share, under_way, .. } = &self.writing;
        let bytes = append.used.bytes;
        let _turn = under_way.acquire_many(append.weight().min(BYTES_UNDER_WAY) as u32).await;
        lease.append(append, share.is_busy()).await?;
        lease.meter(tenant).add(TenantUsage::of_bytes(bytes));
        self.stored += bytes;
        Ok(())
    }

    /// A new run stays hidden until it is whole, since half of a fork would pay again for the other half.
    async fn send_in_pieces(
        &mut self,
        mut position: i64,
        content: &Content,
        mut spent: TenantUsage,
        mut snapshot: Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let lease = self.writing.lease.clone();
        let is_new = self.stored == 0;
        let end = position + content.lines.len() as i64;
        for piece in content.pieces() {
            let lines = piece.lines.len() as i64;
            let mut append =
                Append { is_hidden: is_new, ..self.append_of(position, piece, std::mem::take(&mut spent)) };
            position += lines;
            if position == end && !is_new {
                append.snapshot = snapshot.take();
            }
            let _turn = lease.bulk.acquire().await;
            self.send(append).await?;
        }
        if is_new { self.reveal(snapshot).await } else { Ok(()) }
    }

    async fn reveal(&mut self, snapshot: Option<Vec<u8>>) -> Result<(), Error> {
        let sql = "UPDATE runs SET tenant = $3, idempotency_key = $4, request_hash = $5, active = $6,
                     snapshot = CASE $6 WHEN 0 THEN $7 END, owner = CASE $6 WHEN 1 THEN owner END
                   WHERE id = $1 AND fence = $2
                     AND NOT EXISTS (SELECT 1 FROM runs WHERE tenant = $3 AND idempotency_key = $4)
                   RETURNING id";
        let (key, hash) = match self.writing.idempotency.take() {
            Some((key, hash)) => (Cell::Text(key), Cell::Text(hash)),
            None => (Cell::Null, Cell::Null),
        };
        let active = Cell::Int(snapshot.is_none().into());
        let snapshot = Cell::Bytes(snapshot.unwrap_or_default());
        let params = [(&self.id).into(), self.fence.into(), (*self.writing.tenant).into(), key, hash, active, snapshot];
        match self.writing.lease.database.row::<1>(sql, params).await? {
            Some(_) => Ok(()),
            None => Err(Error::Fenced(self.id.clone())),
        }
    }

    /// Once the run is hidden it is gone for its tenant. If its rows cannot be deleted now, they are later.
    pub async fn delete(mut self) -> Result<(), Error> {
        let Writing { lease, tenant, .. } = &self.writing;
        let sql =
            "UPDATE runs SET tenant = $3, active = 1, idempotency_key = NULL WHERE id = $1 AND fence = $2 RETURNING id";
        let params = [(&self.id).into(), self.fence.into(), Cell::Text(format!("{HIDDEN}{tenant}"))];
        lease.database.row::<1>(sql, params).await?.ok_or_else(|| Error::Live(self.id.clone()))?;
        self.owned = lease.delete(tenant, &self.id).await.is_err();
        Ok(())
    }
}

#[async_trait]
impl Writer for Hold {
    async fn append(&mut self, batch: Batch) -> Result<(), Error> {
        self.write(batch, None).await
    }

    fn mailbox(&self) -> Arc<Mailbox> {
        self.mailbox.clone()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let lease = &self.writing.lease;
        lease.held.lock().remove(&self.id);
        lease.announce_change(&self.id, false);
        if self.owned {
            lease.release(&self.id, self.fence);
        }
    }
}
