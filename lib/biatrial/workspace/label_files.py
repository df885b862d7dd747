"""The files of a scan's drafts and revisions. Each is written once, and never changed."""

import hashlib
import tempfile
from dataclasses import replace
from pathlib import Path

from biatrial.storage import write_bytes
from biatrial.volumes.files import write_volume
from biatrial.volumes.grid import Grid
from biatrial.volumes.labels import read_own_label
from biatrial.volumes.origin import Origin
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.scans import Scans


class LabelFiles:
    """A label belongs to its scan's voxels, so it moves with them when the header is corrected."""

    def __init__(self, scans: Scans, scratch: Path) -> None:
        self._scans = scans
        self._scratch = scratch

    def encoded(self, scan: ScanRecord, label: LabelMap, origin: Origin) -> bytes:
        """A label as compressed NIfTI, with its scan's header and a seal of whose work it is."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            path = Path(folder, "label.nii.gz")
            write_volume(label, path, self._scans.file(scan), origin.seal(label))
            return path.read_bytes()

    def path(self, scan: ScanRecord, name: str) -> Path:
        """A file as it was written."""
        return self._scans.folder(scan.key) / name

    def read(self, scan: ScanRecord, name: str) -> LabelMap:
        """A label, on the scan's grid as it is now."""
        stored, blank = read_own_label(self.path(scan, name)), scan.blank
        upright = replace(stored.reoriented("LPS"), affine=blank.reoriented("LPS").affine)
        return upright.placed_on(blank.grid)

    def on_grid(self, scan: ScanRecord, name: str, geometry: str, origin: Origin) -> Path:
        """A file of a label that was made at some `geometry`, on the scan's grid as it is now."""
        if geometry == scan.geometry or (
            geometry and Grid.from_json(geometry).matches(scan.blank.grid)
        ):
            return self.path(scan, name)
        grid = hashlib.sha256(str(scan.geometry).encode()).hexdigest()[:12]
        if not (moved := self.path(scan, f"on-{grid}-{name}")).exists():
            write_bytes(moved, self.encoded(scan, self.read(scan, name), origin))
        return moved
