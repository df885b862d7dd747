"""Submitted labels. Each is a new revision: on disk before it is acknowledged, never changed."""

import hashlib
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from biatrial.errors import NotFoundError
from biatrial.storage import write_bytes
from biatrial.volumes.origin import Origin
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.database import Database
from biatrial.workspace.label_files import LabelFiles
from biatrial.workspace.records import ScanRecord


@dataclass(frozen=True)
class Provenance:
    """Who made a label, from what, and how it compares with the draft that it began as."""

    author: str
    #: Of active editing, where the client counts them.
    minutes: float | None = None
    #: The revision that it was made from.
    base: int | None = None
    #: The draft that it, or that revision, was made from.
    draft: int | None = None
    draft_origin: str | None = None
    #: It is that draft, unchanged.
    accepted: bool = False
    dice: float | None = None
    added_path_mm: float | None = None
    #: Why the label looks wrong.
    flag: str | None = None
    #: The planes that the person called right and the openings that they moved, as JSON.
    marks: str = "{}"

    @property
    def origin(self) -> Origin:
        """Whose work the label is."""
        return Origin.DRAFT if self.accepted else Origin.CORRECTION


@dataclass(frozen=True)
class Revision(Provenance):
    """A row of the `revisions` table."""

    #: The scan's key.
    scan: str = ""
    number: int = 0
    created: float = 0
    checksum: str = ""
    geometry: str = ""
    #: A person has said that a flagged label is right.
    confirmed: bool = False
    #: It has been stored in the DICOMweb archive.
    archived: bool = False

    @property
    def title(self) -> str:
        """What it is, in a few words."""
        return f"Revision {self.number}, by {self.author}"

    @property
    def needs_confirmation(self) -> bool:
        """Whether it is flagged and nobody has confirmed it."""
        return self.flag is not None and not self.confirmed


class Revisions:
    """Every label of every scan."""

    def __init__(self, database: Database, files: LabelFiles) -> None:
        self._database = database
        self._files = files

    def add(
        self,
        scan: ScanRecord,
        label: LabelMap,
        provenance: Provenance,
        painted: bytes | None = None,
    ) -> Revision:
        """Store a label of a verified scan, with the run-length encoding of what was painted."""
        content, path = self._files.encoded(scan, label, provenance.origin), None
        try:
            with self._database.transaction():
                number = max((revision.number for revision in self.of(scan)), default=0) + 1
                while self._files.path(scan, _name(number)).exists():  # the database is older
                    number += 1
                self._database.insert(
                    "revisions",
                    scan=scan.key,
                    number=number,
                    created=time.time(),
                    checksum=hashlib.sha256(content).hexdigest(),
                    geometry=scan.geometry,
                    **asdict(provenance),
                )
                if painted is not None:
                    self._database.insert("painted", scan=scan.key, number=number, mask=painted)
                write_bytes(path := self._files.path(scan, _name(number)), content)
        except OSError:
            if path:
                path.unlink(missing_ok=True)
            raise
        return self.get(scan, number)

    def of(self, scan: ScanRecord) -> list[Revision]:
        """A scan's revisions, oldest first."""
        return self._where("scan = ? ORDER BY number", scan.key)

    def latest(self, scan: ScanRecord) -> Revision | None:
        """A scan's newest revision."""
        return next(reversed(self.of(scan)), None)

    def get(self, scan: ScanRecord, number: int | None = None) -> Revision:
        """One revision; the newest if no number is given."""
        found = [revision for revision in self.of(scan) if number in (None, revision.number)]
        if not found:
            raise NotFoundError(f"{scan.id} has no such label. Submit one first.")
        return found[-1]

    def all(self) -> list[Revision]:
        """Every revision, oldest first."""
        return self._where("1 ORDER BY created, number")

    def newest(self) -> dict[str, Revision]:
        """The newest revision of each labelled scan, by its key."""
        found = self._where(
            "(scan, number) IN (SELECT scan, max(number) FROM revisions GROUP BY 1)"
        )
        return {revision.scan: revision for revision in found}

    def file(self, scan: ScanRecord, revision: Revision) -> Path:
        """The label, as NIfTI on its scan's grid."""
        return self._files.on_grid(scan, _name(revision.number), revision.geometry, revision.origin)

    def read(self, scan: ScanRecord, revision: Revision) -> LabelMap:
        """The label's voxels."""
        return self._files.read(scan, _name(revision.number))

    def painted(self, revision: Revision) -> bytes | None:
        """What was painted, run-length encoded; None for all that differs from its draft."""
        query = "SELECT mask FROM painted WHERE scan = ? AND number = ?"
        return self._database.value(query, revision.scan, revision.number)

    def confirm(self, revision: Revision) -> None:
        """Record that a person says that a flagged label is right."""
        self._mark(revision, confirmed=True)

    def mark_archived(self, revision: Revision) -> None:
        """Record that the archive has it."""
        self._mark(revision, archived=True)

    def _mark(self, revision: Revision, **flags: bool) -> None:
        self._database.update(
            "revisions", {"scan": revision.scan, "number": revision.number}, **flags
        )

    def _where(self, condition: str, *values: object) -> list[Revision]:
        return self._database.select(Revision, f"revisions WHERE {condition}", *values)


def _name(number: int) -> str:
    return f"revision-{number}.nii.gz"
