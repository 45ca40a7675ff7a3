//! The queue: accepted runs that no live server holds.

use wfx_core::RunId;

use super::Lease;
use crate::Error;

/// A run that this server is now to take up.
#[derive(Clone, Debug)]
pub struct Claim {
    pub id: RunId,
    pub tenant: String,
    /// How many recoveries in a row have not lasted.
    pub crashes: u32,
}

impl Lease {
    /// Takes up to `most` runs from the queue. From here on their former owners cannot append.
    pub async fn claim(&self, most: usize) -> Result<Vec<Claim>, Error> {
        let sql = "UPDATE runs SET owner = $1, fence = fence + 1 WHERE id IN (
                     SELECT id FROM runs WHERE active = 1
                       AND NOT EXISTS (SELECT 1 FROM servers, clock WHERE servers.id = owner AND expires >= now)
                       AND EXISTS (SELECT 1 FROM servers, clock WHERE servers.id = $1 AND expires >= now)
                     LIMIT $2 FOR UPDATE SKIP LOCKED
                   ) RETURNING id, tenant, crashes";
        let rows = self.database.rows(sql, [(*self.owner).into(), (most as i64).into()]).await?;
        let claim = |[id, tenant, crashes]: [super::Cell; 3]| {
            Some(Claim { id: id.id()?, tenant: tenant.text()?, crashes: crashes.int() as u32 })
        };
        Ok(rows.into_iter().filter_map(claim).collect())
    }

    pub async fn set_crashes(&self, id: &RunId, crashes: u32) -> Result<(), Error> {
        let sql = "UPDATE runs SET crashes = $3 WHERE id = $2 AND owner = $1";
        self.database.run(sql, [(*self.owner).into(), id.into(), i64::from(crashes).into()]).await
    }

    /// Takes a claimed run off the queue. Its tenant can still resume it.
    pub async fn set_aside(&self, id: &RunId, why: &str) -> Result<(), Error> {
        let sql = "UPDATE runs SET active = 0, owner = NULL, stop = 0, crashes = 0, aside = $3 \
                   WHERE id = $2 AND (owner = $1 OR owner IS NULL)";
        self.database.run(sql, [(*self.owner).into(), id.into(), why.into()]).await
    }

    /// Puts a claimed run back, unless it has a writer here.
    pub async fn unclaim(&self, id: &RunId) -> Result<(), Error> {
        if self.held().contains_key(id) {
            return Ok(());
        }
        self.database
            .run("UPDATE runs SET owner = NULL WHERE id = $2 AND owner = $1", [(*self.owner).into(), id.into()])
            .await
    }

    /// Passes on the requests to stop that other servers took.
    pub async fn relay_stops(&self) -> Result<(), Error> {
        let sql = "SELECT id FROM runs WHERE active = 1 AND owner = $1 AND stop = 1";
        let rows = self.database.rows(sql, [(*self.owner).into()]).await?;
        let held = self.held();
        rows.into_iter().filter_map(|[id]| held.get(&id.id()?)).for_each(|stop| stop.cancel());
        Ok(())
    }

    /// How many runs have a writer here.
    pub fn holding(&self) -> usize {
        self.held().len()
    }
}
