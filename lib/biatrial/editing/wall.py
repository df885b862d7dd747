"""Keeping a wall on its cavity. Experts draw it slice by slice, as a ring around the cavity."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from biatrial.anatomy.protocol import Convention, Protocol
from biatrial.anatomy.walls import THICKEST_MM, with_walls
from biatrial.editing.canvas import Canvas, Voxels
from biatrial.errors import BiatrialError
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import Mask
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap

_THICKEST_MM = 6
_USUAL_MM = 3
_SURROUNDINGS_MM = 20
_GAP_REACH_MM = 10


def follow(canvas: Canvas, before: LabelMap) -> LabelMap:
    """Move the walls to where the cavities' edges have gone since `before`.

    To erase part of a cavity is to say that it is not cavity, so its wall may move there.
    """
    label, spacing = canvas.label, canvas.label.grid.spacing
    earlier = before.placed_on(label.grid).voxels
    box = bounding_box(earlier != label.voxels, _SURROUNDINGS_MM / spacing * (1, 1, 0))
    erased = (earlier > 0) & (label.voxels == 0)
    canvas = replace(canvas, drawn=canvas.drawn & ~erased)
    return canvas.with_proposal(box, with_walls_moved(earlier[box], label.voxels[box], spacing))


def with_walls_moved(before: Voxels, after: Voxels, spacing: NDArray[np.float64]) -> Voxels:
    """`after`, with each wall as thick, or as open, as at the nearest part of the old edge."""
    result = after.copy()
    for atrium in Atrium:
        moved = (before == atrium.cavity) != (after == atrium.cavity)
        for k in np.flatnonzero(moved.any((0, 1))):
            old, plane = before[..., k], result[..., k]
            depth = _distance(plane == atrium.cavity, spacing)
            near = _distance(moved[..., k], spacing) <= _THICKEST_MM
            near &= abs(depth - _distance(old == atrium.cavity, spacing)) > 0
            ring = depth <= _thickness(old, atrium, spacing)
            plane[near & (plane == atrium.wall) & ~ring] = 0
            plane[near & (plane == 0) & ring] = atrium.wall
    return result


def close_gap(canvas: Canvas, point: ArrayLike) -> LabelMap:
    """Give the nearest cavity a wall around a point, in that slice, as thick as the rest of it."""
    ((i, j, k),) = canvas.voxels_at(point)
    label, spacing = canvas.label, canvas.label.grid.spacing
    box = (*label.grid.box_around(point, _SURROUNDINGS_MM)[:2], k)
    plane, here = label.voxels[box].copy(), (i - box[0].start, j - box[1].start)
    depths = {atrium: _distance(plane == atrium.cavity, spacing) for atrium in Atrium}
    atrium, depth = min(depths.items(), key=lambda entry: entry[1][here])
    spot = np.zeros_like(plane, bool)
    spot[here] = True
    usual = usual_mm(plane[..., None], atrium, spacing)
    gap = (_distance(spot, spacing) <= _GAP_REACH_MM) & (plane == 0) & (depth <= usual)
    if not gap.any():
        raise BiatrialError("There is no gap in a wall here. Click where a cavity's edge is bare.")
    plane[gap] = atrium.wall
    return canvas.with_proposal(box, plane)


def rebuild(canvas: Canvas, atrium: Atrium, mm: float) -> LabelMap:
    """Draw an atrium's wall again, as a ring. Small gaps close, and its openings stay open."""
    spacing = canvas.label.grid.spacing
    box = bounding_box(canvas.label.voxels, (THICKEST_MM + 1) / spacing * (1, 1, 0))
    part = canvas.label.cropped(box)
    bare = np.zeros_like(part.voxels, bool)
    for k in range(part.grid.shape[2]) if part.counts[atrium.wall] else ():
        bare[..., k] = _thickness(part.voxels[..., k], atrium, spacing) == 0
    cavities = {each: part.voxels == each.cavity for each in Atrium}
    protocol = Protocol.model_validate({each.name: Convention(wall_mm=mm) for each in Atrium})
    ring = with_walls(cavities, bare, np.zeros_like(bare), part.grid, protocol, part).voxels
    free = (part.voxels == 0) | (part.voxels == atrium.wall)
    # Where the other atrium has no wall of its own, this one's stays as the septum.
    wall = (ring == atrium.wall) | (ring > 0) & (part.voxels == atrium.wall)
    return canvas.with_proposal(box, np.where(free, np.uint8(atrium.wall) * wall, part.voxels))


def usual_mm(voxels: Voxels, atrium: Atrium, spacing: NDArray[np.float64]) -> float:
    """How thick an atrium's wall is where it has one, from a few slices."""
    walled = np.flatnonzero((voxels == atrium.wall).any((0, 1)))
    planes = [voxels[..., k] for k in walled[:: len(walled) // 4 + 1]]
    found = np.ravel([_thickness(plane, atrium, spacing) for plane in planes])
    return float(np.median(found[found > 0])) if found.any() else _USUAL_MM


def _thickness(plane: Voxels, atrium: Atrium, spacing: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each pixel, the thickness of the wall at the nearest part of the cavity's edge."""
    cavity, wall = plane == atrium.cavity, plane == atrium.wall
    edge = cavity & ~ndimage.binary_erosion(cavity, border_value=1)
    if not edge.any():
        return np.full(plane.shape, float(_USUAL_MM))
    depth, nearest = ndimage.distance_transform_edt(~edge, spacing[:2], return_indices=True)
    at_edge = np.zeros(plane.shape)
    np.maximum.at(at_edge, tuple(nearest[:, wall]), depth[wall])
    return ndimage.maximum_filter(at_edge, 3)[tuple(nearest)].clip(max=_THICKEST_MM)


def _distance(mask: Mask, spacing: NDArray[np.float64]) -> NDArray[np.float64]:
    if not mask.any():
        return np.full(mask.shape, 1e6)
    return ndimage.distance_transform_edt(~mask, spacing[:2])
