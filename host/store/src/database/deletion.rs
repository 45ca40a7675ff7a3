//! Deletes hidden runs, a few rows at a time.

use std::collections::HashSet;
use std::sync::Arc;

use wfx_core::RunId;

use super::append::HIDDEN;
use super::lease::Lease;
use super::sql::Deletion;
use super::usage::TenantUsage;
use crate::Error;

/// The `LIMIT` of the statements below.
const ROWS: usize = 16;
const LINES: &str = "
DELETE FROM journal WHERE run = $1 AND position IN (SELECT position FROM journal WHERE run = $1 LIMIT 16)
RETURNING CAST(length(lines) AS BIGINT)";
const BLOBS: &str = "
DELETE FROM blobs WHERE run = $1 AND name IN (SELECT name FROM blobs WHERE run = $1 LIMIT 16)
RETURNING CAST(length(content) AS BIGINT)";
const MESSAGES: &str = "
DELETE FROM transcript_lines
WHERE file = $1 AND position IN (SELECT position FROM transcript_lines WHERE file = $1 LIMIT 16)
RETURNING CAST(length(line) AS BIGINT)";

impl Lease {
    /// Deletes some of the tenant's hidden runs that no server holds.
    pub async fn delete_hidden(self: &Arc<Self>, tenant: &str) -> Result<(), Error> {
        let mut result = Ok(());
        for claim in self.claim(&format!("{HIDDEN}{tenant}"), ROWS).await? {
            if let Err(error) = self.delete(tenant, &claim.id).await {
                self.unclaim(&claim);
                result = Err(error);
            }
        }
        result
    }

    /// Deletes a hidden run that this server holds, with the transcripts that no other run shares.
    pub(super) async fn delete(&self, tenant: &str, id: &RunId) -> Result<(), Error> {
        let unshared = "SELECT file FROM transcripts AS own WHERE run = $1 AND NOT EXISTS (
                          SELECT 1 FROM transcripts AS other WHERE other.file = own.file AND other.run <> $1)";
        let unshared = self.files(unshared, id).await?;
        for file in &unshared {
            self.free(tenant, MESSAGES, file).await?;
        }
        // Two runs that are deleted at once each find that the other shares a file, so the later one looks again.
        for file in self.files("DELETE FROM transcripts WHERE run = $1 RETURNING file", id).await?.difference(&unshared)
        {
            let sharer = "SELECT run FROM transcripts WHERE file = $1 LIMIT 1";
            if self.database.row::<1>(sharer, [file.as_str().into()]).await?.is_none() {
                self.free(tenant, MESSAGES, file).await?;
            }
        }
        self.free(tenant, LINES, id.as_str()).await?;
        self.free(tenant, BLOBS, id.as_str()).await?;
        self.database.run("DELETE FROM runs WHERE id = $1", [id.into()]).await
    }

    async fn files(&self, sql: &'static str, id: &RunId) -> Result<HashSet<String>, Error> {
        Ok(self.database.rows(sql, [id.into()]).await?.into_iter().filter_map(|[file]| file.text()).collect())
    }

    async fn free(&self, tenant: &str, sql: &'static str, key: &str) -> Result<(), Error> {
        loop {
            let deletion = Deletion { sql, key: key.into(), tenant: tenant.into(), server: self.owner.to_string() };
            // This does not queue with large appends, since those wait when the disk is full.
            let sizes = self.database.free(deletion).await?;
            self.meter(tenant).add(TenantUsage::of_deleting(&sizes));
            if sizes.len() < ROWS {
                return Ok(());
            }
        }
    }
}
