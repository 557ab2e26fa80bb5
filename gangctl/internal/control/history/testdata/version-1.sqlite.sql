BEGIN TRANSACTION;
CREATE TABLE attempts (
  id TEXT PRIMARY KEY,
  run TEXT NOT NULL,
  number BIGINT NOT NULL,
  started BIGINT NOT NULL,
  ended BIGINT NOT NULL,
  entry TEXT NOT NULL
);
INSERT INTO "attempts" VALUES('run-retried/1','run-retried',1,1793563200000000,1793566800000000,'{"run":"run-retried","id":"1","revision":1,"number":1,"namespace":"lab","job":"retried","user":"alice","queue":"research","started":"2026-11-01T20:00:00Z","ended":"2026-11-01T21:00:00Z","cause":"failure","reason":"rank 0 exited with 3"}');
INSERT INTO "attempts" VALUES('run-retried/2','run-retried',2,1793574000000000,1793581200000000,'{"run":"run-retried","id":"2","revision":1,"number":2,"namespace":"lab","job":"retried","user":"alice","queue":"research","started":"2026-11-01T23:00:00Z","ended":"2026-11-02T01:00:00Z","cause":"succeeded"}');
INSERT INTO "attempts" VALUES('run-sweep/0/1','run-sweep/0',1,1793491200000000,1793494800000000,'{"run":"run-sweep/0","id":"1","revision":1,"number":1,"namespace":"lab","job":"sweep/0","parent_job":"sweep","user":"bob","queue":"research","started":"2026-11-01T00:00:00Z","ended":"2026-11-01T01:00:00Z","cause":"succeeded"}');
INSERT INTO "attempts" VALUES('run-sweep/1/1','run-sweep/1',1,1793494800000000,1793498400000000,'{"run":"run-sweep/1","id":"1","revision":1,"number":1,"namespace":"lab","job":"sweep/1","parent_job":"sweep","user":"bob","queue":"research","started":"2026-11-01T01:00:00Z","ended":"2026-11-01T02:00:00Z","cause":"succeeded"}');
INSERT INTO "attempts" VALUES('run-sweep/2/1','run-sweep/2',1,1793498400000000,1793502000000000,'{"run":"run-sweep/2","id":"1","revision":1,"number":1,"namespace":"lab","job":"sweep/2","parent_job":"sweep","user":"bob","queue":"research","started":"2026-11-01T02:00:00Z","ended":"2026-11-01T03:00:00Z","cause":"succeeded"}');
INSERT INTO "attempts" VALUES('run-sweep/3/1','run-sweep/3',1,1793502000000000,1793505600000000,'{"run":"run-sweep/3","id":"1","revision":1,"number":1,"namespace":"lab","job":"sweep/3","parent_job":"sweep","user":"bob","queue":"research","started":"2026-11-01T03:00:00Z","ended":"2026-11-01T04:00:00Z","cause":"succeeded"}');
CREATE TABLE charges (
  day BIGINT NOT NULL,
  alloc_id TEXT NOT NULL,
  model TEXT NOT NULL,
  run TEXT NOT NULL,
  namespace TEXT NOT NULL,
  job TEXT NOT NULL,
  owner TEXT NOT NULL,
  queue TEXT NOT NULL,
  milli BIGINT NOT NULL,
  started BIGINT NOT NULL,
  ended BIGINT NOT NULL,
  utilisation DOUBLE PRECISION,
  PRIMARY KEY (day, alloc_id, model)
) WITHOUT ROWID;
INSERT INTO "charges" VALUES(20758,'alloc-first','H100','run-retried','lab','retried','alice','research',1000,1793563200000000,1793566800000000,NULL);
INSERT INTO "charges" VALUES(20758,'alloc-retried','H100','run-retried','lab','retried','alice','research',1000,1793574000000000,1793577600000000,0.25);
INSERT INTO "charges" VALUES(20758,'alloc-sweep/0','H100','run-sweep/0','lab','sweep','bob','research',1000,1793491200000000,1793494800000000,NULL);
INSERT INTO "charges" VALUES(20758,'alloc-sweep/1','H100','run-sweep/1','lab','sweep','bob','research',1000,1793494800000000,1793498400000000,NULL);
INSERT INTO "charges" VALUES(20758,'alloc-sweep/2','H100','run-sweep/2','lab','sweep','bob','research',1000,1793498400000000,1793502000000000,NULL);
INSERT INTO "charges" VALUES(20758,'alloc-sweep/3','H100','run-sweep/3','lab','sweep','bob','research',1000,1793502000000000,1793505600000000,NULL);
INSERT INTO "charges" VALUES(20759,'alloc-retried','H100','run-retried','lab','retried','alice','research',1000,1793577600000000,1793581200000000,0.25);
CREATE TABLE daily_totals (
  day BIGINT NOT NULL,
  namespace TEXT NOT NULL,
  owner TEXT NOT NULL,
  queue TEXT NOT NULL,
  model TEXT NOT NULL,
  booked BIGINT NOT NULL,
  sampled BIGINT NOT NULL,
  used BIGINT NOT NULL,
  PRIMARY KEY (day, namespace, owner, queue, model)
) WITHOUT ROWID;
INSERT INTO "daily_totals" VALUES(20758,'lab','alice','research','H100',7200000000,3600000000,900000000);
INSERT INTO "daily_totals" VALUES(20758,'lab','bob','research','H100',14400000000,0,0);
INSERT INTO "daily_totals" VALUES(20759,'lab','alice','research','H100',3600000000,3600000000,900000000);
CREATE TABLE history (
  version BIGINT NOT NULL, id TEXT NOT NULL, created BIGINT NOT NULL, pruned_before BIGINT NOT NULL);
