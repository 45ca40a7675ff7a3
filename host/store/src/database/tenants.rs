//! Tenants, their tokens and what they have used.

use std::sync::Arc;

use wfx_core::Hash;

use super::connection::Database;
use super::lease::Lease;
use super::sql::Cell;
use super::usage::{Meter, TenantUsage};
use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TenantRow {
    pub name: String,
    /// The server's own JSON.
    pub config: String,
}

pub enum TokenOwner {
    Tenant(TenantRow),
    Revoked,
    Nobody,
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

    pub async fn owner_of_token(&self, token: Hash) -> Result<TokenOwner, Error> {
        let sql = "SELECT name, config, revoked FROM tokens JOIN tenants ON name = tenant WHERE hash = $1";
        Ok(match self.row(sql, [Cell::Text(token.to_string())]).await? {
            Some([_, _, revoked]) if revoked.int() == 1 => TokenOwner::Revoked,
            Some([name, config, _]) => tenant([name, config]).map_or(TokenOwner::Nobody, TokenOwner::Tenant),
            None => TokenOwner::Nobody,
        })
    }

    pub async fn add_token(&self, tenant: &str, token: Hash) -> Result<(), Error> {
        self.run("INSERT INTO tokens (hash, tenant) VALUES ($1, $2)", [Cell::Text(token.to_string()), tenant.into()])
            .await
    }

    /// The hashes of a tenant's tokens.
    pub async fn tokens(&self, tenant: &str) -> Result<Vec<String>, Error> {
        let sql = "SELECT hash FROM tokens WHERE tenant = $1 AND revoked = 0 ORDER BY hash";
        let rows = self.rows(sql, [tenant.into()]).await?;
        Ok(rows.into_iter().filter_map(|[hash]| hash.text()).collect())
    }

    /// Revokes the tokens whose hashes begin with `prefix`, and counts them.
    pub async fn revoke(&self, tenant: &str, prefix: &str) -> Result<usize, Error> {
        let sql = "UPDATE tokens SET revoked = 1 \
                   WHERE tenant = $1 AND revoked = 0 AND substr(hash, 1, length($2)) = $2 RETURNING hash";
        Ok(self.rows::<1>(sql, [tenant.into(), prefix.into()]).await?.len())
    }

    pub async fn usage(&self, tenant: &str) -> Result<TenantUsage, Error> {
        Ok(self.usage_without("no server", tenant).await?.1)
    }

    /// The day, and the tenant's use on all servers but one.
    async fn usage_without(&self, server: &str, tenant: &str) -> Result<(i64, TenantUsage), Error> {
        let sql = "SELECT max(now) / 86400000, CAST(sum(bytes) AS BIGINT),
                     CAST(sum(CASE day WHEN now / 86400000 THEN tokens END) AS BIGINT),
                     CAST(sum(CASE day WHEN now / 86400000 THEN nanodollars END) AS BIGINT)
                   FROM clock LEFT JOIN usage ON tenant = $1 AND server <> $2";
        let sums = self.row(sql, [tenant.into(), server.into()]).await?;
        let [day, bytes, tokens_today, nanodollars_today] = sums.map_or([0; 4], |sums| sums.map(|sum| sum.int()));
        Ok((day, TenantUsage { tokens_today, nanodollars_today, bytes }))
    }
}

impl Lease {
    pub fn meter(&self, tenant: &str) -> Arc<Meter> {
        self.meters.lock().entry(tenant.to_owned()).or_default().clone()
    }

    /// Brings the tenant's meter up to date with the other servers, and with the day.
    pub async fn refresh_meter(&self, tenant: &str) -> Result<(), Error> {
        let (day, elsewhere) = self.database.usage_without(&self.owner, tenant).await?;
        self.meter(tenant).refresh(day, elsewhere);
        Ok(())
    }
}

fn tenant([name, config]: [Cell; 2]) -> Option<TenantRow> {
    Some(TenantRow { name: name.text()?, config: config.text()? })
}
