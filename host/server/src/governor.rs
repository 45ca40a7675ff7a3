//! Watches what tenants take of the machine, several times a second.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use crate::cluster::Cluster;
use crate::cores::confine_busy;
use crate::recovery::MUCH_MEMORY;

const PAUSE: Duration = Duration::from_millis(200);
/// The process may grow by this much more than is counted before free memory is given back.
const UNCOUNTED_GROWTH: u64 = 32 << 20;

/// Keeps busy tenants to their cores and their part of the database, and the process near the size that is counted.
pub(crate) async fn govern(cluster: Arc<Cluster>) -> Infallible {
    let mut least_uncounted = u64::MAX;
    loop {
        tokio::time::sleep(PAUSE).await;
        let cluster = cluster.clone();
        let look = tokio::task::spawn_blocking(move || {
            let accounts = cluster.accounts();
            confine_busy(&Vec::from_iter(accounts.iter().map(|account| &*account.threads.group)));
            for account in &accounts {
                account.share.set_busy(account.threads.group.is_confined());
            }
            let uncounted = || wfx_share::resident_bytes().unwrap_or(0).saturating_sub(cluster.memory.used());
            if uncounted() > least_uncounted.saturating_add(UNCOUNTED_GROWTH) {
                wfx_share::release_free_memory();
                return uncounted();
            }
            least_uncounted.min(uncounted())
        });
        least_uncounted = look.await.unwrap_or(u64::MAX);
    }
}

/// Tells the database which tenants hold much memory, in case that is what ends this server.
pub(crate) async fn record_holdings(cluster: Arc<Cluster>) -> Infallible {
    let mut recorded = HashMap::new();
    loop {
        tokio::time::sleep(PAUSE).await;
        for account in cluster.accounts() {
            let used = account.share.used();
            // Rounding keeps a tenant whose use wavers from causing a write each time.
            let holding = if used < MUCH_MEMORY { 0 } else { 1 << used.ilog2() };
            if holding != recorded.get(&account.name).copied().unwrap_or(0)
                && cluster.term().lease.set_holding(&account.name, holding).await.is_ok()
            {
                if holding > 0 {
                    tracing::info!(tenant = account.name, mib = used >> 20, "holds much memory");
                }
                recorded.insert(account.name.clone(), holding);
            }
        }
    }
}
