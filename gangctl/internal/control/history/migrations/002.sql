-- The samples of a run's GPU use, summed for the period that begins at "started". A derived job's count as its parent's.
-- "seconds" is the time that they cover, and the amounts are in milli times seconds.
CREATE TABLE run_use (
  run {text} NOT NULL,
  started BIGINT NOT NULL,
  seconds DOUBLE PRECISION NOT NULL,
  booked DOUBLE PRECISION NOT NULL,
  sampled DOUBLE PRECISION NOT NULL,
  used DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (run, started)
) {clustered};
