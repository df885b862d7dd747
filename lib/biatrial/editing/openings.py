"""Moving, adding and closing a valve or the end of a vein."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from biatrial.anatomy.description import Anatomy, Opening, Plane
from biatrial.editing.blood import blood_like
from biatrial.editing.canvas import Canvas
from biatrial.editing.outlines import Floats
from biatrial.editing.wall import usual_mm
from biatrial.errors import BiatrialError
from biatrial.volumes.grid import Box, Grid
from biatrial.volumes.morphology import Mask, grown_in_plane
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap

# An opening is not round, and a cavity widens behind it, so both reach past its radius.
_CUT_RADII, _GROWN_RADII = 1.6, 1.15
_SLACK_MM = 3
_MARGIN_MM = 10
# Of an opening that is added with a click.
_REACH_MM = 30
_VEIN_RADIUS_MM, _VALVE_RADIUS_MM = 7, 15
_BASE_MM = 2


def move(canvas: Canvas, atrium: Atrium, start: Plane, end: Plane) -> LabelMap:
    """Make a cavity stop at `end` rather than at `start`, with its wall open there.

    What lies beyond the new plane is cut off, and the blood between the two is taken in.
    """
    label, spacing = canvas.label, canvas.label.grid.spacing
    widest = _CUT_RADII * end.radius_mm + _SLACK_MM
    box, cavity = _around(label, atrium, [start.centre, end.centre], widest + _MARGIN_MM)
    part, free = label.cropped(box), ~canvas.drawn[box]
    height, off_axis = _height_and_off_axis(end, part.grid)
    beyond, past_start = height > 0, _along(start.normal, start.centre, part.grid)
    own = ((part.voxels == 0) | (part.voxels == atrium.wall) | cavity) & free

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
    lid = beyond & (off_axis < end.radius_mm) & (height <= mm + 1)
    after[lid & (after == atrium.wall)] = 0
    after[moved] = atrium.cavity
    return canvas.with_proposal(box, after)


def close(canvas: Canvas, atrium: Atrium, opening: Plane) -> LabelMap:
    """Draw the wall over an opening."""
    widest = _CUT_RADII * opening.radius_mm + _SLACK_MM
    box, cavity = _around(canvas.label, atrium, opening.centre, widest + _MARGIN_MM)
    part = canvas.label.cropped(box)
    ring = grown_in_plane(cavity, part.grid, usual_mm(part.voxels, atrium, part.grid.spacing))
    over = (
        ring & (part.voxels == 0) & (np.hypot(*_height_and_off_axis(opening, part.grid)) < widest)
    )
    return canvas.with_proposal(box, np.where(over, np.uint8(atrium.wall), part.voxels))


def towards(label: LabelMap, opening: Opening, point: NDArray[np.float64]) -> Anatomy:
    """A new opening, facing a point outside its cavity: a vein that ends there, or a valve."""
    box, cavity = _around(label, opening.atrium, point, _REACH_MM)
    places = label.grid.cropped(box).to_world(np.argwhere(cavity))
    away = np.linalg.norm(places - point, axis=1)
    if away.min() < label.grid.spacing.max() / 2:
        raise BiatrialError("Click outside the cavity, in the blood, where the label should end.")
    base = places[away <= away.min() + _BASE_MM].mean(0)
    if not opening.is_vein:
        return Anatomy(openings={opening: Plane.at(point, point - base, _VALVE_RADIUS_MM)})
    ostium, end = (Plane.at(place, point - base, _VEIN_RADIUS_MM) for place in (base, point))
    return Anatomy(openings={opening: ostium}, ends={opening: end})


def _around(label: LabelMap, atrium: Atrium, points: ArrayLike, mm: float) -> tuple[Box, Mask]:
    """A box around some points, and the cavity in it."""
    box = label.grid.box_around(points, mm)
    if not (cavity := label.voxels[box] == atrium.cavity).any():
        raise BiatrialError(f"There is no {atrium.cavity.title} near this opening.")
    return box, cavity


def _along(direction: ArrayLike, origin: ArrayLike, grid: Grid) -> Floats:
    """How far each voxel lies from a point in a direction."""
    steps = np.asarray(direction) @ grid.affine[:3, :3]
    offsets = zip(grid.shape, grid.to_indices(origin), steps, strict=True)
    i, j, k = (((np.arange(n) - at) * step).astype(np.float32) for n, at, step in offsets)
    return np.asarray(k[:, None, None] + j[:, None] + i).T


def _height_and_off_axis(plane: Plane, grid: Grid) -> tuple[Floats, Floats]:
    """As the plane's own methods, but many times faster on a whole grid."""
    _, *others = np.linalg.svd([plane.normal])[2]
    x, y = (_along(other, plane.centre, grid) for other in others)
    return _along(plane.normal, plane.centre, grid), np.sqrt(x * x + y * y)


def _joined_to(mask: Mask, seeds: Mask) -> Mask:
    """Those pieces of a mask that hold a seed."""
    pieces, count = ndimage.label(mask.T)
    is_seeded = np.bincount(pieces[(mask & seeds).T], minlength=count + 1) > 0
    return np.asarray(is_seeded[pieces].T)
