//! One tenant's runs in the database. Every statement that finds a run names the tenant.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use ulid::Ulid;
use wfx_core::{Hash, Json, RunId, Summary, TranscriptId};
use wfx_share::{Reservation, Share};

use super::append::{BYTES_UNDER_WAY, PIECE, piece_name};
use super::hold::{Hold, LARGE_SNAPSHOT, Writing};
use super::lease::Lease;
use super::notifications::Notification;
use super::queue::{Claim, new_fence};
use super::sql::Cell;
use crate::archive::SCRIPT;
use crate::blobs::{Blobs, references};
use crate::ids::run_id;
use crate::{Archive, Batch, Error, Signal, Snapshot, Store, Successor, TranscriptFiles, Transcripts, Watcher, Writer};

/// One tenant's statements at once. More would queue ahead of other tenants' for the few connections. A busy
/// tenant has one.
const STATEMENTS: usize = 3;
/// The bytes of a journal that one statement reads.
const PAGE: i64 = 512 << 10;
/// Whoever reads a text has it as it is stored, as it is decoded, and in what they make of it.
const COPIES: u64 = 3;

#[derive(Clone)]
pub struct TenantRuns {
    lease: Arc<Lease>,
    tenant: Arc<str>,
    /// Reading a run is refused if this has no room for it.
    share: Share,
    statements: Arc<Semaphore>,
    writing: Writing,
    /// The latest run id that the tenant is known to have.
    latest_id: Arc<OnceCell<Mutex<Ulid>>>,
    claim: Option<Claim>,
}

struct RunTranscripts {
    runs: TenantRuns,
    id: RunId,
}

impl TenantRuns {
    pub fn new(lease: Arc<Lease>, tenant: &str, share: Share) -> Self {
        let writing = Writing {
            lease: lease.clone(),
            tenant: tenant.into(),
            share: share.clone(),
            under_way: Semaphore::new(BYTES_UNDER_WAY).into(),
            idempotency: None,
            stays_at_rest: false,
        };
        Self {
            lease,
            tenant: tenant.into(),
            share,
            statements: Semaphore::new(STATEMENTS).into(),
            writing,
            latest_id: Arc::default(),
            claim: None,
        }
    }

    /// A store that can open the run of `claim`. No other can open a run that is in the queue.
    pub fn under(&self, claim: &Claim) -> Self {
        Self { claim: Some(claim.clone()), ..self.clone() }
    }

    /// A store for recording a decision. It does not put a run that was set aside back in the queue.
    pub fn at_rest(&self) -> Self {
        Self { writing: Writing { stays_at_rest: true, ..self.writing.clone() }, ..self.clone() }
    }

    /// A store that makes its next run only if none has this key.
    pub fn once(&self, key: &str, request: Hash) -> Self {
        let idempotency = Some((key.into(), request.to_string()));
        Self { writing: Writing { idempotency, ..self.writing.clone() }, ..self.clone() }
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
        let database = self.lease.database.clone();
        let params = params.into();
        self.in_turn(async move { database.rows(sql, params).await }).await
    }

