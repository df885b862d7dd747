"""Drafts that have been made, kept so that nobody waits for one twice."""

import hashlib
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from biatrial.volumes.files import write_volume
from biatrial.volumes.origin import Origin
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.database import Database
from biatrial.workspace.scans import ScanRecord, Scans


@dataclass(frozen=True)
class DraftRecord:
    """A row of the `drafts` table."""

    scan: str
    #: What made it: "model 3", or "folder NAME" for a team's own drafts.
    origin: str
    scan_digest: str
    doubt: float = 0
    #: Counted from the feet.
    doubtful_slice: int = 0
    #: `embedding_of` the scan, as float32 bytes.
    appearance: bytes = b""
    #: Why the draft should not be trusted, in sentences.
    warning: str | None = None
    #: Why there is no draft.
    failure: str | None = None
    #: When a person was last given it.
    handed: float | None = None


class Drafts:
    """For each scan, the newest draft and the one that a person was last given."""

    def __init__(self, database: Database, scans: Scans) -> None:
        self._database = database
        self._scans = scans

    def put(self, scan: ScanRecord, draft: DraftRecord, label: LabelMap | None) -> None:
        """Store a draft in place of the scan's older ones."""
        if label is not None:
            write_volume(label, self.file(draft), self._scans.file(scan), Origin.DRAFT.seal(label))
        with self._database.transaction():
            outdated = self._where("scan = ? AND origin != ?", scan.id, draft.origin)
            in_use = self.last_handed(scan)
            for old in (old for old in outdated if old != in_use):
                self._database.run(
                    "DELETE FROM drafts WHERE scan = ? AND origin = ?", old.scan, old.origin
                )
                self.file(old).unlink(missing_ok=True)
            self._database.put("drafts", asdict(draft))

    def get(self, scan: ScanRecord, origin: str) -> DraftRecord | None:
        """The draft from this origin of the scan as it is now."""
        found = self._where(
            "scan = ? AND origin = ? AND scan_digest = ?", scan.id, origin, scan.digest
        )
        return found[0] if found else None

    def all(self) -> list[DraftRecord]:
        """Every stored draft, oldest first."""
        return self._where("1 ORDER BY rowid")

    def hand_out(self, draft: DraftRecord) -> None:
        """Record that a person's correction may start from this draft."""
        self._database.run(
            "UPDATE drafts SET handed = ? WHERE scan = ? AND origin = ?",
            time.time(),
            draft.scan,
            draft.origin,
        )

    def last_handed(self, scan: ScanRecord) -> DraftRecord | None:
        """The draft that a correction of this scan most likely started from."""
        found = self._where(
            "scan = ? AND scan_digest = ? AND handed ORDER BY handed", scan.id, scan.digest
        )
        return found[-1] if found else None

    def file(self, draft: DraftRecord) -> Path:
        """The draft, as NIfTI."""
        name = hashlib.sha256(draft.origin.encode()).hexdigest()[:12]
        return self._scans.folder(draft.scan) / f"draft-{name}.nii.gz"

    def _where(self, condition: str, *values: object) -> list[DraftRecord]:
        rows = self._database.run(f"SELECT * FROM drafts WHERE {condition}", *values)
        return [DraftRecord(*row) for row in rows]
