"""Labels as runs of equal voxels, which a browser packs and unpacks in milliseconds.

Voxels are taken in LPS order, left fastest. Each run is a little-endian uint32: its length times 8,
plus its value.
"""

import numpy as np
from numpy.typing import NDArray

from biatrial.errors import LabelError
from biatrial.volumes.grid import Box
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Volume

_PIECE = 2**18  # stays in the processor's cache


def to_rle(label: LabelMap) -> bytes:
    """Pack a label."""
    flat = label.reoriented("LPS").voxels.ravel("F")
    changes = [np.zeros(1, np.int64)]
    for first in range(0, len(flat), _PIECE):
        piece = flat[first : first + _PIECE + 1]
        changes.append(np.flatnonzero(piece[1:] != piece[:-1]) + first + 1)
    starts = np.concatenate(changes)
    return (np.diff(starts, append=len(flat)) * 8 + flat[starts]).astype("<u4").tobytes()


def from_rle(content: bytes, scan: Volume, box: Box = np.s_[:, :, :]) -> LabelMap:
    """Unpack a label of a scan, or only the part of it in a box of the scan's LPS grid."""
    grid = scan.reoriented("LPS").grid
    bounds, values = _parsed(content, scan)
    part, ahead, stride = grid.cropped(box), np.zeros_like(bounds), 1
    # Axis by axis, count the box's voxels that come before each bound.
    indices = np.unravel_index(bounds, np.add(grid.shape, (0, 0, 1)), order="F")
    for index, side, size in zip(indices, box, part.shape, strict=True):
        within = index - (side.start or 0)
        ahead = within.clip(0, size) * stride + ahead * ((within >= 0) & (within < size))
        stride *= size
    voxels = np.repeat(values, np.diff(ahead)).reshape(part.shape, order="F")
    return LabelMap(voxels, part.affine, scan.name)


def extent_of(content: bytes, scan: Volume) -> NDArray[np.float64]:
    """World positions, shape (n, 3), whose box in the scan holds all that is labelled."""
    grid = scan.reoriented("LPS").grid
    bounds, values = _parsed(content, scan)
    ends = np.stack([bounds[:-1], bounds[1:] - 1])[:, (values > 0) & (np.diff(bounds) > 0)]
    if not ends.size:
        return np.empty((0, 3))
    if np.diff(ends // grid.shape[0], axis=0).any():  # a run goes on in the next row
        return grid.corners
    indices = np.array(np.unravel_index(ends, grid.shape, order="F"))
    return grid.to_world([indices.min((1, 2)), indices.max((1, 2))])


def _parsed(content: bytes, scan: Volume) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Where each run starts, and the last one ends; and their values."""
    lengths, values = np.divmod(np.frombuffer(content, "<u4", len(content) // 4), 8)
    if len(content) % 4 or lengths.sum() != scan.voxels.size or values.max() > len(Structure):
        raise LabelError(f"{scan.name}: the label is not one of this scan. Open the scan again.")
    return np.append(0, lengths.cumsum(dtype=np.int64)), values.astype(np.uint8)
