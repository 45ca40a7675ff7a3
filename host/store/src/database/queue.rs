//! The queue: accepted runs that no live server holds.

use std::collections::HashMap;
use std::sync::Arc;

use wfx_core::RunId;

use super::append::HIDDEN;
use super::lease::Lease;
use super::sql::Cell;
use crate::Error;

/// This is asked every second. The `|| ''` keeps SQLite from going through all runs ever made, by their tenant's index.
pub(super) const QUEUED: &str = "\
SELECT runs.tenant || '', count(*), max(crashes), max(holdings.bytes)
FROM runs LEFT JOIN holdings ON server = owner AND holdings.tenant = runs.tenant
WHERE active = 1 AND (owner IN (SELECT id FROM alive)) IS NOT TRUE GROUP BY 1";
/// This is asked as often as [`QUEUED`], and has the `|| ''` for the same reason.
pub(super) const ACTIVE_ELSEWHERE: &str =
    "SELECT tenant || '', count(*) FROM runs WHERE active = 1 AND (owner IS NULL OR owner <> $1) GROUP BY 1";

/// A run that this server is now to take up. Whatever is done under a claim has no effect once another has the run.
#[derive(Clone, Debug)]
pub struct Claim {
    pub id: RunId,
    /// It grows with each recovery, and is cleared when one has lasted. The column's name is `crashes`.
    pub suspicion: u32,
    /// The length of its journal.
    pub bytes: i64,
    pub(super) fence: i64,
}

/// One tenant's runs in the queue.
#[derive(Clone, Debug)]
pub struct Queued {
    pub tenant: String,
    /// Whether they were left half written or half deleted. [`Lease::delete_hidden`] takes those.
    pub are_hidden: bool,
    pub runs: u32,
    /// The highest of any of them.
    pub suspicion: u32,
    /// The memory that the tenant held on the server that failed, if that was much.
    pub held: u64,
}

impl Lease {
    pub async fn queued(&self) -> Result<Vec<Queued>, Error> {
        let queued = |[tenant, runs, suspicion, held]: [Cell; 4]| {
            let tenant = tenant.text()?;
            Some(Queued {
                are_hidden: tenant.starts_with(HIDDEN),
                tenant: tenant.trim_start_matches(HIDDEN).into(),
                runs: runs.int() as u32,
                suspicion: suspicion.int() as u32,
                held: held.int() as u64,
            })
        };
        Ok(self.database.rows(QUEUED, []).await?.into_iter().filter_map(queued).collect())
    }

    /// For each tenant, how many of its runs other servers hold or the queue does.
    pub async fn active_elsewhere(&self) -> Result<HashMap<String, i64>, Error> {
        let rows = self.database.rows(ACTIVE_ELSEWHERE, [(*self.owner).into()]).await?;
        Ok(rows.into_iter().filter_map(|[tenant, count]| Some((tenant.text()?, count.int()))).collect())
    }

    /// Records how much of this server's memory a tenant holds, for whoever recovers its runs.
    pub async fn set_holding(&self, tenant: &str, bytes: u64) -> Result<(), Error> {
        let sql = "INSERT INTO holdings VALUES ($1, $2, $3) ON CONFLICT (server, tenant) DO UPDATE SET bytes = $3";
        self.database.run(sql, [(*self.owner).into(), tenant.into(), (bytes as i64).into()]).await
    }

    /// Takes up to `most` of a tenant's runs from the queue. From here on their former owners cannot append.
    pub async fn claim(self: &Arc<Self>, tenant: &str, most: usize) -> Result<Vec<Claim>, Error> {
        // Not NOT EXISTS: PostgreSQL makes that a join, and would not look up the owner of a run claimed just now.
        // The `|| ''` keeps it from going through all of the tenant's runs by their index.
        let sql = "WITH picked AS MATERIALIZED (
                     SELECT id FROM runs WHERE active = 1 AND tenant || '' = $3
                       AND (owner IN (SELECT id FROM alive)) IS NOT TRUE AND $1 IN (SELECT id FROM alive)
                     LIMIT $4 FOR UPDATE SKIP LOCKED
                   )
                   UPDATE runs SET owner = $1, fence = $2 WHERE id IN (SELECT id FROM picked) RETURNING id, crashes, bytes";
        let fence = new_fence()?;
        let params = [(*self.owner).into(), fence.into(), tenant.into(), (most as i64).into()];
        // A claim whose reply was lost would leave its runs with a live server that knows nothing of them.
        let undo = "UPDATE runs SET owner = NULL WHERE active = 1 AND owner = $1 AND fence = $2";
        let rows = self.database.rows(sql, params).await;
        let rows = rows.inspect_err(|_| self.retry_in_background(undo, [(*self.owner).into(), fence.into()]))?;
        let claim = |[id, suspicion, bytes]: [Cell; 3]| {
            Some(Claim { id: id.id()?, suspicion: suspicion.int() as u32, bytes: bytes.int(), fence })
        };
        Ok(rows.into_iter().filter_map(claim).collect())
    }

    pub async fn set_suspicion(&self, Claim { id, fence, .. }: &Claim, suspicion: u32) -> Result<(), Error> {
        let sql = "UPDATE runs SET crashes = $3 WHERE id = $1 AND fence = $2 AND active = 1";
        self.database.run(sql, [id.into(), (*fence).into(), i64::from(suspicion).into()]).await
    }

    /// Takes a claimed run off the queue, and says whether it had been asked to stop. Its tenant can still resume it.
    pub async fn set_aside(&self, Claim { id, fence, .. }: &Claim, why: &str) -> Result<bool, Error> {
        let sql = "UPDATE runs SET active = 0, owner = NULL, crashes = 0, aside = $3 \
                   WHERE id = $1 AND fence = $2 RETURNING stop";
        let row = self.database.row(sql, [id.into(), (*fence).into(), why.into()]).await?;
        self.announce_change(id, true);
        Ok(row.is_some_and(|[stop]| stop.int() == 1))
    }

    /// Puts back a claimed run that has no writer.
    pub fn unclaim(self: &Arc<Self>, claim: &Claim) {
        self.release(&claim.id, claim.fence);
    }

    /// A run that is let go before it comes to rest is back in the queue.
    pub(super) fn release(self: &Arc<Self>, id: &RunId, fence: i64) {
        self.retry_in_background(
            "UPDATE runs SET owner = NULL WHERE id = $1 AND fence = $2",
            [id.into(), fence.into()],
        );
    }
}

/// The taker draws the fence, so that it can let go of a run even if it never hears whether it took it.
pub(super) fn new_fence() -> Result<i64, Error> {
    getrandom::u64().map(u64::cast_signed).map_err(|cause| Error::Database(format!("cannot draw a fence: {cause}")))
}
