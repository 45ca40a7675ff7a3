//! The embedded database: one SQLite file, flushed at every commit.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::types::{ToSqlOutput, Value, ValueRef};
use rusqlite::{Connection, OptionalExtension, ToSql, TransactionBehavior, params, params_from_iter};
use wfx_core::RunId;

use super::sql::{Append, Cell, migration, only_reads};
use crate::Error;
use crate::error::failed_to;

pub struct Sqlite {
    /// Reads have a connection of their own, so that they never wait for a flush.
    reader: Mutex<Connection>,
    writer: Mutex<Connection>,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.to_string())
    }
}

impl ToSql for Cell {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Int(n) => ValueRef::Integer(*n),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self, Error> {
        // It holds the signing key, and SQLite gives its side files the same mode.
        if !path.exists() {
            File::options().append(true).create(true).mode(0o600).open(path).map_err(failed_to("make", path))?;
        }
        let mut writer = connect(path)?;
        let change = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        change.execute_batch(
            "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY);
             CREATE VIEW IF NOT EXISTS clock AS SELECT CAST(unixepoch('subsec') * 1000 AS BIGINT) AS now",
        )?;
        change
            .execute_batch(&migration(change.query_row("SELECT count(*) FROM migrations", [], |row| row.get(0))?)?)?;
        change.commit()?;
        Ok(Self { reader: connect(path)?.into(), writer: writer.into() })
    }

    pub(super) async fn query(self: Arc<Self>, sql: &'static str, params: Vec<Cell>) -> Result<Vec<Vec<Cell>>, Error> {
        blocking(move || {
            let connection = if only_reads(sql) { &self.reader } else { &self.writer }.lock();
            // With one writer at a time there is nothing to skip.
            let mut statement =
                connection.prepare_cached(&sql.replace("FOR UPDATE SKIP LOCKED", "").replace('$', "?"))?;
            let columns = statement.column_count();
            let row = |row: &rusqlite::Row| (0..columns).map(|column| row.get(column).map(cell)).collect();
            statement.query_map(params_from_iter(params), row)?.collect()
        })
        .await
    }

    pub(super) async fn delete(self: Arc<Self>, id: RunId, fence: i64) -> Result<Option<i64>, Error> {
        blocking(move || {
            let (mut connection, id) = (self.writer.lock(), id.as_str());
            let change = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let sql = "DELETE FROM runs WHERE id = ?1 AND fence = ?2
                       RETURNING bytes + (SELECT coalesce(sum(length(content)), 0) FROM blobs WHERE run = ?1)";
            let size = change.query_row(sql, params![id, fence], |row| row.get(0)).optional()?;
            if size.is_some() {
                change.execute("DELETE FROM journal WHERE run = ?", [id])?;
                change.execute("DELETE FROM blobs WHERE run = ?", [id])?;
            }
            change.commit().map(|()| size)
        })
        .await
    }

    /// Whether each append was allowed.
    pub(super) async fn append(self: Arc<Self>, owner: Arc<str>, appends: Arc<[Append]>) -> Result<Vec<bool>, Error> {
        blocking(move || {
            let mut connection = self.writer.lock();
            let change = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let allowed = appends.iter().map(|append| write(&change, &owner, append)).collect::<Result<_, _>>()?;
            change.commit().map(|()| allowed)
        })
        .await
    }
}

fn write(change: &Connection, owner: &str, append: &Append) -> rusqlite::Result<bool> {
    let Append { id, tenant, fence, position, lines, blobs, snapshot, idempotency, .. } = append;
    let (id, bytes) = (id.as_str(), position + lines.len() as i64);
    let (active, owner) = (snapshot.is_none(), snapshot.is_none().then_some(owner));
    let changed = if *position == 0 {
        let (key, hash) = idempotency.as_ref().map(|(key, hash)| (key, hash)).unzip();
        let sql = "INSERT INTO runs (id, tenant, bytes, snapshot, active, owner, idempotency_key, request_hash)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
        change.prepare_cached(sql)?.execute(params![id, &**tenant, bytes, snapshot, active, owner, key, hash])?
    } else {
        let sql = "UPDATE runs SET bytes = ?1, snapshot = ?2, active = ?3, owner = ?4, stop = stop * ?3,
                   crashes = crashes * ?3, aside = CASE ?3 WHEN 0 THEN aside END
                   WHERE id = ?5 AND fence = ?6 AND bytes = ?7";
        change.prepare_cached(sql)?.execute(params![bytes, snapshot, active, owner, id, fence, position])?
    };
    if changed == 1 {
        change.prepare_cached("INSERT INTO journal VALUES (?, ?, ?)")?.execute(params![id, position, lines])?;
        for (name, content) in blobs {
            change
                .prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)")?
                .execute(params![id, name, content])?;
        }
        for (name, old_run, old_name) in append.new_transcripts() {
            let sql = "INSERT INTO transcripts VALUES (?1, ?2,
                         coalesce((SELECT file FROM transcripts WHERE run = ?3 AND name = ?4), ?1 || '/' || ?2))";
            change.prepare_cached(sql)?.execute(params![id, name, old_run, old_name])?;
        }
        for line in &append.transcript_lines {
            let row = params![id, line.transcript.to_string(), line.offset as i64, line.text.as_bytes()];
            change.prepare_cached("INSERT INTO transcript_lines VALUES (?1 || '/' || ?2, ?3, ?4)")?.execute(row)?;
        }
    }
    Ok(changed == 1)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
    Ok(connection)
}

fn cell(value: Value) -> Cell {
    match value {
        Value::Integer(n) => Cell::Int(n),
        Value::Text(text) => Cell::Text(text),
        Value::Blob(bytes) => Cell::Bytes(bytes),
        Value::Null | Value::Real(_) => Cell::Null,
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> rusqlite::Result<T> + Send + 'static) -> Result<T, Error> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(|error| Error::Database(error.to_string()))??)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_schema_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("wfx.db");
        let newer = "INSERT INTO migrations SELECT max(version) + 1 FROM migrations";
        Sqlite::open(&path).unwrap().writer.lock().execute_batch(newer).unwrap();
        assert!(Sqlite::open(&path).is_err_and(|error| error.to_string().contains("newer than this wfx")));
    }
}
