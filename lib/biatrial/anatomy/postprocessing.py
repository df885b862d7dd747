"""Holding a network's output to what atria can be."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import best_piece, grown
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import CAVITIES, Atrium
from biatrial.volumes.volume import LabelMap

# The members may place a cavity's edge this far from the localiser's, and no farther.
_STRAY_MM = 20
_WALL_REACH_MM = 5


def largest_pair(atria: LabelMap) -> LabelMap:
    """The localiser's output less all but its largest piece. The atria touch, so they are one."""
    found = atria.voxels > 0
    return atria.with_voxels(
        atria.voxels * (found & best_piece(grown(found, atria.grid, 5), found))
    )


def near_located(label: LabelMap, located: LabelMap) -> LabelMap:
    """The label less what lies far from the localiser's atria, which are on any grid."""
    around = grown(located.voxels > 0, located.grid, _STRAY_MM).view(np.uint8)
    return label.with_voxels(
        label.voxels * resample(located.with_voxels(around), label.grid).voxels
    )


def tidied(label: LabelMap, located: LabelMap | None) -> LabelMap:
    """One solid piece for each cavity, and each wall next to its own.

    A cavity's piece is the one that the localiser agrees with, which need not be the largest: a
    network that has only seen crops can take a ventricle for an atrium. `located` is on any grid.
    """
    grid, box = label.grid, label.box
    raw = label.voxels[box]
    expected = resample(located, grid).voxels[box] if located else raw
    result = np.zeros_like(label.voxels)
    tidy = result[box]

    near = {}
    for atrium in Atrium:
        cavity = best_piece(raw == atrium.cavity, expected == atrium.cavity)
        tidy[cavity] = atrium.cavity
        near[atrium] = grown(cavity, grid, _WALL_REACH_MM)
    wall = (raw == Atrium.RA.wall) | (raw == Atrium.LA.wall)
    for atrium, other in (tuple(Atrium), tuple(Atrium)[::-1]):
        tidy[wall & near[atrium] & ((raw == atrium.wall) | ~near[other])] = atrium.wall
    for cavity_value in CAVITIES:
        _fill_holes(tidy, cavity_value)
    return label.with_voxels(result)


def _fill_holes(voxels: NDArray[np.uint8], value: int) -> None:
    """Give a cavity whatever it encloses on all sides."""
    part = voxels[bounding_box(voxels == value)].T
    if part.size:
        outside, _ = ndimage.label(np.pad(part != value, 1, constant_values=True))
        part[outside[1:-1, 1:-1, 1:-1] > 1] = value
