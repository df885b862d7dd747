"""The scans themselves: adding them, reading them, and their small pictures."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from biatrial.segmentation.intensity import windowed
from biatrial.storage import atomic
from biatrial.volumes.formats import nrrd
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import as_tensor, resample
from biatrial.volumes.volume import Scan
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.workspace import Workspace

_PIXELS = 96
_WIDEST_MM = 220


class Studies:
    """What clients may do with a team's scans."""

    def __init__(self, workspace: Workspace) -> None:
        self._scans = workspace.scans
        self._assignments = workspace.assignments
        #: Holds what need not outlive the server.
        self.scratch = workspace.scratch
        self._as_nrrd = lru_cache(2)(lambda key, stamp: nrrd.encode(self.read(self.stored(key))))
        # A browser asks for six at once. Each reads a whole scan, on cores that people need.
        self._one_thumbnail = threading.Lock()

    def all(self) -> list[ScanRecord]:
        """Every scan, in order of ID."""
        return self._scans.all()

    def get(self, scan_id: str) -> ScanRecord:
        """A scan, known by its content."""
        return self._scans.verified(scan_id)

    def called(self, name: str) -> list[ScanRecord]:
        """Every scan that a name could lead to."""
        return self._scans.called(name)

    def by_key(self, key: str) -> ScanRecord:
        """A scan, known by its content, under whatever name it now has."""
        return self._scans.by_key(key)

    def stored(self, key: str) -> ScanRecord:
        """What was last known of a scan, without a look at its file."""
        return self._scans.stored(key)

    def add(self, name: str, upload: Path, user: str = "") -> ScanRecord:
        """Take in a new scan. One that a limited person adds is theirs, or they would lose it."""
        known = {scan.key for scan in self._scans.all()}
        scan = self._scans.add(name, upload)
        if scan.key not in known and scan.former_id is None and self._assignments.is_limited(user):
            self._assignments.add(user, scans=[scan])
        return scan

    def file(self, scan: ScanRecord) -> Path:
        """Its own file, or its folder of DICOM."""
        return self._scans.file(scan)

    def read(self, scan: ScanRecord) -> Scan:
        """Its voxels."""
        return self._scans.read(scan)

    def as_nrrd(self, scan: ScanRecord) -> bytes:
        """For clients, which take one file. It is the same each time, so it has a checksum."""
        return self._as_nrrd(scan.key, scan.stamp)

    def thumbnail(self, scan_id: str) -> Path:
        """A PNG of the middle of a scan. It is quickest to make while the scan is in memory."""
        scan = self._scans.get(scan_id)
        if scan.verified and (path := self._scans.folder(scan.key) / "thumbnail.png").exists():
            return path
        with self._one_thumbnail:
            scan = self.get(scan_id)
            if not (path := self._scans.folder(scan.key) / "thumbnail.png").exists():
                with atomic(path) as staged:
                    _picture(self.read(scan)).save(staged, "PNG")
        return path

    @contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        """One in the workspace, where a purge reaches."""
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)


def _picture(scan: Scan) -> Image.Image:
    corners = scan.grid.corners
    pixel_mm = min(np.ptp(corners, axis=0)[:2].max(), _WIDEST_MM) / _PIXELS
    plane = Grid.centred((_PIXELS, _PIXELS, 1), (pixel_mm, pixel_mm, 2), corners.mean(0))
    pixels = windowed(as_tensor(resample(scan, plane)))[0, 0]
    return Image.fromarray((pixels * 255).byte().numpy())
