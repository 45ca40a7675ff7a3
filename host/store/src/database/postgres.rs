//! The shared database: PostgreSQL, for any number of identical servers.

use std::collections::HashSet;
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgConnection, PgListener, PgPool, PgPoolOptions, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Row};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::append::{Append, Content};
use super::sql::{Cell, Deletion, migration, only_reads};
use super::usage::{CHARGE, TenantUsage};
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
  SELECT *, position + length(lines) AS bytes, stored + size AS stored_after, (snapshot IS NULL)::int AS active
  FROM unnest($2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bytea[], $7::bytea[], $8::text[], $9::text[],
              $21::text[], $22::bigint[], $23::bigint[], $24::bigint[], $25::bigint[])
    AS sent (id, tenant, fence, position, lines, snapshot, idempotency_key, request_hash,
             payer, stored, size, tokens, nanodollars)
), made AS (
  INSERT INTO runs (id, tenant, bytes, stored, snapshot, active, owner, idempotency_key, request_hash)
  SELECT id, tenant, bytes, size, snapshot, active, CASE active WHEN 1 THEN $1 END, idempotency_key, request_hash
  FROM sent WHERE stored = 0 ON CONFLICT DO NOTHING RETURNING id
), held AS (
  UPDATE runs SET bytes = sent.bytes, stored = stored_after, snapshot = sent.snapshot, active = sent.active,
    owner = CASE sent.active WHEN 1 THEN $1 END, stop = stop * sent.active, crashes = crashes * sent.active,
    aside = CASE sent.active WHEN 0 THEN aside END
  FROM sent
  WHERE runs.id = ANY ($2) AND runs.id = sent.id AND runs.fence = sent.fence AND runs.stored = sent.stored
    AND runs.bytes = sent.position AND lines <> ''
  RETURNING runs.id
), extended AS (
  UPDATE runs SET stored = stored_after FROM sent
  WHERE runs.id = ANY ($2) AND runs.id = sent.id AND runs.fence = sent.fence AND runs.stored = sent.stored AND lines = ''
  RETURNING runs.id
), allowed AS (
  SELECT id FROM made UNION ALL SELECT id FROM held UNION ALL SELECT id FROM extended
), charged AS (
  INSERT INTO usage SELECT payer, now / 86400000, $1, sum(tokens), sum(nanodollars), sum(size)
  FROM sent JOIN allowed USING (id), clock GROUP BY payer, now
  ON CONFLICT (tenant, day, server) DO UPDATE SET tokens = usage.tokens + excluded.tokens,
    nanodollars = usage.nanodollars + excluded.nanodollars, bytes = usage.bytes + excluded.bytes
), lines AS (
  INSERT INTO journal SELECT id, position, lines FROM sent JOIN allowed USING (id) WHERE lines <> ''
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
SELECT id FROM allowed UNION ALL
SELECT id FROM runs JOIN sent USING (id, fence) WHERE id = ANY ($2) AND runs.stored = stored_after";

/// The two commonest appends, when they come alone. These take PostgreSQL half the time of `APPEND`, which has the
/// last word on any that they refuse. `$5` to `$9` are the charge, which they make only if the server has today's row.
const FIRST: &str = "
WITH today AS (
  SELECT day FROM usage, clock WHERE tenant = $5 AND server = $6 AND day = now / 86400000
), made AS (
  INSERT INTO runs (id, bytes, snapshot, active, owner, tenant, stored, idempotency_key, request_hash)
  SELECT $1, length($2), $3, ($3 IS NULL)::int, $4, $5, $9, $10, $11 FROM today ON CONFLICT DO NOTHING RETURNING id
), charged AS (
  UPDATE usage SET tokens = tokens + $7, nanodollars = nanodollars + $8, bytes = bytes + $9
  WHERE tenant = $5 AND server = $6 AND day = (SELECT day FROM today, made)
), script AS (
  INSERT INTO blobs SELECT id, $12, $13 FROM made
)
INSERT INTO journal SELECT id, 0, $2 FROM made RETURNING run";
const NEXT: &str = "
WITH today AS (
  SELECT day FROM usage, clock WHERE tenant = $5 AND server = $6 AND day = now / 86400000
), held AS (
  UPDATE runs SET bytes = bytes + length($2), stored = stored + $9, snapshot = $3, active = ($3 IS NULL)::int, owner = $4,
    stop = stop * ($3 IS NULL)::int, crashes = crashes * ($3 IS NULL)::int
  WHERE id = $1 AND fence = $10 AND bytes = $11 AND stored = $12 AND aside IS NULL AND EXISTS (SELECT FROM today)
  RETURNING id
), charged AS (
  UPDATE usage SET tokens = tokens + $7, nanodollars = nanodollars + $8, bytes = bytes + $9
  WHERE tenant = $5 AND server = $6 AND day = (SELECT day FROM today, held)
)
INSERT INTO journal SELECT id, $11, $2 FROM held RETURNING run";

/// A connection that stays out of its pool between statements, since going back costs a round trip.
type Kept = Option<PoolConnection<sqlx::Postgres>>;

#[derive(Clone)]
pub struct Postgres {
    /// Reads have connections of their own, so that no append or renewal waits behind them.
    readers: PgPool,
    writers: PgPool,
    runtime: Handle,
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.to_string())
    }
}

