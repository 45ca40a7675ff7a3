//! Tenants and their tokens.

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
