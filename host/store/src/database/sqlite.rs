//! The embedded database: one SQLite file, flushed at every commit.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::types::{ToSqlOutput, Value, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, TransactionBehavior, ffi, params, params_from_iter};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, spawn_blocking};

use super::append::{Append, PIECE};
use super::reserve::Reserve;
use super::sql::{Cell, Deletion, migration, only_reads};
use super::usage::{CHARGE, TenantUsage};
use crate::Error;
use crate::error::failed_to;

const IDLE_READERS: usize = 8;

pub struct Sqlite {
    path: PathBuf,
    /// Each read has a connection of its own, so that it waits for no flush and no other read.
    idle_readers: Mutex<Vec<Connection>>,
    writer: Mutex<Writer>,
    runtime: Handle,
}

struct Writer {
    connection: Connection,
    reserve: Reserve,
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
        let reserve = Reserve::beside(path).map_err(failed_to("set space aside for", path))?;
        Ok(Self {
            path: path.into(),
            idle_readers: Mutex::default(),
            writer: Writer { connection: writer, reserve }.into(),
            runtime: Handle::current(),
        })
    }

    pub(super) async fn query(self: Arc<Self>, sql: &'static str, params: Vec<Cell>) -> Result<Vec<Vec<Cell>>, Error> {
        if !only_reads(sql) {
            return self.write(move |writer| query(&writer.connection, sql, &params)).await;
        }
        let read = spawn_blocking(move || {
            let idle = self.idle_readers.lock().pop();
            let reader = match idle {
                Some(reader) => reader,
                None => connect(&self.path)?,
            };
            let rows = query(&reader, sql, &params)?;
            let mut idle = self.idle_readers.lock();
            if idle.len() < IDLE_READERS {
                idle.push(reader);
            }
            Ok(rows)
        });
        finished(read).await
    }

    pub(super) async fn free(self: Arc<Self>, deletion: Deletion) -> Result<Vec<i64>, Error> {
        self.write(move |writer| {
            let Deletion { sql, key, tenant, server } = &deletion;
            let change = writer.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let sizes: Vec<_> = query(&change, sql, &[key.as_str().into()])?.concat().iter().map(Cell::int).collect();
            query(&change, CHARGE, &TenantUsage::of_deleting(&sizes).charge_to(tenant, server))?;
            change.commit().map(|()| sizes)
        })
        .await
    }

    /// Whether each append was allowed.
    pub(super) async fn append(self: Arc<Self>, owner: Arc<str>, appends: Arc<[Append]>) -> Result<Vec<bool>, Error> {
        self.write(move |writer| {
            if writer.reserve.is_spent {
                check_free_pages(&writer.connection, appends.iter().map(|append| append.content.size()).sum())?;
            }
            let change = writer.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut allowed = Vec::new();
            let mut used = HashMap::<_, TenantUsage>::new();
            for append in &*appends {
                let is_allowed = write_run(&change, &owner, append)?;
                if is_allowed {
                    write_content(&change, append)?;
                    let sum = used.entry(&append.tenant).or_default();
                    *sum = sum.plus(append.used);
                }
                allowed.push(is_allowed);
            }
            for (tenant, used) in used {
                query(&change, CHARGE, &used.charge_to(tenant, &owner))?;
            }
            change.commit().map(|()| allowed)
        })
        .await
    }

    /// Runs a transaction, and runs it again with the reserve if the disk is full.
    async fn write<T: Send + 'static>(
        self: Arc<Self>,
        work: impl Fn(&mut Writer) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let runtime = self.runtime.clone();
        let write = runtime.spawn_blocking(move || {
            let mut writer = self.writer.lock();
            writer.reserve.restore();
            let written = work(&mut writer);
            let code = written.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
            if matches!(code, Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)) && writer.reserve.spend() {
                query(&writer.connection, "PRAGMA wal_checkpoint", &[])?;
                return work(&mut writer);
            }
            written
        });
        finished(write).await
    }
}

fn query(connection: &Connection, sql: &str, params: &[Cell]) -> rusqlite::Result<Vec<Vec<Cell>>> {
    // With one writer at a time there is nothing to skip.
    let mut statement = connection.prepare_cached(&sql.replace("FOR UPDATE SKIP LOCKED", "").replace('$', "?"))?;
    let columns = statement.column_count();
    let row = |row: &rusqlite::Row| (0..columns).map(|column| row.get(column).map(cell)).collect();
    statement.query_map(params_from_iter(params), row)?.collect()
}