impl Postgres {
    pub async fn connect(url: &str) -> Result<Self, Error> {
        // PgBouncer refuses `extra_float_digits`, and wfx stores no floats.
        let options = url.parse::<PgConnectOptions>()?.extra_float_digits(None).disable_statement_logging();
        // Migrating on a connection of its own reports a wrong address or password at once, and as what it is.
        let mut connection = options.connect().await?;
        refuse_shared_sessions(&options, &mut connection).await?;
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
        Ok(Self { readers: pool(READERS), writers: pool(WRITERS), runtime: Handle::current() })
    }

    pub(super) async fn query(&self, sql: &'static str, params: Vec<Cell>) -> Result<Vec<Vec<Cell>>, Error> {
        let pool = if only_reads(sql) { self.readers.clone() } else { self.writers.clone() };
        let rows = self.spawn(async move { fetch(&pool, &mut None, bind(sqlx::query(sql), params)).await }).await?;
        Ok(rows.iter().map(|row| (0..row.len()).map(|i| cell(row, i)).collect()).collect())
    }

    pub(super) async fn free(&self, Deletion { sql, key, tenant, server }: Deletion) -> Result<Vec<i64>, Error> {
        let pool = self.writers.clone();
        let free = async move {
            let mut change = pool.begin().await?;
            let sizes: Vec<i64> = sqlx::query_scalar(sql).bind(key).fetch_all(&mut *change).await?;
            let charge = TenantUsage::of_deleting(&sizes).charge_to(&tenant, &server);
            bind(sqlx::query(CHARGE), charge).execute(&mut *change).await?;
            change.commit().await?;
            Ok(sizes)
        };
        self.spawn(async move { timeout(SILENCE, free).await.unwrap_or_else(|_| Err(silence())) }).await
    }

