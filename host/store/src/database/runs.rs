//! One tenant's runs in the database. Every statement that finds a run names the tenant.

use std::collections::HashSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use ulid::Ulid;
use wfx_core::{Hash, Json, RunId, Status, Summary, TranscriptId};

use super::lease::{HeldRun, Lease};
use super::notifications::Notification;
use super::queue::{Claim, new_fence};
use super::sql::{Append, Cell};
use crate::archive::SCRIPT;
use crate::blobs::{Blobs, references};
use crate::ids::run_id;
use crate::{
    Archive, Batch, Error, Mailbox, Signal, Snapshot, Store, Successor, TranscriptFiles, Transcripts, Watcher, Writer,
};

/// One tenant's statements at once. More would queue ahead of other tenants' for the few connections.
const STATEMENTS: usize = 3;
/// A tenant has one append of this size on its way at a time, for the same reason.
const LARGE_APPEND: usize = 128 << 10;
/// Neither database takes a gigabyte at once, and while an append is tried again every tenant's next one waits.
const LARGEST_APPEND: usize = 900 << 20;

#[derive(Clone)]
pub struct TenantRuns {
    lease: Arc<Lease>,
    tenant: Arc<str>,
    /// Grows with what is stored and shrinks with what is deleted.
    bytes: Arc<AtomicI64>,
    statements: Arc<Semaphore>,
    large_appends: Arc<Semaphore>,
    /// The latest run id that the tenant is known to have.
    latest_id: Arc<OnceCell<Mutex<Ulid>>>,
    idempotency: Option<(String, String)>,
    claim: Option<Claim>,
    stays_at_rest: bool,
}

struct RunTranscripts {
    runs: TenantRuns,
    id: RunId,
}

/// The writer of one run.
struct Hold {
    runs: TenantRuns,
    id: RunId,
    fence: i64,
    mailbox: Arc<Mailbox>,
    /// Whether the database may name this server as the owner.
    owned: bool,
    /// The large texts that the run has. Each is stored, and counted against the tenant, once.
    stored: HashSet<Hash>,
}

impl TenantRuns {
    pub fn new(lease: Arc<Lease>, tenant: &str, bytes: Arc<AtomicI64>) -> Self {
        Self {
            lease,
            tenant: tenant.into(),
            bytes,
            statements: Semaphore::new(STATEMENTS).into(),
            large_appends: Semaphore::new(1).into(),
            latest_id: Arc::default(),
            idempotency: None,
            claim: None,
            stays_at_rest: false,
        }
    }

    /// A store that can open the run of `claim`. No other can open a run that is in the queue.
    pub fn under(&self, claim: &Claim) -> Self {
        Self { claim: Some(claim.clone()), ..self.clone() }
    }

    /// A store for recording a decision. It does not put a run that was set aside back in the queue.
    pub fn at_rest(&self) -> Self {
        Self { stays_at_rest: true, ..self.clone() }
    }

    /// A store that makes its next run only if none has this key.
    pub fn once(&self, key: &str, request: Hash) -> Self {
        Self { idempotency: Some((key.into(), request.to_string())), ..self.clone() }
    }

    /// The run that was made under an idempotency key, and the hash of the request that made it.
    pub async fn made_by(&self, key: &str) -> Result<Option<(RunId, Hash)>, Error> {
        let sql = "SELECT id, request_hash FROM runs WHERE tenant = $1 AND idempotency_key = $2";
        let row = self.rows(sql, [(*self.tenant).into(), key.into()]).await?.pop();
        Ok(row.and_then(|[id, hash]| Some((id.id()?, hash.text()?.parse().ok()?))))
    }

    async fn rows<const N: usize>(
        &self,
        sql: &'static str,
        params: impl Into<Vec<Cell>>,
    ) -> Result<Vec<[Cell; N]>, Error> {
        let _turn = self.statements.acquire().await;
        self.lease.database.rows(sql, params).await
    }

    async fn find<const N: usize>(&self, sql: &'static str, id: &RunId) -> Result<[Cell; N], Error> {
        self.rows(sql, [(*self.tenant).into(), id.into()]).await?.pop().ok_or_else(|| Error::NoRun(id.to_string()))
    }

    fn hold(&self, id: &RunId) -> Result<Hold, Error> {
        let mailbox = Arc::new(Mailbox::default());
        match self.lease.held.lock().entry(id.clone()) {
            Entry::Occupied(_) => return Err(Error::Live(id.clone())),
            Entry::Vacant(place) => place.insert(HeldRun { mailbox: mailbox.clone(), is_watched_elsewhere: false }),
        };
        Ok(Hold { runs: self.clone(), id: id.clone(), fence: 0, mailbox, owned: false, stored: HashSet::new() })
    }

