"""Second readings. They are kept apart from the revisions, so they never replace a first one."""

import secrets
import time
from dataclasses import dataclass

from biatrial.storage import write_bytes
from biatrial.volumes.origin import Origin
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.database import Database
from biatrial.workspace.label_files import LabelFiles
from biatrial.workspace.records import ScanRecord


@dataclass(frozen=True)
class SecondReading:
    """A row of the `second_readings` table."""

    #: The scan's key.
    scan: str
    reader: str
    #: Or else from nothing.
    from_draft: bool
    #: It cannot be begun before then.
    due: float
    submitted: float | None = None
    minutes: float | None = None
    draft_origin: str | None = None
    file: str | None = None
    #: The scan's, at that time.
    geometry: str | None = None
    #: Run-length encoded.
    painted: bytes | None = None
    marks: str = "{}"


class SecondReadings:
    """Those that are asked for, and those that are done."""

    def __init__(self, database: Database, files: LabelFiles) -> None:
        self._database = database
        self._files = files

    def all(self) -> list[SecondReading]:
        """In the order in which they were asked for."""
        return self._where("1")

    def pending(self, reader: str) -> dict[str, SecondReading]:
        """Those that a person has yet to submit, by scan key."""
        return {each.scan: each for each in self._where("reader = ? AND submitted IS NULL", reader)}

    def done(self, scan: ScanRecord) -> list[SecondReading]:
        """Those of a scan that have been submitted."""
        return self._where("scan = ? AND submitted IS NOT NULL", scan.key)

    def ask(self, reading: SecondReading) -> None:
        """Add one that is yet to be done."""
        self._database.insert("second_readings", **vars(reading))

    def cancel(self, reader: str) -> None:
        """Drop those that a person has not submitted."""
        self._database.run(
            "DELETE FROM second_readings WHERE reader = ? AND submitted IS NULL", reader
        )

    def store(
        self,
        scan: ScanRecord,
        reader: str,
        label: LabelMap,
        painted: bytes,
        marks: str,
        minutes: float,
        draft_origin: str | None,
    ) -> bool:
        """Keep a reader's label in a new file. False means that it is not pending."""
        content = self._files.encoded(scan, label, Origin.CORRECTION)
        name = f"reading-{secrets.token_hex(6)}.nii.gz"
        with self._database.transaction():
            is_asked = self._database.update(
                "second_readings",
                {"scan": scan.key, "reader": reader, "submitted": None},
                submitted=time.time(),
                minutes=minutes,
                draft_origin=draft_origin,
                file=name,
                geometry=scan.geometry,
                painted=painted,
                marks=marks,
            )
            if is_asked:
                write_bytes(self._files.path(scan, name), content)
        return is_asked

    def read(self, scan: ScanRecord, reading: SecondReading) -> LabelMap:
        """The label of one that is done."""
        return self._files.read(scan, reading.file or "")

    def _where(self, condition: str, *values: object) -> list[SecondReading]:
        source = f"second_readings WHERE {condition} ORDER BY rowid"
        return self._database.select(SecondReading, source, *values)
