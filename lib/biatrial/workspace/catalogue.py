"""Keeping the `scans` table true to the files, so that labels follow content and not names."""

import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from biatrial.text import printable
from biatrial.volumes.files import stem_of, suffix_of
from biatrial.workspace.database import Database
from biatrial.workspace.records import ScanRecord

_HAS_WORK = """(
    EXISTS (SELECT 1 FROM revisions WHERE scan = key)
    OR EXISTS (SELECT 1 FROM checkouts WHERE scan = key)
)"""


@dataclass(frozen=True)
class Content:
    """What a file was found to hold."""

    digest: str
    checksum: str | None
    geometry: str


def id_for(path: str) -> str:
    """The ID that a file gets unless another has it."""
    return "series" if path == "." else printable(stem_of(path).replace("/", "__"))


class Catalogue:
    """Which row each file has. Until the file is read, that is a guess from its time or name."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def where(self, condition: str, *values: Any) -> list[ScanRecord]:
        """The rows that meet a condition."""
        return self._database.select(ScanRecord, f"scans WHERE {condition}", *values)

    def to_verify(self) -> list[ScanRecord]:
        """The scans whose files may have changed, and that have work on them or may inherit it."""
        inherits = f"digest IN (SELECT digest FROM scans WHERE NOT present AND {_HAS_WORK})"
        return self.where(
            f"present AND NOT verified AND error IS NULL AND ({_HAS_WORK} OR {inherits})"
        )

    def has_work(self, record: ScanRecord) -> bool:
        """Whether anybody has opened or labelled a scan."""
        return bool(self.where(f"key = ? AND {_HAS_WORK}", record.key))

    def update(self, stamps: Mapping[str, str]) -> None:
        """Give a row to each file, given as its stamp by path, and mark the other rows as gone."""
        records = self.where("1 ORDER BY present, rowid")
        settled = {r.path: r for r in records if r.present and stamps.get(r.path) == r.stamp}
        free = {r.key: r for r in records if settled.get(r.path) is not r}
        for record in (record for record in free.values() if record.present):
            self._change(record, present=False)
        new = {path: stamps[path] for path in sorted(stamps.keys() - settled.keys())}
        taken = {record.id for record in settled.values()}
        ids = _ids_for(new, taken, {r.path: r.id for r in free.values() if r.present})

        # A move keeps a file's stamp, an edit its path, and a change of format its ID.
        clues: list[tuple[Callable[[ScanRecord], object], Callable[[str], object]]] = [
            (lambda record: (record.path, record.stamp), lambda path: (path, stamps[path])),
            (lambda record: record.stamp, stamps.get),
            (lambda record: record.path, str),
            (lambda record: record.id, ids.get),
        ]
        for of_record, of_file in clues if new else ():
            known = {of_record(record): record for record in free.values()}
            counts = Counter(map(of_file, new))
            for path in list(new):
                if counts[of_file(path)] == 1 and (match := known.get(of_file(path))):
                    self._attach(free.pop(match.key), ids[path], path, new.pop(path))
        for path, stamp in new.items():
            self._add(ids[path], path, stamp)
        for gone in (
            record for record in free.values() if record.present and self.has_work(record)
        ):
            for copy in self.where(f"digest = ? AND present AND NOT {_HAS_WORK}", gone.digest):
                self._change(copy, verified=False)

    def identify(self, guess: ScanRecord, content: Content) -> bool:
        """Record what a file holds, and return whether that gave it another row."""
        with self._database.transaction():
            if not self.where("key = ? AND present AND stamp = ?", guess.key, guess.stamp):
                return False  # it changed again while it was read
            is_same = guess.digest in (None, content.digest)
            owner = guess if is_same and self.has_work(guess) else self._owner_of(content)
            owner = owner or (guess if is_same else None)
            key = owner.key if owner else None
            if key != guess.key:
                self._change(guess, present=False, stamp="")
                if guess.digest is None:
                    self._database.run(
                        "DELETE FROM scans WHERE key = ? AND key NOT IN "
                        "(SELECT scan FROM snapshot_scans)",
                        guess.key,
                    )
                if owner:
                    self._attach(owner, guess.id, guess.path, guess.stamp)
                else:
                    key = self._add(guess.id, guess.path, guess.stamp)
                self._database.update(
                    "scans", {"key": key}, holder=guess.holder, held_until=guess.held_until
                )
            self._database.update("scans", {"key": key}, verified=True, error=None, **vars(content))
            return key != guess.key

    def _owner_of(self, content: Content) -> ScanRecord | None:
        """The row of these voxels whose own file has gone, if it has anything to pass on."""
        found = self.where(
            f"digest = ? AND NOT present AND ({_HAS_WORK} OR set_aside IS NOT NULL OR locked "
            "OR patient_name != '') ORDER BY (SELECT max(created) FROM revisions WHERE scan = key)",
            content.digest,
        )
        return found[-1] if found else None

    def _attach(self, record: ScanRecord, scan_id: str, path: str, stamp: str) -> None:
        self._change(
            record,
            id=scan_id,
            former_id=record.former_id if scan_id == record.id else record.id,
            path=os.fsencode(path),
            stamp=stamp,
            present=True,
            verified=False,
            error=None,
        )

    def _add(self, scan_id: str, path: str, stamp: str) -> str:
        key = secrets.token_hex(10)
        self._database.insert("scans", key=key, id=scan_id, path=os.fsencode(path), stamp=stamp)
        return key

    def _change(self, record: ScanRecord, **changes: Any) -> None:
        self._database.update("scans", {"key": record.key}, **changes)


def _ids_for(paths: Iterable[str], taken: set[str], earlier: Mapping[str, str]) -> dict[str, str]:
    """A file that has only changed keeps its ID. Beside a namesake, one gets its suffix."""
    ids = {path: earlier[path] for path in paths if path in earlier}
    taken = taken | set(ids.values())
    for path in (path for path in paths if path not in earlier):
        scan_id = id_for(path)
        while scan_id in taken:
            scan_id += (suffix_of(path) or ".dicom").replace(".", "_")
        taken.add(ids.setdefault(path, scan_id))
    return ids