    async fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.runtime.spawn(work).await.map_err(|error| Error::Database(error.to_string()))?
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
            && let Some(query) = short_query(owner, append)
            && !fetch(&self.writers, kept, query).await?.is_empty()
        {
            return Ok(vec![true]);
        }
        let blobs = appends.iter().flat_map(|append| {
            append.content.blobs.iter().map(|(name, blob)| (append.id.as_str(), name.as_str(), blob.as_slice()))
        });
        let (runs, names, contents): (Vec<_>, Vec<_>, Vec<_>) = blobs.collect();
        let named = appends.iter().flat_map(|append| {
            append.new_transcripts().map(|(name, old_run, old_name)| (append.id.as_str(), name, old_run, old_name))
        });
        let named: (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = named.collect();
        let messages = appends.iter().flat_map(|append| {
            let messages = append.content.messages.iter();
            messages.map(|(name, offset, bytes)| (append.id.as_str(), name.to_string(), *offset, bytes.as_slice()))
        });
        let messages: (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = messages.collect();
        let query = sqlx::query(APPEND)
            .bind(owner)
            .bind(column(appends, |append| append.id.as_str()))
            .bind(column(appends, Append::tenant_column))
            .bind(column(appends, |append| append.fence))
            .bind(column(appends, |append| append.position))
            .bind(column(appends, |append| append.content.lines.as_slice()))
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
            .bind(messages.3)
            .bind(column(appends, |append| &*append.tenant))
            .bind(column(appends, |append| append.stored))
            .bind(column(appends, |append| append.used.bytes))
            .bind(column(appends, |append| append.used.tokens_today))
            .bind(column(appends, |append| append.used.nanodollars_today));
        let rows = fetch(&self.writers, kept, query).await?;
        let allowed = rows.iter().map(|row| row.try_get(0)).collect::<Result<HashSet<&str>, _>>()?;
        Ok(column(appends, |append| allowed.contains(append.id.as_str())))
    }
}

/// The query of `FIRST` or `NEXT`, if either can make this append.
fn short_query(server: &str, append: &Append) -> Option<Query<'static, sqlx::Postgres, PgArguments>> {
    let Append { id, tenant, fence, stored, position, content, snapshot, idempotency, used, .. } = append;
    let Content { lines, blobs, messages, shared_transcripts } = content;
    if append.is_hidden || lines.is_empty() || !messages.is_empty() || !shared_transcripts.is_empty() {
        return None;
    }
    let owner = snapshot.is_none().then_some(server);
    let query = |sql: &'static str| {
        let query = sqlx::query(sql).bind(id.as_str()).bind(lines).bind(snapshot).bind(owner);
        bind(query, used.charge_to(tenant, server))
    };
    let (key, hash) = idempotency.as_ref().map(|(key, hash)| (key, hash)).unzip();
    match (stored, blobs.as_slice()) {
        (0, [(name, script)]) => Some(query(FIRST).bind(key).bind(hash).bind(name).bind(script)),
        (1.., []) => Some(query(NEXT).bind(fence).bind(position).bind(stored)),
        _ => None,
    }
}

fn bind(
    query: Query<'static, sqlx::Postgres, PgArguments>,
    params: impl IntoIterator<Item = Cell>,
) -> Query<'static, sqlx::Postgres, PgArguments> {
    params.into_iter().fold(query, |query, param| match param {
        Cell::Null => query.bind(None::<String>),
        Cell::Int(n) => query.bind(n),
        Cell::Text(text) => query.bind(text),
        Cell::Bytes(bytes) => query.bind(bytes),
    })
}

/// A pooler that lends a session for one transaction at a time would lose prepared statements, settings and
/// notifications. It shows itself when two connections get one session, or one gets two.
async fn refuse_shared_sessions(options: &PgConnectOptions, first: &mut PgConnection) -> Result<(), Error> {
    async fn session(connection: &mut PgConnection) -> Result<i32, Error> {
        Ok(sqlx::Executor::fetch_one(connection, "SELECT pg_backend_pid()").await?.try_get(0)?)
    }
    let mut second = options.connect().await?;
    let sessions = [session(first).await?, session(&mut second).await?, session(first).await?];
    second.close().await?;
    if sessions[0] == sessions[1] || sessions[0] != sessions[2] {
        let advice = "its connections share their sessions; in PgBouncer, set pool_mode = session for this database";
        return Err(Error::Database(advice.into()));
    }
    Ok(())
}

fn silence() -> Error {
    Error::Database(format!("it did not answer in {SILENCE:?}"))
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
    let Ok(rows) = timeout(SILENCE, query.fetch_all(&mut *connection)).await else {
        drop(connection.detach());
        return Err(silence());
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
