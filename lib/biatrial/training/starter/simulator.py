"""The simulated scans that the starter learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from biatrial.segmentation.model import Architecture
from biatrial.simulation.lge import Protocol, simulate_lge
from biatrial.simulation.posing import ATRIA_CENTRE, pose
from biatrial.simulation.rng import Rng
from biatrial.simulation.variants import Template, with_artefacts
from biatrial.training.cases import Case
from biatrial.training.targets import by_atrium, targets_of
from biatrial.volumes.grid import Grid, as_shape
from biatrial.volumes.volume import LabelMap, Scan

_REAL_SHARE = 0.75
_HEARTLESS_SHARE = 0.08


@dataclass(frozen=True)
class Simulator:
    """Makes cases for either stage. A case depends only on the hearts and on its `Rng`."""

    architecture: Architecture
    #: Hearts from real scans, and hearts that are drawn or rendered from label maps.
    real: Sequence[Template]
    rendered: Sequence[Template]

    def region(self, folder: Path, rng: Rng) -> Case:
        """The region around the atria, for the members."""
        centre = ATRIA_CENTRE + rng.numbers.normal(0, 5, 3)
        grid = Grid.centred(self.architecture.region, self.architecture.spacing_mm, centre)
        scan, label = self._scan(grid, rng, size=rng.between(0.88, 1.12))
        return Case.write(folder, scan, targets_of(label), grid)

    def chest(self, folder: Path, rng: Rng) -> Case:
        """A field of view for the localiser: a whole chest, a crop, or something with no atria."""
        spacing = self.architecture.localiser_spacing_mm
        width = rng.pick([130, 170, 300, 400, 400])
        extent = np.array([width, width * rng.between(0.75, 1), rng.pick([110, 110, 160])])
        centre = ATRIA_CENTRE + rng.numbers.uniform(-0.2, 0.2, 3) * extent
        heartless = rng.happens(_HEARTLESS_SHARE)
        if heartless:
            centre += rng.pick(
                [(0, 0, 160), (0, 0, -160), (width / 2 + 65, 0, 0), (-width / 2 - 45, 0, 0)]
            )
        grid = Grid.centred(as_shape(extent / spacing), spacing, centre)
        scan, label = self._scan(grid, rng, size=rng.between(0.8, 1.25))
        if heartless and rng.happens(0.4):
            scan, label = _clouds(grid, rng), label.with_voxels(label.voxels * 0)
        return Case.write(folder, scan, by_atrium(targets_of(label)), grid)

    def _scan(self, grid: Grid, rng: Rng, size: float) -> tuple[Scan, LabelMap]:
        heart = rng.pick(self.real if rng.happens(_REAL_SHARE) else self.rendered)
        body = with_artefacts(pose(heart.varied(rng), grid, rng, size), rng)
        return simulate_lge(body, Protocol.random(rng), rng, "simulated")


def _clouds(grid: Grid, rng: Rng) -> Scan:
    """Noise and blobs."""
    shape = grid.shape[::-1]
    cells = np.array(shape) / rng.between(4, 30)
    blobs = torch.sigmoid(rng.field(shape, cells.tolist()) * rng.between(0, 8) - rng.between(0, 4))
    image = blobs * rng.pick([0, 1, 1]) + rng.normal(*shape) * rng.between(0.01, 0.3)
    return Scan(image.numpy().T, grid.affine)
