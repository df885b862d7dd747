"""`labels/final/` in the studies folder, where MONAI Label users expect each scan's newest label.

People and other programs write there too. Such a file is an outside label: it is taken in as a
revision, and a copy of it is kept, before anything replaces it.
"""

import json
import os
import shutil
from pathlib import Path

from biatrial.storage import atomic, file_digest, stamp_of
from biatrial.volumes.files import stem_of, suffix_of
from biatrial.workspace.database import Database
from biatrial.workspace.revisions import Revision, Revisions
from biatrial.workspace.scans import Scans


class Mirror:
    """The mirror of the newest revisions."""

    def __init__(
        self, database: Database, studies: Path, scans: Scans, revisions: Revisions
    ) -> None:
        self._database = database
        self._folder = studies / "labels" / "final"
        self._stock_index = studies / "datastore_v2.json"
        self._scans = scans
        self._revisions = revisions

    def unseen(self) -> dict[str, list[Path]]:
        """The files that are new or have changed since they were last dealt with, by scan ID."""
        seen = dict(map(tuple, self._database.run("SELECT * FROM outside_labels")))
        found: dict[str, list[Path]] = {}
        for entry in os.scandir(self._folder) if self._folder.is_dir() else ():
            is_label = suffix_of(entry.name) and not entry.name.startswith(".")
            if is_label and seen.get(entry.name) != stamp_of(entry):
                found.setdefault(stem_of(entry.name), []).append(Path(entry))
        return found

    def keep(self, scan_id: str, path: Path) -> Path | None:
        """Copy an outside label into the workspace; None if it is one of the revisions."""
        checksum = file_digest(path)
        kept = self._scans.folder(scan_id) / f"outside-{checksum[:16]}{suffix_of(path.name)}"
        if checksum in {revision.checksum for revision in self._revisions.of(scan_id)}:
            return None
        with atomic(kept) as staged:
            shutil.copyfile(path, staged)
        return kept

    def mark_seen(self, path: Path) -> None:
        """Record that a file, as it is now, has been dealt with."""
        self._database.put("outside_labels", {"name": path.name, "stamp": stamp_of(path)})

    def stock_names(self, scan_id: str) -> dict[int, str]:
        """The segment names that stock MONAI Label stored with a scan's label, by value."""
        try:
            label = json.loads(self._stock_index.read_bytes())["objects"][scan_id]["labels"][
                "final"
            ]
            return {
                value: s["name"] for value, s in enumerate(label["info"]["label_info"], start=1)
            }
        except OSError, ValueError, LookupError, TypeError:
            return {}

    def write(self, revision: Revision) -> None:
        """Put a revision in the mirror."""
        path = self._folder / f"{revision.scan}.nii.gz"
        with atomic(path) as staged:
            shutil.copyfile(self._revisions.file(revision), staged)
        self.mark_seen(path)

    def is_behind(self, revision: Revision) -> bool:
        """Whether the mirror lacks a revision, as after a crash just before it was copied."""
        path = self._folder / f"{revision.scan}.nii.gz"
        return not path.is_file() or path.stat().st_mtime < revision.created - 0.1

    def remove(self, scan_id: str) -> None:
        """Delete a scan's files here, and under MONAI Label's other tags."""
        for path in self._folder.parent.glob("*/*"):
            if stem_of(path.name) == scan_id:
                path.unlink()
                self._database.run("DELETE FROM outside_labels WHERE name = ?", path.name)
