"""From a few corrected slices to those between and beside them."""

from bisect import bisect
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.editing.canvas import Canvas, Voxels
from biatrial.editing.outlines import FAR_MM, Floats, outlines_of, plane_of
from biatrial.errors import BiatrialError
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import Mask
from biatrial.volumes.volume import LabelMap

type Turning = Callable[[NDArray[Any]], NDArray[Any]]
type Spacing = NDArray[np.float64]

#: Two corrected slices up to this far apart share all that lies between them.
_WIDEST_GAP_MM = 21
#: A correction with none beyond it fades out over this distance.
_REACH_MM = 12
_SMOOTHING_MM = 1.5
_INTERPOLATED_SHARE = 0.3


def carry(canvas: Canvas, before: LabelMap) -> tuple[LabelMap, Mask]:
    """Move the outlines of nearby slices as the person moved those of the slices they corrected.

    Args:
        canvas: the label now.
        before: as it was before those corrections.

    Returns:
        The new label, and the voxels that the corrections bear on.
    """
    label, right = canvas.label, canvas.right
    earlier = before.placed_on(label.grid).voxels
    if not ((earlier != label.voxels) & right).any():
        raise BiatrialError("There is no new correction to follow. Correct a slice or two first.")
    # Each direction in turn carries what the earlier ones have left undone in its slices.
    result, reach = np.where(right, earlier, label.voxels), np.zeros_like(right)
    for turned, spacing, corrected in _directions(canvas):
        _carry(turned(label.voxels), turned(result), turned(reach), corrected, spacing)
    np.copyto(result, label.voxels, where=right)
    return canvas.with_proposal(np.s_[:, :, :], result), reach & ~right


def interpolate(canvas: Canvas) -> LabelMap:
    """Replace what lies between two parallel corrected slices with a blend of the two."""
    label = canvas.label
    result, found = label.voxels.copy("K"), False
    for turned, spacing, corrected in _directions(canvas):
        found |= _interpolate(turned(label.voxels), turned(result), corrected, spacing)
    if not found:
        raise BiatrialError(
            f"There is nothing to interpolate. Correct two slices up to {_WIDEST_GAP_MM} mm apart."
        )
    return canvas.with_proposal(np.s_[:, :, :], np.where(canvas.right, label.voxels, result))


def _directions(canvas: Canvas) -> Iterator[tuple[Turning, Spacing, list[int]]]:
    """For each axis with corrected slices: what makes it an array's last, and the spacing then."""
    for order in ((0, 1, 2), (0, 2, 1), (1, 2, 0)):
        if corrected := canvas.slices[order[2]]:
            yield methodcaller("transpose", order), canvas.label.grid.spacing[[*order]], corrected


def _carry(
    label: Voxels, result: Voxels, reach: Mask, corrected: list[int], spacing: Spacing
) -> None:
    """Give `result` the label's corrected slices, and move those near them, marking `reach`."""
    edited = np.zeros_like(reach)
    edited[..., corrected] = label[..., corrected] != result[..., corrected]
    box = (*bounding_box(edited, 2 * FAR_MM / spacing)[:2], slice(None))
    label, result, reach = label[box], result[box], reach[box]

    @lru_cache(2)
    def correction(k: int) -> tuple[Floats, Floats]:
        outlines = outlines_of(label[..., k], spacing)
        move = outlines - outlines_of(result[..., k], spacing)
        return outlines, ndimage.gaussian_filter(move, (0, 0, *_SMOOTHING_MM / spacing[:2]))

    for k, weights in _neighbours(corrected, label.shape[2], spacing[2]):
        if edited[..., list(weights)].any():
            move = _blend(weights, lambda n: correction(n)[1])
            moved = outlines_of(result[..., k], spacing) + move
            reach[..., k] |= (touched := abs(move).max((0, 1)) > 0.1)
            if np.isclose(sum(weights.values()), 1):
                between = _blend(weights, lambda n: correction(n)[0])
                moved += (between - moved) * _INTERPOLATED_SHARE
            np.copyto(result[..., k], plane_of(moved), where=touched)
    result[..., corrected] = label[..., corrected]


def _interpolate(label: Voxels, result: Voxels, corrected: list[int], spacing: Spacing) -> bool:
    """Fill the gaps between corrected slices in `result`, and say whether there were any."""
    beside = _neighbours(corrected, label.shape[2], spacing[2])
    gaps = [(k, weights) for k, weights in beside if np.isclose(sum(weights.values()), 1)]
    box = bounding_box(label, 1)[:2]
    label, result = label[box], result[box]
    outlines = lru_cache(2)(lambda k: outlines_of(label[..., k], spacing))
    for k, weights in gaps:
        result[..., k] = plane_of(_blend(weights, outlines))
    return bool(gaps)


def _blend(weights: dict[int, float], field_of: Callable[[int], Floats]) -> Floats:
    return np.sum([weight * field_of(k) for k, weight in weights.items()], axis=0)


def _neighbours(
    corrected: list[int], count: int, mm: float
) -> Iterator[tuple[int, dict[int, float]]]:
    """Each uncorrected slice within reach, with the weights of the corrected ones beside it."""
    for k in sorted(set(range(count)) - set(corrected)):
        after = bisect(corrected, k)
        beside = corrected[max(after - 1, 0) : after + 1]
        gap = beside[-1] - beside[0]
        reach = gap if 0 < gap * mm <= _WIDEST_GAP_MM else _REACH_MM / mm
        if weights := {n: 1 - abs(n - k) / reach for n in beside if abs(n - k) < reach}:
            yield k, weights
