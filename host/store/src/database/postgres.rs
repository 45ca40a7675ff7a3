//! The shared database: PostgreSQL, for any number of identical servers.

use std::collections::HashSet;
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgListener, PgPool, PgPoolOptions, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Row};
use wfx_core::RunId;

use super::sql::{Append, Cell, migration, only_reads};
use crate::Error;

/// One of these listens for notifications.
const READERS: u32 = 7;
const CHANNEL: &str = "wfx";
const WRITERS: u32 = 4;
/// A connection that says nothing for this long is given up, since a broken network sends no error.
const SILENCE: Duration = Duration::from_secs(30);

/// One round trip for a group of appends. Each is allowed only under its run's current fence. Sent again after a
/// lost reply, it finds its own work and allows it.
const APPEND: &str = "
WITH sent AS (
  SELECT *, position + length(lines) AS bytes, (snapshot IS NULL)::int AS active
  FROM unnest($2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bytea[], $7::bytea[], $8::text[], $9::text[])
    AS sent (id, tenant, fence, position, lines, snapshot, idempotency_key, request_hash)
), made AS (
  INSERT INTO runs (id, tenant, bytes, snapshot, active, owner, idempotency_key, request_hash)
  SELECT id, tenant, bytes, snapshot, active, CASE active WHEN 1 THEN $1 END, idempotency_key, request_hash
  FROM sent WHERE position = 0 ON CONFLICT DO NOTHING RETURNING id
), held AS (
  UPDATE runs SET bytes = sent.bytes, snapshot = sent.snapshot, active = sent.active,
    owner = CASE sent.active WHEN 1 THEN $1 END, stop = stop * sent.active, crashes = crashes * sent.active,
    aside = CASE sent.active WHEN 0 THEN aside END
  FROM sent
  WHERE runs.id = ANY ($2) AND runs.id = sent.id AND runs.fence = sent.fence AND runs.bytes IN (sent.position, sent.bytes)
  RETURNING runs.id
), allowed AS (
  SELECT id FROM made UNION ALL SELECT id FROM held
), lines AS (
  INSERT INTO journal SELECT id, position, lines FROM sent JOIN allowed USING (id) ON CONFLICT DO NOTHING
), texts AS (
  INSERT INTO blobs SELECT id, name, content
  FROM unnest($10::text[], $11::text[], $12::bytea[]) AS blob (id, name, content) JOIN allowed USING (id)
  ON CONFLICT DO NOTHING
), names AS (
  INSERT INTO transcripts
  SELECT id, new_name, coalesce((SELECT file FROM transcripts WHERE run = old_run AND name = old_name), id || '/' || new_name)
  FROM unnest($13::text[], $14::text[], $15::text[], $16::text[]) AS named (id, new_name, old_run, old_name)
  JOIN allowed USING (id) ON CONFLICT DO NOTHING
), messages AS (
  INSERT INTO transcript_lines SELECT id || '/' || name, position, line
  FROM unnest($17::text[], $18::text[], $19::bigint[], $20::bytea[]) AS message (id, name, position, line)
  JOIN allowed USING (id) ON CONFLICT DO NOTHING
)
SELECT id FROM allowed";

/// The two commonest appends, when they come alone. These take PostgreSQL half the time of `APPEND`, which has the
/// last word on any that they refuse.
const FIRST: &str = "
WITH made AS (
  INSERT INTO runs (id, bytes, snapshot, active, owner, tenant, idempotency_key, request_hash)
  VALUES ($1, length($2), $3, ($3 IS NULL)::int, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING id
), script AS (
  INSERT INTO blobs SELECT id, $8, $9 FROM made
)
INSERT INTO journal SELECT id, 0, $2 FROM made RETURNING run";
const NEXT: &str = "
WITH held AS (
  UPDATE runs SET bytes = bytes + length($2), snapshot = $3, active = ($3 IS NULL)::int, owner = $4,
    stop = stop * ($3 IS NULL)::int, crashes = crashes * ($3 IS NULL)::int
  WHERE id = $1 AND fence = $5 AND bytes = $6 AND aside IS NULL RETURNING id
)
INSERT INTO journal SELECT id, $6, $2 FROM held RETURNING run";

/// Deletes a run with all its rows, and gives its size.
const DELETE: &str = "
WITH run AS (
  DELETE FROM runs WHERE id = $1 AND fence = $2 RETURNING bytes
), lines AS (
  DELETE FROM journal WHERE run = $1 AND EXISTS (SELECT FROM run)
), texts AS (
  DELETE FROM blobs WHERE run = $1 AND EXISTS (SELECT FROM run) RETURNING length(content) AS bytes
)
SELECT bytes + (SELECT coalesce(sum(bytes), 0) FROM texts) FROM run";

/// A connection that stays out of its pool between statements, since going back costs a round trip.
type Kept = Option<PoolConnection<sqlx::Postgres>>;

#[derive(Clone)]
pub struct Postgres {
    /// Reads have connections of their own, so that no append or renewal waits behind them.
    readers: PgPool,
    writers: PgPool,
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.to_string())
    }
}

