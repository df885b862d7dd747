"""`labels/final/` in the studies folder, where MONAI Label users expect each scan's newest label.

People and other programs write there too. Such a file is an outside label. Files are known by
their checksums, so a copy of the folder holds nothing new.
"""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from biatrial.storage import atomic, file_digest, stamp_of
from biatrial.text import printable
from biatrial.volumes.files import stem_of, suffix_of
from biatrial.workspace.database import Database
from biatrial.workspace.records import ScanRecord


@dataclass(frozen=True)
class Mirrored:
    """A row of the `mirrored` table: a file that we wrote, or took in."""

    name: str
    stamp: str
    checksum: str
    #: The scan's key.
    scan: str
    #: The name of the workspace's file that it is a copy of; None for an outside label.
    shows: str | None


class Mirror:
    """The folder, and which of its files have been dealt with."""

    def __init__(self, database: Database, studies: Path) -> None:
        self.folder = studies / "labels" / "final"
        self._database = database
        self._stock_index = studies / "datastore_v2.json"

    def known(self, scan: ScanRecord | None = None) -> list[Mirrored]:
        """The files dealt with: all, or those that are a scan's or have its name."""
        if scan is None:
            return self._database.select(Mirrored, "mirrored")
        name = os.fsencode(name_for(scan))
        return self._database.select(
            Mirrored, "mirrored WHERE scan = ? OR name = ?", scan.key, name
        )

    def unseen(self, scan_id: str | None = None) -> dict[str, list[Path]]:
        """The files that are new, or whose times have changed, by scan ID; all, or one scan's."""
        found: dict[str, list[Path]] = {}
        names = sorted(os.listdir(self.folder)) if self.folder.is_dir() else []  # noqa: PTH208
        if scan_id:
            names = [name for name in names if name.startswith(scan_id)]
        stamps = {row.name: row.stamp for row in self.known()} if not scan_id else {}
        for name in (name for name in names if suffix_of(name) and not name.startswith(".")):
            stamp = stamps.get(name) if not scan_id else self._stamp_of(name)
            if stamp_of(path := self.folder / name) not in (None, stamp):
                found.setdefault(printable(stem_of(name)), []).append(path)
        return found

    def is_known(self, scan: ScanRecord, path: Path, checksum: str) -> bool:
        """Whether a file was dealt with, under its own name or the scan's earlier one."""
        rows = self._database.select(
            Mirrored,
            "mirrored WHERE checksum = ? AND (name = ? OR scan = ?) ORDER BY scan = ?",
            checksum, os.fsencode(path.name), scan.key, scan.key,
        )  # fmt: skip
        if rows:
            self._record(path, checksum, rows[-1].scan, rows[-1].shows)
        return bool(rows)

    def mark_taken_in(self, scan: ScanRecord, path: Path, checksum: str) -> None:
        """Record that an outside label is among a scan's revisions."""
        self._record(path, checksum, scan.key, None)

    def stock_names(self, scan_id: str) -> dict[int, str]:
        """The segment names that stock MONAI Label stored with a scan's label, by value."""
        try:
            labels = json.loads(self._stock_index.read_bytes())["objects"][scan_id]["labels"]
            segments = labels["final"]["info"]["label_info"]
            return {value: segment["name"] for value, segment in enumerate(segments, start=1)}
        except OSError, ValueError, LookupError, TypeError:
            return {}

    def write(self, scan: ScanRecord, source: Path) -> None:
        """Copy one of a scan's files in, under the scan's ID."""
        with atomic(path := self.folder / name_for(scan)) as staged:
            shutil.copyfile(source, staged)
        self._record(path, file_digest(source), scan.key, source.name)

    def remove(self, row: Mirrored) -> None:
        """Forget a file, and delete it unless somebody has changed it."""
        if (path := self.folder / row.name).is_file() and file_digest(path) == row.checksum:
            path.unlink()
        self._database.run("DELETE FROM mirrored WHERE name = ?", os.fsencode(row.name))

    def _stamp_of(self, name: str) -> str | None:
        return self._database.value("SELECT stamp FROM mirrored WHERE name = ?", os.fsencode(name))

    def _record(self, path: Path, checksum: str, scan: str, shows: str | None) -> None:
        self._database.put(
            "mirrored",
            name=os.fsencode(path.name),
            stamp=stamp_of(path) or "",
            checksum=checksum,
            scan=scan,
            shows=shows,
        )


def name_for(scan: ScanRecord) -> str:
    """The file that should hold a scan's newest label."""
    return f"{scan.id}.nii.gz"
