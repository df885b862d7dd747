"""Format 1, as release 0.1 wrote it."""

from pathlib import Path

from biatrial.workspace.database import Database

_TABLES = """
CREATE TABLE scans (
    id TEXT PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    stamp TEXT,
    digest TEXT, checksum TEXT,
    patient TEXT NOT NULL, site TEXT NOT NULL, split TEXT NOT NULL,
    set_aside TEXT,
    holder TEXT, held_until REAL NOT NULL DEFAULT 0
);
CREATE TABLE sides (
    scan TEXT PRIMARY KEY, held_out INTEGER NOT NULL
);
CREATE TABLE revisions (
    scan TEXT NOT NULL, number INTEGER NOT NULL,
    author TEXT NOT NULL, created REAL NOT NULL, minutes REAL,
    scan_digest TEXT NOT NULL, checksum TEXT NOT NULL,
    draft_origin TEXT, accepted INTEGER NOT NULL, dice REAL, added_path_mm REAL,
    flag TEXT, confirmed INTEGER NOT NULL, archived INTEGER NOT NULL,
    PRIMARY KEY (scan, number)
);
CREATE TABLE outside_labels (
    name TEXT PRIMARY KEY, stamp TEXT NOT NULL
);
CREATE TABLE drafts (
    scan TEXT NOT NULL, origin TEXT NOT NULL, scan_digest TEXT NOT NULL,
    doubt REAL NOT NULL, doubtful_slice INTEGER NOT NULL, appearance BLOB NOT NULL,
    warning TEXT, failure TEXT, handed REAL,
    PRIMARY KEY (scan, origin)
);
CREATE TABLE versions (
    number INTEGER PRIMARY KEY, parent INTEGER, created REAL NOT NULL, verdict TEXT
);
CREATE TABLE serving (site TEXT PRIMARY KEY, version INTEGER NOT NULL);
CREATE TABLE users (name TEXT PRIMARY KEY, role TEXT NOT NULL, password_hash BLOB NOT NULL);
CREATE TABLE tokens (hash TEXT PRIMARY KEY, user TEXT NOT NULL, expires REAL NOT NULL);
"""


def create(database: Database, studies: Path) -> list[Path]:
    """Make the tables."""
    database.run_script(_TABLES)
    return []
