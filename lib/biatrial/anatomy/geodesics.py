"""Distances that stay within a mask."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biatrial.volumes.morphology import Mask

_STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def voxel_graph(mask: Mask, spacing: NDArray[np.float64]) -> sparse.csr_array:
    """An undirected graph of the mask's voxels, in the order of `np.argwhere`.

    Each is joined to its 26 neighbours by edges of their length in millimetres.
    """
    padded = np.ascontiguousarray(np.pad(mask, 1))
    flat = np.flatnonzero(padded)
    node = np.full(padded.size, -1, np.int32)
    node[flat] = np.arange(len(flat))
    neighbours = node[flat[:, None] + _STEPS @ padded.strides]
    own, step = np.nonzero(neighbours >= 0)
    lengths = np.linalg.norm(_STEPS * spacing, axis=1)
    return sparse.csr_array((lengths[step], (own, neighbours[own, step])), (len(flat),) * 2)
