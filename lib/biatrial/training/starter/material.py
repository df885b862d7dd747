"""The simulated scans that the starter learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from biatrial.datasets.chance import Chance
from biatrial.datasets.hearts import Heart
from biatrial.datasets.lge import Protocol, simulate_lge
from biatrial.datasets.posing import ATRIA_CENTRE, pose
from biatrial.segmentation.model import Architecture
from biatrial.training.cases import Case
from biatrial.training.targets import by_atrium, targets_of
from biatrial.volumes.grid import Grid, as_shape
from biatrial.volumes.volume import LabelMap, Scan

_REAL_SHARE = 0.75
_HEARTLESS_SHARE = 0.08


@dataclass(frozen=True)
class Simulator:
    """Makes cases for either stage. A case depends only on the hearts and on its `Chance`."""

    architecture: Architecture
    #: Hearts from real scans, and hearts that are drawn or rendered from label maps.
    real: Sequence[Heart]
    rendered: Sequence[Heart]

    def region(self, folder: Path, chance: Chance) -> Case:
        """The region around the atria, for the members."""
        centre = ATRIA_CENTRE + chance.numbers.normal(0, 5, 3)
        grid = Grid.centred(self.architecture.region, self.architecture.spacing_mm, centre)
        scan, label = self._scan(grid, chance, size=chance.between(0.88, 1.12))
        return Case.write(folder, scan, targets_of(label), grid)

    def chest(self, folder: Path, chance: Chance) -> Case:
        """A field of view for the localiser: a whole chest, a crop, or something with no atria."""
        spacing = self.architecture.localiser_spacing_mm
        width = chance.pick([130, 170, 300, 400, 400])
        extent = np.array([width, width * chance.between(0.75, 1), chance.pick([110, 110, 160])])
        centre = ATRIA_CENTRE + chance.numbers.uniform(-0.2, 0.2, 3) * extent
        heartless = chance.happens(_HEARTLESS_SHARE)
        if heartless:
            centre += chance.pick(
                [(0, 0, 160), (0, 0, -160), (width / 2 + 65, 0, 0), (-width / 2 - 45, 0, 0)]
            )
        grid = Grid.centred(as_shape(extent / spacing), spacing, centre)
        scan, label = self._scan(grid, chance, size=chance.between(0.8, 1.25))
        if heartless and chance.happens(0.4):
            scan, label = _clouds(grid, chance), label.with_voxels(label.voxels * 0)
        return Case.write(folder, scan, by_atrium(targets_of(label)), grid)

    def _scan(self, grid: Grid, chance: Chance, size: float) -> tuple[Scan, LabelMap]:
        heart = chance.pick(self.real if chance.happens(_REAL_SHARE) else self.rendered)
        return simulate_lge(
            pose(heart, grid, chance, size), Protocol.random(chance), chance, "simulated"
        )


def _clouds(grid: Grid, chance: Chance) -> Scan:
    """Noise and blobs."""
    shape = grid.shape[::-1]
    cells = np.array(shape) / chance.between(4, 30)
    blobs = torch.sigmoid(
        chance.field(shape, cells.tolist()) * chance.between(0, 8) - chance.between(0, 4)
    )
    image = blobs * chance.pick([0, 1, 1]) + chance.normal(*shape) * chance.between(0.01, 0.3)
    return Scan(image.numpy().T, grid.affine)
