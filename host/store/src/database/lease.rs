//! A server's lease, under which all its runs are written.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use wfx_core::RunId;

use super::append::Append;
use super::commit::{RETRY, Senders, commit, lanes};
use super::connection::Database;
use super::sql::Cell;
use super::usage::Meter;
use crate::{Error, Mailbox};

/// One server's hold on its runs. It must be renewed, and once lost it stays lost.
pub struct Lease {
    pub(super) database: Database,
    pub(super) owner: Arc<str>,
    term: Duration,
    /// It counts from when a renewal was sent, so the lease ends here no later than it does in the database.
    ends: Mutex<Instant>,
    lost: CancellationToken,
    appends: Senders,
    pub(super) held: Mutex<HashMap<RunId, HeldRun>>,
    /// The runs that somebody on this server waits for.
    pub(super) watchers: Mutex<HashMap<RunId, watch::Sender<()>>>,
    pub(super) runtime_kept: tokio::sync::OnceCell<()>,
    pub(super) meters: Mutex<HashMap<String, Arc<Meter>>>,
    /// Large batches are written in pieces, and all tenants together have one such piece under way.
    pub(super) bulk: Semaphore,
}

/// A run that has a writer on this server.
pub(super) struct HeldRun {
    pub mailbox: Arc<Mailbox>,
    /// Whether another server has asked to hear of its changes.
    pub is_watched_elsewhere: bool,
}

impl Database {
    /// Joins the servers of this database, and renews the lease until that fails for a whole `term`.
    pub async fn lease(&self, term: Duration) -> Result<Arc<Lease>, Error> {
        let owner: Arc<str> = crate::random_id().as_str().into();
        let asked = Instant::now();
        // The embedded database has one server, so any earlier one is dead.
        let only = i64::from(matches!(self, Self::Sqlite(_)));
        self.run("DELETE FROM servers WHERE $1 = 1 OR expires < (SELECT now FROM clock)", [only.into()]).await?;
        let sql = "DELETE FROM holdings WHERE server NOT IN (SELECT id FROM servers) \
                   AND NOT EXISTS (SELECT 1 FROM runs WHERE active = 1 AND owner = server)";
        self.run(sql, []).await?;
        let sql = "INSERT INTO servers SELECT $1, now + $2 FROM clock";
        self.run(sql, [(*owner).into(), (term.as_millis() as i64).into()]).await?;

        let (appends, queue) = lanes();
        let lease = Arc::new(Lease {
            database: self.clone(),
            owner,
            term,
            ends: Mutex::new(asked + term),
            lost: CancellationToken::new(),
            appends,
            held: Mutex::default(),
            watchers: Mutex::default(),
            runtime_kept: tokio::sync::OnceCell::new(),
            meters: Mutex::default(),
            bulk: Semaphore::new(1),
        });
        tokio::spawn(commit(self.clone(), lease.owner.clone(), lease.lost.clone(), queue));
        tokio::spawn(lease.lost.clone().run_until_cancelled_owned(lease.clone().renew()));
        tokio::spawn(lease.lost.clone().run_until_cancelled_owned(lease.clone().listen()));
        Ok(lease)
    }
}

impl Lease {
    /// Cancelled when other servers may take this one's runs. Its agents must stop then.
    pub fn lost(&self) -> &CancellationToken {
        &self.lost
    }

    /// Gives the lease up, so that whatever it still holds is taken over at once.
    pub async fn resign(&self) -> Result<(), Error> {
        self.lost.cancel();
        self.database.run("DELETE FROM servers WHERE id = $1", [(*self.owner).into()]).await
    }

    pub(super) async fn append(&self, append: Append, is_busy: bool) -> Result<(), Error> {
        let id = append.id.clone();
        let (reply, replied) = oneshot::channel();
        let lane = if is_busy { &self.appends.busy } else { &self.appends.quiet };
        _ = lane.send((append, reply));
        let reply = replied.await;
        // A process that was paused must know that it is late before it acts on the reply.
        if *self.ends.lock() <= Instant::now() {
            self.lost.cancel();
        }
        match reply {
            Ok(Ok(true)) => Ok(()),
            Ok(Err(cause)) => Err(Error::Database(cause)),
            _ => Err(Error::Fenced(id)),
        }
    }

    /// Runs a statement in the background until it goes through. Losing the lease lets go of every run anyway.
    pub(super) fn retry_in_background(self: &Arc<Self>, sql: &'static str, params: [Cell; 2]) {
        let lease = self.clone();
        let retry = async move {
            while lease.database.run(sql, params.clone()).await.is_err() && !lease.lost.is_cancelled() {
                sleep(RETRY).await;
            }
        };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(retry);
        }
    }

    async fn renew(self: Arc<Self>) {
        let sql = "UPDATE servers SET expires = (SELECT now FROM clock) + $2 \
                   WHERE id = $1 AND expires >= (SELECT now FROM clock) RETURNING id";
        let mut pause = self.term / 4;
        loop {
            let renew = async {
                sleep(pause).await;
                (
                    Instant::now(),
                    self.database.row::<1>(sql, [(*self.owner).into(), (self.term.as_millis() as i64).into()]).await,
                )
            };
            let ends = *self.ends.lock();
            match timeout_at(ends, renew).await {
                Ok((asked, Ok(Some(_)))) => {
                    *self.ends.lock() = asked + self.term;
                    pause = self.term / 4;
                }
                Ok((_, Err(_))) => pause = RETRY,
                _ => return self.lost.cancel(),
            }
        }
    }
}