/// On a full disk, appends may use only the pages that deleted runs have left. The rest is kept for more deleting.
fn check_free_pages(connection: &Connection, bytes: usize) -> rusqlite::Result<()> {
    let sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
    let free: i64 = connection.query_row(sql, [], |row| row.get(0))?;
    if free < (2 * bytes + PIECE) as i64 {
        let full = ffi::Error::new(ffi::SQLITE_FULL);
        return Err(rusqlite::Error::SqliteFailure(full, Some("the disk is full".into())));
    }
    Ok(())
}

/// Makes or updates the run's row, and returns whether the append is allowed.
fn write_run(change: &Connection, owner: &str, append: &Append) -> rusqlite::Result<bool> {
    let Append { id, fence, stored, position, content, snapshot, idempotency, used, .. } = append;
    let (id, bytes, stored_after) = (id.as_str(), position + content.lines.len() as i64, stored + used.bytes);
    let active = snapshot.is_none();
    let owner = active.then_some(owner);
    let changed = if *stored == 0 {
        let (key, hash) = idempotency.as_ref().map(|(key, hash)| (key, hash)).unzip();
        let sql = "INSERT INTO runs (id, tenant, bytes, stored, snapshot, active, owner, idempotency_key, request_hash)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
        let row = params![id, append.tenant_column(), bytes, stored_after, snapshot, active, owner, key, hash];
        change.prepare_cached(sql)?.execute(row)?
    } else if content.lines.is_empty() {
        let sql = "UPDATE runs SET stored = ? WHERE id = ? AND fence = ? AND stored = ?";
        change.prepare_cached(sql)?.execute(params![stored_after, id, fence, stored])?
    } else {
        let sql = "UPDATE runs SET bytes = ?1, snapshot = ?2, active = ?3, owner = ?4, stop = stop * ?3,
                   crashes = crashes * ?3, aside = CASE ?3 WHEN 0 THEN aside END, stored = ?5
                   WHERE id = ?6 AND fence = ?7 AND stored = ?8 AND bytes = ?9";
        let row = params![bytes, snapshot, active, owner, stored_after, id, fence, stored, position];
        change.prepare_cached(sql)?.execute(row)?
    };
    Ok(changed == 1)
}

fn write_content(change: &Connection, append: &Append) -> rusqlite::Result<()> {
    let (id, content) = (append.id.as_str(), &append.content);
    if !content.lines.is_empty() {
        let row = params![id, append.position, content.lines];
        change.prepare_cached("INSERT INTO journal VALUES (?, ?, ?)")?.execute(row)?;
    }
    for (name, blob) in &content.blobs {
        change.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)")?.execute(params![id, name, blob])?;
    }
    for (name, old_run, old_name) in append.new_transcripts() {
        let sql = "INSERT INTO transcripts VALUES (?1, ?2,
                     coalesce((SELECT file FROM transcripts WHERE run = ?3 AND name = ?4), ?1 || '/' || ?2))";
        change.prepare_cached(sql)?.execute(params![id, name, old_run, old_name])?;
    }
    for (transcript, offset, bytes) in &content.messages {
        let row = params![id, transcript.to_string(), offset, bytes];
        change.prepare_cached("INSERT INTO transcript_lines VALUES (?1 || '/' || ?2, ?3, ?4)")?.execute(row)?;
    }
    Ok(())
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

async fn finished<T>(work: JoinHandle<rusqlite::Result<T>>) -> Result<T, Error> {
    Ok(work.await.map_err(|error| Error::Database(error.to_string()))??)
}

#[cfg(test)]
mod tests {
    use rusqlite::StatementStatus;

    use super::super::queue::{ACTIVE_ELSEWHERE, QUEUED};
    use super::*;

    #[tokio::test]
    async fn a_look_at_the_queue_does_not_read_the_runs_that_have_ended() {
        let dir = tempfile::tempdir().unwrap();
        let sqlite = Sqlite::open(&dir.path().join("wfx.db")).unwrap();
        let connection = &sqlite.writer.lock().connection;
        let fill = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
                    INSERT INTO runs (id, tenant, bytes, active) SELECT n, 'a', 0, n = 1 FROM numbers";
        connection.execute_batch(fill).unwrap();
        for sql in [QUEUED, ACTIVE_ELSEWHERE] {
            let mut statement = connection.prepare(sql).unwrap();
            assert!(statement.raw_query().next().unwrap().is_some(), "{sql}");
            assert!(statement.get_status(StatementStatus::VmStep) < 1000, "{sql}");
        }
    }

    #[tokio::test]
    async fn a_newer_schema_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("wfx.db");
        let newer = "INSERT INTO migrations SELECT max(version) + 1 FROM migrations";
        Sqlite::open(&path).unwrap().writer.lock().connection.execute_batch(newer).unwrap();
        assert!(Sqlite::open(&path).is_err_and(|error| error.to_string().contains("newer than this wfx")));
    }
}
