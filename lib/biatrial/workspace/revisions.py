"""Submitted labels. Each is a new revision: on disk before it is acknowledged, never changed."""

import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from biatrial.datasets.manifest import Split
from biatrial.errors import NotFoundError
from biatrial.storage import atomic, file_digest
from biatrial.volumes.files import write_volume
from biatrial.volumes.origin import Origin
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.database import Database
from biatrial.workspace.scans import ScanRecord, Scans

_FIRST_HELD_OUT = 5
_HELD_OUT_EVERY = 4


@dataclass(frozen=True)
class Review:
    """How a label compares with the draft that it started from, and whether it looks right."""

    draft_origin: str | None = None
    #: The draft was submitted unchanged.
    accepted: bool = False
    dice: float | None = None
    added_path_mm: float | None = None
    #: Why the label looks wrong.
    flag: str | None = None

    @property
    def origin(self) -> Origin:
        """Whose work the label is."""
        return Origin.DRAFT if self.accepted else Origin.CORRECTION


@dataclass(frozen=True, kw_only=True)
class Revision(Review):
    """A row of the `revisions` table."""

    scan: str
    number: int
    author: str
    created: float
    #: Of active editing, where the client counts them.
    minutes: float | None
    scan_digest: str
    checksum: str
    #: A person has said that a flagged label is right.
    confirmed: bool = False
    #: It has been stored in the DICOMweb archive.
    archived: bool = False

    @property
    def needs_confirmation(self) -> bool:
        """Whether it is flagged and nobody has confirmed it."""
        return self.flag is not None and not self.confirmed


class Revisions:
    """Every label of every scan, and the side of the split that each patient is on."""

    def __init__(self, database: Database, scans: Scans) -> None:
        self._database = database
        self._scans = scans

    def add(
        self,
        scan: ScanRecord,
        label: LabelMap,
        author: str,
        review: Review,
        draft: Path | None = None,
        minutes: float | None = None,
    ) -> Revision:
        """Store a label of a hashed scan, with the file of the draft that it started from.

        Callers hold the workspace's `editing` lock.
        """
        number = len(self.of(scan.id)) + 1
        path = self._file(scan.id, number)
        write_volume(label, path, self._scans.file(scan), review.origin.seal(label))
        if draft is not None:
            with atomic(self._file(scan.id, number, "-draft")) as staged:
                shutil.copyfile(draft, staged)
        revision = Revision(
            scan=scan.id,
            number=number,
            author=author,
            created=time.time(),
            minutes=minutes,
            scan_digest=scan.digest or "",
            checksum=file_digest(path),
            **asdict(review),
        )
        with self._database.transaction():
            self._database.put("revisions", asdict(revision))
            self.settle_side(scan)
        return revision

    def of(self, scan_id: str) -> list[Revision]:
        """A scan's revisions, oldest first."""
        rows = self._database.run("SELECT * FROM revisions WHERE scan = ? ORDER BY number", scan_id)
        return [Revision(**row) for row in rows]

    def get(self, scan_id: str, number: int | None = None) -> Revision:
        """One revision; the newest if no number is given."""
        found = [revision for revision in self.of(scan_id) if number in (None, revision.number)]
        if not found:
            raise NotFoundError(f"{scan_id} has no such label. Submit one first.")
        return found[-1]

    def all(self) -> list[Revision]:
        """Every revision, oldest first."""
        return [
            Revision(**row) for row in self._database.run("SELECT * FROM revisions ORDER BY rowid")
        ]

    def newest(self) -> dict[str, Revision]:
        """The newest revision of each labelled scan."""
        return {revision.scan: revision for revision in self.all()}

    def file(self, revision: Revision) -> Path:
        """The label, as NIfTI."""
        return self._file(revision.scan, revision.number)

    def draft_file(self, revision: Revision) -> Path | None:
        """The draft that the label started from."""
        return (
            self._file(revision.scan, revision.number, "-draft") if revision.draft_origin else None
        )

    def confirm(self, revision: Revision) -> None:
        """Let a flagged label into training."""
        self._mark(revision, "confirmed")

    def mark_archived(self, revision: Revision) -> None:
        """Record that the archive has it."""
        self._mark(revision, "archived")

    def settle_side(self, scan: ScanRecord) -> bool:
        """Whether the scan's patient is held out. The first call for a patient decides for good.

        The first four patients train; the fifth, and then every fourth, is held out. If two
        patients turn out to be one, they train, since what was learned cannot be taken back.
        """
        if scan.split == Split.TEST:
            return True
        with self._database.transaction():
            sides = dict(map(tuple, self._database.run(
                "SELECT patient, min(held_out) FROM sides JOIN scans ON id = scan GROUP BY patient"
            )))  # fmt: skip
            turn = len(sides) + 1 - _FIRST_HELD_OUT
            due = turn >= 0 and turn % _HELD_OUT_EVERY == 0 and scan.split != Split.TRAIN
            held_out = bool(sides.get(scan.patient, due or scan.split == Split.VALIDATION))
            self._database.run("INSERT OR IGNORE INTO sides VALUES (?, ?)", scan.id, held_out)
            return held_out

    def _mark(self, revision: Revision, column: str) -> None:
        statement = f"UPDATE revisions SET {column} = 1 WHERE scan = ? AND number = ?"
        self._database.run(statement, revision.scan, revision.number)

    def _file(self, scan_id: str, number: int, kind: str = "") -> Path:
        return self._scans.folder(scan_id) / f"revision-{number}{kind}.nii.gz"
