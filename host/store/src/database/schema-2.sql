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
