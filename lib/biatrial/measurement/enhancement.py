"""How much of a whole wall is brighter than its blood pool, with no correction."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from biatrial.measurement.blood import POOL_INSET_MM, BloodPool
from biatrial.measurement.surface import Floats, Surface
from biatrial.measurement.thresholds import Thresholds
from biatrial.volumes.origin import Origin

_DEPTH_STEP_MM = 0.25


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

    @property
    def criterion(self) -> str:
        """The method, the threshold and the sampling, in a few words."""
        depth = " from {:g} to {:g} mm".format(*self.depth_mm) if self.depth_mm else ""
        return f"{self.method} {self.threshold:g} by {self.sampling}{depth}"


def projected(pool: BloodPool, surface: Surface, thresholds: Thresholds) -> Floats:
    """The highest ratio along each normal."""
    inward, outward = thresholds.inward_mm, thresholds.depth_mm
    depths = np.linspace(-inward, outward, round((inward + outward) / _DEPTH_STEP_MM) + 1)
    return pool.ratio(surface.profiles(pool.whole_scan, depths, order=0).max(1))


def shares(pool: BloodPool, thresholds: Thresholds, origin: Origin) -> list[Share]:
    """By each method and sampling. With no wall, a projection covers the whole surface."""
    chamber, samples = pool.chamber, {}
    if len(wall := pool.ratio(pool.scan.voxels[chamber.wall])):
        samples[Sampling.VOXEL] = wall, np.ones_like(wall)
    if surface := chamber.surface:
        walled = chamber.thickness_mm > 0
        weights = surface.areas * (walled if walled.any() else 1)
        samples[Sampling.PROJECTION] = projected(pool, surface, thresholds), weights
    levels = {
        "IIR": (thresholds.iir, thresholds.iir),
        "mean + k SD": (thresholds.sd, 1 + thresholds.sd * pool.ratio(pool.values).std()),
    }
    depth = (-thresholds.inward_mm, thresholds.depth_mm)
    return [
        Share(
            percent=float(100 * np.average(ratios > ratio + 1e-6, weights=weights)),
            method=method,
            threshold=threshold,
            sampling=sampling,
            depth_mm=depth if sampling is Sampling.PROJECTION else None,
            blood_pool=f"{chamber.atrium.cavity.title}, less its outer {POOL_INSET_MM} mm",
            label=origin,
        )
        for method, (threshold, ratio) in levels.items()
        for sampling, (ratios, weights) in samples.items()
    ]
