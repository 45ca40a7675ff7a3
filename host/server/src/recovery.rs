//! A server's upkeep: takes over the runs that nobody holds, relays stops, adds up usage, and watches memory.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::Semaphore;
use wfx_engine::store::database::Claim;
use wfx_engine::{Choices, Error, Resume};

use crate::App;
use crate::cluster::{Cluster, Term};

/// Runs that one server is rebuilding at once.
const RECOVERING: usize = 256;
/// A run that brings its server down takes that server's other runs with it. So the more often a run has failed to
/// outlast its recovery, the less company it is recovered in: this is its weight, of `PROBATION`. After the last
/// it is set aside.
const WEIGHTS: [u32; 6] = [0, 0, 1, 16, 256, 256];
const PROBATION: usize = 256;

pub(crate) async fn tend(app: Arc<App>, cluster: Arc<Cluster>) -> Infallible {
    let pause = (cluster.options.lease / 10).clamp(Duration::from_millis(50), Duration::from_secs(1));
    let (recovering, probation) = (Arc::new(Semaphore::new(RECOVERING)), Arc::new(Semaphore::new(PROBATION)));
    loop {
        let round = async {
            if cluster.term().lease.lost().is_cancelled() && !app.closing.is_cancelled() {
                tracing::warn!("the lease was lost; its agents are stopped, and its runs go back to the queue");
                cluster.rejoin().await?;
            }
            let term = cluster.term();
            let room = if app.closing.is_cancelled() { 0 } else { recovering.available_permits() };
            for claim in term.lease.claim(room).await? {
                let (app, cluster, term, probation) = (app.clone(), cluster.clone(), term.clone(), probation.clone());
                let rebuilding = recovering.clone().try_acquire_owned();
                tokio::spawn(async move {
                    if let Err(error) = recover(&app, &cluster, &term, &claim, &probation, rebuilding).await {
                        tracing::warn!(run = %claim.id, %error, "could not take a run over");
                        while term.lease.unclaim(&claim.id).await.is_err() && !term.lease.lost().is_cancelled() {
                            tokio::time::sleep(pause).await;
                        }
                    }
                });
            }
            term.lease.relay_stops().await?;
            settle(&cluster, &term).await
        };
        if let Err(error) = round.await {
            tracing::warn!(%error, "upkeep failed");
        }
        let pressed = resident_bytes().is_some_and(|bytes| bytes > cluster.options.memory);
        cluster.capacity.evict(if pressed { cluster.capacity.resident().div_ceil(4) } else { 0 });
        tokio::time::sleep(pause).await;
    }
}

pub(crate) async fn settle(cluster: &Cluster, term: &Term) -> Result<(), Error> {
    let elsewhere = term.lease.active_elsewhere().await?;
    for account in cluster.accounts() {
        account
            .elsewhere
            .store(elsewhere.iter().find(|(name, _)| *name == account.name).map_or(0, |(_, n)| *n), Relaxed);
        account.settle(&cluster.options.database).await?;
    }
    Ok(())
}

/// Takeover is an ordinary resume.
async fn recover(
    app: &Arc<App>,
    cluster: &Cluster,
    term: &Term,
    Claim { id, tenant, crashes }: &Claim,
    probation: &Semaphore,
    rebuilding: impl Send,
) -> Result<(), Error> {
    let Some(&weight) = WEIGHTS.get(*crashes as usize) else {
        tracing::error!(run = %id, tenant, "set aside");
        let why = format!("it was set aside, because its server failed {crashes} times soon after taking it up");
        return Ok(term.lease.set_aside(id, &why).await?);
    };
    let _on_probation = probation.acquire_many(weight).await;
    let row = cluster.options.database.tenant(tenant).await?;
    let caller = cluster.caller(term, row.ok_or_else(|| Error::NotFound(format!("no tenant {tenant}")))?).await?;
    // Its tenant may have resumed it in the meantime.
    if !caller.engine.store.is_live(id).await? || app.closing.is_cancelled() {
        return Ok(());
    }
    term.lease.set_crashes(id, crashes + 1).await?;

    let (engine, old) = (caller.engine.clone(), id.clone());
    // With no model, it keeps the run's own.
    let choices = Choices { model: None, ..caller.choices.clone() };
    let open = async move { engine.resume(&old, Resume::default(), choices).await };
    let ticket = caller.tenant.as_ref().map(|tenant| tenant.account.ticket());
    let launched = app.launch(caller, ticket, open).await?;
    drop(rebuilding);
    tracing::info!(run = %id, tenant, "took over");
    app.metrics.run_recovered();
    if launched.summary.run_id != *id {
        let why =
            format!("its limits, runtime or agents had changed, so it went on as run {}", launched.summary.run_id);
        return Ok(term.lease.set_aside(id, &why).await?);
    }
    if tokio::time::timeout(cluster.options.lease / 2, launched.rested).await.is_err() || app.closing.is_cancelled() {
        term.lease.set_crashes(id, 0).await?;
    }
    Ok(())
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim().strip_suffix(" kB")?;
    Some(kib.parse::<u64>().ok()? * 1024)
}
