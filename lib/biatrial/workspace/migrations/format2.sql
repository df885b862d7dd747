-- The tables of format 2. No path in them is absolute.

CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL);

-- A scan is its content. Its row outlives its file, and follows that file to a new name.
CREATE TABLE scans (
    key TEXT PRIMARY KEY,                  -- names its folder under scans/
    id TEXT NOT NULL,
    former_id TEXT,
    path PATH NOT NULL,                    -- within the studies folder
    stamp TEXT NOT NULL,                   -- the file's size and time
    present FLAG NOT NULL DEFAULT 1,
    verified FLAG NOT NULL DEFAULT 0,      -- the next three are of the file at that stamp
    digest TEXT,
    checksum TEXT,
    geometry TEXT,
    error TEXT,                            -- why it cannot be read
    doubt TEXT NOT NULL DEFAULT '',        -- why it may not be the LGE
    table_row TEXT,                        -- its row in scans.csv
    patient_name TEXT NOT NULL DEFAULT '',
    site TEXT NOT NULL DEFAULT '',
    split TEXT NOT NULL DEFAULT '',
    details TEXT NOT NULL DEFAULT '{}',    -- the other columns, as JSON
    locked FLAG NOT NULL DEFAULT 0,
    held_out FLAG,                         -- settled at its first submission
    set_aside TEXT,                        -- the reason
    holder TEXT,
    held_until REAL NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX scans_by_id ON scans (id) WHERE present;
CREATE INDEX scans_by_presence ON scans (present);
CREATE INDEX scans_by_digest ON scans (digest);

CREATE TABLE locked_patients (patient TEXT PRIMARY KEY);
CREATE TABLE withdrawals (hash TEXT PRIMARY KEY);

CREATE TABLE drafts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scan TEXT NOT NULL REFERENCES scans ON DELETE CASCADE,
    origin TEXT NOT NULL,
    geometry TEXT NOT NULL,
    file TEXT,                             -- NULL where there is a failure instead
    failure TEXT,
    warning TEXT,
    uncertainty REAL NOT NULL DEFAULT 0,
    uncertain_slice INTEGER,
    embedding BLOB,
    current FLAG NOT NULL DEFAULT 1,       -- it may be served again
    handed_out FLAG NOT NULL DEFAULT 0     -- and so is kept for good
);
CREATE INDEX drafts_by_scan ON drafts (scan);

CREATE TABLE revisions (
    scan TEXT NOT NULL REFERENCES scans ON DELETE CASCADE,
    number INTEGER NOT NULL,
    author TEXT NOT NULL,
    created REAL NOT NULL,
    minutes REAL,
    checksum TEXT NOT NULL,
    geometry TEXT NOT NULL,
    base INTEGER,                          -- the revision that it was made from
    draft INTEGER REFERENCES drafts,       -- the draft that it, or that revision, was made from
    draft_origin TEXT,
    accepted FLAG NOT NULL,
    dice REAL,
    added_path_mm REAL,
    flag TEXT,
    confirmed FLAG NOT NULL DEFAULT 0,
    archived FLAG NOT NULL DEFAULT 0,
    marks TEXT NOT NULL DEFAULT '{}',       -- planes called right, openings moved by hand
    PRIMARY KEY (scan, number),
    FOREIGN KEY (scan, base) REFERENCES revisions
);
CREATE INDEX revisions_by_draft ON revisions (draft);

-- What a person painted. A revision with no row here painted whatever differs from its draft.
CREATE TABLE painted (
    scan TEXT NOT NULL,
    number INTEGER NOT NULL,
    mask BLOB NOT NULL,                    -- run-length encoded
    PRIMARY KEY (scan, number),
    FOREIGN KEY (scan, number) REFERENCES revisions ON DELETE CASCADE
);

