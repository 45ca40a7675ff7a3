//! Tenants, their tokens and what they have used.

use std::collections::HashMap;

use wfx_core::Hash;

use super::connection::Database;
use super::lease::Lease;
use super::sql::Cell;
use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TenantRow {
    pub name: String,
    /// The server's own JSON.
    pub config: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TenantUsage {
    /// Since midnight, UTC.
    pub tokens_today: i64,
    pub nanodollars_today: i64,
    pub bytes: i64,
}

impl Database {
    /// `false` if the name is taken.
    pub async fn add_tenant(&self, TenantRow { name, config }: &TenantRow) -> Result<bool, Error> {
        let sql = "INSERT INTO tenants VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING name";
        Ok(self.row::<1>(sql, [name.as_str().into(), config.as_str().into()]).await?.is_some())
    }

    pub async fn update_tenant(&self, TenantRow { name, config }: &TenantRow) -> Result<(), Error> {
        self.run("UPDATE tenants SET config = $2 WHERE name = $1", [name.as_str().into(), config.as_str().into()]).await
    }

    pub async fn tenants(&self) -> Result<Vec<TenantRow>, Error> {
        Ok(self
            .rows("SELECT name, config FROM tenants ORDER BY name", [])
            .await?
            .into_iter()
            .filter_map(tenant)
            .collect())
    }

    pub async fn tenant(&self, name: &str) -> Result<Option<TenantRow>, Error> {
        Ok(self.row("SELECT name, config FROM tenants WHERE name = $1", [name.into()]).await?.and_then(tenant))
    }

    pub async fn tenant_of_token(&self, token: Hash) -> Result<Option<TenantRow>, Error> {
        let sql = "SELECT name, config FROM tokens JOIN tenants ON name = tenant WHERE hash = $1";
        Ok(self.row(sql, [Cell::Text(token.to_string())]).await?.and_then(tenant))
    }

    pub async fn add_token(&self, tenant: &str, token: Hash) -> Result<(), Error> {
        self.run("INSERT INTO tokens VALUES ($1, $2)", [Cell::Text(token.to_string()), tenant.into()]).await
    }

    /// The hashes of a tenant's tokens.
    pub async fn tokens(&self, tenant: &str) -> Result<Vec<String>, Error> {
        let rows = self.rows("SELECT hash FROM tokens WHERE tenant = $1 ORDER BY hash", [tenant.into()]).await?;
        Ok(rows.into_iter().filter_map(|[hash]| hash.text()).collect())
    }

    /// Revokes the tokens whose hashes begin with `prefix`, and counts them.
    pub async fn revoke(&self, tenant: &str, prefix: &str) -> Result<usize, Error> {
        let sql = "DELETE FROM tokens WHERE tenant = $1 AND substr(hash, 1, length($2)) = $2 RETURNING hash";
        Ok(self.rows::<1>(sql, [tenant.into(), prefix.into()]).await?.len())
    }

    pub async fn add_usage(&self, tenant: &str, more: TenantUsage) -> Result<(), Error> {
        let sql = "INSERT INTO usage SELECT $1, now / 86400000, $2, $3, $4 FROM clock WHERE true ON CONFLICT (tenant, day) \
                   DO UPDATE SET tokens = usage.tokens + excluded.tokens, bytes = usage.bytes + excluded.bytes, \
                   nanodollars = usage.nanodollars + excluded.nanodollars";
        self.run(sql, [tenant.into(), more.tokens_today.into(), more.bytes.into(), more.nanodollars_today.into()]).await
    }

    pub async fn usage(&self, tenant: &str) -> Result<TenantUsage, Error> {
        let sql = "SELECT CAST(sum(CASE day WHEN now / 86400000 THEN tokens ELSE 0 END) AS BIGINT), CAST(sum(bytes) AS BIGINT), \
                   CAST(sum(CASE day WHEN now / 86400000 THEN nanodollars ELSE 0 END) AS BIGINT) \
                   FROM usage, clock WHERE tenant = $1";
        let sums = self.row(sql, [tenant.into()]).await?;
        Ok(sums
            .map(|[tokens, bytes, cost]| TenantUsage {
                tokens_today: tokens.int(),
                nanodollars_today: cost.int(),
                bytes: bytes.int(),
            })
            .unwrap_or_default())
    }
}

impl Lease {
    /// For each tenant, how many of its runs other servers hold or the queue does.
    pub async fn active_elsewhere(&self) -> Result<HashMap<String, i64>, Error> {
        let sql =
            "SELECT tenant, count(*) FROM runs WHERE active = 1 AND (owner IS NULL OR owner <> $1) GROUP BY tenant";
        let rows = self.database.rows(sql, [(*self.owner).into()]).await?;
        Ok(rows.into_iter().filter_map(|[tenant, count]| Some((tenant.text()?, count.int()))).collect())
    }
}

fn tenant([name, config]: [Cell; 2]) -> Option<TenantRow> {
    Some(TenantRow { name: name.text()?, config: config.text()? })
}