impl Postgres {
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let options = url.parse::<PgConnectOptions>()?.disable_statement_logging();
        // Migrating on a connection of its own reports a wrong address or password at once, and as what it is.
        let mut connection = options.connect().await?;
        let mut change = connection.begin().await?;
        let prepare = "SET client_min_messages = warning; SELECT pg_advisory_xact_lock(hashtext('wfx migrations'));
            CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)";
        sqlx::raw_sql(prepare).execute(&mut *change).await?;
        let version = sqlx::query_scalar("SELECT count(*) FROM migrations").fetch_one(&mut *change).await?;
        let clock = "CREATE VIEW clock AS SELECT (extract(epoch FROM statement_timestamp()) * 1000)::bigint AS now;";
        let script = format!("{}{}", if version == 0 { clock } else { "" }, migration(version)?);
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut *change).await?;
        change.commit().await?;
        connection.close().await?;

        let pool = PgPoolOptions::new().acquire_timeout(Duration::from_secs(5));
        // A plan made while the tables were small would go on scanning them once they are large.
        let planning = "SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan";
        let pool = pool.test_before_acquire(false).after_connect(move |connection, _| {
            Box::pin(async move { sqlx::Executor::execute(connection, planning).await.map(drop) })
        });
        let pool = |size| pool.clone().max_connections(size).connect_lazy_with(options.clone());
        Ok(Self { readers: pool(READERS), writers: pool(WRITERS) })
    }

    pub(super) async fn query(&self, sql: &'static str, params: Vec<Cell>) -> Result<Vec<Vec<Cell>>, Error> {
        let query = params.into_iter().fold(sqlx::query(sql), |query, param| match param {
            Cell::Null => query.bind(None::<String>),
            Cell::Int(n) => query.bind(n),
            Cell::Text(text) => query.bind(text),
            Cell::Bytes(bytes) => query.bind(bytes),
        });
        let rows = fetch(if only_reads(sql) { &self.readers } else { &self.writers }, &mut None, query).await?;
        Ok(rows.iter().map(|row| (0..row.len()).map(|i| cell(row, i)).collect()).collect())
    }

    pub(super) async fn delete(&self, id: &RunId, fence: i64) -> Result<Option<i64>, Error> {
        Ok(self.query(DELETE, vec![id.into(), fence.into()]).await?.concat().first().map(Cell::int))
    }

    pub(super) async fn listen(&self) -> Result<PgListener, Error> {
        let mut listener = PgListener::connect_with(&self.readers).await?;
        listener.listen(CHANNEL).await?;
        Ok(listener)
    }

    /// A notification that fails is dropped, since whoever waits for it also polls.
    pub(super) async fn notify(self, payload: String) {
        _ = self.query("SELECT 1::bigint FROM pg_notify($1, $2)", vec![CHANNEL.into(), Cell::Text(payload)]).await;
    }

    /// Whether each append was allowed.
    pub(super) async fn append(&self, kept: &mut Kept, owner: &str, appends: &[Append]) -> Result<Vec<bool>, Error> {
        fn column<'a, T>(appends: &'a [Append], field: impl Fn(&'a Append) -> T) -> Vec<T> {
            appends.iter().map(field).collect()
        }
        if let [append] = appends
            && let Some(query) = alone(owner, append)
            && !fetch(&self.writers, kept, query).await?.is_empty()
        {
            return Ok(vec![true]);
        }
        let blobs = appends.iter().flat_map(|append| {
            append.blobs.iter().map(|(name, content)| (append.id.as_str(), name.as_str(), content.as_slice()))
        });
        let (runs, names, contents): (Vec<_>, Vec<_>, Vec<_>) = blobs.collect();
        let named = appends.iter().flat_map(|append| {
            append.new_transcripts().map(|(name, old_run, old_name)| (append.id.as_str(), name, old_run, old_name))
        });
        let named: (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = named.collect();
        let messages = appends.iter().flat_map(|append| {
            let lines = append.transcript_lines.iter();
            lines
                .map(|line| (append.id.as_str(), line.transcript.to_string(), line.offset as i64, line.text.as_bytes()))
        });
        let messages: (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = messages.collect();
        let query = sqlx::query(APPEND)
            .bind(owner)
            .bind(column(appends, |append| append.id.as_str()))
            .bind(column(appends, |append| &*append.tenant))
            .bind(column(appends, |append| append.fence))
            .bind(column(appends, |append| append.position))
            .bind(column(appends, |append| append.lines.as_slice()))
            .bind(column(appends, |append| append.snapshot.as_deref()))
            .bind(column(appends, |append| append.idempotency.as_ref().map(|(key, _)| key.as_str())))
            .bind(column(appends, |append| append.idempotency.as_ref().map(|(_, hash)| hash.as_str())))
            .bind(runs)
            .bind(names)
            .bind(contents)
            .bind(named.0)
            .bind(named.1)
            .bind(named.2)
            .bind(named.3)
            .bind(messages.0)
            .bind(messages.1)
            .bind(messages.2)
            .bind(messages.3);
        let rows = fetch(&self.writers, kept, query).await?;
        let allowed = rows.iter().map(|row| row.try_get(0)).collect::<Result<HashSet<&str>, _>>()?;
        Ok(column(appends, |append| allowed.contains(append.id.as_str())))
    }
}

fn alone(owner: &str, append: &Append) -> Option<Query<'static, sqlx::Postgres, PgArguments>> {
    let Append { id, tenant, fence, position, lines, blobs, snapshot, idempotency, .. } = append;
    if !append.transcript_lines.is_empty() || !append.shared_transcripts.is_empty() {
        return None;
    }
    let owner = snapshot.is_none().then_some(owner);
    let query = |sql: &'static str| sqlx::query(sql).bind(id.as_str()).bind(lines).bind(snapshot).bind(owner);
    let (key, hash) = idempotency.as_ref().map(|(key, hash)| (key, hash)).unzip();
    match (position, blobs.as_slice()) {
        (0, [(name, script)]) => Some(query(FIRST).bind(&**tenant).bind(key).bind(hash).bind(name).bind(script)),
        (1.., []) => Some(query(NEXT).bind(fence).bind(position)),
        _ => None,
    }
}

async fn fetch(
    pool: &PgPool,
    kept: &mut Kept,
    query: Query<'_, sqlx::Postgres, PgArguments>,
) -> Result<Vec<PgRow>, Error> {
    let mut connection = match kept.take() {
        Some(connection) => connection,
        None => pool.acquire().await?,
    };
    let Ok(rows) = tokio::time::timeout(SILENCE, query.fetch_all(&mut *connection)).await else {
        drop(connection.detach());
        return Err(Error::Database(format!("it did not answer in {SILENCE:?}")));
    };
    *kept = rows.is_ok().then_some(connection);
    Ok(rows?)
}

fn cell(row: &PgRow, column: usize) -> Cell {
    let type_name = sqlx::TypeInfo::name(sqlx::Column::type_info(row.column(column)));
    let cell = match type_name {
        "BYTEA" => row.try_get(column).map(Cell::Bytes),
        "TEXT" => row.try_get(column).map(Cell::Text),
        _ => row.try_get(column).map(Cell::Int),
    };
    cell.unwrap_or(Cell::Null)
}