    async fn take(&self, id: &RunId) -> Result<Hold, Error> {
        let sql = "SELECT active, fence, stop FROM runs WHERE tenant = $1 AND id = $2";
        let [active, fence, stop] = self.find(sql, id).await?.map(|cell| cell.int());
        let claimed = self.claim.as_ref().is_some_and(|claim| claim.id == *id && claim.fence == fence);
        match (active, claimed) {
            (1, true) => {
                let mut hold = self.hold(id)?;
                hold.fence = fence;
                hold.owned = true;
                if stop == 1 {
                    hold.mailbox.post(Signal::Stop);
                }
                Ok(hold)
            }
            (0, _) if self.claim.is_none() => self.take_resting(id).await,
            _ => Err(Error::Live(id.clone())),
        }
    }

    async fn take_resting(&self, id: &RunId) -> Result<Hold, Error> {
        let mut hold = self.hold(id)?;
        hold.fence = new_fence()?;
        hold.owned = true;
        let sql = "UPDATE runs SET owner = $1, fence = $3, stop = 0, decision = NULL WHERE id = $2 AND active = 0 \
                   AND (owner = $1 OR (owner IN (SELECT id FROM alive)) IS NOT TRUE) RETURNING id";
        let taken = self.rows::<1>(sql, [(*self.lease.owner).into(), id.into(), hold.fence.into()]).await?;
        if taken.is_empty() { Err(Error::Live(id.clone())) } else { Ok(hold) }
    }

    async fn journal_after(&self, id: &RunId, offset: u64) -> Result<Archive, Error> {
        let sql = "SELECT lines FROM journal WHERE run = $1 AND position >= $2 ORDER BY position";
        let batches = self.rows(sql, [id.into(), i64::try_from(offset).unwrap_or(i64::MAX).into()]).await?;
        let journal = batches.into_iter().filter_map(|[lines]| lines.bytes()).collect::<Vec<_>>().concat();
        let mut blobs = Blobs::new();
        for hash in references(&journal).collect::<HashSet<_>>() {
            let _turn = self.statements.acquire().await;
            blobs.extend(self.lease.database.blob(id.as_str(), &hash.to_string()).await?.map(|blob| (hash, blob)));
        }
        Ok(Archive { journal, blobs, transcripts: self.transcripts(id), ..Archive::default() })
    }

    /// Deletes the transcripts of a deleted run that no other run shares, and gives the bytes that they took.
    async fn remove_transcripts(&self, id: &RunId) -> Result<i64, Error> {
        let sql = "DELETE FROM transcript_lines WHERE file IN (
                     SELECT file FROM transcripts AS own WHERE run = $1 AND NOT EXISTS (
                       SELECT 1 FROM transcripts AS other JOIN runs ON id = other.run WHERE other.file = own.file))
                   RETURNING CAST(length(line) AS BIGINT)";
        let sizes = self.lease.database.rows(sql, [id.into()]).await?;
        self.lease.database.run("DELETE FROM transcripts WHERE run = $1", [id.into()]).await?;
        Ok(sizes.iter().map(|[size]| size.int()).sum())
    }
}

#[async_trait]
impl TranscriptFiles for RunTranscripts {
    async fn read(&self, id: TranscriptId, offset: u64) -> Result<Vec<u8>, Error> {
        let sql = "SELECT line FROM transcript_lines WHERE position >= $4 AND file = (
                     SELECT file FROM transcripts JOIN runs ON id = run WHERE tenant = $1 AND run = $2 AND name = $3)
                   ORDER BY position LIMIT 32";
        let offset = i64::try_from(offset).unwrap_or(i64::MAX);
        let params = [(*self.runs.tenant).into(), (&self.id).into(), Cell::Text(id.to_string()), offset.into()];
        let lines = self.runs.rows(sql, params).await?;
        Ok(lines.into_iter().filter_map(|[line]| line.bytes()).collect::<Vec<_>>().concat())
    }
}

