"""Work in progress: each person's unsubmitted edits of a scan. It is never learned from."""

import hashlib
import struct
from dataclasses import dataclass
from pathlib import Path

from biatrial.storage import write_bytes
from biatrial.workspace.scans import ScanRecord, Scans

_MINUTES = struct.Struct("<d")


@dataclass(frozen=True)
class Edits:
    """A label as the editor last sent it, and how long it has been worked on."""

    runs: bytes
    minutes: float


class Autosaves:
    """One file for each person and scan."""

    def __init__(self, scans: Scans) -> None:
        self._scans = scans

    def put(self, scan: ScanRecord, user: str, edits: Edits) -> None:
        """Replace the person's edits."""
        write_bytes(self._file(scan, user), _MINUTES.pack(edits.minutes) + edits.runs)

    def get(self, scan: ScanRecord, user: str) -> Edits | None:
        """The person's edits of the scan as it is now."""
        if not (path := self._file(scan, user)).is_file():
            return None
        content = path.read_bytes()
        return Edits(content[_MINUTES.size :], *_MINUTES.unpack_from(content))

    def discard(self, scan: ScanRecord, user: str) -> None:
        """Forget the person's edits."""
        self._file(scan, user).unlink(missing_ok=True)

    def _file(self, scan: ScanRecord, user: str) -> Path:
        key = hashlib.sha256(f"{scan.digest} {user}".encode()).hexdigest()[:16]
        return self._scans.folder(scan.id) / f"unfinished-{key}.bin"
