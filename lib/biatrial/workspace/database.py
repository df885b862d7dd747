"""The workspace's one SQLite database. Its layout is the stored format: change it by migration."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from biatrial.errors import BiatrialError

FORMAT = 1

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE scans (
    id TEXT PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,      -- within the studies folder
    stamp TEXT,                     -- size and time of the file; NULL while it is missing
    digest TEXT, checksum TEXT,     -- of the voxels and of the file, once that stamp has been read
    patient TEXT NOT NULL, site TEXT NOT NULL, split TEXT NOT NULL,
    set_aside TEXT,                 -- the reason
    holder TEXT, held_until REAL NOT NULL DEFAULT 0
);
CREATE TABLE sides (                -- by scan, so that renaming a patient does not move them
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
CREATE TABLE outside_labels (       -- files in labels/final that have been dealt with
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
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Database:
    """A connection that threads share. A statement outside a transaction commits at once."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        try:
            # Not write-ahead logging, which fails on the network drives that hospitals use.
            self._connection = sqlite3.connect(
                path, 30, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            self.run("PRAGMA secure_delete = ON")
            found = self.run("PRAGMA user_version")[0][0]
            if found == 0:
                self._connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise BiatrialError(f"{path}: {error}. Restore the workspace from a backup.") from error
        if found > FORMAT:
            raise BiatrialError(
                f"{path}: a later release wrote it (format {found}). Upgrade biatrial."
            )

    def run(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        """Execute one statement and return its rows."""
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    def put(self, table: str, row: dict[str, Any]) -> None:
        """Insert a row, in place of any with the same key."""
        marks = ", ".join("?" * len(row))
        self.run(f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({marks})", *row.values())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the statements inside one step, which no other thread or process comes between."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE")
            with self._connection:
                yield
