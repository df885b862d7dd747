"""Opening a cavity's surface at its valve and at the ends of its veins."""

from collections.abc import Iterable

import numpy as np
from scipy import spatial

from biatrial.anatomy.description import Plane
from biatrial.measurement.surface import Surface

# Smoothing rounds the end of a label, so the cut is made this far short of it.
_INSET_MM = 2.5
_BEYOND_RIM_MM = 4
_BETWEEN_RIMS_MM = 3


def opened(surface: Surface, outlets: Iterable[Plane]) -> Surface:
    """A closed surface with one hole for each outlet. No two holes run into each other."""
    for plane in outlets:
        height = plane.height(surface.vertices)
        room = plane.radius_mm + _BEYOND_RIM_MM + height.clip(0) - plane.off_axis(surface.vertices)
        if surface.rims:
            rims = spatial.KDTree(surface.vertices[np.concatenate(surface.rims)])
            room = np.minimum(room, rims.query(surface.vertices)[0] - _BETWEEN_RIMS_MM)
        facing = (room > 0) & (surface.normals @ plane.normal > 0)
        if not facing.any():
            continue
        away = np.linalg.norm(surface.vertices - plane.centre, axis=1)
        seed = np.where(facing, away, np.inf).argmin()
        level = np.minimum(height - min(height[seed], 0) + _INSET_MM, room)
        patches = surface.patches(level >= 0)
        level = np.where(patches == patches[seed], level, -abs(level) - 1e-6)
        if (level < 0).mean() > 0.5:
            surface = surface.clipped(level).largest_piece()
    return surface
