"""The workspace's one SQLite database. Its layout is the stored format: see `migrations`."""

import errno
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from biatrial.errors import WorkspaceError

_BUSY_SECONDS = 30
_ERRNO = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_IOERR: errno.EIO,
}

# Column types. A path is stored as its bytes, since a file's name need not be UTF-8.
sqlite3.register_converter("FLAG", lambda stored: stored != b"0")
sqlite3.register_converter("PATH", os.fsdecode)


class Database:
    """A connection that threads share. A statement outside a transaction commits at once.

    A failure of the disk is raised as `OSError`, as it is for any other file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._explained():
            # Not write-ahead logging, which fails on the network drives that hospitals use.
            self._connection = sqlite3.connect(
                path,
                timeout=_BUSY_SECONDS,
                detect_types=sqlite3.PARSE_DECLTYPES,
                autocommit=True,
                check_same_thread=False,
            )
        self._connection.row_factory = sqlite3.Row
        self.run("PRAGMA secure_delete = ON")
        self.run("PRAGMA foreign_keys = ON")
        if self.value("PRAGMA quick_check(1)") != "ok":
            raise self._damaged()

    def run(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        """Execute one statement and return its rows."""
        with self._lock, self._explained():
            return self._connection.execute(statement, values).fetchall()

    def run_script(self, statements: str) -> None:
        """Execute several statements, within any transaction that is open."""
        with self._lock, self._explained():
            self._connection.executescript(statements)

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row; None if there is no row."""
        rows = self.run(statement, *values)
        return rows[0][0] if rows else None

    def select[Record](self, kind: type[Record], source: str, *values: Any) -> list[Record]:
        """Rows as a dataclass whose fields name the columns. `source` is all that follows FROM."""
        columns = ", ".join(field.name for field in fields(kind))  # type: ignore[arg-type]
        return [kind(*row) for row in self.run(f"SELECT {columns} FROM {source}", *values)]

    def insert(self, table: str, /, **row: Any) -> int:
        """Add a row, and return its number."""
        marks = ", ".join("?" * len(row))
        statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks}) RETURNING rowid"
        return self.value(statement, *row.values())

    def put(self, table: str, /, **row: Any) -> None:
        """Add a row, in place of any with the same key."""
        marks = ", ".join("?" * len(row))
        self.run(f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({marks})", *row.values())

    def update(self, table: str, where: Mapping[str, Any], /, **changes: Any) -> bool:
        """Change the rows that have some values, and return whether there were any."""
        assignments = ", ".join(f"{column} = ?" for column in changes)
        condition = " AND ".join(f"{column} IS ?" for column in where)
        statement = f"UPDATE {table} SET {assignments} WHERE {condition} RETURNING 1"
        return bool(self.run(statement, *changes.values(), *where.values()))

    def setting(self, name: str) -> Any:
        """A value that belongs to the workspace as a whole; None if it is not set."""
        return self.value("SELECT value FROM settings WHERE name = ?", name)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the statements inside one step, which no other thread or process comes between."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE")
            try:
                yield
                self.run("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.run("ROLLBACK")

    def copy_to(self, path: Path) -> None:
        """Write a backup."""
        with self._lock, self._explained(), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _ERRNO:
                raise OSError(_ERRNO[code], os.strerror(_ERRNO[code]), str(self.path)) from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self._damaged() from error
            raise

    def _damaged(self) -> WorkspaceError:
        return WorkspaceError(f"{self.path}: it is damaged. Restore the workspace from a backup.")
