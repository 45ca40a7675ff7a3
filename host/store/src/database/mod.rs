//! A server's store: every tenant's runs in one database, SQLite or PostgreSQL.
//!
//! Both run the same SQL, but for appends and deletes, which span tables.

mod commit;
mod postgres;
mod queue;
mod runs;
mod sqlite;
mod tenants;

use std::path::Path;
use std::sync::Arc;

use wfx_core::RunId;

use crate::{Damage, Error, Key};

pub use commit::Lease;
pub use queue::Claim;
pub use runs::TenantRuns;
pub use tenants::{TenantRow, TenantUsage};

/// Each brings the schema from one version to the next.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];
const SIGNING_KEY: &str = "signing.key";

#[derive(Clone)]
pub enum Database {
    Sqlite(Arc<sqlite::Sqlite>),
    Postgres(postgres::Postgres),
}

/// A parameter or a column.
#[derive(Clone, Debug)]
pub(crate) enum Cell {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Database {
    pub fn sqlite(path: &Path) -> Result<Self, Error> {
        Ok(Self::Sqlite(sqlite::Sqlite::open(path)?.into()))
    }

    pub async fn postgres(url: &str) -> Result<Self, Error> {
        Ok(Self::Postgres(postgres::Postgres::connect(url).await?))
    }

    /// The key that every server of this database signs with, made on first use.
    pub async fn key(&self) -> Result<Key, Error> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|cause| Error::Database(format!("cannot make a signing key: {cause}")))?;
        self.keep_blob(SIGNING_KEY, &seed).await?;
        let seed = self.blob("", SIGNING_KEY).await?.and_then(|seed| seed.try_into().ok());
        Ok(Key::from_seed(seed.ok_or_else(|| Damage::file(SIGNING_KEY, "the database holds no such key"))?))
    }

    async fn keep_blob(&self, name: &str, content: &[u8]) -> Result<(), Error> {
        self.run(
            "INSERT INTO blobs VALUES ('', $1, $2) ON CONFLICT DO NOTHING",
            [name.into(), Cell::Bytes(content.into())],
        )
        .await
    }

    async fn blob(&self, run: &str, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let found =
            self.row("SELECT content FROM blobs WHERE run = $1 AND name = $2", [run.into(), name.into()]).await?;
        Ok(found.and_then(|[content]| content.bytes()))
    }

    /// Deletes all of a run or none of it, and gives the bytes that it took. `None` if another has taken it up.
    async fn delete(&self, id: &RunId, fence: i64) -> Result<Option<i64>, Error> {
        match self {
            Self::Sqlite(sqlite) => sqlite.clone().delete(id.clone(), fence).await,
            Self::Postgres(postgres) => postgres.delete(id, fence).await,
        }
    }

    /// Runs one statement as a transaction of its own.
    async fn rows<const N: usize>(
        &self,
        sql: &'static str,
        params: impl Into<Vec<Cell>>,
    ) -> Result<Vec<[Cell; N]>, Error> {
        let rows = match self {
            Self::Sqlite(sqlite) => sqlite.clone().query(sql, params.into()).await?,
            Self::Postgres(postgres) => postgres.query(sql, params.into()).await?,
        };
        Ok(rows.into_iter().map(|row| row.try_into().expect("the columns that the statement names")).collect())
    }

    async fn row<const N: usize>(
        &self,
        sql: &'static str,
        params: impl Into<Vec<Cell>>,
    ) -> Result<Option<[Cell; N]>, Error> {
        Ok(self.rows(sql, params).await?.pop())
    }

    async fn run(&self, sql: &'static str, params: impl Into<Vec<Cell>>) -> Result<(), Error> {
        self.rows::<0>(sql, params).await.map(drop)
    }
}

fn only_reads(sql: &str) -> bool {
    sql.starts_with("SELECT")
}

/// The migrations that a database at `version` has yet to have, as one script.
fn migration(version: i64) -> Result<String, Error> {
    let newer =
        || Error::Database(format!("its schema is version {version}, which is newer than this wfx; upgrade wfx"));
    let steps = MIGRATIONS.get(version as usize..).ok_or_else(newer)?.iter().zip(version + 1..);
    Ok(steps.map(|(sql, version)| format!("{sql}\nINSERT INTO migrations VALUES ({version});\n")).collect())
}

impl Cell {
    fn int(&self) -> i64 {
        if let Self::Int(n) = self { *n } else { 0 }
    }

    fn text(self) -> Option<String> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn bytes(self) -> Option<Vec<u8>> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    fn id(self) -> Option<RunId> {
        self.text()?.try_into().ok()
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&RunId> for Cell {
    fn from(id: &RunId) -> Self {
        id.as_str().into()
    }
}

impl From<i64> for Cell {
    fn from(n: i64) -> Self {
        Self::Int(n)
    }
}
