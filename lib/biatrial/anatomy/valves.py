"""Finding a valve: the flat face of a cavity, bare of wall, that looks towards its ventricle."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.anatomy.description import Plane, Points
from biatrial.volumes.grid import Grid
from biatrial.volumes.morphology import Mask
from biatrial.volumes.structures import Atrium

#: Where both valves usually face, in RAS: to the left, forward and a little down.
TOWARDS_APEX = np.array([-0.76, 0.54, -0.36])
#: The way that experts' valves face, on average.
USUAL_NORMALS = {Atrium.RA: np.array([-0.73, 0.37, -0.57]), Atrium.LA: TOWARDS_APEX}
# Where they usually lie, seen from the middle of their cavities.
_USUAL_PLACE = np.array([-0.76, 0.41, -0.5])

_SPREAD_DEGREES = 28
_MOST_TILT_DEGREES = 45
_FACING_DEGREES = 35
_FLAT_MM = 2
_LEAST_AREA_MM2 = 60


def usualness(directions: Points, usual: Points) -> NDArray[np.float64]:
    """1 for a direction that is the usual one, falling to 0 with the angle between them."""
    cosines = directions @ usual / (np.linalg.norm(directions, axis=-1) + 1e-9)
    return np.asarray(
        np.exp(-((np.degrees(np.arccos(cosines.clip(-1, 1))) / _SPREAD_DEGREES) ** 2) / 2)
    )


def valve_of(cavity: Mask, bare: Mask, grid: Grid) -> Plane | None:
    """The valve of a cavity on a grid of cubes. `bare` is where no wall is near.

    Each bare point of the surface votes for the planes that touch the cavity there.
    """
    step = float(grid.spacing[0])
    surface = cavity & bare & ~ndimage.binary_erosion(cavity, border_value=1)
    if min(cavity.shape) < 2 or not surface.any():
        return None
    smooth = ndimage.gaussian_filter(cavity.astype(np.float32), 2 / step, truncate=2)
    normals = (
        np.stack([-slope[surface] for slope in np.gradient(smooth)], 1) @ grid.affine[:3, :3].T
    )
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    points = grid.to_world(np.argwhere(surface))
    weights = usualness(points - grid.to_world(np.argwhere(cavity).mean(0)), _USUAL_PLACE)
    least_cosine = np.cos(np.radians(_FACING_DEGREES))

    best, face, normal = 0.0, np.zeros(0, int), TOWARDS_APEX
    for direction in _directions():
        facing = np.flatnonzero((normals @ direction > least_cosine) & (weights > 0.05))
        facing = facing[np.argsort(points[facing] @ direction)]
        heights, total = points[facing] @ direction, np.r_[0, weights[facing].cumsum()]
        stops = np.searchsorted(heights, heights + 2 * _FLAT_MM)
        votes = (total[stops] - total[:-1]) * usualness(direction, TOWARDS_APEX) ** 0.5
        if votes.max(initial=0) > best:
            first = votes.argmax()
            best, face, normal = votes[first], facing[first : stops[first]], direction
    if weights[face].sum() * step**2 < _LEAST_AREA_MM2:
        return None
    spreads, axes = np.linalg.eigh(np.cov(points[face].T, aweights=weights[face]))
    if abs(axes[:, 0] @ normal) > least_cosine:
        normal = axes[:, 0] * np.sign(axes[:, 0] @ normal)
    centre = np.average(points[face], 0, weights[face])
    return Plane.at(centre, normal, np.sqrt(2 * spreads[1:].sum()) + step).moved(step / 2)


def _directions(count: int = 100) -> Points:
    """Evenly spread within the greatest tilt from the usual direction."""
    number = np.arange(count)
    height = 1 - (1 - np.cos(np.radians(_MOST_TILT_DEGREES))) * number / count
    turn = number * np.pi * (3 - np.sqrt(5))
    across = np.cross(TOWARDS_APEX, (0, 0, 1))
    across /= np.linalg.norm(across)
    around = np.outer(np.cos(turn), across) + np.outer(np.sin(turn), np.cross(TOWARDS_APEX, across))
    return np.outer(height, TOWARDS_APEX) + np.sqrt(1 - height**2)[:, None] * around