impl Hold {
    async fn write(&mut self, batch: Batch, script: Option<&str>) -> Result<(), Error> {
        let blobs = batch.blobs.into_iter().filter(|(hash, _)| self.stored.insert(*hash));
        let blobs = blobs.map(|(hash, blob)| (hash.to_string(), blob));
        // A batch can end in a decision while its run goes on.
        let snapshot =
            batch.snapshot.filter(|snapshot| self.runs.stays_at_rest || snapshot.summary.status != Status::Running);
        let append = Append {
            id: self.id.clone(),
            tenant: self.runs.tenant.clone(),
            fence: self.fence,
            position: batch.after.bytes as i64,
            lines: batch.lines,
            blobs: blobs.chain(script.map(|script| (SCRIPT.into(), script.into()))).collect(),
            transcript_lines: batch.transcript_lines,
            shared_transcripts: batch.shared_transcripts,
            snapshot: snapshot.map(|snapshot| snapshot.to_bytes()),
            idempotency: self.runs.idempotency.take(),
        };
        let (size, rests) = (append.size(), append.snapshot.is_some());
        if size > LARGEST_APPEND {
            return Err(Error::Database(format!("one flush has {size} bytes, and the limit is {LARGEST_APPEND}")));
        }
        let _turn = if size >= LARGE_APPEND { self.runs.large_appends.acquire().await.ok() } else { None };
        // Until the reply comes the run may or may not be this server's, and letting go of it is harmless.
        self.owned = true;
        self.runs.lease.append(append).await?;
        self.owned = !rests;
        self.runs.bytes.fetch_add(size as i64, Ordering::Relaxed);
        let is_watched_elsewhere = self.runs.lease.held.lock().get(&self.id).is_some_and(|it| it.is_watched_elsewhere);
        self.runs.lease.announce_change(&self.id, is_watched_elsewhere);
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
        self.runs.lease.held.lock().remove(&self.id);
        self.runs.lease.announce_change(&self.id, false);
        if self.owned {
            self.runs.lease.release(&self.id, self.fence);
        }
    }
}

#[async_trait]
impl Store for TenantRuns {
    async fn next_id(&self) -> Result<RunId, Error> {
        let find_latest = async || {
            let newest = self.ids("", None, 1).await?.pop().and_then(|id| Ulid::from_string(id.as_str()).ok());
            Ok::<_, Error>(Mutex::new(newest.unwrap_or_default()))
        };
        let mut latest = self.latest_id.get_or_try_init(find_latest).await?.lock();
        // The step is random, so that two servers which know the same latest id do not choose the same next one.
        let by_clock = Ulid::generate();
        let step = 1 + (by_clock.random() >> 24);
        *latest = by_clock.max(Ulid::from(u128::from(*latest).saturating_add(step)));
        Ok(run_id(*latest))
    }

    async fn create(&self, id: &RunId, script: &str, first: Batch) -> Result<Box<dyn Writer>, Error> {
        let mut hold = self.hold(id)?;
        hold.write(first, Some(script)).await?;
        Ok(Box::new(hold))
    }

    async fn open(&self, id: &RunId) -> Result<(Box<dyn Writer>, Archive), Error> {
        let mut hold = self.take(id).await?;
        let archive = self.read(id).await?;
        // Another server may have taken the run, and even ended it, in between. Going on from there would fork it.
        if self.claim.as_ref().is_some_and(|claim| claim.bytes != archive.journal.len() as i64) {
            return Err(Error::Fenced(id.clone()));
        }
        hold.stored.extend(archive.blobs.keys());
        Ok((Box::new(hold), archive))
    }

    async fn read(&self, id: &RunId) -> Result<Archive, Error> {
        let sql = "SELECT snapshot, content FROM runs JOIN blobs ON run = id AND name = 'script.js' WHERE tenant = $1 AND id = $2";
        let [state, script] = self.find(sql, id).await?;
        Ok(Archive {
            state: state.bytes(),
            script: script.bytes().unwrap_or_default(),
            ..self.journal_after(id, 0).await?
        })
    }

    async fn read_after(&self, id: &RunId, offset: u64) -> Result<Archive, Error> {
        let [bytes] = self.find("SELECT bytes FROM runs WHERE tenant = $1 AND id = $2", id).await?;
        if bytes.int() as u64 > offset { self.journal_after(id, offset).await } else { Ok(Archive::default()) }
    }

    fn transcripts(&self, id: &RunId) -> Transcripts {
        Transcripts::new(RunTranscripts { runs: self.clone(), id: id.clone() })
    }

