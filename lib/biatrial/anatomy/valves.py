"""Finding a valve: the flat face of a cavity, bare of wall, that looks towards its ventricle."""

import numpy as np
from scipy import ndimage

from biatrial.anatomy.description import Plane, Points
from biatrial.volumes.grid import Grid
from biatrial.volumes.morphology import Mask

#: Where both valves usually face, in RAS: to the left, forward and a little down.
TOWARDS_APEX = np.array([-0.76, 0.54, -0.36])

_MOST_TILT_RADIANS = np.radians(50)
_TILT_SPREAD_RADIANS = np.radians(45)
_FLAT_MM = 2.0
_FACING = np.cos(np.radians(35))
_LEAST_AREA_MM2 = 80
_LEAST_DEPTH_MM = 5


def _directions() -> Points:
    """Evenly spread within the greatest tilt from the usual direction."""
    number = np.arange(160)
    height = 1 - (1 - np.cos(_MOST_TILT_RADIANS)) * number / len(number)
    turn = number * np.pi * (3 - np.sqrt(5))
    across = np.cross(TOWARDS_APEX, (0, 0, 1))
    across /= np.linalg.norm(across)
    around = np.outer(np.cos(turn), across) + np.outer(np.sin(turn), np.cross(TOWARDS_APEX, across))
    return np.outer(height, TOWARDS_APEX) + np.sqrt(1 - height**2)[:, None] * around


def valve_of(cavity: Mask, bare: Mask, grid: Grid) -> Plane | None:
    """The valve of a cavity on a grid of cubes. `bare` is where no wall is near."""
    step = float(grid.spacing[0])
    surface = (
        cavity
        & ~ndimage.minimum_filter(
            cavity, footprint=ndimage.generate_binary_structure(3, 1), mode="nearest"
        )
        & bare
    )
    where = np.argwhere(surface)
    smooth = ndimage.gaussian_filter(cavity.astype(np.float32), 2 / step, truncate=2)
    normals = (
        -np.stack([slope[surface] for slope in np.gradient(smooth)], 1) @ grid.affine[:3, :3].T
    )
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    points = grid.to_world(where)
    middle = grid.to_world(np.argwhere(cavity).mean(0))

    best, face = 0.0, points[:0]
    for direction in _directions():
        heights = (points - middle) @ direction
        facing = (normals @ direction > _FACING) & (heights > _LEAST_DEPTH_MM)
        if not facing.any():
            continue
        ordered = np.sort(heights[facing])
        counts = np.searchsorted(ordered, ordered + 2 * _FLAT_MM) - np.arange(len(ordered))
        tilt = np.arccos(min(direction @ TOWARDS_APEX, 1))
        score = counts.max() * np.exp(-((tilt / _TILT_SPREAD_RADIANS) ** 2) / 2)
        if score > best:
            level = ordered[counts.argmax()] + _FLAT_MM
            best, face, normal = (
                score,
                points[facing & (abs(heights - level) <= _FLAT_MM)],
                direction,
            )
    if len(face) * step**2 < _LEAST_AREA_MM2:
        return None
    centre = face.mean(0)
    spreads, axes = np.linalg.eigh(np.cov(face.T))
    if abs(axes[:, 0] @ normal) > _FACING:
        normal = axes[:, 0] * np.sign(axes[:, 0] @ normal)
    return Plane.at(centre, normal, np.sqrt(2 * spreads[1:].sum()) + step).moved(step / 2)
