"""Where experts let an atrium end, applied to blood pools that others drew or that a model found.

Masks are on LPS grids, and directions run left, posterior, superior.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.morphology import Mask, distance_to

Signal = NDArray[np.floating[Any]]

_TRICUSPID = np.array([0.66, -0.53, -0.53])
_MITRAL = np.array([0.7, -0.55, -0.45])
_SHORT_OF_VALVE_MM = 2
_VALVE_RADIUS_MM = 32
_VEIN_RADIUS_MM = 10
_BLOOD = 0.7
_CAVA_MM2 = 200


def right_atrium(pool: Mask, signal: Signal, grid: Grid) -> Mask:
    """The RA with a smooth outline, a flat valve, and a stump of each cava."""
    pool = _rounded(_short_of_valve(pool, signal, grid, _TRICUSPID), grid, 3.5)
    areas = pool.sum((0, 1)) * grid.spacing[0] * grid.spacing[1]
    if not (wide := np.flatnonzero(areas > _CAVA_MM2)).size:
        return pool
    # A pool that was found tapers, where an expert's ends in a whole cross-section.
    found = np.flatnonzero(areas)
    slices = np.arange(found[0], found[-1] + 1)
    pool[:, :, slices] = pool[:, :, slices.clip(wide[0], wide[-1])]
    return pool


def left_atrium(pool: Mask, signal: Signal, grid: Grid) -> Mask:
    """The LA with a flat valve, its veins cut at their mouths, and all of its appendage."""
    body = distance_to(~pool, grid) > _VEIN_RADIUS_MM
    from_body = distance_to(body, grid)
    i, j, k = np.indices(grid.shape, sparse=True)
    middle = np.argwhere(body).mean(0)
    front_left = (i > middle[0]) & (j < middle[1] - 6 / grid.spacing[1])
    appendage = pool & front_left & (k > middle[2]) & (from_body > _VEIN_RADIUS_MM + 3)
    pool = pool & (front_left | (from_body < _VEIN_RADIUS_MM + 2))
    return _short_of_valve(pool, signal, grid, _MITRAL) | (distance_to(appendage, grid) < 2.6)


def _short_of_valve(pool: Mask, signal: Signal, grid: Grid, flow: NDArray[np.float64]) -> Mask:
    """The pool cut by a plane across `flow`, where blood leaves it in that direction."""
    voxels = np.argwhere(pool)
    mm = (voxels - voxels.mean(0)) * grid.spacing
    ahead = [np.round(voxels + flow * step / grid.spacing).astype(int) for step in (2.5, 5)]
    near, far = (tuple(at.clip(0, np.subtract(grid.shape, 1)).T) for at in ahead)
    leaving = ~pool[near] & (np.minimum(signal[near], signal[far]) > _BLOOD)
    leaving &= mm @ flow > 0.7 * np.linalg.norm(mm, axis=1)
    if not leaving.any():
        return pool
    from_valve = mm - np.median(mm[leaving], axis=0)
    beyond = (from_valve @ flow > -_SHORT_OF_VALVE_MM) & (
        np.linalg.norm(from_valve, axis=1) < _VALVE_RADIUS_MM
    )
    result = pool.copy()
    result[tuple(voxels[beyond].T)] = False
    return result


def _rounded(pool: Mask, grid: Grid, mm: float) -> Mask:
    """Each slice's notches filled and its slivers dropped."""
    sigma = np.array([mm, mm, 0]) / grid.spacing
    box, result = bounding_box(pool, 3 * sigma), np.zeros_like(pool)
    result[box] = ndimage.gaussian_filter(pool[box].astype(np.float32), sigma) > 0.42
    return result
