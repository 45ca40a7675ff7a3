//! One tenant's runs in the database. Every statement that finds a run names the tenant.

use std::collections::HashSet;
use std::collections::hash_map::Entry;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use wfx_core::{Hash, RunId, Status, Summary};

use super::commit::Append;
use super::queue::new_fence;
use super::{Cell, Claim, Lease};
use crate::archive::SCRIPT;
use crate::spill::{Blobs, references};
use crate::{Archive, Batch, Error, Snapshot, Store, Writer};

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
    idempotency: Option<(String, String)>,
    claim: Option<Claim>,
    stays_at_rest: bool,
}

struct Hold {
    runs: TenantRuns,
    id: RunId,
    fence: i64,
    stop: CancellationToken,
    /// Whether the database may name this server as the owner.
    owned: bool,
    /// The large texts that the run has. Each is stored, and counted against the tenant, once.
    stored: HashSet<Hash>,
}

impl TenantRuns {
    pub fn new(lease: Arc<Lease>, tenant: &str, bytes: Arc<AtomicI64>) -> Self {
        let (statements, large_appends) = (Semaphore::new(STATEMENTS).into(), Semaphore::new(1).into());
        let (idempotency, claim, stays_at_rest) = Default::default();
        Self { lease, tenant: tenant.into(), bytes, statements, large_appends, idempotency, claim, stays_at_rest }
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

    /// Why the run was taken off the queue, if it was.
    pub async fn aside(&self, id: &RunId) -> Result<Option<String>, Error> {
        let [why] = self.find("SELECT aside FROM runs WHERE tenant = $1 AND id = $2", id).await?;
        Ok(why.text())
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
        let stop = match self.lease.held.lock().entry(id.clone()) {
            Entry::Occupied(_) => return Err(Error::Live(id.clone())),
            Entry::Vacant(place) => place.insert(CancellationToken::new()).clone(),
        };
        Ok(Hold { runs: self.clone(), id: id.clone(), fence: 0, stop, owned: false, stored: HashSet::new() })
    }

    async fn take(&self, id: &RunId) -> Result<Hold, Error> {
        let sql = "SELECT active, fence, stop FROM runs WHERE tenant = $1 AND id = $2";
        let [active, fence, stop] = self.find(sql, id).await?.map(|cell| cell.int());
        let claimed = self.claim.as_ref().is_some_and(|claim| claim.id == *id && claim.fence == fence);
        match (active, claimed) {
            (1, true) => {
                let mut hold = self.hold(id)?;
                (hold.fence, hold.owned) = (fence, true);
                if stop == 1 {
                    hold.stop.cancel();
                }
                Ok(hold)
            }
            (0, _) if self.claim.is_none() => self.take_resting(id).await,
            _ => Err(Error::Live(id.clone())),
        }
    }

    async fn take_resting(&self, id: &RunId) -> Result<Hold, Error> {
        let mut hold = self.hold(id)?;
        (hold.fence, hold.owned) = (new_fence()?, true);
        let sql = "UPDATE runs SET owner = $1, fence = $3, stop = 0 WHERE id = $2 AND active = 0 \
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
        Ok(Archive { journal, blobs, ..Archive::default() })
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
        Ok(())
    }
}

#[async_trait]
impl Writer for Hold {
    async fn append(&mut self, batch: Batch) -> Result<(), Error> {
        self.write(batch, None).await
    }

    fn stop_requested(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(self.stop.clone().cancelled_owned())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.runs.lease.held.lock().remove(&self.id);
        if self.owned {
            self.runs.lease.release(&self.id, self.fence);
        }
    }
}

#[async_trait]
impl Store for TenantRuns {
    async fn create(&self, id: &RunId, script: &str, first: Batch) -> Result<Box<dyn Writer>, Error> {
        let mut hold = self.hold(id)?;
        hold.write(first, Some(script)).await?;
        Ok(Box::new(hold))
    }

    async fn open(&self, id: &RunId) -> Result<(Box<dyn Writer>, Archive), Error> {
        let (mut hold, archive) = (self.take(id).await?, self.read(id).await?);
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

    async fn request_stop(&self, id: &RunId) -> Result<(), Error> {
        self.find::<1>("UPDATE runs SET stop = active WHERE tenant = $1 AND id = $2 RETURNING id", id).await?;
        self.lease.held.lock().get(id).inspect(|stop| stop.cancel());
        Ok(())
    }

    async fn remove(&self, id: &RunId) -> Result<(), Error> {
        let mut hold = self.take(id).await?;
        let _turn = self.statements.acquire().await;
        let size = self.lease.database.delete(id, hold.fence).await?.ok_or_else(|| Error::Live(id.clone()))?;
        hold.owned = false;
        self.bytes.fetch_sub(size, Ordering::Relaxed);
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
    use crate::{Chain, new_run_id};

    #[tokio::test]
    async fn an_append_too_large_for_the_database_is_not_sent() {
        let (dir, id) = (tempfile::tempdir().unwrap(), new_run_id());
        let lease = Database::sqlite(&dir.path().join("wfx.db")).unwrap().lease(Duration::from_secs(600)).await;
        let runs = TenantRuns::new(lease.unwrap(), "alice", Arc::default());
        let (after, lines) = (Chain::new(id.clone()), vec![0; LARGEST_APPEND + 1]);
        let made = runs.create(&id, "", Batch { after, lines, blobs: Blobs::new(), snapshot: None }).await;
        assert!(made.is_err_and(|error| error.to_string().contains("the limit is")));
    }
}