    /// A statement goes on if its client hangs up, so it keeps its turn until it has ended.
    async fn in_turn<T: Send + 'static>(
        &self,
        statement: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let permits = if self.writing.share.is_busy() { STATEMENTS as u32 } else { 1 };
        let turn = self.statements.clone().acquire_many_owned(permits).await;
        let task = tokio::spawn(async move {
            let _turn = turn;
            statement.await
        });
        task.await.map_err(|error| Error::Database(error.to_string()))?
    }

    async fn find<const N: usize>(&self, sql: &'static str, id: &RunId) -> Result<[Cell; N], Error> {
        self.rows(sql, [(*self.tenant).into(), id.into()]).await?.pop().ok_or_else(|| Error::NoRun(id.to_string()))
    }

    /// Holds a run that is at rest, or the one that this store has a claim on.
    async fn take(&self, id: &RunId) -> Result<Hold, Error> {
        let sql = "SELECT active, fence, stop, stored FROM runs WHERE tenant = $1 AND id = $2";
        let [active, fence, stop, stored] = self.find(sql, id).await?.map(|cell| cell.int());
        let claimed = self.claim.as_ref().is_some_and(|claim| claim.id == *id && claim.fence == fence);
        match (active, claimed) {
            // Until this hold has written, the run stays with the claim, which may try again.
            (1, true) => {
                let mut hold = Hold::new(self.writing.clone(), id)?;
                hold.fence = fence;
                hold.stored = stored;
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
        let mut hold = Hold::new(self.writing.clone(), id)?;
        hold.fence = new_fence()?;
        hold.owned = true;
        let sql = "UPDATE runs SET owner = $1, fence = $3, stop = 0, decision = NULL WHERE id = $2 AND active = 0 \
                   AND (owner = $1 OR (owner IN (SELECT id FROM alive)) IS NOT TRUE) RETURNING stored";
        let taken = self.rows(sql, [(*self.lease.owner).into(), id.into(), hold.fence.into()]).await?.pop();
        let [stored] = taken.ok_or_else(|| Error::Live(id.clone()))?;
        hold.stored = stored.int();
        Ok(hold)
    }

    /// The journal from `offset` to `end`, with the large texts that it names.
    async fn journal(&self, id: &RunId, offset: i64, end: i64) -> Result<Archive, Error> {
        let reservation = self.share.try_reserve(COPIES * (end - offset) as u64)?;
        let mut journal = Vec::with_capacity((end - offset) as usize);
        for from in (offset..end).step_by(PAGE as usize) {
            let sql = "SELECT lines FROM journal WHERE run = $1 AND position >= $2 AND position < $3 ORDER BY position";
            for [lines] in self.rows(sql, [id.into(), from.into(), end.min(from + PAGE).into()]).await? {
                journal.extend(lines.bytes().unwrap_or_default());
            }
        }
        // Lines are missing only if the run is being deleted.
        if (journal.len() as i64) < end - offset {
            self.find::<1>("SELECT id FROM runs WHERE tenant = $1 AND id = $2", id).await?;
        }
        let mut times_named = HashMap::<Hash, u64>::new();
        for hash in references(&journal) {
            *times_named.entry(hash).or_default() += 1;
        }
        let mut blobs = Blobs::new();
        for (hash, times) in times_named {
            if let Some(blob) = self.blob(id, &hash.to_string(), &reservation).await? {
                reservation.grow_to(reservation.bytes() + (COPIES - 1) * (times - 1) * blob.len() as u64)?;
                blobs.insert(hash, blob);
            }
        }
        let transcripts = self.transcripts(id);
        Ok(Archive { journal, blobs, transcripts, reservation: reservation.into(), ..Archive::default() })
    }

    /// Reads the pieces of a blob, and has `reservation` grow with them.
    async fn blob(&self, id: &RunId, name: &str, reservation: &Reservation) -> Result<Option<Vec<u8>>, Error> {
        let mut blob = None;
        for number in 0.. {
            let (database, id, name) = (self.lease.database.clone(), id.clone(), piece_name(name, number));
            let Some(piece) = self.in_turn(async move { database.blob(id.as_str(), &name).await }).await? else {
                break;
            };
            reservation.grow_to(reservation.bytes() + COPIES * piece.len() as u64)?;
            blob.get_or_insert_with(Vec::new).extend(&piece);
            if piece.len() != PIECE {
                break;
            }
        }
        Ok(blob)
    }

    /// `state.json`, given what the run's row has of it.
    async fn state(&self, id: &RunId, row: Vec<u8>, reservation: &Reservation) -> Result<Option<Vec<u8>>, Error> {
        if !row.starts_with(LARGE_SNAPSHOT.as_bytes()) {
            return Ok(Some(row));
        }
        self.blob(id, &String::from_utf8_lossy(&row), reservation).await
    }

    /// A large decision takes its turn with other large writes, and is not stored at all if its run is on this server.
    async fn store_decision(&self, id: &RunId, decision: Vec<u8>) -> Result<(), Error> {
        let mut _turn = None;
        if decision.len() > PIECE {
            if self.is_live(id).await? && self.lease.held.lock().contains_key(id) {
                return Ok(());
            }
            _turn = Some(self.lease.bulk.acquire().await);
        }
        let sql = "UPDATE runs SET decision = $3 WHERE tenant = $1 AND id = $2 AND active = 1";
        self.rows::<0>(sql, [(*self.tenant).into(), id.into(), Cell::Bytes(decision)]).await.map(drop)
    }

    /// The summary in the snapshot of a run's row.
    pub async fn summary_in(&self, id: &RunId, snapshot: Vec<u8>) -> Result<Option<Summary>, Error> {
        // A small summary needs no room, so that a tenant with none can still see its runs.
        let reservation =
            if snapshot.starts_with(b"{") { Reservation::default() } else { self.share.try_reserve(0)? };
        let state = self.state(id, snapshot, &reservation).await?;
        Ok(state.and_then(|bytes| Snapshot::parse(&bytes).ok()).map(|snapshot| snapshot.summary))
    }
}

#[async_trait]
impl TranscriptFiles for RunTranscripts {
    async fn read(&self, id: TranscriptId, offset: u64) -> Result<Vec<u8>, Error> {
        let sql = "SELECT line FROM transcript_lines WHERE position >= $4 AND file = (
                     SELECT file FROM transcripts JOIN runs ON id = run WHERE tenant = $1 AND run = $2 AND name = $3)
                   ORDER BY position LIMIT 16";
        let offset = i64::try_from(offset).unwrap_or(i64::MAX);
        let params = [(*self.runs.tenant).into(), (&self.id).into(), Cell::Text(id.to_string()), offset.into()];
        let lines = self.runs.rows(sql, params).await?;
        Ok(lines.into_iter().filter_map(|[line]| line.bytes()).collect::<Vec<_>>().concat())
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
        let mut hold = Hold::new(self.writing.clone(), id)?;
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
        hold.blobs.extend(archive.blobs.keys());
        Ok((Box::new(hold), archive))
    }

    async fn read(&self, id: &RunId) -> Result<Archive, Error> {
        let sql = "SELECT snapshot, content, bytes FROM runs LEFT JOIN blobs ON run = id AND name = 'script.js' \
                   WHERE tenant = $1 AND id = $2";
        let [snapshot, script, bytes] = self.find(sql, id).await?;
        let mut archive = self.journal(id, 0, bytes.int()).await?;
        archive.script = script.bytes().unwrap_or_default();
        if archive.script.len() == PIECE {
            archive.script = self.blob(id, SCRIPT, &archive.reservation).await?.unwrap_or_default();
        }
        if let Some(snapshot) = snapshot.bytes() {
            archive.state = self.state(id, snapshot, &archive.reservation).await?;
        }
        Ok(archive)
    }

    async fn read_reserved(&self, id: &RunId) -> Result<Archive, Error> {
        Self { share: Share::default(), ..self.clone() }.read(id).await
    }

    async fn size(&self, id: &RunId) -> Result<Option<u64>, Error> {
        let [stored] = self.find("SELECT stored FROM runs WHERE tenant = $1 AND id = $2", id).await?;
        Ok(Some(stored.int() as u64))
    }

    async fn read_after(&self, id: &RunId, offset: u64) -> Result<Archive, Error> {
        let [bytes] = self.find("SELECT bytes FROM runs WHERE tenant = $1 AND id = $2", id).await?;
        if bytes.int() as u64 > offset {
            self.journal(id, offset as i64, bytes.int()).await
        } else {
            Ok(Archive::default())
        }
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
        match snapshot.bytes() {
            Some(snapshot) => self.summary_in(id, snapshot).await,
            None => Ok(None),
        }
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
            Signal::Decide(decision) => self.store_decision(id, Json::of(decision).as_str().into()).await?,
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
        self.take(id).await?.delete().await
    }

    async fn keep_runtime(&self, hash: Hash, bytes: &[u8]) -> Result<(), Error> {
        let keep = async || self.lease.database.keep_blob(&hash.to_string(), bytes).await;
        self.lease.runtime_kept.get_or_try_init(keep).await.map(drop)
    }

    async fn runtime(&self, hash: Hash) -> Result<Option<Vec<u8>>, Error> {
        self.lease.database.blob("", &hash.to_string()).await
    }
}
