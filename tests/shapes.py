"""A ball for an LA, on which the effect of a tool can be foretold."""

import numpy as np

from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import positions
from biatrial.volumes.volume import LabelMap

GRID = Grid.centred((101, 101, 33), (1, 1, 2.5))
WORLD = positions(GRID).numpy().transpose(2, 1, 0, 3)


def at(place, radius):
    return np.linalg.norm(WORLD - place, axis=3) <= radius


def ball(radius=25, wall=3):
    voxels = np.where(at(0, radius), 4, 2 * at(0, radius + wall)).astype(np.uint8)
    return LabelMap(voxels, GRID.affine)


def value_at(label, place):
    return label.voxels[tuple(np.rint(label.grid.to_indices(place)).astype(int))]
