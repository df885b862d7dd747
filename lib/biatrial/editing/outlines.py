"""A label as signed distances to its outlines, which can be moved and blended."""

import numpy as np
from numpy.typing import NDArray

from biatrial.editing.canvas import Voxels
from biatrial.volumes.morphology import signed_distance
from biatrial.volumes.structures import Atrium

Floats = NDArray[np.float32]

#: Distances end here, and a slice with no outline is this far from one everywhere.
FAR_MM = 12
_THINNEST_WALL_MM = 0.8


def outlines_of(plane: Voxels, spacing: NDArray[np.float64]) -> Floats:
    """One slice's distances, shape (atrium, 2, i, j): to the cavity, and to it with its wall."""
    masks = [(plane == atrium.cavity, np.isin(plane, atrium.value)) for atrium in Atrium]
    return np.array(
        [[signed_distance(mask, spacing[:2], FAR_MM) for mask in pair] for pair in masks]
    )


def plane_of(outlines: Floats) -> Voxels:
    """The slice with these outlines. Where both atria claim a voxel, the deeper one has it."""
    cavities, wholes = outlines.swapaxes(0, 1)
    walls = np.where(cavities - wholes > _THINNEST_WALL_MM, wholes, FAR_MM)
    plane = np.zeros(outlines.shape[2:], np.uint8)
    for depths, values in (
        (walls, [a.wall for a in Atrium]),
        (cavities, [a.cavity for a in Atrium]),
    ):
        np.copyto(plane, np.array(values, np.uint8)[depths.argmin(0)], where=depths.min(0) < 0)
    return plane
