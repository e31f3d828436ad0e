CREATE TABLE experiments (
    key      INTEGER PRIMARY KEY AUTOINCREMENT,
    id       TEXT NOT NULL UNIQUE,
    name     TEXT NOT NULL,
    created  TEXT NOT NULL,
    header   TEXT NOT NULL,
    overview TEXT
);

-- A case that was removed from its experiment has no position. Its trials stay, in case it comes back.
CREATE TABLE cases (
    experiment INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    id         TEXT NOT NULL,
    position   INTEGER,
    data       TEXT NOT NULL,
    PRIMARY KEY (experiment, id)
);

-- Rows are only ever added. Of those with one experiment, variant, case and repeat, the latest counts.
CREATE TABLE trials (
    id         INTEGER PRIMARY KEY,
    experiment INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    variant    TEXT NOT NULL,
    case_id    TEXT NOT NULL,
    repeat     INTEGER NOT NULL,
    status     TEXT NOT NULL,
    started    REAL,
    ended      REAL,
    latency    REAL,
    error      TEXT,
    summary    TEXT,
    output     TEXT NOT NULL,
    details    TEXT
);
-- It has all that opening an experiment reads, which would otherwise be spread thinly between the outputs.
CREATE INDEX trials_by_experiment
    ON trials (experiment, id, variant, case_id, repeat, status, started, ended, latency, error, summary);

-- The version of each scorer whose scores count.
CREATE TABLE scorers (
    experiment INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    name       TEXT NOT NULL,
    position   INTEGER NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (experiment, name)
);

CREATE TABLE scores (
    experiment INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    trial      INTEGER NOT NULL,
    scorer     TEXT NOT NULL,
    version    TEXT NOT NULL,
    result     TEXT NOT NULL,
    PRIMARY KEY (experiment, trial, scorer, version)
) WITHOUT ROWID;

-- A label holds in every experiment of its name. One that came from an import also names the trial that it was given to.
CREATE TABLE labels (
    id              INTEGER PRIMARY KEY,
    experiment_name TEXT NOT NULL,
    name            TEXT NOT NULL,
    question        TEXT NOT NULL,
    case_id         TEXT NOT NULL,
    output_hash     TEXT NOT NULL,
    label           TEXT NOT NULL,
    is_random       INTEGER NOT NULL DEFAULT 1,
    experiment      INTEGER,
    trial           INTEGER
);
CREATE INDEX labels_by_output ON labels (experiment_name, case_id, output_hash);

-- Messages, media and other long values, each once in the whole store. Media is a BLOB, and the rest JSON.
CREATE TABLE contents (
    hash  TEXT PRIMARY KEY,
    value NOT NULL
);

CREATE TABLE content_uses (
    experiment INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    hash       TEXT NOT NULL,
    PRIMARY KEY (experiment, hash)
) WITHOUT ROWID;

CREATE TABLE payments (
    experiment INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    role       TEXT NOT NULL,
    name       TEXT NOT NULL,
    model      TEXT NOT NULL,
    usage      TEXT NOT NULL,
    PRIMARY KEY (experiment, role, name, model)
) WITHOUT ROWID;

CREATE TABLE replies (
    key     TEXT PRIMARY KEY,
    entry   TEXT NOT NULL,
    case_id TEXT
);

CREATE TABLE exports (
    target TEXT NOT NULL,
    item   TEXT NOT NULL,
    note   TEXT NOT NULL,
    PRIMARY KEY (target, item)
) WITHOUT ROWID;

CREATE TABLE widgets (
    kind  TEXT NOT NULL,
    name  TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);
