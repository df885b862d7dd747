"""Finding a valve: the flat face of a cavity, bare of wall, that looks towards its ventricle."""

from functools import cache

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
#: Where they usually lie, seen from the middle of their cavities.
VALVE_PLACE = np.array([-0.76, 0.41, -0.5])

_SPREAD_DEGREES = 28
_MOST_TILT_DEGREES = 45
_FACING_DEGREES = 35
_FLAT_MM = 1.8
_BINS = 3
_LEAST_WEIGHT = 0.05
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
    weights = usualness(points - grid.to_world(np.argwhere(cavity).mean(0)), VALVE_PLACE)
    points, normals, weights = (
        each[weights > _LEAST_WEIGHT] for each in (points, normals, weights)
    )
    if not len(points):
        return None

    # A table of votes: a row for each direction, and a column for each height along it.
    directions, least_cosine = _directions(), np.cos(np.radians(_FACING_DEGREES))
    row, voter = np.nonzero(directions @ normals.T > least_cosine)
    heights = ((points[voter] - points.mean(0)) * directions[row]).sum(1) / _FLAT_MM * _BINS
    column = (heights - heights.min(initial=0)).astype(int)
    size = (len(directions), column.max(initial=0) + 1)
    table = np.bincount(row * size[1] + column, weights[voter], np.prod(size)).reshape(size)
    votes = ndimage.uniform_filter1d(table * 1.0, 2 * _BINS + 1, mode="constant")
    votes *= np.sqrt(usualness(directions, TOWARDS_APEX))[:, None]
    best, level = np.unravel_index(votes.argmax(), size)
    face, normal = voter[(row == best) & (abs(column - level) <= _BINS)], directions[best]
    if weights[face].sum() * step**2 < _LEAST_AREA_MM2:
        return None
    spreads, axes = np.linalg.eigh(np.cov(points[face].T, aweights=weights[face]))
    if abs(axes[:, 0] @ normal) > least_cosine:
        normal = axes[:, 0] * np.sign(axes[:, 0] @ normal)
    centre = np.average(points[face], 0, weights[face])
    return Plane.at(centre, normal, np.sqrt(2 * spreads[1:].sum()) + step).moved(step / 2)


@cache
def _directions(count: int = 100) -> Points:
    """Evenly spread within the greatest tilt from the usual direction."""
    number = np.arange(count)
    height = 1 - (1 - np.cos(np.radians(_MOST_TILT_DEGREES))) * number / count
    turn = number * np.pi * (3 - np.sqrt(5))
    across = np.cross(TOWARDS_APEX, (0, 0, 1))
    across /= np.linalg.norm(across)
    around = np.outer(np.cos(turn), across) + np.outer(np.sin(turn), np.cross(TOWARDS_APEX, across))
    return np.outer(height, TOWARDS_APEX) + np.sqrt(1 - height**2)[:, None] * around
