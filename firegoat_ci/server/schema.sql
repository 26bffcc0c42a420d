-- Version 1. Times are ISO 8601 in UTC. A `sealed` column is encrypted.
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE orgs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE, harness_model TEXT);
CREATE TABLE keys (
    id TEXT PRIMARY KEY, org INTEGER NOT NULL, name TEXT NOT NULL, hash BLOB NOT NULL UNIQUE,
    created_at TEXT NOT NULL, revoked_at TEXT
);
CREATE TABLE sessions (hash BLOB PRIMARY KEY, key TEXT NOT NULL, expires_at TEXT NOT NULL);
CREATE TABLE prompts (
    org INTEGER NOT NULL, id TEXT NOT NULL COLLATE NOCASE, parent TEXT, url TEXT,
    fields TEXT NOT NULL, sealed BLOB, created_at TEXT NOT NULL, PRIMARY KEY (org, id)
);
CREATE TABLE credentials (
    id TEXT PRIMARY KEY, org INTEGER NOT NULL, name TEXT NOT NULL, sealed BLOB NOT NULL,
    created_at TEXT NOT NULL, UNIQUE (org, name)
);
CREATE TABLE sandboxes (
    id TEXT PRIMARY KEY, org INTEGER NOT NULL, name TEXT NOT NULL, image TEXT, files TEXT NOT NULL,
    created_at TEXT NOT NULL, UNIQUE (org, name)
);
CREATE TABLE feedback (
    id TEXT PRIMARY KEY, org INTEGER NOT NULL, message TEXT NOT NULL, prompt_id TEXT, run_id TEXT,
    created_at TEXT NOT NULL
);
-- `sealed` is the job, until its last run ends. `stale` counts the changes that its reports lack.
CREATE TABLE evals (
    id TEXT PRIMARY KEY, org INTEGER NOT NULL, sealed BLOB, previewed INTEGER NOT NULL,
    stale INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX evals_stale ON evals (org) WHERE stale > 0;
-- `rollout` is a copy of the record in the eval's folder, so that polling reads no file.
-- `spends`: it uses a model. `unreached`: the names, with spaces between, that it was there to test and missed.
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, org INTEGER NOT NULL, prompt TEXT NOT NULL,
    eval TEXT NOT NULL, slot INTEGER NOT NULL, crashes INTEGER NOT NULL DEFAULT 0,
    harness TEXT NOT NULL, model TEXT, status TEXT NOT NULL, failure_reason TEXT, retried_as TEXT,
    waiting INTEGER NOT NULL DEFAULT 0, created_at TEXT NOT NULL, started_at TEXT, finished_at TEXT,
    rollout TEXT, spends INTEGER NOT NULL DEFAULT 0, unreached TEXT NOT NULL DEFAULT ''
);
CREATE INDEX runs_by_org ON runs (org);
CREATE INDEX runs_by_prompt ON runs (org, prompt);
CREATE INDEX runs_by_status ON runs (status, org);
CREATE INDEX runs_by_eval ON runs (eval);
CREATE INDEX runs_waiting ON runs (org) WHERE waiting = 1;
CREATE TABLE schedule (org INTEGER NOT NULL, prompt TEXT NOT NULL, at TEXT NOT NULL, PRIMARY KEY (org, prompt));
CREATE TABLE spending (org INTEGER NOT NULL, day TEXT NOT NULL, usd REAL NOT NULL, PRIMARY KEY (org, day));
