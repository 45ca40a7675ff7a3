-- The forks that took the run's place, separated by spaces.
ALTER TABLE runs ADD COLUMN successors TEXT NOT NULL DEFAULT '';
-- A person's signed decision, on its way to the server that holds the run.
ALTER TABLE runs ADD COLUMN decision BYTEA;

-- A run's transcripts. A fork names the same `file` as the run that it took a transcript from.
CREATE TABLE transcripts (
  run TEXT NOT NULL,
  name TEXT NOT NULL,
  file TEXT NOT NULL,
  PRIMARY KEY (run, name)
);
CREATE INDEX transcripts_by_file ON transcripts (file);

-- One message of a transcript. `position` is the offset of its line.
CREATE TABLE transcript_lines (
  file TEXT NOT NULL,
  position BIGINT NOT NULL,
  line BYTEA NOT NULL,
  PRIMARY KEY (file, position)
);

-- Use is added up by the appends that cause it. Each server has its own rows, so that none waits for another's commit.
CREATE TABLE usage_by_server (
  tenant TEXT NOT NULL,
  day BIGINT NOT NULL,
  server TEXT NOT NULL,
  tokens BIGINT NOT NULL,
  nanodollars BIGINT NOT NULL,
  bytes BIGINT NOT NULL,
  PRIMARY KEY (tenant, day, server)
);
INSERT INTO usage_by_server SELECT tenant, day, '', tokens, 0, bytes FROM usage;
DROP TABLE usage;
ALTER TABLE usage_by_server RENAME TO usage;

-- The bytes of all the run's appends. Each append makes it grow, so it also says which of them came last.
ALTER TABLE runs ADD COLUMN stored BIGINT NOT NULL DEFAULT 0;
UPDATE runs SET stored = bytes + (SELECT coalesce(sum(length(content)), 0) FROM blobs WHERE run = runs.id);

-- The tenants that hold much of a server's memory. If the server dies, they are the first suspects.
CREATE TABLE holdings (
  server TEXT NOT NULL,
  tenant TEXT NOT NULL,
  bytes BIGINT NOT NULL,
  PRIMARY KEY (server, tenant)
);

ALTER TABLE tokens ADD COLUMN revoked BIGINT NOT NULL DEFAULT 0;

-- The journal's length when the tenant's webhook last took the run's summary, the tries since, and the next one's time.
ALTER TABLE runs ADD COLUMN announced BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN announce_tries BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN announce_after BIGINT NOT NULL DEFAULT 0;
CREATE INDEX runs_to_announce ON runs (tenant, announce_after) WHERE active = 0 AND announced < bytes;
