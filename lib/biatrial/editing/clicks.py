"""Saying that a place is, or is not, a structure."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from biatrial.editing.blood import blood_like
from biatrial.editing.canvas import Canvas
from biatrial.editing.outlines import FAR_MM
from biatrial.editing.wall import with_walls_moved
from biatrial.volumes.morphology import distance_to, signed_distance
from biatrial.volumes.structures import CAVITIES, Structure
from biatrial.volumes.volume import LabelMap

#: A click changes nothing farther away than this, walls apart.
REACH_MM = 22
_WALL_REACH_MM = 4
# Both grow with how far the points are from the surface.
_PUSH_PER_DEPTH = 1.8
_WIDTH_PER_DEPTH = 0.6
_LEAST_WIDTH_MM = 8


def click(
    canvas: Canvas, points: ArrayLike, structure: Structure, inside: bool, walls_follow: bool = True
) -> LabelMap:
    """Push a structure's surface out past some points, or in past them.

    People aim at the middle of an error, so the surface goes well beyond the points, and
    the farther it has to go, the more of it goes along. A cavity grows only through blood.

    Args:
        canvas: the label.
        points: world positions: one click, or all the voxels of a scribble.
        structure: what the points are, or are not.
        inside: whether they are.
        walls_follow: whether a cavity takes its wall along.
    """
    indices, grid = canvas.voxels_at(points), canvas.label.grid
    reach = REACH_MM if structure in CAVITIES else _WALL_REACH_MM
    box = grid.box_around(points, reach + 4)
    before = canvas.label.voxels[box]
    aimed = np.zeros(before.shape, bool)
    aimed[tuple((indices - [part.start for part in box]).T)] = True
    mask, sign = before == structure, 1 if inside else -1
    wrong_by = sign * signed_distance(mask, grid.spacing, FAR_MM)
    if not (aimed := aimed & (wrong_by > 0)).any():
        return canvas.label

    away = distance_to(aimed, grid)
    depth = float(np.median(wrong_by[aimed]))
    width = _LEAST_WIDTH_MM + _WIDTH_PER_DEPTH * depth
    push = _PUSH_PER_DEPTH * depth * np.exp(-((away / width) ** 2)) * (away < reach)
    pushed = (wrong_by > 0) & (wrong_by < push)
    if inside and structure in CAVITIES:
        pushed &= blood_like(canvas, box, mask, aimed)
    pieces, _ = ndimage.label(pushed | aimed, np.ones((3, 3, 3)))
    changed = np.isin(pieces, pieces[aimed]) & ~canvas.drawn[box]
    after = np.where(changed, np.uint8(structure * inside), before)
    if walls_follow:
        after = with_walls_moved(before, after, grid.spacing)
    return canvas.with_proposal(box, after)
