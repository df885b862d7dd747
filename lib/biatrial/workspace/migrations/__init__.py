"""Bringing a workspace to today's format, one released format at a time.

Each step runs in one transaction, and changes no file that is already there, so a crash leaves the
earlier format whole. A new workspace takes every step too.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

from biatrial.errors import WorkspaceError
from biatrial.storage import atomic
from biatrial.workspace.database import Database
from biatrial.workspace.migrations import format1, format2

#: The folder of a workspace that holds it as it was before each step.
BACKUPS = "backups"

#: Each is given the database and the studies folder, and returns the files that it has made spare.
_STEPS: list[Callable[[Database, Path], list[Path]]] = [format1.create, format2.migrate]

FORMAT = len(_STEPS)


def migrate(database: Database, studies: Path) -> None:
    """Take the steps that a workspace lacks.

    Raises:
        WorkspaceError: if a later release wrote it, or its database is empty beside stored work.
    """
    home, first = database.path.parent, _format_of(database)
    if first > FORMAT:
        raise WorkspaceError(
            f"{database.path}: a later release wrote it (format {first}). Upgrade biatrial."
        )
    if first == 0 and any((home / "scans").glob("*")):
        raise WorkspaceError(
            f"{database.path}: it is empty, but the workspace holds labels or drafts. Restore it "
            f"from a backup, or move {home.name} away to start afresh."
        )
    for found in range(first, FORMAT):
        backup = home / BACKUPS / f"format-{found}"
        if first:
            with atomic(backup / database.path.name) as staged:
                database.copy_to(staged)
        with database.transaction():
            if _format_of(database) != found:  # another process was quicker
                continue
            spare = _STEPS[found](database, studies)
            database.run(f"PRAGMA user_version = {found + 1}")
        for path in spare:
            (kept := backup / path.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, kept)


def _format_of(database: Database) -> int:
    return database.value("PRAGMA user_version")
