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

-- What a tenant's calls cost that day, in billionths of a dollar.
ALTER TABLE usage ADD COLUMN nanodollars BIGINT NOT NULL DEFAULT 0;

-- The journal's length when the tenant's webhook last took the run's summary, the tries since, and the next one's time.
ALTER TABLE runs ADD COLUMN announced BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN announce_tries BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN announce_after BIGINT NOT NULL DEFAULT 0;
CREATE INDEX runs_to_announce ON runs (tenant, announce_after) WHERE active = 0 AND announced < bytes;