INSERT INTO "history" VALUES(1,'35TOIKYNGKZZ7Y63RZBRRQF2T3',1798755729084854,0);
CREATE TABLE jobspecs (
  run TEXT PRIMARY KEY,
  revision BIGINT NOT NULL,
  gzip BLOB NOT NULL
);
INSERT INTO "jobspecs" VALUES('run-retried',1,X'1F8B08000000000000FFAA56F27451B2522A4A2D29CA4C4D51AA05040000FFFF4E0D68E810000000');
INSERT INTO "jobspecs" VALUES('run-sweep',1,X'1F8B08000000000000FFAA56F27451B2522A2E4F4D2D50AA05040000FFFF653F0B6C0E000000');
CREATE TABLE members (
  alloc_id TEXT PRIMARY KEY,
  attempt TEXT NOT NULL,
  ended BIGINT NOT NULL,
  entry TEXT NOT NULL
);
INSERT INTO "members" VALUES('alloc-first','run-retried/1',1793566800000000,'{"alloc_id":"alloc-first","revision":1,"group":"main","rank":0,"node":"node-1","booked":"2026-11-01T20:00:00Z","released":"2026-11-01T21:00:00Z","status":"failed","exit_code":3,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
INSERT INTO "members" VALUES('alloc-retried','run-retried/2',1793581200000000,'{"alloc_id":"alloc-retried","revision":1,"group":"main","rank":0,"node":"node-1","booked":"2026-11-01T23:00:00Z","released":"2026-11-02T01:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}],"utilisation":0.25}');
INSERT INTO "members" VALUES('alloc-sweep/0','run-sweep/0/1',1793494800000000,'{"alloc_id":"alloc-sweep/0","revision":1,"group":"main","rank":0,"node":"node-1","booked":"2026-11-01T00:00:00Z","released":"2026-11-01T01:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
INSERT INTO "members" VALUES('alloc-sweep/1','run-sweep/1/1',1793498400000000,'{"alloc_id":"alloc-sweep/1","revision":1,"group":"main","rank":1,"node":"node-1","booked":"2026-11-01T01:00:00Z","released":"2026-11-01T02:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
INSERT INTO "members" VALUES('alloc-sweep/2','run-sweep/2/1',1793502000000000,'{"alloc_id":"alloc-sweep/2","revision":1,"group":"main","rank":2,"node":"node-1","booked":"2026-11-01T02:00:00Z","released":"2026-11-01T03:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
INSERT INTO "members" VALUES('alloc-sweep/3','run-sweep/3/1',1793505600000000,'{"alloc_id":"alloc-sweep/3","revision":1,"group":"main","rank":3,"node":"node-1","booked":"2026-11-01T03:00:00Z","released":"2026-11-01T04:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
CREATE TABLE namespaces (name TEXT PRIMARY KEY);
INSERT INTO "namespaces" VALUES('lab');
CREATE TABLE outputs (
  alloc_id TEXT PRIMARY KEY,
  stdout BLOB,
  stderr BLOB
);
INSERT INTO "outputs" VALUES('alloc-first',X'73746570203100FF',X'6F7574206F66206D656D6F7279');
INSERT INTO "outputs" VALUES('alloc-sweep/1',NULL,X'6661696C6564');
INSERT INTO "outputs" VALUES('alloc-sweep/3',NULL,X'6661696C6564');
CREATE TABLE runs (
  id TEXT PRIMARY KEY,
  namespace TEXT NOT NULL,
  job TEXT NOT NULL,
  name TEXT NOT NULL,
  parent_run TEXT NOT NULL,
  array_index BIGINT,
  owner TEXT NOT NULL,
  queue TEXT NOT NULL,
  state TEXT NOT NULL,
  exit_code BIGINT NOT NULL,
  submitted BIGINT NOT NULL,
  ended BIGINT NOT NULL,
  entry TEXT NOT NULL
);
INSERT INTO "runs" VALUES('run-retried','lab','retried','train','',NULL,'alice','research','succeeded',0,1793559600000000,1793581200000000,'{"id":"run-retried","revision":1,"namespace":"lab","job":"retried","name":"train","type":"batch","user":"alice","queue":"research","command":["python","train.py"],"size":1,"gpu_milli":1000,"state":"succeeded","restarts":1,"submitted":"2026-11-01T19:00:00Z","started":"2026-11-01T20:00:00Z","ended":"2026-11-02T01:00:00Z","changes":[{"time":"2026-11-01T22:00:00Z","user":"bob","action":"update","detail":"priority 60"}]}');
INSERT INTO "runs" VALUES('run-sweep','lab','sweep','train','',NULL,'bob','research','failed',0,1793491200000000,1793509200000000,'{"id":"run-sweep","revision":1,"namespace":"lab","job":"sweep","name":"train","type":"batch","user":"bob","queue":"research","size":4,"gpu_milli":1000,"state":"failed","submitted":"2026-11-01T00:00:00Z","started":"2026-11-01T00:00:00Z","ended":"2026-11-01T05:00:00Z","failed_indexes":"1,3"}');
INSERT INTO "runs" VALUES('run-sweep/0','lab','sweep/0','train','run-sweep',0,'bob','research','succeeded',0,1793491200000000,1793494800000000,'{"id":"run-sweep/0","revision":1,"namespace":"lab","job":"sweep/0","name":"train","type":"batch","parent_job":"sweep","parent_run":"run-sweep","array_index":0,"user":"bob","queue":"research","size":1,"gpu_milli":1000,"state":"succeeded","submitted":"2026-11-01T00:00:00Z","started":"2026-11-01T00:00:00Z","ended":"2026-11-01T01:00:00Z"}');
INSERT INTO "runs" VALUES('run-sweep/1','lab','sweep/1','train','run-sweep',1,'bob','research','failed',11,1793494800000000,1793498400000000,'{"id":"run-sweep/1","revision":1,"namespace":"lab","job":"sweep/1","name":"train","type":"batch","parent_job":"sweep","parent_run":"run-sweep","array_index":1,"user":"bob","queue":"research","size":1,"gpu_milli":1000,"state":"failed","exit_code":11,"submitted":"2026-11-01T01:00:00Z","started":"2026-11-01T01:00:00Z","ended":"2026-11-01T02:00:00Z"}');
INSERT INTO "runs" VALUES('run-sweep/2','lab','sweep/2','train','run-sweep',2,'bob','research','succeeded',0,1793498400000000,1793502000000000,'{"id":"run-sweep/2","revision":1,"namespace":"lab","job":"sweep/2","name":"train","type":"batch","parent_job":"sweep","parent_run":"run-sweep","array_index":2,"user":"bob","queue":"research","size":1,"gpu_milli":1000,"state":"succeeded","submitted":"2026-11-01T02:00:00Z","started":"2026-11-01T02:00:00Z","ended":"2026-11-01T03:00:00Z"}');
INSERT INTO "runs" VALUES('run-sweep/3','lab','sweep/3','train','run-sweep',3,'bob','research','failed',13,1793502000000000,1793505600000000,'{"id":"run-sweep/3","revision":1,"namespace":"lab","job":"sweep/3","name":"train","type":"batch","parent_job":"sweep","parent_run":"run-sweep","array_index":3,"user":"bob","queue":"research","size":1,"gpu_milli":1000,"state":"failed","exit_code":13,"submitted":"2026-11-01T03:00:00Z","started":"2026-11-01T03:00:00Z","ended":"2026-11-01T04:00:00Z"}');
CREATE INDEX runs_by_time ON runs (submitted, id, ended, namespace, state, queue) WHERE parent_run = '';
CREATE INDEX runs_by_owner ON runs (owner, submitted, id, ended, namespace, state, queue) WHERE parent_run = '';
CREATE INDEX runs_long ON runs (submitted, id, ended) WHERE ended - submitted > 604800000000;
CREATE INDEX runs_by_job ON runs (job, submitted);
CREATE INDEX runs_by_name ON runs (name, submitted) WHERE parent_run = '';
CREATE INDEX runs_by_parent ON runs (parent_run) WHERE parent_run <> '';
CREATE INDEX runs_by_end ON runs (ended);
CREATE INDEX attempts_by_run ON attempts (run);
CREATE INDEX attempts_unfinished ON attempts (id) WHERE ended = 9223372036854775807;
CREATE INDEX members_by_attempt ON members (attempt);
CREATE INDEX members_unfinished ON members (attempt) WHERE ended = 9223372036854775807;
CREATE INDEX charges_by_run ON charges (run);
COMMIT;
