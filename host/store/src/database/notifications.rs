//! Tells a run's holder of signals, and its watchers of changes.
//!
//! Within one server that takes no statement. Between the servers of a PostgreSQL database it goes through LISTEN and
//! NOTIFY. A NOTIFY takes a lock that all commits share, so a holder announces changes only to a run that another
//! server has asked about. A notification can be lost, and slow polls make up for that.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use wfx_core::RunId;

use super::connection::Database;
use super::lease::Lease;
use crate::{Error, Signal, Watcher};

const POLL: Duration = Duration::from_secs(5);

/// What one server tells the others about a run.
#[derive(Clone, Copy)]
pub(super) enum Notification {
    /// Its row holds a signal.
    Signalled,
    /// The sender would like to hear of its changes.
    Watched,
    Changed,
}

pub(super) struct RunWatcher {
    lease: Arc<Lease>,
    id: RunId,
    changes: watch::Receiver<()>,
}

impl Notification {
    fn name(self) -> &'static str {
        match self {
            Self::Signalled => "signalled",
            Self::Watched => "watched",
            Self::Changed => "changed",
        }
    }

    fn parse(payload: &str) -> Option<(Self, RunId)> {
        let (name, id) = payload.split_once(' ')?;
        let kind = [Self::Signalled, Self::Watched, Self::Changed].into_iter().find(|kind| kind.name() == name)?;
        Some((kind, id.parse().ok()?))
    }
}

impl Lease {
    /// Passes on the signals that other servers left for the runs that this one holds.
    pub async fn relay_signals(&self) -> Result<(), Error> {
        let sql = "SELECT id, stop, decision FROM runs \
                   WHERE active = 1 AND owner = $1 AND (stop = 1 OR decision IS NOT NULL)";
        for [id, stop, decision] in self.database.rows(sql, [(*self.owner).into()]).await? {
            let Some(id) = id.id() else { continue };
            let Some(mailbox) = self.held.lock().get(&id).map(|held| held.mailbox.clone()) else { continue };
            if let Some(bytes) = decision.bytes() {
                self.database.run("UPDATE runs SET decision = NULL WHERE id = $1", [(&id).into()]).await?;
                if let Ok(decision) = serde_json::from_slice(&bytes) {
                    mailbox.post(Signal::Decide(decision));
                }
            }
            if stop.int() == 1 {
                mailbox.post(Signal::Stop);
            }
        }
        Ok(())
    }

    pub(super) fn watch(self: &Arc<Self>, id: &RunId) -> RunWatcher {
        let changes = self.watchers.lock().entry(id.clone()).or_insert_with(|| watch::Sender::new(())).subscribe();
        let watcher = RunWatcher { lease: self.clone(), id: id.clone(), changes };
        watcher.ask_holder();
        watcher
    }

    /// Wakes the run's watchers on this server, and those on others if there may be any.
    pub(super) fn announce_change(&self, id: &RunId, is_watched_elsewhere: bool) {
        if let Some(watchers) = self.watchers.lock().get(id) {
            watchers.send_replace(());
        }
        if is_watched_elsewhere {
            self.notify(Notification::Changed, id);
        }
    }

    /// Tells the other servers, in the background.
    pub(super) fn notify(&self, notification: Notification, id: &RunId) {
        if let (Database::Postgres(postgres), Ok(runtime)) = (&self.database, tokio::runtime::Handle::try_current()) {
            runtime.spawn(postgres.clone().notify(format!("{} {id}", notification.name())));
        }
    }

    /// Acts on the other servers' notifications, and never returns if there can be any.
    pub(super) async fn listen(self: Arc<Self>) {
        let Database::Postgres(postgres) = &self.database else { return };
        loop {
            if let Ok(mut listener) = postgres.listen().await {
                while let Ok(message) = listener.recv().await {
                    if let Some((notification, id)) = Notification::parse(message.payload()) {
                        self.receive(notification, &id).await;
                    }
                }
            }
            sleep(POLL).await;
        }
    }

    async fn receive(&self, notification: Notification, id: &RunId) {
        match notification {
            Notification::Signalled => {
                if self.held.lock().contains_key(id) {
                    _ = self.relay_signals().await;
                }
            }
            Notification::Watched => {
                if let Some(held) = self.held.lock().get_mut(id) {
                    held.is_watched_elsewhere = true;
                    // The run may have changed since the watcher read it.
                    self.notify(Notification::Changed, id);
                }
            }
            Notification::Changed => self.announce_change(id, false),
        }
    }
}

impl RunWatcher {
    fn ask_holder(&self) {
        if !self.lease.held.lock().contains_key(&self.id) {
            self.lease.notify(Notification::Watched, &self.id);
        }
    }
}

#[async_trait]
impl Watcher for RunWatcher {
    async fn changed(&mut self) {
        while timeout(POLL, self.changes.changed()).await.is_err() {
            // No news of a run on this server is ever lost. Another server may have taken any other run over.
            if !self.lease.held.lock().contains_key(&self.id) {
                return self.ask_holder();
            }
        }
    }
}

impl Drop for RunWatcher {
    fn drop(&mut self) {
        let mut watchers = self.lease.watchers.lock();
        if watchers.get(&self.id).is_some_and(|sender| sender.receiver_count() == 1) {
            watchers.remove(&self.id);
        }
    }
}
