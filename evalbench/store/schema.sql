-- Experiments with the same `label_scope` share their labels. It is the name, or empty if the user gave none.
CREATE TABLE experiments (
    key      INTEGER PRIMARY KEY AUTOINCREMENT,
    id       TEXT NOT NULL UNIQUE,
    name     TEXT NOT NULL,
    created  TEXT NOT NULL,
    header   TEXT NOT NULL,
    overview TEXT,
    label_scope TEXT NOT NULL
);

-- A case that was removed from its experiment has no position. Its trials stay, in case it comes back.
CREATE TABLE cases (
    experiment INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    id         TEXT NOT NULL,
    position   INTEGER,
    data       TEXT NOT NULL,
    PRIMARY KEY (experiment, id)
);
CREATE INDEX cases_in_order ON cases (experiment, position);

-- The names of what a trial, a score or a label was given. Its `given` is a hash of their values.
CREATE TABLE reads (
    key   INTEGER PRIMARY KEY,
    names TEXT NOT NULL UNIQUE
);

-- Rows are only ever added. Of those with one experiment, variant, case and repeat, the latest that holds counts.
CREATE TABLE trials (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    experiment INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    variant    TEXT NOT NULL,
    case_id    TEXT NOT NULL,
    repeat     INTEGER NOT NULL,
    reads      INTEGER NOT NULL,
    given      INTEGER NOT NULL,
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
    ON trials (experiment, id, variant, case_id, repeat, reads, given, status, started, ended, latency, error, summary);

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
    scorer     TEXT NOT NULL,
    version    TEXT NOT NULL,
    trial      INTEGER NOT NULL,
    reads      INTEGER NOT NULL,
    given      INTEGER NOT NULL,
    result     TEXT NOT NULL,
    PRIMARY KEY (experiment, scorer, version, trial)
) WITHOUT ROWID;

-- A label holds for its output wherever the case's values are those that it was given. One with no `reads` goes by its
-- `case_id`. One that came from an import also names the trial that it was given to.
CREATE TABLE labels (
    id          INTEGER PRIMARY KEY,
    scope       TEXT NOT NULL,
    name        TEXT NOT NULL,
    question    TEXT NOT NULL,
    case_id     TEXT NOT NULL,
    reads       INTEGER,
    given       INTEGER,
    output_hash TEXT NOT NULL,
    label       TEXT NOT NULL,
    experiment  INTEGER,
    trial       INTEGER
);
CREATE INDEX labels_by_output ON labels (scope, output_hash);

-- Each time that outputs were drawn at random for people to label: which, and with what chance.
CREATE TABLE draws (
    experiment INTEGER NOT NULL REFERENCES experiments ON DELETE CASCADE,
    kind       TEXT NOT NULL, -- 'outputs' of one variant, or 'pairs' of a comparison.
    draw       TEXT NOT NULL,
    UNIQUE (experiment, draw)
);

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
    run        TEXT NOT NULL,
    role       TEXT NOT NULL,
    name       TEXT NOT NULL,
    model      TEXT NOT NULL,
    usage      TEXT NOT NULL,
    PRIMARY KEY (experiment, run, role, name, model)
) WITHOUT ROWID;

-- A batch that is sent to a provider, from before its submission until its replies are in `replies`.
CREATE TABLE batches (
    id    TEXT PRIMARY KEY,
    state TEXT NOT NULL
);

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
