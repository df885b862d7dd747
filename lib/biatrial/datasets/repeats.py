"""Telling when two scans are of one patient. These patients are scanned again and again."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from biatrial.evaluation.metrics import best_shift
from biatrial.volumes.grid import Grid
from biatrial.volumes.morphology import Mask
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Volume

_SHAPE, _SPACING = (56, 48, 44), (2.5, 2.5, 2.5)
#: Most repeat scans reach the first; scans of two people hardly ever reach the second.
LIKELY, NEARLY_CERTAIN = 0.82, 0.87


@dataclass(frozen=True, eq=False)
class Signature:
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

    def matches(self, other: Signature, least_dice: float = LIKELY) -> bool:
        """Whether the voxels are the same, or the LAs have nearly one shape once moved to fit."""
        if self.digest and self.digest == other.digest:
            return True
        return best_shift(self.shape[None], other.shape[None])[0] > least_dice