CREATE TABLE checkouts (
    id TEXT PRIMARY KEY,
    scan TEXT NOT NULL REFERENCES scans ON DELETE CASCADE,
    user TEXT NOT NULL,
    in_viewer FLAG NOT NULL,
    blind FLAG NOT NULL DEFAULT 0,         -- it is for a second reading
    opened REAL NOT NULL,
    seen INTEGER NOT NULL,                 -- the newest revision that the person knows of, or 0
    revision INTEGER,
    draft INTEGER REFERENCES drafts,
    parent TEXT REFERENCES checkouts ON DELETE SET NULL,
    parent_sequence INTEGER,
    sequence INTEGER NOT NULL DEFAULT 0,
    submitted_minutes REAL NOT NULL DEFAULT 0,
    FOREIGN KEY (scan, revision) REFERENCES revisions
);
CREATE INDEX checkouts_by_scan ON checkouts (scan);
CREATE INDEX checkouts_by_parent ON checkouts (parent);

CREATE TABLE autosaves (
    checkout TEXT PRIMARY KEY REFERENCES checkouts ON DELETE CASCADE,
    saved REAL NOT NULL,
    superseded FLAG NOT NULL DEFAULT 0,    -- a later checkout went on from it, or it was dropped
    minutes REAL NOT NULL,
    restored_revision INTEGER,
    restored_draft INTEGER,
    marks TEXT NOT NULL DEFAULT '{}',       -- planes called right, openings moved by hand
    label BLOB NOT NULL,                   -- run-length encoded, as is the next
    painted BLOB
);

-- The files in labels/final that have been written by us, or taken in.
CREATE TABLE mirrored (
    name PATH PRIMARY KEY,
    stamp TEXT NOT NULL,
    checksum TEXT NOT NULL,
    scan TEXT NOT NULL REFERENCES scans ON DELETE CASCADE,
    shows TEXT                             -- which of the scan's files it is a copy of, if ours
);

CREATE TABLE learned (
    version INTEGER NOT NULL REFERENCES versions,
    digest TEXT NOT NULL,
    PRIMARY KEY (version, digest)
);
CREATE TABLE serving (site TEXT PRIMARY KEY, version INTEGER NOT NULL REFERENCES versions);
CREATE TABLE jobs (id TEXT PRIMARY KEY, started REAL NOT NULL, record TEXT NOT NULL);

CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    user TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    expires REAL NOT NULL
);

-- A site, or one scan, that is a person's to label. One who is limited sees nothing else.
ALTER TABLE users ADD COLUMN limited FLAG NOT NULL DEFAULT 0;
CREATE TABLE assignments (
    user TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    site TEXT,
    scan TEXT REFERENCES scans ON DELETE CASCADE
);

CREATE TABLE second_readings (
    scan TEXT NOT NULL REFERENCES scans ON DELETE CASCADE,
    reader TEXT NOT NULL,
    from_draft FLAG NOT NULL,
    due REAL NOT NULL,
    submitted REAL,                        -- NULL, as is the rest, until it has been read
    minutes REAL,
    draft_origin TEXT,
    file TEXT,
    geometry TEXT,
    painted BLOB,                          -- run-length encoded
    marks TEXT NOT NULL DEFAULT '{}',      -- planes called right, openings moved by hand
    PRIMARY KEY (scan, reader)
);

CREATE TABLE reviews (
    scan TEXT NOT NULL,
    revision INTEGER NOT NULL,
    decision TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    created REAL NOT NULL,
    comment TEXT NOT NULL,
    place TEXT,                            -- a voxel of the scan in LPS order, as JSON
    FOREIGN KEY (scan, revision) REFERENCES revisions ON DELETE CASCADE
);
CREATE INDEX reviews_by_scan ON reviews (scan);

CREATE TABLE snapshots (
    name TEXT PRIMARY KEY,
    created REAL NOT NULL,
    author TEXT NOT NULL,
    settings TEXT NOT NULL,                -- JSON
    enrolled INTEGER NOT NULL              -- more than its scans once a purge has taken some
);
CREATE TABLE snapshot_scans (
    snapshot TEXT NOT NULL REFERENCES snapshots,
    scan TEXT NOT NULL REFERENCES scans ON DELETE CASCADE,
    label TEXT,                            -- one of the scan's files
    row TEXT NOT NULL,                     -- of the study's table, as JSON
    PRIMARY KEY (scan, snapshot)
);
