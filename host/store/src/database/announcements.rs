//! Keeps track of the runs that have come to rest and that their tenant's webhook has yet to hear of.
//!
//! A run is due as soon as its last append is durable, so no crash can lose an announcement.

use wfx_core::RunId;

use super::connection::Database;
use super::sql::Cell;
use crate::Error;

/// One try at telling of a run.
pub struct Announcement {
    pub id: RunId,
    /// The journal's length, which tells this rest of the run from its others.
    pub bytes: i64,
    /// From 1.
    pub tries: i64,
    /// Give it to `TenantRuns::summary_in`.
    pub snapshot: Vec<u8>,
}

impl Database {
    /// Takes some of a tenant's due runs. No other server takes them for half a minute.
    pub async fn claim_announcements(&self, tenant: &str) -> Result<Vec<Announcement>, Error> {
        let due = "SELECT id FROM runs, clock WHERE tenant = $1 AND active = 0 AND announced < bytes \
                   AND announce_after <= now AND snapshot IS NOT NULL ORDER BY announce_after LIMIT 32";
        let claim = "UPDATE runs SET announce_after = (SELECT now FROM clock) + 30000, announce_tries = announce_tries + 1 \
                     WHERE id = $1 AND active = 0 AND announced < bytes AND announce_after <= (SELECT now FROM clock) \
                     RETURNING bytes, announce_tries, snapshot";
        let mut claimed = Vec::new();
        for id in self.rows(due, [tenant.into()]).await?.into_iter().filter_map(|[id]| id.id()) {
            if let Some([bytes, tries, snapshot]) = self.row(claim, [Cell::from(&id)]).await?
                && let Some(snapshot) = snapshot.bytes()
            {
                claimed.push(Announcement { id, bytes: bytes.int(), tries: tries.int(), snapshot });
            }
        }
        Ok(claimed)
    }

    pub async fn announced(&self, id: &RunId, bytes: i64) -> Result<(), Error> {
        let sql = "UPDATE runs SET announced = $2, announce_tries = 0, announce_after = 0 WHERE id = $1";
        self.run(sql, [id.into(), bytes.into()]).await
    }

    pub async fn announce_later(&self, id: &RunId, delay_ms: i64) -> Result<(), Error> {
        let sql = "UPDATE runs SET announce_after = (SELECT now FROM clock) + $2 WHERE id = $1";
        self.run(sql, [id.into(), delay_ms.into()]).await
    }

    /// Spares a tenant's first webhook the runs that came to rest before it was set.
    pub async fn skip_announcements(&self, tenant: &str) -> Result<(), Error> {
        self.run("UPDATE runs SET announced = bytes WHERE tenant = $1 AND active = 0", [tenant.into()]).await
    }
}
