"""What a network should say at each voxel: a set of allowed classes, one bit for each.

A full label allows one class everywhere. A structure that a label leaves out may be anywhere in
its background, and outside the scan everything is allowed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from biatrial.volumes.structures import Atrium, Structure
from biatrial.volumes.volume import LabelMap, Volume

BACKGROUND = 1
ANYTHING = 255


@dataclass(frozen=True, eq=False)
class Targets(Volume):
    """Bit `c` of a voxel is set where class `c` is a right answer."""

    voxels: NDArray[np.uint8]

    def certain_atria(self) -> LabelMap:
        """1 wherever background is ruled out."""
        return LabelMap(~self.voxels & np.uint8(BACKGROUND), self.affine, self.name)


def bits(*classes: int) -> int:
    """The set of these classes."""
    return sum(1 << value for value in classes)


def targets_of(label: LabelMap, draft: LabelMap | None = None) -> Targets:
    """The targets that a label sets.

    Args:
        label: what a person drew. A structure that it lacks is unlabelled, not absent.
        draft: the parent model's label on the same grid. Unlabelled structures are kept where it
            has them, so that learning the LA does not erase the RA. Without it they are background.
    """
    allowed = np.left_shift(np.uint8(1), label.voxels)
    if draft is not None:
        # Where the draft has a structure that the person ruled out, it says nothing useful.
        undecided = BACKGROUND | bits(*label.missing)
        kept = [BACKGROUND, *(bits(s) if s in label.missing else undecided for s in Structure)]
        np.copyto(allowed, np.array(kept, np.uint8)[draft.voxels], where=label.voxels == 0)
    return Targets(allowed, label.affine, label.name)


def by_atrium(targets: Targets) -> Targets:
    """The localiser's targets: class 1 is the RA and class 2 the LA, each with its wall."""
    sets = np.arange(256)
    merged = sets & BACKGROUND
    for value, atrium in enumerate(Atrium, start=1):
        merged |= np.where(sets & bits(atrium.wall, atrium.cavity), bits(value), 0)
    merged[ANYTHING] = ANYTHING
    return targets.with_voxels(merged.astype(np.uint8)[targets.voxels])
