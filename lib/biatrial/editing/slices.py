"""From a few corrected slices to those between and beside them."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from scipy import ndimage

from biatrial.editing.canvas import Canvas
from biatrial.editing.outlines import FAR_MM, Floats, outlines_of, plane_of
from biatrial.errors import BiatrialError
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import Mask
from biatrial.volumes.volume import LabelMap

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
    label, spacing = canvas.label, canvas.label.grid.spacing
    earlier = before.placed_on(label.grid).voxels
    if not (edited := (earlier != label.voxels) & canvas.drawn.any((0, 1))).any():
        raise BiatrialError("There is no new correction to follow. Correct a slice or two first.")
    box = (*bounding_box(edited, 2 * FAR_MM / spacing)[:2], slice(None))
    now, then, proposal = label.voxels[box], earlier[box], label.voxels[box].copy()

    reach = np.zeros_like(label.voxels, bool)

    @lru_cache(2)
    def corrected(k: int) -> tuple[Floats, Floats]:
        outlines = outlines_of(now[..., k], spacing)
        move = outlines - outlines_of(then[..., k], spacing)
        return outlines, ndimage.gaussian_filter(move, (0, 0, *_SMOOTHING_MM / spacing[:2]))

    for k, weights in _neighbours(canvas):
        if edited[..., list(weights)].any():
            move = _blend(weights, lambda n: corrected(n)[1])
            moved = outlines_of(now[..., k], spacing) + move
            touched = reach[box][..., k] = abs(move).max((0, 1)) > 0.1
            if np.isclose(sum(weights.values()), 1):
                between = _blend(weights, lambda n: corrected(n)[0])
                moved += (between - moved) * _INTERPOLATED_SHARE
            np.copyto(proposal[..., k], plane_of(moved), where=touched)
    return canvas.with_proposal(box, proposal), reach


def interpolate(canvas: Canvas) -> LabelMap:
    """Replace what lies between two corrected slices with a blend of the two."""
    label, spacing = canvas.label, canvas.label.grid.spacing
    gaps = [(k, w) for k, w in _neighbours(canvas) if np.isclose(sum(w.values()), 1)]
    if not gaps:
        raise BiatrialError(
            f"There is nothing to interpolate. Correct two slices up to {_WIDEST_GAP_MM} mm apart."
        )
    box = (*bounding_box(label.voxels, 1)[:2], slice(None))
    proposal = label.voxels[box].copy()
    corrected = lru_cache(2)(lambda k: outlines_of(label.voxels[box][..., k], spacing))
    for k, weights in gaps:
        proposal[..., k] = plane_of(_blend(weights, corrected))
    return canvas.with_proposal(box, proposal)


def _blend(weights: dict[int, float], field_of: Callable[[int], Floats]) -> Floats:
    return np.sum([weight * field_of(k) for k, weight in weights.items()], axis=0)


def _neighbours(canvas: Canvas) -> Iterator[tuple[int, dict[int, float]]]:
    """Each uncorrected slice within reach, with the weights of the corrected ones beside it."""
    corrected, mm = np.flatnonzero(canvas.drawn.any((0, 1))), canvas.label.grid.spacing[2]
    for k in sorted(set(range(canvas.drawn.shape[2])) - set(corrected)):
        beside = [*corrected[corrected < k][-1:], *corrected[corrected > k][:1]]
        gap = beside[-1] - beside[0] if beside else 0
        reach = gap if 0 < gap * mm <= _WIDEST_GAP_MM else _REACH_MM / mm
        if weights := {int(n): 1 - abs(n - k) / reach for n in beside if abs(n - k) < reach}:
            yield k, weights
