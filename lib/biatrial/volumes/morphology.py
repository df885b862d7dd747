"""Shape operations on masks, with sizes in millimetres."""

import numpy as np
import scipy  # which imports ndimage when it is first used
from numpy.typing import NDArray

from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap

Mask = NDArray[np.bool_]

# No atrial wall is as thick as this, and most of a cavity is thicker.
_THICK_MM = 10
_THICK_SHARE = 0.1
_IN_PLANE = np.pad([[[0, 1, 0], [1, 1, 1], [0, 1, 0]]], ((1, 1), (0, 0), (0, 0)))


def dice(one: Mask, other: Mask) -> float:
    """Twice the overlap over the sum of the sizes; 1 if both masks are empty."""
    total = np.count_nonzero(one) + np.count_nonzero(other)
    return 2 * np.count_nonzero(one & other) / total if total else 1.0


def grown(mask: Mask, grid: Grid, mm: float) -> Mask:
    """The mask and all within `mm` of it along each axis."""
    reach = np.round(mm / grid.spacing).astype(int)
    result = np.zeros_like(mask)
    box = bounding_box(mask, reach)
    result[box] = scipy.ndimage.maximum_filter(mask[box], 2 * reach + 1)
    return result


def grown_in_plane(mask: Mask, grid: Grid, mm: float) -> Mask:
    """The mask and all within `mm` of it in the same slice: a disc, swept row by row."""
    along, across, _ = grid.spacing
    result, mm = np.zeros_like(mask), mm + 1e-6
    box = bounding_box(mask, (mm / along, mm / across, 0))
    source, grown_part = mask[box], result[box]
    rows, width = source.copy(order="K"), 0
    for offset in range(int(mm / across), -1, -1):
        while (width + 1) * along <= np.sqrt(mm**2 - (offset * across) ** 2):
            width += 1
            rows[width:] |= source[:-width]
            rows[:-width] |= source[width:]
        grown_part[:, offset:] |= rows[:, : -offset or None]
        grown_part[:, : -offset or None] |= rows[:, offset:]
    return result


def filled_in_plane(mask: Mask) -> Mask:
    """The mask with whatever it encloses in each slice."""
    result, box = mask.copy(order="K"), bounding_box(mask)
    if mask[box].size:
        outside = np.pad(~mask[box].T, ((0, 0), (1, 1), (1, 1)), constant_values=True)
        numbers, _ = scipy.ndimage.label(outside, _IN_PLANE)
        result[box] = (numbers != numbers[:, :1, :1])[:, 1:-1, 1:-1].T
    return result


def best_piece(mask: Mask, evidence: Mask) -> Mask:
    """The connected piece that holds the most evidence; failing any, the largest."""
    result = np.zeros_like(mask)
    box = bounding_box(mask)
    pieces, count = scipy.ndimage.label(mask[box].T)
    if count:
        overlap = np.bincount(pieces[evidence[box].T], minlength=count + 1)[1:]
        score = overlap if overlap.any() else np.bincount(pieces.ravel())[1:]
        result[box] = score.argmax() + 1 == pieces.T
    return result


def is_thick(mask: Mask, grid: Grid) -> bool:
    """Whether the mask is a body, like a cavity, rather than a shell, like a wall."""
    part = mask[bounding_box(mask, 1)]
    core = scipy.ndimage.minimum_filter(part, np.ceil(_THICK_MM / grid.spacing).astype(int))
    return bool(core.sum() > _THICK_SHARE * part.sum())


def distance_to(mask: Mask, grid: Grid) -> NDArray[np.float64]:
    """Millimetres from each voxel to the nearest voxel of the mask; infinite if it is empty."""
    if not mask.any():
        return np.full(mask.shape, np.inf)
    return np.asarray(scipy.ndimage.distance_transform_edt(~mask, grid.spacing))


def signed_distance(mask: Mask, spacing: NDArray[np.float64], far: float) -> NDArray[np.float32]:
    """The distance to the edge of a 2D or 3D mask, negative inside it, and at most `far`.

    The edge lies halfway between a voxel of the mask and its nearest neighbour outside.
    """
    distance = np.full(mask.shape, far, np.float32)
    if mask.any():
        box = bounding_box(np.atleast_3d(mask), np.resize(far / spacing + 1, 3))[: mask.ndim]
        part, half = mask[box], spacing.min() / 2
        outside, inside = (
            scipy.ndimage.distance_transform_edt(side, spacing) for side in (~part, part)
        )
        distance[box] = np.where(part, half - inside, outside - half).clip(-far, far)
    return distance


def with_wall(cavities: LabelMap, wall: Mask) -> LabelMap:
    """Add a wall to a label of the cavities, giving each voxel to the nearer cavity."""
    voxels = cavities.voxels.copy(order="K")
    box = bounding_box(wall | (voxels > 0))
    right, left = (distance_to(voxels[box] == atrium.cavity, cavities.grid) for atrium in Atrium)
    sides = np.where(right < left, Atrium.RA.wall, Atrium.LA.wall)
    voxels[box][wall[box]] = sides[wall[box]]
    return cavities.with_voxels(voxels)
