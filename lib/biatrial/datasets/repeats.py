"""Telling when two scans are of one patient. These patients are scanned again and again."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from biatrial.analysis.metrics import best_shift
from biatrial.volumes.grid import Grid
from biatrial.volumes.morphology import Mask
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Volume

_SHAPE, _SPACING = (56, 48, 44), (2.5, 2.5, 2.5)
_REPEAT_DICE = 0.87


@dataclass(frozen=True, eq=False)
class Likeness:
    """What a scan is known again by."""

    digest: str | None
    #: The LA cavity, on a small grid around its own middle.
    shape: Mask

    @classmethod
    def of(cls, scan: Volume | None, label: LabelMap | None) -> Self:
        """From whichever of the two there is."""
        shape = np.zeros(_SHAPE, bool)
        if label and label.counts[Structure.LA_CAVITY]:
            cavity = label.with_voxels((label.voxels == Structure.LA_CAVITY).view(np.uint8))
            shape = resample(cavity, Grid.centred(_SHAPE, _SPACING, cavity.centre())).voxels > 0
        return cls(
            scan.with_voxels(scan.voxels.astype(np.float32)).digest() if scan else None, shape
        )

    def matches(self, other: "Likeness") -> bool:
        """Whether the voxels are the same, or the LAs have very nearly one shape."""
        if self.digest and self.digest == other.digest:
            return True
        return self.similarity(other) > _REPEAT_DICE

    def similarity(self, other: "Likeness") -> float:
        """The Dice of the two LAs, once they are moved to fit."""
        return best_shift(self.shape[None], other.shape[None])[0]
