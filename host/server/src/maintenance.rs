//! A server's background work: takes over the runs that nobody holds, relays signals, and keeps use up to date.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use wfx_engine::Error;

use crate::app::App;
use crate::cluster::{Cluster, Term};
use crate::governor::{govern, record_holdings};
use crate::recovery::Recovery;
use crate::webhooks::announce;

pub(crate) async fn maintain(app: Arc<App>, cluster: Arc<Cluster>) -> Infallible {
    tokio::select! {
        never = announce(cluster.clone()) => never,
        never = govern(cluster.clone()) => never,
        never = record_holdings(cluster.clone()) => never,
        never = repeat_rounds(app, cluster.clone()) => never,
    }
}

async fn repeat_rounds(app: Arc<App>, cluster: Arc<Cluster>) -> Infallible {
    let pause = (cluster.options.lease / 10).clamp(Duration::from_millis(50), Duration::from_secs(1));
    let recovery = Recovery::new(app.clone(), cluster.clone());
    loop {
        if let Err(error) = round(&app, &cluster, &recovery).await {
            tracing::warn!(%error, "maintenance failed");
        }
        tokio::time::sleep(pause).await;
    }
}

async fn round(app: &App, cluster: &Cluster, recovery: &Recovery) -> Result<(), Error> {
    if cluster.term().lease.lost().is_cancelled() && !app.closing.is_cancelled() {
        tracing::warn!("the lease was lost; its agents are stopped, and its runs go back to the queue");
        cluster.rejoin().await?;
    }
    let term = cluster.term();
    if !app.closing.is_cancelled() {
        recovery.take_queued_runs(&term).await?;
    }
    term.lease.relay_signals().await?;
    update_use(cluster, &term).await
}

async fn update_use(cluster: &Cluster, term: &Term) -> Result<(), Error> {
    let elsewhere = term.lease.active_elsewhere().await?;
    for caller in term.callers() {
        let Some(tenant) = &caller.tenant else { continue };
        let account = tenant.quotas.account.clone();
        account.elsewhere.store(elsewhere.get(&account.name).copied().unwrap_or(0), Relaxed);
        // The next request of a tenant with no run here brings its meter up to date.
        if account.here.load(Relaxed) > 0 {
            term.lease.refresh_meter(&account.name).await?;
            account.files.may_have_changed();
        }
        if !account.files.is_up_to_date() {
            let (threads, data_dir) = (account.threads.handle.clone(), cluster.options.data_dir.clone());
            threads.spawn(async move { account.files.update(&caller.engine, data_dir, account.name.clone()).await });
        }
    }
    Ok(())
}
