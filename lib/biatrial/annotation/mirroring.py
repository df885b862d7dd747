"""Keeping `labels/final` and the revisions in step, in both directions."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from biatrial.annotation.bases import Bases
from biatrial.annotation.submissions import Submission, Submissions
from biatrial.errors import ApprovedError, LabelError, VolumeFileError
from biatrial.storage import atomic, file_digest, stamp_of
from biatrial.text import printable
from biatrial.volumes.files import suffix_of
from biatrial.volumes.labels import import_label
from biatrial.volumes.schemes import Scheme
from biatrial.workspace.mirror import name_for
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.revisions import Revision
from biatrial.workspace.workspace import Workspace

OUTSIDE_AUTHOR = "labels/final"

logger = logging.getLogger(__name__)


class Mirroring:
    """A file that somebody puts there becomes a revision, and is kept, before it is replaced."""

    def __init__(
        self, workspace: Workspace, bases: Bases, submissions: Submissions, scheme: Scheme | None
    ) -> None:
        self._workspace = workspace
        self._bases = bases
        self._submissions = submissions
        self._scheme = scheme
        # Not stored, so that a restart with another scheme reads them again.
        self._refused: dict[tuple[Path, str | None], str] = {}

    def synchronised(self, scan_id: str) -> ScanRecord:
        """A scan that is known by its content, with any outside label taken in."""
        return self.synchronise(self._workspace.scans.verified(scan_id))

    def synchronise(self, scan: ScanRecord) -> ScanRecord:
        """Take in a verified scan's outside labels, and put its newest revision in their place."""
        with self._submissions.lock:
            for path in self._workspace.mirror.unseen(scan.id).get(scan.id, []):
                if (path, stamp_of(path)) not in self._refused:
                    self._take_in(scan, path)
            try:
                self._write(scan)
            except OSError as error:  # the revision is safe already
                logger.warning("labels/final could not be written: %s", error.strerror)
        return scan

    def outside(self, scan_id: str | None = None) -> tuple[set[str], dict[str, str]]:
        """The scans with a file that is yet to be taken in; and why others' files were not."""
        waiting, refused = set(), {}
        for name, paths in self._workspace.mirror.unseen(scan_id).items():
            for path in paths:
                if cause := self._refused.get((path, stamp_of(path))):
                    refused[name] = cause
                else:
                    waiting.add(name)
        return waiting, refused

    def behind(self, scans: list[ScanRecord], newest: Mapping[str, Revision]) -> list[ScanRecord]:
        """The scans that have been renamed or replaced, or whose label a crash kept out."""
        ours = [row for row in self._workspace.mirror.known() if row.shows]
        owners, shown = {row.name: row.scan for row in ours}, defaultdict(list)
        for row in ours:
            shown[row.scan].append((row.name, row.shows))

        def is_behind(scan: ScanRecord) -> bool:
            if owners.get(name_for(scan), scan.key) != scan.key:
                return True
            if (revision := newest.get(scan.key)) is None:
                return False
            file = self._workspace.revisions.file(scan, revision)
            return revision.author != OUTSIDE_AUTHOR and shown[scan.key] != [
                (name_for(scan), file.name)
            ]

        return [scan for scan in scans if scan.verified and is_behind(scan)]

    def _take_in(self, scan: ScanRecord, path: Path) -> None:
        workspace, checksum, name = self._workspace, file_digest(path), printable(path.name)
        if workspace.mirror.is_known(scan, path, checksum):
            return
        revisions = workspace.revisions.of(scan)
        if checksum not in {revision.checksum for revision in revisions}:
            kept = workspace.scans.folder(scan.key) / f"outside-{checksum[:16]}{suffix_of(name)}"
            with atomic(kept) as staged:
                shutil.copyfile(path, staged)
            names = {} if revisions else workspace.mirror.stock_names(scan.id)
            try:
                label = import_label(path, name, self._scheme, names).label
                given = Submission(label, OUTSIDE_AUTHOR, self._bases.assumed(scan))
                self._submissions.store(scan, given)
            except (ApprovedError, LabelError, VolumeFileError) as error:
                logger.warning("labels/final: %s A copy is kept at %s.", error, kept)
                self._refused[path, stamp_of(path)] = f"In labels/final, {error}"
                return
        workspace.mirror.mark_taken_in(scan, path, checksum)

    def _write(self, scan: ScanRecord) -> None:
        mirror, revisions = self._workspace.mirror, self._workspace.revisions
        revision, is_there = revisions.latest(scan), False
        file = revision and revisions.file(scan, revision)
        for row in (row for row in mirror.known(scan) if row.shows):
            if row.scan != scan.key or row.name != name_for(scan):
                mirror.remove(row)
            elif file:
                is_there = row.shows == file.name and (mirror.folder / row.name).exists()
        if revision and file and not is_there and revision.author != OUTSIDE_AUTHOR:
            mirror.write(scan, file)
