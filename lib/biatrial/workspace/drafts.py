"""Drafts, kept so that nobody waits for one twice, and so that each label knows its own."""

import secrets
from dataclasses import asdict, dataclass
from pathlib import Path

from biatrial.errors import NoAtriaError, NotFoundError
from biatrial.storage import write_bytes
from biatrial.volumes.origin import Origin
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.database import Database
from biatrial.workspace.label_files import LabelFiles
from biatrial.workspace.records import ScanRecord


@dataclass(frozen=True)
class Findings:
    """What came of drafting a scan, besides the label."""

    #: Why there is no draft.
    failure: str | None = None
    #: Why the draft should not be trusted, in sentences.
    warning: str | None = None
    uncertainty: float = 0
    #: Counted from the feet.
    uncertain_slice: int | None = None
    #: `embedding_of` the scan, as float32 bytes.
    embedding: bytes | None = None


@dataclass(frozen=True)
class DraftRecord(Findings):
    """A row of the `drafts` table."""

    id: int = 0
    scan: str = ""
    #: What made it: "model 3", or "folder NAME" for a team's own drafts.
    origin: str = ""
    geometry: str = ""
    file: str | None = None


class Drafts:
    """For each scan, the newest draft and all that people have been given."""

    def __init__(self, database: Database, files: LabelFiles) -> None:
        self._database = database
        self._files = files

    def add(
        self, scan: ScanRecord, origin: str, findings: Findings, label: LabelMap | None
    ) -> DraftRecord:
        """Store a draft in place of those of the scan that nobody was given."""
        content = label and self._files.encoded(scan, label, Origin.DRAFT)
        name = f"draft-{secrets.token_hex(6)}.nii.gz" if content else None
        with self._database.transaction():
            if not self._database.value("SELECT 1 FROM scans WHERE key = ?", scan.key):
                raise NotFoundError("There is no such scan any more.")
            outdated = self._database.run(
                "DELETE FROM drafts WHERE scan = ? AND NOT handed_out RETURNING file", scan.key
            )
            row = {"scan": scan.key, "origin": origin, "geometry": scan.geometry, "file": name}
            number = self._database.insert("drafts", **row, **asdict(findings))
            if name and content:
                write_bytes(self._files.path(scan, name), content)
            draft = self.get(scan, number)
        for (old,) in (row for row in outdated if row["file"]):
            self._files.path(scan, old).unlink(missing_ok=True)
        return draft

    def get(self, scan: ScanRecord, number: int) -> DraftRecord:
        """One of a scan's drafts."""
        for draft in self._where("scan = ? AND id = ?", scan.key, number):
            return draft
        raise NotFoundError(f"{scan.id} has no such draft. Open the scan again.")

    def current(self, scan: ScanRecord | None = None) -> dict[tuple[str, str], DraftRecord]:
        """The drafts that can be served, of one scan or of all, by scan key and origin."""
        condition, values = _of(scan)
        on_grid = "geometry = (SELECT geometry FROM scans WHERE key = scan)"
        found = self._where(f"current AND {on_grid} AND {condition}", *values)
        return {(draft.scan, draft.origin): draft for draft in found}

    def handed_out(self, scan: ScanRecord) -> list[DraftRecord]:
        """The drafts of a scan that people have been given, newest first."""
        return self._where("scan = ? AND handed_out ORDER BY id DESC", scan.key)

    def embeddings(self, scan: ScanRecord | None = None) -> dict[str, bytes]:
        """From any draft of one scan or of all, by scan key."""
        condition, values = _of(scan)
        query = f"SELECT scan, embedding FROM drafts WHERE embedding IS NOT NULL AND {condition}"
        return {row["scan"]: row["embedding"] for row in self._database.run(query, *values)}

    def embeddings_learned_by(self, version: int) -> list[bytes]:
        """Those of the scans that a model version has learned from."""
        rows = self._database.run(
            "SELECT embedding FROM learned JOIN scans USING (digest) JOIN drafts ON scan = key "
            "WHERE version = ? AND embedding IS NOT NULL",
            version,
        )
        return [embedding for (embedding,) in rows]

    def hand_out(self, draft: DraftRecord) -> bool:
        """Keep a draft for good, and return whether it was still there."""
        return self._database.update("drafts", {"id": draft.id}, handed_out=True)

    def file(self, scan: ScanRecord, draft: DraftRecord) -> Path:
        """The draft, as NIfTI on its scan's grid."""
        return self._files.on_grid(scan, _name_of(draft), draft.geometry, Origin.DRAFT)

    def read(self, scan: ScanRecord, draft: DraftRecord) -> LabelMap:
        """The draft's voxels."""
        return self._files.read(scan, _name_of(draft))

    def _where(self, condition: str, *values: object) -> list[DraftRecord]:
        return self._database.select(DraftRecord, f"drafts WHERE {condition}", *values)


def _name_of(draft: DraftRecord) -> str:
    if draft.file is None:
        raise NoAtriaError(draft.failure)
    return draft.file


def _of(scan: ScanRecord | None) -> tuple[str, list[str]]:
    return ("scan = ?", [scan.key]) if scan else ("1", [])
