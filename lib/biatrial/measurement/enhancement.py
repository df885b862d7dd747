"""How much of a wall is brighter than its blood pool."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
from pydantic import Field

from biatrial.measurement.chamber import Chamber
from biatrial.measurement.surface import Floats, Surface
from biatrial.parsing import Strict
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.origin import Origin
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import Scan

_POOL_INSET_MM = 3
_DEPTH_STEP_MM = 0.25
_UTAH_STAGES = ("I", "II", "III", "IV")


class Thresholds(Strict):
    """What counts as enhanced."""

    #: The image intensity ratio: a multiple of the blood pool's mean.
    iir: float = Field(1.2, gt=0)
    #: Standard deviations above the blood pool's mean.
    sd: float = Field(3.3, ge=0)
    #: How far a projection looks along the normal, into the cavity and out of it.
    inward_mm: float = Field(1, ge=0, le=20)
    depth_mm: float = Field(3, gt=0, le=20)


class Sampling(StrEnum):
    """What a percentage is a share of."""

    #: The wall's voxels.
    VOXEL = "voxel"
    #: The cavity's surface where it has a wall, each point taking the brightest on its normal.
    PROJECTION = "projection"


@dataclass(frozen=True)
class Share:
    """One percentage, with all that is needed to report it."""

    percent: float
    method: str
    threshold: float
    sampling: Sampling
    depth_mm: tuple[float, float] | None
    blood_pool: str
    label: Origin
    #: For the LA alone.
    utah_stage: str | None

    @property
    def criterion(self) -> str:
        """The method, the threshold and the sampling, in a few words."""
        depth = " from {:g} to {:g} mm".format(*self.depth_mm) if self.depth_mm else ""
        return f"{self.method} {self.threshold:g} by {self.sampling}{depth}"


@dataclass(frozen=True, eq=False)
class Enhancement:
    """An atrium's intensities, as multiples of its blood pool's mean."""

    chamber: Chamber
    scan: Scan
    thresholds: Thresholds
    pool_mean: float
    pool_sd: float

    @classmethod
    def of(cls, chamber: Chamber, scan: Scan, thresholds: Thresholds) -> Self | None:
        """None if there is no blood pool. The scan is on the chamber's grid."""
        cavity = chamber.label.voxels == chamber.atrium.cavity
        box = bounding_box(cavity, 1)
        pool = scan.voxels[box][distance_to(~cavity[box], scan.grid) > _POOL_INSET_MM].astype(float)
        if not len(pool) or pool.mean() <= 0:
            return None
        return cls(chamber, scan, thresholds, pool.mean(), pool.std())

    @property
    def levels(self) -> dict[str, tuple[float, float]]:
        """Each method's threshold, as it is set and as a ratio."""
        iir, sd = self.thresholds.iir, self.thresholds.sd
        return {"IIR": (iir, iir), "mean + k SD": (sd, 1 + sd * self.pool_sd / self.pool_mean)}

    def of_wall(self) -> Floats:
        """The ratio at each voxel of the wall."""
        label = self.chamber.label
        wall = label.voxels[label.box] == self.chamber.atrium.wall
        return self.scan.voxels[label.box][wall].astype(float) / self.pool_mean

    def projected(self, surface: Surface) -> Floats:
        """The highest ratio along each normal."""
        inward, outward = self.thresholds.inward_mm, self.thresholds.depth_mm
        depths = np.linspace(-inward, outward, round((inward + outward) / _DEPTH_STEP_MM) + 1)
        return surface.profiles(self.scan, depths, order=0).max(1).astype(float) / self.pool_mean

    def shares(self, origin: Origin) -> list[Share]:
        """By each method and sampling. With no wall, a projection covers the whole surface."""
        chamber, samples = self.chamber, {}
        if len(wall := self.of_wall()):
            samples[Sampling.VOXEL] = wall, np.ones_like(wall)
        if surface := chamber.surface:
            walled = chamber.thickness_mm > 0
            weights = surface.areas * (walled if walled.any() else 1)
            samples[Sampling.PROJECTION] = self.projected(surface), weights
        depth = (-self.thresholds.inward_mm, self.thresholds.depth_mm)
        return [
            Share(
                percent=(percent := float(100 * np.average(ratios > ratio + 1e-6, None, weights))),
                method=method,
                threshold=threshold,
                sampling=sampling,
                depth_mm=depth if sampling is Sampling.PROJECTION else None,
                blood_pool=f"{chamber.atrium.cavity.title}, less its outer {_POOL_INSET_MM} mm",
                label=origin,
                utah_stage=_utah_stage(percent) if chamber.atrium is Atrium.LA else None,
            )
            for method, (threshold, ratio) in self.levels.items()
            for sampling, (ratios, weights) in samples.items()
        ]


def _utah_stage(percent: float) -> str:
    return _UTAH_STAGES[min(int(percent // 10), len(_UTAH_STAGES) - 1)]
