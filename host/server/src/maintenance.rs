//! A server's background work: takes over the runs that nobody holds, relays signals, adds up usage, and watches memory.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::sync::Semaphore;
use wfx_core::{Hash, Record};
use wfx_engine::store::database::Claim;
use wfx_engine::store::{Signal, Store};
use wfx_engine::{Engine, Error, Event, Request, Runs, Subscription};

use crate::app::App;
use crate::caller::Caller;
use crate::cluster::{Cluster, Term};
use crate::tenant::Tenant;
use crate::webhooks::announce;

/// A run that brings its server down takes that server's other runs with it. So a run that has crashed a server before
/// is recovered beside fewer other such runs. It takes this many of the `PROBATION` permits, by its number of crashes,
/// and after the last it is set aside.
const WEIGHTS: [u32; 6] = [0, 0, 1, 16, 256, 256];
const PROBATION: usize = 256;

/// What it takes to recover one tenant's runs.
#[derive(Clone)]
struct Recovery {
    app: Arc<App>,
    term: Arc<Term>,
    caller: Arc<Caller>,
    probation: Arc<Semaphore>,
    /// A recovery has lasted once it has gone on for this long, and its run has got further.
    trial: Duration,
}

pub(crate) async fn maintain(app: Arc<App>, cluster: Arc<Cluster>) -> Infallible {
    tokio::select! {
        never = announce(cluster.options.database.clone()) => never,
        never = repeat_rounds(app, cluster.clone()) => never,
    }
}

async fn repeat_rounds(app: Arc<App>, cluster: Arc<Cluster>) -> Infallible {
    let pause = (cluster.options.lease / 10).clamp(Duration::from_millis(50), Duration::from_secs(1));
    let probation = Arc::new(Semaphore::new(PROBATION));
    loop {
        if let Err(error) = round(&app, &cluster, &probation).await {
            tracing::warn!(%error, "maintenance failed");
        }
        let pressed = resident_bytes().is_some_and(|bytes| bytes > cluster.options.memory);
        cluster.capacity.evict(if pressed { cluster.capacity.resident().div_ceil(4) } else { 0 });
        tokio::time::sleep(pause).await;
    }
}

async fn round(app: &Arc<App>, cluster: &Cluster, probation: &Arc<Semaphore>) -> Result<(), Error> {
    if cluster.term().lease.lost().is_cancelled() && !app.closing.is_cancelled() {
        tracing::warn!("the lease was lost; its agents are stopped, and its runs go back to the queue");
        cluster.rejoin().await?;
    }
    let term = cluster.term();
    let queued = if app.closing.is_cancelled() { Vec::new() } else { term.lease.queued_tenants().await? };
    for tenant in queued {
        let claim = async {
            let row = cluster.options.database.tenant(&tenant).await?;
            let caller = cluster.caller(&term, row.ok_or_else(|| Error::NotFound("no such tenant".into()))?).await?;
            let (app, term, probation) = (app.clone(), term.clone(), probation.clone());
            Recovery { app, term, caller, probation, trial: cluster.options.lease / 2 }.claim().await
        };
        if let Err(error) = claim.await {
            tracing::warn!(tenant, %error, "could not claim runs");
        }
    }
    term.lease.relay_signals().await?;
    save_usage(cluster, &term).await
}

pub(crate) async fn save_usage(cluster: &Cluster, term: &Term) -> Result<(), Error> {
    let elsewhere = term.lease.active_elsewhere().await?;
    for account in cluster.accounts() {
        account.elsewhere.store(elsewhere.get(&account.name).copied().unwrap_or(0), Relaxed);
        account.save_usage(&cluster.options.database).await?;
    }
    Ok(())
}

impl Recovery {
    fn tenant(&self) -> &Tenant {
        self.caller.tenant.as_ref().expect("a cluster's callers are tenants")
    }

    async fn claim(&self) -> Result<(), Error> {
        let account = &self.tenant().account;
        for claim in self.term.lease.claim(&account.name, account.rebuilding.available_permits()).await? {
            let (recovery, rebuilding) = (self.clone(), account.rebuilding.clone().try_acquire_owned());
            tokio::spawn(async move {
                if let Err(error) = recovery.take_over(&claim, rebuilding).await {
                    tracing::warn!(run = %claim.id, %error, "could not take a run over");
                    recovery.term.lease.unclaim(&claim);
                }
            });
        }
        Ok(())
    }

    /// After an error the run has no writer here.
    async fn take_over(&self, claim: &Claim, rebuilding: impl Send) -> Result<(), Error> {
        let Claim { id, crashes, .. } = claim;
        let Tenant { account, runs, .. } = self.tenant();
        let lease = &self.term.lease;
        let tenant = account.name.as_str();
        let Some(&weight) = WEIGHTS.get(*crashes as usize) else {
            tracing::error!(run = %id, tenant, "set aside");
            let why = format!("it was set aside, because its server failed {crashes} times before it got any further");
            return Ok(lease.set_aside(claim, &why).await.map(drop)?);
        };
        let ticket = account.ticket();
        let _on_probation = self.probation.acquire_many(weight).await;
        if self.term.shutdown.hand_over.is_cancelled() {
            return Ok(());
        }
        lease.set_crashes(claim, crashes + 1).await?;

        // The resume may have to fork, and then must do so once however many servers try. No header can hold this key.
        let key = format!("\n{id} {}", claim.bytes);
        let store = Arc::new(runs.under(claim).once(&key, Hash::default()));
        let engine = Engine { store, ..self.caller.engine.clone() };
        let mut ending = match self
            .app
            .launch(&engine, Request { is_takeover: true, ..Request::resuming(id.clone()) }, Some(ticket))
            .await
        {
            Ok((submitted, ending)) if submitted.summary.run_id == *id => ending,
            forked_or_failed => {
                let Some((fork, _)) = runs.made_by(&key).await? else { return forked_or_failed.map(drop) };
                let why = format!("its limits, runtime or agents had changed, so it went on as run {fork}");
                if lease.set_aside(claim, &why).await? {
                    runs.signal(&fork, Signal::Stop).await?;
                }
                return Ok(());
            }
        };
        drop(rebuilding);
        tracing::info!(run = %id, tenant, "took over");
        self.app.metrics.run_recovered();
        let lasted = tokio::select! {
            _ = async { tokio::join!(tokio::time::sleep(self.trial), gets_further(engine.subscribe(id))) } => true,
            _ = ending.next() => self.app.closing.is_cancelled(),
        };
        if lasted {
            _ = lease.set_crashes(claim, 0).await;
        }
        Ok(())
    }
}

/// Resolves when a run that was just opened has settled a call, or has none under way. Time alone would clear a run
/// whose slow call brings the server down, and that call would be paid for again without end.
async fn gets_further(mut events: Subscription) {
    let mut under_way = HashSet::new();
    let mut settled = false;
    while let Some(Ok(Event::Records(records))) = events.next().await {
        for entry in records.entries {
            match entry.record {
                Record::Opened(_) => settled = false,
                Record::Started(call) => _ = under_way.insert(call.seq),
                Record::Settled(call) => settled |= under_way.remove(&call.seq),
                _ => {}
            }
        }
        if settled || under_way.is_empty() {
            return;
        }
    }
    std::future::pending().await
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim().strip_suffix(" kB")?;
    Some(kib.parse::<u64>().ok()? * 1024)
}
