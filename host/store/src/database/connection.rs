//! Runs statements on whichever database the server has.
//!
//! A connection that tenants share is used only on the runtime that opened the database. A tenant's own threads may be
//! busy, and would then hold up whoever waits for the connection.

use std::path::Path;
use std::sync::Arc;

use super::sql::{Cell, Deletion};
use super::{postgres, sqlite};
use crate::{Damage, Error, Key};

const SIGNING_KEY: &str = "signing.key";

#[derive(Clone)]
pub enum Database {
    Sqlite(Arc<sqlite::Sqlite>),
    Postgres(postgres::Postgres),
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

    pub(super) async fn keep_blob(&self, name: &str, content: &[u8]) -> Result<(), Error> {
        self.run(
            "INSERT INTO blobs VALUES ('', $1, $2) ON CONFLICT DO NOTHING",
            [name.into(), Cell::Bytes(content.into())],
        )
        .await
    }

    /// One row of `blobs`.
    pub(super) async fn blob(&self, run: &str, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let found =
            self.row("SELECT content FROM blobs WHERE run = $1 AND name = $2", [run.into(), name.into()]).await?;
        Ok(found.and_then(|[content]| content.bytes()))
    }

    /// Runs a statement that deletes rows and returns their sizes, and takes those off the tenant's use in the same
    /// transaction.
    pub(super) async fn free(&self, deletion: Deletion) -> Result<Vec<i64>, Error> {
        match self {
            Self::Sqlite(sqlite) => sqlite.clone().free(deletion).await,
            Self::Postgres(postgres) => postgres.free(deletion).await,
        }
    }

    /// Runs one statement as a transaction of its own.
    pub(super) async fn rows<const N: usize>(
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

    pub(super) async fn row<const N: usize>(
        &self,
        sql: &'static str,
        params: impl Into<Vec<Cell>>,
    ) -> Result<Option<[Cell; N]>, Error> {
        Ok(self.rows(sql, params).await?.pop())
    }

    pub(super) async fn run(&self, sql: &'static str, params: impl Into<Vec<Cell>>) -> Result<(), Error> {
        self.rows::<0>(sql, params).await.map(drop)
    }
}
