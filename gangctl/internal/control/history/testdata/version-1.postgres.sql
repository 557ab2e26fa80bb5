CREATE TABLE public.attempts (
    id text NOT NULL COLLATE pg_catalog."C",
    run text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    started bigint NOT NULL,
    ended bigint NOT NULL,
    entry text NOT NULL
);
CREATE TABLE public.charges (
    day bigint NOT NULL,
    alloc_id text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL COLLATE pg_catalog."C",
    run text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    milli bigint NOT NULL,
    started bigint NOT NULL,
    ended bigint NOT NULL,
    utilisation double precision
);
CREATE TABLE public.daily_totals (
    day bigint NOT NULL,
    namespace text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL COLLATE pg_catalog."C",
    booked bigint NOT NULL,
    sampled bigint NOT NULL,
    used bigint NOT NULL
);
CREATE TABLE public.history (
    version bigint NOT NULL,
    id text NOT NULL,
    created bigint NOT NULL,
    pruned_before bigint NOT NULL
);
CREATE TABLE public.jobspecs (
    run text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    gzip bytea NOT NULL
);
CREATE TABLE public.members (
    alloc_id text NOT NULL COLLATE pg_catalog."C",
    attempt text NOT NULL COLLATE pg_catalog."C",
    ended bigint NOT NULL,
    entry text NOT NULL
);
CREATE TABLE public.namespaces (
    name text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.outputs (
    alloc_id text NOT NULL COLLATE pg_catalog."C",
    stdout bytea,
    stderr bytea
);
CREATE TABLE public.runs (
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    parent_run text NOT NULL COLLATE pg_catalog."C",
    array_index bigint,
    owner text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    exit_code bigint NOT NULL,
    submitted bigint NOT NULL,
    ended bigint NOT NULL,
    entry text NOT NULL
);
INSERT INTO public.attempts VALUES ('run-retried/1', 'run-retried', 1, 1793563200000000, 1793566800000000, '{"run":"run-retried","id":"1","revision":1,"number":1,"namespace":"lab","job":"retried","user":"alice","queue":"research","started":"2026-11-01T20:00:00Z","ended":"2026-11-01T21:00:00Z","cause":"failure","reason":"rank 0 exited with 3"}');
INSERT INTO public.attempts VALUES ('run-retried/2', 'run-retried', 2, 1793574000000000, 1793581200000000, '{"run":"run-retried","id":"2","revision":1,"number":2,"namespace":"lab","job":"retried","user":"alice","queue":"research","started":"2026-11-01T23:00:00Z","ended":"2026-11-02T01:00:00Z","cause":"succeeded"}');
INSERT INTO public.attempts VALUES ('run-sweep/0/1', 'run-sweep/0', 1, 1793491200000000, 1793494800000000, '{"run":"run-sweep/0","id":"1","revision":1,"number":1,"namespace":"lab","job":"sweep/0","parent_job":"sweep","user":"bob","queue":"research","started":"2026-11-01T00:00:00Z","ended":"2026-11-01T01:00:00Z","cause":"succeeded"}');
INSERT INTO public.attempts VALUES ('run-sweep/1/1', 'run-sweep/1', 1, 1793494800000000, 1793498400000000, '{"run":"run-sweep/1","id":"1","revision":1,"number":1,"namespace":"lab","job":"sweep/1","parent_job":"sweep","user":"bob","queue":"research","started":"2026-11-01T01:00:00Z","ended":"2026-11-01T02:00:00Z","cause":"succeeded"}');
INSERT INTO public.attempts VALUES ('run-sweep/2/1', 'run-sweep/2', 1, 1793498400000000, 1793502000000000, '{"run":"run-sweep/2","id":"1","revision":1,"number":1,"namespace":"lab","job":"sweep/2","parent_job":"sweep","user":"bob","queue":"research","started":"2026-11-01T02:00:00Z","ended":"2026-11-01T03:00:00Z","cause":"succeeded"}');
INSERT INTO public.attempts VALUES ('run-sweep/3/1', 'run-sweep/3', 1, 1793502000000000, 1793505600000000, '{"run":"run-sweep/3","id":"1","revision":1,"number":1,"namespace":"lab","job":"sweep/3","parent_job":"sweep","user":"bob","queue":"research","started":"2026-11-01T03:00:00Z","ended":"2026-11-01T04:00:00Z","cause":"succeeded"}');
INSERT INTO public.charges VALUES (20758, 'alloc-first', 'H100', 'run-retried', 'lab', 'retried', 'alice', 'research', 1000, 1793563200000000, 1793566800000000, NULL);
INSERT INTO public.charges VALUES (20758, 'alloc-retried', 'H100', 'run-retried', 'lab', 'retried', 'alice', 'research', 1000, 1793574000000000, 1793577600000000, 0.25);
INSERT INTO public.charges VALUES (20759, 'alloc-retried', 'H100', 'run-retried', 'lab', 'retried', 'alice', 'research', 1000, 1793577600000000, 1793581200000000, 0.25);
INSERT INTO public.charges VALUES (20758, 'alloc-sweep/0', 'H100', 'run-sweep/0', 'lab', 'sweep', 'bob', 'research', 1000, 1793491200000000, 1793494800000000, NULL);
INSERT INTO public.charges VALUES (20758, 'alloc-sweep/1', 'H100', 'run-sweep/1', 'lab', 'sweep', 'bob', 'research', 1000, 1793494800000000, 1793498400000000, NULL);
INSERT INTO public.charges VALUES (20758, 'alloc-sweep/2', 'H100', 'run-sweep/2', 'lab', 'sweep', 'bob', 'research', 1000, 1793498400000000, 1793502000000000, NULL);
INSERT INTO public.charges VALUES (20758, 'alloc-sweep/3', 'H100', 'run-sweep/3', 'lab', 'sweep', 'bob', 'research', 1000, 1793502000000000, 1793505600000000, NULL);
INSERT INTO public.daily_totals VALUES (20758, 'lab', 'alice', 'research', 'H100', 7200000000, 3600000000, 900000000);
INSERT INTO public.daily_totals VALUES (20759, 'lab', 'alice', 'research', 'H100', 3600000000, 3600000000, 900000000);
INSERT INTO public.daily_totals VALUES (20758, 'lab', 'bob', 'research', 'H100', 14400000000, 0, 0);
INSERT INTO public.history VALUES (1, 'BD3QT7F4N74ZZG3735JOVOG5U7', 1798755729141847, 0);
INSERT INTO public.jobspecs VALUES ('run-retried', 1, '\x1f8b08000000000000ffaa56f27451b2522a4a2d29ca4c4d51aa05040000ffff4e0d68e810000000');
INSERT INTO public.jobspecs VALUES ('run-sweep', 1, '\x1f8b08000000000000ffaa56f27451b2522a2e4f4d2d50aa05040000ffff653f0b6c0e000000');
INSERT INTO public.members VALUES ('alloc-first', 'run-retried/1', 1793566800000000, '{"alloc_id":"alloc-first","revision":1,"group":"main","rank":0,"node":"node-1","booked":"2026-11-01T20:00:00Z","released":"2026-11-01T21:00:00Z","status":"failed","exit_code":3,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
INSERT INTO public.members VALUES ('alloc-retried', 'run-retried/2', 1793581200000000, '{"alloc_id":"alloc-retried","revision":1,"group":"main","rank":0,"node":"node-1","booked":"2026-11-01T23:00:00Z","released":"2026-11-02T01:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}],"utilisation":0.25}');
INSERT INTO public.members VALUES ('alloc-sweep/0', 'run-sweep/0/1', 1793494800000000, '{"alloc_id":"alloc-sweep/0","revision":1,"group":"main","rank":0,"node":"node-1","booked":"2026-11-01T00:00:00Z","released":"2026-11-01T01:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
INSERT INTO public.members VALUES ('alloc-sweep/1', 'run-sweep/1/1', 1793498400000000, '{"alloc_id":"alloc-sweep/1","revision":1,"group":"main","rank":1,"node":"node-1","booked":"2026-11-01T01:00:00Z","released":"2026-11-01T02:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
INSERT INTO public.members VALUES ('alloc-sweep/2', 'run-sweep/2/1', 1793502000000000, '{"alloc_id":"alloc-sweep/2","revision":1,"group":"main","rank":2,"node":"node-1","booked":"2026-11-01T02:00:00Z","released":"2026-11-01T03:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
INSERT INTO public.members VALUES ('alloc-sweep/3', 'run-sweep/3/1', 1793505600000000, '{"alloc_id":"alloc-sweep/3","revision":1,"group":"main","rank":3,"node":"node-1","booked":"2026-11-01T03:00:00Z","released":"2026-11-01T04:00:00Z","status":"complete","exit_code":0,"gpus":[{"uuid":"GPU-1","model":"H100","milli":1000}]}');
INSERT INTO public.namespaces VALUES ('lab');
INSERT INTO public.outputs VALUES ('alloc-first', '\x73746570203100ff', '\x6f7574206f66206d656d6f7279');
INSERT INTO public.outputs VALUES ('alloc-sweep/1', NULL, '\x6661696c6564');
INSERT INTO public.outputs VALUES ('alloc-sweep/3', NULL, '\x6661696c6564');
INSERT INTO public.runs VALUES ('run-retried', 'lab', 'retried', 'train', '', NULL, 'alice', 'research', 'succeeded', 0, 1793559600000000, 1793581200000000, '{"id":"run-retried","revision":1,"namespace":"lab","job":"retried","name":"train","type":"batch","user":"alice","queue":"research","command":["python","train.py"],"size":1,"gpu_milli":1000,"state":"succeeded","restarts":1,"submitted":"2026-11-01T19:00:00Z","started":"2026-11-01T20:00:00Z","ended":"2026-11-02T01:00:00Z","changes":[{"time":"2026-11-01T22:00:00Z","user":"bob","action":"update","detail":"priority 60"}]}');
INSERT INTO public.runs VALUES ('run-sweep', 'lab', 'sweep', 'train', '', NULL, 'bob', 'research', 'failed', 0, 1793491200000000, 1793509200000000, '{"id":"run-sweep","revision":1,"namespace":"lab","job":"sweep","name":"train","type":"batch","user":"bob","queue":"research","size":4,"gpu_milli":1000,"state":"failed","submitted":"2026-11-01T00:00:00Z","started":"2026-11-01T00:00:00Z","ended":"2026-11-01T05:00:00Z","failed_indexes":"1,3"}');
INSERT INTO public.runs VALUES ('run-sweep/0', 'lab', 'sweep/0', 'train', 'run-sweep', 0, 'bob', 'research', 'succeeded', 0, 1793491200000000, 1793494800000000, '{"id":"run-sweep/0","revision":1,"namespace":"lab","job":"sweep/0","name":"train","type":"batch","parent_job":"sweep","parent_run":"run-sweep","array_index":0,"user":"bob","queue":"research","size":1,"gpu_milli":1000,"state":"succeeded","submitted":"2026-11-01T00:00:00Z","started":"2026-11-01T00:00:00Z","ended":"2026-11-01T01:00:00Z"}');
INSERT INTO public.runs VALUES ('run-sweep/1', 'lab', 'sweep/1', 'train', 'run-sweep', 1, 'bob', 'research', 'failed', 11, 1793494800000000, 1793498400000000, '{"id":"run-sweep/1","revision":1,"namespace":"lab","job":"sweep/1","name":"train","type":"batch","parent_job":"sweep","parent_run":"run-sweep","array_index":1,"user":"bob","queue":"research","size":1,"gpu_milli":1000,"state":"failed","exit_code":11,"submitted":"2026-11-01T01:00:00Z","started":"2026-11-01T01:00:00Z","ended":"2026-11-01T02:00:00Z"}');
INSERT INTO public.runs VALUES ('run-sweep/2', 'lab', 'sweep/2', 'train', 'run-sweep', 2, 'bob', 'research', 'succeeded', 0, 1793498400000000, 1793502000000000, '{"id":"run-sweep/2","revision":1,"namespace":"lab","job":"sweep/2","name":"train","type":"batch","parent_job":"sweep","parent_run":"run-sweep","array_index":2,"user":"bob","queue":"research","size":1,"gpu_milli":1000,"state":"succeeded","submitted":"2026-11-01T02:00:00Z","started":"2026-11-01T02:00:00Z","ended":"2026-11-01T03:00:00Z"}');
INSERT INTO public.runs VALUES ('run-sweep/3', 'lab', 'sweep/3', 'train', 'run-sweep', 3, 'bob', 'research', 'failed', 13, 1793502000000000, 1793505600000000, '{"id":"run-sweep/3","revision":1,"namespace":"lab","job":"sweep/3","name":"train","type":"batch","parent_job":"sweep","parent_run":"run-sweep","array_index":3,"user":"bob","queue":"research","size":1,"gpu_milli":1000,"state":"failed","exit_code":13,"submitted":"2026-11-01T03:00:00Z","started":"2026-11-01T03:00:00Z","ended":"2026-11-01T04:00:00Z"}');
ALTER TABLE ONLY public.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.charges
    ADD CONSTRAINT charges_pkey PRIMARY KEY (day, alloc_id, model);
ALTER TABLE ONLY public.daily_totals
    ADD CONSTRAINT daily_totals_pkey PRIMARY KEY (day, namespace, owner, queue, model);
ALTER TABLE ONLY public.jobspecs
    ADD CONSTRAINT jobspecs_pkey PRIMARY KEY (run);
ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (alloc_id);
ALTER TABLE ONLY public.namespaces
    ADD CONSTRAINT namespaces_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.outputs
    ADD CONSTRAINT outputs_pkey PRIMARY KEY (alloc_id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
CREATE INDEX attempts_by_run ON public.attempts USING btree (run);
CREATE INDEX attempts_unfinished ON public.attempts USING btree (id) WHERE (ended = '9223372036854775807'::bigint);
CREATE INDEX charges_by_run ON public.charges USING btree (run);
CREATE INDEX members_by_attempt ON public.members USING btree (attempt);
CREATE INDEX members_unfinished ON public.members USING btree (attempt) WHERE (ended = '9223372036854775807'::bigint);
CREATE INDEX runs_by_end ON public.runs USING btree (ended);
CREATE INDEX runs_long ON runs (submitted, id, ended) WHERE ended - submitted > 604800000000;
CREATE INDEX runs_by_job ON public.runs USING btree (job, submitted);
CREATE INDEX runs_by_name ON public.runs USING btree (name, submitted) WHERE (parent_run = ''::text);
CREATE INDEX runs_by_owner ON public.runs USING btree (owner, submitted, id, ended, namespace, state, queue) WHERE (parent_run = ''::text);
CREATE INDEX runs_by_parent ON public.runs USING btree (parent_run) WHERE (parent_run <> ''::text);
CREATE INDEX runs_by_time ON public.runs USING btree (submitted, id, ended, namespace, state, queue) WHERE (parent_run = ''::text);
