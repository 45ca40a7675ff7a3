//! Takes over the runs that no live server holds, and isolates the tenant whose runs bring servers down.
//!
//! A server that dies takes all tenants' runs with it, so each recovery adds to a run's *suspicion*, until the run is
//! seen to last. Of the tenants under suspicion, or that held much memory at the death, the likeliest is held back. All
//! others go on at once. When those have lasted, the likeliest is put on trial, which adds much more suspicion. After two
//! failed trials its runs are set aside. If the server dies while it is held back, another is the likeliest next time.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use wfx_core::{Hash, Record};
use wfx_engine::store::database::{Claim, Queued};
use wfx_engine::store::{Signal, Store};
use wfx_engine::{Engine, Error, Event, Request, Runs, Subscription};

use crate::app::App;
use crate::caller::Caller;
use crate::cluster::{Cluster, Term};
use crate::tenant::Tenant;

/// A tenant that held this much when its server died is a suspect at once.
pub(crate) const MUCH_MEMORY: u64 = 64 << 20;
const SUSPICION_OF_A_RECOVERY: u32 = 1;
const SUSPICION_OF_A_TRIAL: u32 = 4;
const SUSPICION_TO_SET_ASIDE: u32 = 2 * SUSPICION_OF_A_TRIAL;
/// A suspect waits this many leases at most for the others' calls to end.
const LEASES_HELD_BACK: u32 = 4;
/// A run is set aside if its tenant has had no memory to read it for this long.
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(120);

pub(crate) struct Recovery {
    app: Arc<App>,
    cluster: Arc<Cluster>,
    /// The recoveries that a suspect waits for.
    unproven: TaskTracker,
}

/// What it takes to recover one tenant's runs.
#[derive(Clone)]
struct Takeover {
    app: Arc<App>,
    term: Arc<Term>,
    caller: Arc<Caller>,
    added_suspicion: u32,
    lease: Duration,
}

impl Recovery {
    pub fn new(app: Arc<App>, cluster: Arc<Cluster>) -> Self {
        Self { app, cluster, unproven: TaskTracker::new() }
    }

    pub async fn take_queued_runs(&self, term: &Arc<Term>) -> Result<(), Error> {
        let mut queued = term.lease.queued().await?;
        let is_suspect = |queued: &Queued| !queued.are_hidden && (queued.suspicion > 0 || queued.held > 0);
        queued.sort_by_key(|queued| (is_suspect(queued), queued.suspicion, queued.held, queued.runs));
        let likeliest = queued.pop_if(|queued| is_suspect(queued));
        for runs in &queued {
            self.take(term, runs, SUSPICION_OF_A_RECOVERY).await;
        }
        if let Some(runs) = &likeliest
            && (self.unproven.is_empty() || runs.suspicion >= SUSPICION_TO_SET_ASIDE)
        {
            self.take(term, runs, SUSPICION_OF_A_TRIAL).await;
        }
        Ok(())
    }

    async fn take(&self, term: &Arc<Term>, queued: &Queued, added_suspicion: u32) {
        let tenant = queued.tenant.clone();
        if queued.are_hidden {
            let lease = term.lease.clone();
            tokio::spawn(async move { lease.delete_hidden(&tenant).await });
        } else if let Err(error) = self.claim(term, queued, added_suspicion).await {
            tracing::warn!(tenant, %error, "could not claim runs");
        }
    }

    async fn claim(&self, term: &Arc<Term>, queued: &Queued, added_suspicion: u32) -> Result<(), Error> {
        let tenant = queued.tenant.as_str();
        if added_suspicion == SUSPICION_OF_A_TRIAL && queued.suspicion >= SUSPICION_TO_SET_ASIDE {
            let why =
                "it was set aside, because its server failed again and again while it ran; resume it to try again";
            for claim in term.lease.claim(tenant, queued.runs as usize).await? {
                tracing::error!(run = %claim.id, tenant, "set aside");
                if term.lease.set_aside(&claim, why).await.is_err() {
                    term.lease.unclaim(&claim);
                }
            }
            return Ok(());
        }
        let caller = self.cluster.caller_named(term, tenant).await?;
        let lease = self.cluster.options.lease;
        let takeover = Takeover { app: self.app.clone(), term: term.clone(), caller, added_suspicion, lease };
        let account = &takeover.tenant().quotas.account;
        for claim in term.lease.claim(tenant, account.rebuilding.available_permits()).await? {
            let (takeover, rebuilding) = (takeover.clone(), account.rebuilding.clone().try_acquire_owned());
            let mut task = account.threads.handle.spawn(async move {
                if let Err(error) = takeover.take_over(&claim, rebuilding).await {
                    tracing::warn!(run = %claim.id, %error, "could not take a run over");
                    takeover.term.lease.unclaim(&claim);
                }
            });
            if added_suspicion == SUSPICION_OF_A_RECOVERY {
                self.unproven.spawn(async move { timeout(lease * LEASES_HELD_BACK, &mut task).await });
            }
        }
        Ok(())
    }
}

impl Takeover {
    fn tenant(&self) -> &Tenant {
        self.caller.tenant.as_ref().expect("a cluster's callers are tenants")
    }

    /// Returns once the run has lasted, or has been let go. After an error the run has no writer here.
    async fn take_over(&self, claim: &Claim, rebuilding: impl Send) -> Result<(), Error> {
        let Tenant { quotas, runs, .. } = self.tenant();
        let (id, lease) = (&claim.id, &self.term.lease);
        if self.term.shutdown.hand_over.is_cancelled() {
            return Ok(());
        }
        lease.set_suspicion(claim, claim.suspicion + self.added_suspicion).await?;

        // The resume may have to fork, and then must do so once however many servers try. No header can hold this key.
        let key = format!("\n{id} {}", claim.bytes);
        let store = Arc::new(runs.under(claim).once(&key, Hash::default()));
        let engine = Engine { store, ..self.caller.engine.clone() };
        let began = Instant::now();
        let mut has_waited = false;
        let launched = loop {
            let request = Request { is_takeover: true, ..Request::resuming(id.clone()) };
            match self.app.launch(&engine, request, Some(quotas.account.ticket())).await {
                Err(error) if error.is_no_room() && began.elapsed() < WAIT_FOR_MEMORY => {}
                launched => break launched,
            }
            if !std::mem::replace(&mut has_waited, true) {
                tracing::info!(run = %id, tenant = quotas.account.name, "waits for memory");
            }
            sleep(Duration::from_secs(1)).await;
        };
        let mut ending = match launched {
            Ok((submitted, ending)) if submitted.summary.run_id == *id => ending,
            Err(error) if error.is_no_room() => {
                return Ok(lease.set_aside(claim, &format!("it was set aside, because {error}")).await.map(drop)?);
            }
            forked_or_failed => {
                let Some((fork, _)) = runs.made_by(&key).await? else {
                    lease.unclaim(claim);
                    return forked_or_failed.map(drop);
                };
                let why = format!("its limits, runtime or agents had changed, so it went on as run {fork}");
                if lease.set_aside(claim, &why).await? {
                    runs.signal(&fork, Signal::Stop).await?;
                }
                return Ok(());
            }
        };
        drop(rebuilding);
        tracing::info!(run = %id, tenant = quotas.account.name, "took over");
        self.app.metrics.run_recovered();
        let lasted = tokio::select! {
            _ = async { tokio::join!(sleep(self.lease / 2), gets_further(engine.subscribe(id))) } => true,
            _ = ending.next() => self.app.closing.is_cancelled(),
        };
        if lasted {
            _ = lease.set_suspicion(claim, 0).await;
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
