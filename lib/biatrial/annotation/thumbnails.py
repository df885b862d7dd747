"""Small pictures of scans, for the worklist."""

import threading
from pathlib import Path

import numpy as np
from PIL import Image

from biatrial.segmentation.intensity import windowed
from biatrial.storage import atomic
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import as_tensor, resample
from biatrial.volumes.volume import Scan
from biatrial.workspace.scans import Scans

_PIXELS = 96
_WIDEST_MM = 220

# A browser asks for six at once. Each takes a whole scan to be read, on cores that people need.
_one_at_a_time = threading.Lock()


def thumbnail(scans: Scans, scan_id: str) -> Path:
    """A PNG of the middle of a scan. It is quickest to make while the scan is in memory."""

    def stored() -> Path:
        return scans.folder(scan_id) / f"thumbnail-{scans.consenting(scan_id).digest}.png"

    if scans.get(scan_id).digest and (path := stored()).exists():
        return path
    with _one_at_a_time:
        if not (path := stored()).exists():
            with atomic(path) as staged:
                _picture(scans.read(scans.get(scan_id))).save(staged, "PNG")
    return path


def _picture(scan: Scan) -> Image.Image:
    corners = scan.grid.corners
    pixel_mm = min(np.ptp(corners, axis=0)[:2].max(), _WIDEST_MM) / _PIXELS
    plane = Grid.centred((_PIXELS, _PIXELS, 1), (pixel_mm, pixel_mm, 2), corners.mean(0))
    pixels = windowed(as_tensor(resample(scan, plane)))[0, 0]
    return Image.fromarray((pixels * 255).byte().numpy())
