"""Labels as runs of equal voxels, which a browser packs and unpacks in milliseconds.

Voxels are taken in LPS order, left fastest. Each run is a little-endian uint32: its length times 8,
plus its value.
"""

import math

import numpy as np

from biatrial.errors import LabelError
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Volume


def to_runs(label: LabelMap) -> bytes:
    """Pack a label."""
    flat = label.reoriented("LPS").voxels.ravel("F")
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return (np.diff(starts, append=len(flat)) * 8 + flat[starts]).astype("<u4").tobytes()


def from_runs(content: bytes, scan: Volume) -> LabelMap:
    """Unpack a label of a scan."""
    grid = scan.reoriented("LPS").grid
    lengths, values = np.divmod(np.frombuffer(content, "<u4", len(content) // 4), 8)
    if len(content) % 4 or lengths.sum() != math.prod(grid.shape) or values.max() > len(Structure):
        raise LabelError(f"{scan.name}: the label is not one of this scan. Open the scan again.")
    voxels = np.repeat(values.astype(np.uint8), lengths).reshape(grid.shape, order="F")
    return LabelMap(voxels, grid.affine, scan.name)
