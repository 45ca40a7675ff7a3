-- Both SQLite and PostgreSQL run this. Times are milliseconds on the database's clock.

CREATE TABLE tenants (name TEXT PRIMARY KEY, config TEXT NOT NULL);

CREATE TABLE tokens (
  hash TEXT PRIMARY KEY,
  tenant TEXT NOT NULL REFERENCES tenants
);

-- What tenants use, by day.
CREATE TABLE usage (
  tenant TEXT NOT NULL,
  day BIGINT NOT NULL,
  tokens BIGINT NOT NULL,
  bytes BIGINT NOT NULL,
  PRIMARY KEY (tenant, day)
);

-- One lease covers all the runs of a server.
CREATE TABLE servers (id TEXT PRIMARY KEY, expires BIGINT NOT NULL);
CREATE VIEW alive AS SELECT id FROM servers, clock WHERE expires >= now;

CREATE TABLE runs (
  id TEXT PRIMARY KEY,
  tenant TEXT NOT NULL,
  -- The journal's length, and state.json while it describes that length.
  bytes BIGINT NOT NULL,
  snapshot BYTEA,
  -- 1 from when the run is accepted or resumed until it ends or pauses. Those with no live owner are the queue.
  active BIGINT NOT NULL,
  owner TEXT,
  -- Drawn anew each time the run is taken up. An append must name the current value.
  fence BIGINT NOT NULL DEFAULT 0,
  stop BIGINT NOT NULL DEFAULT 0,
  -- Recoveries in a row that did not last, and why the run was then taken off the queue.
  crashes BIGINT NOT NULL DEFAULT 0,
  aside TEXT,
  idempotency_key TEXT,
  request_hash TEXT
);
CREATE INDEX runs_of_tenant ON runs (tenant, id);
CREATE INDEX runs_in_hand ON runs (owner) WHERE active = 1;
CREATE UNIQUE INDEX runs_by_key ON runs (tenant, idempotency_key) WHERE idempotency_key IS NOT NULL;

-- The lines of one flush, as bytes, since the chain covers their exact spelling. `position` is the offset of the first.
CREATE TABLE journal (
  run TEXT NOT NULL,
  position BIGINT NOT NULL,
  lines BYTEA NOT NULL,
  PRIMARY KEY (run, position)
);

-- A run's script and large texts. Runtimes and the signing key have the empty run.
CREATE TABLE blobs (
  run TEXT NOT NULL,
  name TEXT NOT NULL,
  content BYTEA NOT NULL,
  PRIMARY KEY (run, name)
);
