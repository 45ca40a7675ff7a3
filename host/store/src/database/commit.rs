//! The group commit, which makes all of a server's appends durable with few flushes.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::append::{Append, BYTES_UNDER_WAY};
use super::connection::Database;

/// A group takes no more appends once it has this weight.
const LARGEST_GROUP: usize = 4 << 20;
/// However many tenants are busy, a group of theirs delays a quiet tenant no more than one of them alone could.
const LARGEST_BUSY_GROUP: usize = BYTES_UNDER_WAY;
pub(super) const RETRY: Duration = Duration::from_millis(100);
/// The records may hold answers that were paid for, so they wait this long for a database that is restarting or full.
const OUTAGE: Duration = Duration::from_secs(60);
/// Appends keep their connection until none has come for this long. A firewall may drop one that stays idle.
const IDLE: Duration = Duration::from_secs(1);
/// A commit that took longer than this was waiting for the database, and not working it.
const LONGEST_REST: Duration = Duration::from_millis(50);
/// Timers count whole milliseconds, so shorter rests add up until this much is owed.
const SHORTEST_REST: Duration = Duration::from_millis(2);

/// An append, and where to say whether it was allowed or why the database could not be written.
type Entry = (Append, oneshot::Sender<Result<bool, String>>);

/// Busy tenants have a lane of their own, so that nobody else's append is in a group with theirs.
pub(super) struct Lanes<T> {
    pub quiet: T,
    pub busy: T,
}

pub(super) type Senders = Lanes<UnboundedSender<Entry>>;
type Receivers = Lanes<UnboundedReceiver<Entry>>;

struct Group {
    entries: Vec<Entry>,
    is_busy: bool,
}

pub(super) fn lanes() -> (Senders, Receivers) {
    let (quiet, busy) = (unbounded_channel(), unbounded_channel());
    (Lanes { quiet: quiet.0, busy: busy.0 }, Lanes { quiet: quiet.1, busy: busy.1 })
}

/// While one group is being flushed, the next gathers.
///
/// After a group of busy tenants, their lane rests for as long as that took. So they have the database for half of the
/// time at most, and their appends come in fewer, larger groups.
pub(super) async fn commit(database: Database, owner: Arc<str>, lost: CancellationToken, mut lanes: Receivers) {
    let mut connection = None;
    let mut rest_ends = Instant::now();
    loop {
        let group = match timeout(IDLE, lanes.next_group(rest_ends)).await {
            Ok(group) => group,
            Err(_) => {
                connection = None;
                lanes.next_group(rest_ends).await
            }
        };
        let Some(Group { entries, is_busy }) = group else { return };
        let (appends, replies): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let appends: Arc<[Append]> = appends.into();
        let began = Instant::now();
        let allowed = loop {
            let allowed = match &database {
                Database::Sqlite(sqlite) => sqlite.clone().append(owner.clone(), appends.clone()).await,
                Database::Postgres(postgres) => postgres.append(&mut connection, &owner, &appends).await,
            };
            match allowed {
                Err(_) if !lost.is_cancelled() && began.elapsed() < OUTAGE => sleep(RETRY).await,
                allowed => break allowed,
            }
        };
        if is_busy {
            let took = began.elapsed();
            rest_ends = rest_ends.max(began) + took + took.min(LONGEST_REST);
        }
        for (i, reply) in replies.into_iter().enumerate() {
            _ = reply.send(allowed.as_ref().map(|allowed| allowed[i]).map_err(ToString::to_string));
        }
    }
}

impl Receivers {
    /// If both lanes are ready, one is chosen at random, so that neither starves.
    async fn next_group(&mut self, rest_ends: Instant) -> Option<Group> {
        let after_rest = async {
            if rest_ends > Instant::now() + SHORTEST_REST {
                sleep_until(rest_ends - SHORTEST_REST).await;
            }
            self.busy.recv().await
        };
        let (first, is_busy) = tokio::select! {
            first = self.quiet.recv() => (first?, false),
            first = after_rest => (first?, true),
        };
        let (lane, largest) =
            if is_busy { (&mut self.busy, LARGEST_BUSY_GROUP) } else { (&mut self.quiet, LARGEST_GROUP) };
        let mut weight = first.0.weight();
        let mut entries = vec![first];
        while weight < largest
            && let Ok((append, reply)) = lane.try_recv()
        {
            weight += append.weight();
            entries.push((append, reply));
        }
        Some(Group { entries, is_busy })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(lane: &UnboundedSender<Entry>, tenant: &str) {
        let append = Append {
            id: crate::random_id(),
            tenant: tenant.into(),
            is_hidden: false,
            fence: 0,
            stored: 0,
            position: 0,
            content: Default::default(),
            snapshot: None,
            idempotency: None,
            used: Default::default(),
        };
        assert!(lane.send((append, oneshot::channel().0)).is_ok());
    }

    async fn next_tenants(lanes: &mut Receivers, rest_ends: Instant) -> Vec<String> {
        let group = lanes.next_group(rest_ends).await.unwrap();
        group.entries.iter().map(|(append, _)| append.tenant.to_string()).collect()
    }

    #[tokio::test]
    async fn quiet_tenants_pass_busy_ones_that_rest() {
        let (senders, mut lanes) = lanes();
        let in_an_hour = Instant::now() + Duration::from_secs(3600);
        for _ in 0..20 {
            send(&senders.busy, "busy");
            send(&senders.quiet, "a");
            send(&senders.quiet, "b");
            assert_eq!(next_tenants(&mut lanes, in_an_hour).await, ["a", "b"]);
        }
        assert_eq!(next_tenants(&mut lanes, Instant::now()).await, ["busy"; 20]);
    }

    #[tokio::test]
    async fn busy_tenants_share_one_small_group() {
        let (senders, mut lanes) = lanes();
        for tenant in 0..200 {
            send(&senders.busy, &tenant.to_string());
            send(&senders.quiet, &tenant.to_string());
        }
        let mut sizes = Vec::new();
        for _ in 0..3 {
            let group = lanes.next_group(Instant::now()).await.unwrap();
            sizes.push((group.entries.len(), group.is_busy));
        }
        sizes.sort_unstable();
        assert_eq!(sizes, [(72, true), (128, true), (200, false)]);
    }

    #[tokio::test]
    async fn quiet_tenants_do_not_starve_busy_ones() {
        let (senders, mut lanes) = lanes();
        send(&senders.busy, "busy");
        for _ in 0..100 {
            send(&senders.quiet, "quiet");
            if next_tenants(&mut lanes, Instant::now()).await == ["busy"] {
                return;
            }
        }
        panic!("the busy tenant never had a turn");
    }
}
