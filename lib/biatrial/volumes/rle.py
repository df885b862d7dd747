"""Run-length encoding of labels, which a browser packs and unpacks in milliseconds.

Voxels are taken in LPS order, left fastest. Each run is a little-endian uint32: its length times 8,
plus its value.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from biatrial.errors import LabelError
from biatrial.volumes.grid import Box, Grid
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


def check_rle(content: bytes, scan: Volume) -> None:
    """Refuse what is not a label of a scan."""
    _parsed(content, scan)


def from_rle(content: bytes, scan: Volume) -> LabelMap:
    """Unpack a label of a scan, on its LPS grid."""
    bounds, values = _parsed(content, scan)
    grid = scan.reoriented("LPS").grid
    voxels = np.repeat(values, np.diff(bounds)).reshape(grid.shape, order="F")
    return LabelMap(voxels, grid.affine, scan.name)


def cropped_from_rle(
    contents: Sequence[bytes], scan: Volume, points: NDArray[np.float64], margin_mm: float
) -> tuple[Box, list[LabelMap]]:
    """Unpack labels of a scan, but only around some world positions and all that is labelled.

    Returns:
        The box, in the scan's LPS grid, and each label's part in it.
    """
    grid, parsed = scan.reoriented("LPS").grid, [_parsed(content, scan) for content in contents]
    used = np.concatenate([points, *(_extent(*runs, grid) for runs in parsed)])
    box = grid.box_around(used if len(used) else grid.corners, margin_mm)
    affine = grid.cropped(box).affine
    return box, [LabelMap(_part(*runs, grid, box), affine, scan.name) for runs in parsed]


def _part(
    bounds: NDArray[np.int64], values: NDArray[np.uint8], grid: Grid, box: Box
) -> NDArray[np.uint8]:
    shape, ahead, stride = grid.cropped(box).shape, np.zeros_like(bounds), 1
    # Axis by axis, count the box's voxels that come before each bound.
    indices = np.unravel_index(bounds, np.add(grid.shape, (0, 0, 1)), order="F")
    for index, side, size in zip(indices, box, shape, strict=True):
        within = index - side.start
        ahead = within.clip(0, size) * stride + ahead * ((within >= 0) & (within < size))
        stride *= size
    return np.repeat(values, np.diff(ahead)).reshape(shape, order="F")


def _extent(
    bounds: NDArray[np.int64], values: NDArray[np.uint8], grid: Grid
) -> NDArray[np.float64]:
    """World positions, shape (n, 3), whose box holds all that is labelled."""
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