    async fn ids(&self, prefix: &str, before: Option<&RunId>, limit: usize) -> Result<Vec<RunId>, Error> {
        if !prefix.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Ok(Vec::new());
        }
        // Letters and digits sort alike in every collation, and no id is this long.
        let end = before.map(ToString::to_string).into_iter().fold(format!("{prefix:z<27}"), Ord::min);
        let sql = "SELECT id FROM runs WHERE tenant = $1 AND id >= $2 AND id < $3 ORDER BY id DESC LIMIT $4";
        let params =
            [(*self.tenant).into(), prefix.into(), Cell::Text(end), i64::try_from(limit).unwrap_or(i64::MAX).into()];
        Ok(self.rows(sql, params).await?.into_iter().filter_map(|[id]| id.id()).collect())
    }

    async fn summary(&self, id: &RunId) -> Result<Option<Summary>, Error> {
        let [snapshot] = self.find("SELECT snapshot FROM runs WHERE tenant = $1 AND id = $2", id).await?;
        Ok(snapshot.bytes().and_then(|bytes| Snapshot::parse(&bytes).ok()).map(|snapshot| snapshot.summary))
    }

    /// A run in the queue counts: it will go on with nobody asking.
    async fn is_live(&self, id: &RunId) -> Result<bool, Error> {
        let [active] = self.find("SELECT active FROM runs WHERE tenant = $1 AND id = $2", id).await?;
        Ok(active.int() == 1 || self.lease.held.lock().contains_key(id))
    }

    async fn signal(&self, id: &RunId, signal: Signal) -> Result<(), Error> {
        // It goes into the run's row first, for whichever server has the run or takes it up next.
        match &signal {
            Signal::Stop => {
                self.find::<1>("UPDATE runs SET stop = active WHERE tenant = $1 AND id = $2 RETURNING id", id).await?;
            }
            Signal::Decide(decision) => {
                let sql = "UPDATE runs SET decision = $3 WHERE tenant = $1 AND id = $2 AND active = 1";
                let decision = Cell::Bytes(Json::of(decision).as_str().into());
                self.rows::<0>(sql, [(*self.tenant).into(), id.into(), decision]).await?;
            }
        }
        match self.lease.held.lock().get(id) {
            Some(held) => held.mailbox.post(signal),
            None => self.lease.notify(Notification::Signalled, id),
        }
        Ok(())
    }

    async fn watch(&self, id: &RunId) -> Result<Box<dyn Watcher>, Error> {
        Ok(Box::new(self.lease.watch(id)))
    }

    async fn successors(&self, id: &RunId) -> Result<Vec<Successor>, Error> {
        let [ids] = self.find("SELECT successors FROM runs WHERE tenant = $1 AND id = $2", id).await?;
        Ok(Successor::parse_list(&ids.text().unwrap_or_default()))
    }

    async fn add_successor(&self, id: &RunId, fork: &Successor) -> Result<(), Error> {
        let sql = "UPDATE runs SET successors = successors || ' ' || $3 WHERE tenant = $1 AND id = $2";
        self.rows::<0>(sql, [(*self.tenant).into(), id.into(), Cell::Text(fork.to_string())]).await.map(drop)
    }

    /// Why the run was taken off the queue, if it was.
    async fn failure(&self, id: &RunId) -> Result<Option<String>, Error> {
        let [why] = self.find("SELECT aside FROM runs WHERE tenant = $1 AND id = $2", id).await?;
        Ok(why.text())
    }

    async fn remove(&self, id: &RunId) -> Result<(), Error> {
        let mut hold = self.take(id).await?;
        let _turn = self.statements.acquire().await;
        let size = self.lease.database.delete(id, hold.fence).await?.ok_or_else(|| Error::Live(id.clone()))?;
        hold.owned = false;
        self.bytes.fetch_sub(size, Ordering::Relaxed);
        self.bytes.fetch_sub(self.remove_transcripts(id).await?, Ordering::Relaxed);
        Ok(())
    }

    async fn keep_runtime(&self, hash: Hash, bytes: &[u8]) -> Result<(), Error> {
        let keep = async || self.lease.database.keep_blob(&hash.to_string(), bytes).await;
        self.lease.runtime_kept.get_or_try_init(keep).await.map(drop)
    }

    async fn runtime(&self, hash: Hash) -> Result<Option<Vec<u8>>, Error> {
        self.lease.database.blob("", &hash.to_string()).await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::database::Database;
    use crate::{Chain, random_id};

    #[tokio::test]
    async fn an_append_too_large_for_the_database_is_not_sent() {
        let (dir, id) = (tempfile::tempdir().unwrap(), random_id());
        let lease = Database::sqlite(&dir.path().join("wfx.db")).unwrap().lease(Duration::from_secs(600)).await;
        let runs = TenantRuns::new(lease.unwrap(), "alice", Arc::default());
        let batch = Batch { lines: vec![0; LARGEST_APPEND + 1], ..Batch::new(Chain::new(id.clone())) };
        let made = runs.create(&id, "", batch).await;
        assert!(made.is_err_and(|error| error.to_string().contains("the limit is")));
    }
}
