"""Moving a valve or the end of a vein."""

import numpy as np
from scipy import ndimage

from biatrial.anatomy.description import Plane
from biatrial.editing.blood import blood_like
from biatrial.editing.canvas import Canvas
from biatrial.editing.wall import usual_mm
from biatrial.errors import BiatrialError
from biatrial.volumes.morphology import Mask, grown_in_plane
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap

# An opening is not round, and a cavity widens behind it, so both reach past its radius.
_CUT_RADII, _GROWN_RADII = 1.6, 1.15
_SLACK_MM = 3
_MARGIN_MM = 10


def move(canvas: Canvas, atrium: Atrium, start: Plane, end: Plane) -> LabelMap:
    """Make a cavity stop at `end` rather than at `start`, with its wall open there.

    What lies beyond the new plane is cut off, and the blood between the two is taken in.
    """
    label, spacing = canvas.label, canvas.label.grid.spacing
    widest = _CUT_RADII * end.radius_mm + _SLACK_MM
    box = label.grid.box_around([start.centre, end.centre], widest + _MARGIN_MM)
    part, free = label.cropped(box), ~canvas.drawn[box]
    if not (cavity := part.voxels == atrium.cavity).any():
        raise BiatrialError(f"There is no {atrium.cavity.title} at this opening any more.")
    world = part.grid.to_world(np.moveaxis(np.indices(part.grid.shape), 0, -1))
    beyond, off_axis, past_start = end.height(world) > 0, end.off_axis(world), start.height(world)
    own = np.isin(part.voxels, (0, *atrium.value)) & free

    swept = (off_axis < end.radius_mm) & (past_start < _SLACK_MM)
    cut = _joined_to(cavity & beyond & (off_axis < widest), swept) & free
    ahead = (past_start > -_SLACK_MM) & ~beyond & (off_axis < _GROWN_RADII * end.radius_mm + 1)
    gained = _joined_to(ahead & (own & blood_like(canvas, box, cavity) | cavity), cavity)
    moved = cavity & ~cut | gained

    mm = usual_mm(part.voxels, atrium, spacing)
    near = grown_in_plane(moved != cavity, part.grid, 2 * mm) & own
    is_open = beyond & (off_axis < widest + mm)
    wall = grown_in_plane(moved, part.grid, mm) & ~is_open
    after = np.where(near, np.uint8(atrium.wall) * wall, part.voxels)
    after[(after == atrium.wall) & beyond & swept] = 0
    after[moved] = atrium.cavity
    return canvas.with_proposal(box, after)


def _joined_to(mask: Mask, seeds: Mask) -> Mask:
    """Those pieces of a mask that hold a seed."""
    pieces, _ = ndimage.label(mask)
    return np.isin(pieces, np.unique(pieces[mask & seeds]))
