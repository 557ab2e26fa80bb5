-- Times are microseconds since 1970. A time of 2^63 - 1 means "not yet". Each "entry" is the JSON of a type in
-- entries.go, and the columns beside it repeat what queries look for. A dialect fills in the words in braces.

CREATE TABLE runs (
  id {text} PRIMARY KEY,
  namespace {text} NOT NULL,
  job {text} NOT NULL,
  name {text} NOT NULL,
  parent_run {text} NOT NULL,
  array_index BIGINT,
  owner {text} NOT NULL,
  queue {text} NOT NULL,
  state {text} NOT NULL,
  exit_code BIGINT NOT NULL,
  submitted BIGINT NOT NULL,
  ended BIGINT NOT NULL,
  entry TEXT NOT NULL
);
-- These two are in the order of a list, and have what it is filtered by. So only the rows that match are read.
CREATE INDEX runs_by_time ON runs (submitted, id, ended, namespace, state, queue) WHERE parent_run = '';
CREATE INDEX runs_by_owner ON runs (owner, submitted, id, ended, namespace, state, queue) WHERE parent_run = '';
-- The few runs that took over a week, or go on. Any other that reaches into a period was submitted at most a week before it.
CREATE INDEX runs_long ON runs (submitted, id, ended) WHERE ended - submitted > 604800000000;
CREATE INDEX runs_by_job ON runs (job, submitted);
CREATE INDEX runs_by_name ON runs (name, submitted) WHERE parent_run = '';
CREATE INDEX runs_by_parent ON runs (parent_run) WHERE parent_run <> '';
CREATE INDEX runs_by_end ON runs (ended);

CREATE TABLE jobspecs (
  run {text} PRIMARY KEY,
  revision BIGINT NOT NULL,
  gzip {bytes} NOT NULL
);

-- An attempt's id is that of its run, a slash and its own.
CREATE TABLE attempts (
  id {text} PRIMARY KEY,
  run {text} NOT NULL,
  number BIGINT NOT NULL,
  started BIGINT NOT NULL,
  ended BIGINT NOT NULL,
  entry TEXT NOT NULL
);
CREATE INDEX attempts_by_run ON attempts (run);
CREATE INDEX attempts_unfinished ON attempts (id) WHERE ended = 9223372036854775807;

CREATE TABLE members (
  alloc_id {text} PRIMARY KEY,
  attempt {text} NOT NULL,
  ended BIGINT NOT NULL,
  entry TEXT NOT NULL
);
CREATE INDEX members_by_attempt ON members (attempt);
CREATE INDEX members_unfinished ON members (attempt) WHERE ended = 9223372036854775807;

CREATE TABLE outputs (
  alloc_id {text} PRIMARY KEY,
  stdout {bytes},
  stderr {bytes}
);

-- A charge is the time for which a member held GPUs of one model on one day. Days are counted from 1970, in UTC.
-- A member that still holds its GPUs has one charge for each model, on the day -1.
CREATE TABLE charges (
  day BIGINT NOT NULL,
  alloc_id {text} NOT NULL,
  model {text} NOT NULL,
  run {text} NOT NULL,
  namespace {text} NOT NULL,
  job {text} NOT NULL,
  owner {text} NOT NULL,
  queue {text} NOT NULL,
  milli BIGINT NOT NULL,
  started BIGINT NOT NULL,
  ended BIGINT NOT NULL,
  utilisation DOUBLE PRECISION,
  PRIMARY KEY (day, alloc_id, model)
) {clustered};
CREATE INDEX charges_by_run ON charges (run);

-- The sums of each day's charges, in milli times milliseconds. "sampled" is the part of "booked" with a utilisation.
CREATE TABLE daily_totals (
  day BIGINT NOT NULL,
  namespace {text} NOT NULL,
  owner {text} NOT NULL,
  queue {text} NOT NULL,
  model {text} NOT NULL,
  booked BIGINT NOT NULL,
  sampled BIGINT NOT NULL,
  used BIGINT NOT NULL,
  PRIMARY KEY (day, namespace, owner, queue, model)
) {clustered};

-- All that have ever had a run, also those that Nomad no longer has.
CREATE TABLE namespaces (name {text} PRIMARY KEY);
