CREATE TABLE IF NOT EXISTS experiments (
    key      INTEGER PRIMARY KEY AUTOINCREMENT,
    id       TEXT NOT NULL UNIQUE,
    name     TEXT NOT NULL,
    created  TEXT NOT NULL,
    header   TEXT NOT NULL,
    overview TEXT
);

CREATE TABLE IF NOT EXISTS cases (
    experiment INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    id         TEXT NOT NULL,
    data       TEXT NOT NULL,
    PRIMARY KEY (experiment, position)
);

CREATE TABLE IF NOT EXISTS scorers (
    experiment INTEGER NOT NULL,
    name       TEXT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (experiment, name)
);

-- id is experiment * 2^32 + the trial's position, so a commit touches no index.
CREATE TABLE IF NOT EXISTS trials (
    id            INTEGER PRIMARY KEY,
    experiment    INTEGER NOT NULL,
    case_position INTEGER NOT NULL,
    variant       TEXT NOT NULL,
    repeat        INTEGER NOT NULL,
    status        TEXT NOT NULL,
    started       REAL,
    latency       REAL,
    error         TEXT,
    output        TEXT NOT NULL,
    details       TEXT
);

CREATE TABLE IF NOT EXISTS gradings (
    trial   INTEGER NOT NULL,
    scorer  TEXT NOT NULL,
    grading TEXT NOT NULL,
    PRIMARY KEY (trial, scorer)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS replies (
    key   TEXT PRIMARY KEY,
    entry TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS exports (
    target TEXT NOT NULL,
    item   TEXT NOT NULL,
    note   TEXT NOT NULL,
    PRIMARY KEY (target, item)
) WITHOUT ROWID;
