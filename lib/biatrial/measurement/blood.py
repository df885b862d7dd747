"""The blood pool, against which a wall is judged: its level, its shading and its noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from biatrial.measurement.chamber import Chamber
from biatrial.measurement.offset import offset_of
from biatrial.measurement.shading import fitted_shading
from biatrial.measurement.surface import Floats
from biatrial.measurement.unsupported import UnsupportedError
from biatrial.volumes.morphology import Mask
from biatrial.volumes.volume import Scan

POOL_INSET_MM = 3

_LEAST_POOL_ML = 1


@dataclass(frozen=True, eq=False)
class BloodPool:
    """An atrium's cavity less its outer part, in the scan's own units."""

    chamber: Chamber
    whole_scan: Scan
    mask: Mask

    @classmethod
    def of(cls, chamber: Chamber, scan: Scan) -> Self:
        """The scan is on the grid of the chamber's label."""
        mask = chamber.inside_mm > POOL_INSET_MM
        if mask.sum() * scan.grid.voxel_ml < _LEAST_POOL_ML:
            raise UnsupportedError("Its blood pool is too small to judge enhancement by.")
        return cls(chamber, scan, mask)

    @cached_property
    def scan(self) -> Scan:
        """The scan within the chamber's box."""
        return self.whole_scan.cropped(self.chamber.box)

    @cached_property
    def values(self) -> Floats:
        """The intensity of each of its voxels."""
        return self.scan.voxels[self.mask].astype(float)

    @cached_property
    def mean(self) -> float:
        """Its mean intensity."""
        return float(self.values.mean())

    @cached_property
    def noise(self) -> float:
        """Its standard deviation about the shading."""
        return float(np.std(self.values - self.level[self.mask]))

    @property
    def snr(self) -> float | None:
        """Its signal over its noise; None if it has no noise."""
        signal = self.mean - self.zero
        return signal / self.noise if self.noise > 1e-5 * signal else None

    @cached_property
    def level(self) -> NDArray[np.float32]:
        """What blood would measure at each voxel."""
        return fitted_shading(self.scan, self.mask)

    @cached_property
    def offset(self) -> NDArray[np.float32]:
        """The intensity that means no signal, at each voxel: 0, unless something was added.

        Raises:
            UnsupportedError: if it cannot be told, or the blood is not above it.
        """
        offset = offset_of(self.chamber, self.scan.voxels, self.mask, self.level, self.noise)
        if (self.level <= offset)[self.mask].any():
            raise UnsupportedError("Its blood is not above zero, so there is no ratio to it.")
        return offset

    @cached_property
    def zero(self) -> float:
        """The offset's mean over the pool."""
        return float(self.offset[self.mask].mean(dtype=float))

    def ratio(self, intensities: NDArray[np.floating]) -> Floats:
        """Intensities over the pool's mean, with no correction for shading."""
        return (intensities.astype(float) - self.zero) / (self.mean - self.zero)

    @cached_property
    def corrected(self) -> NDArray[np.float32]:
        """Each voxel's intensity over the level of blood at that place."""
        blood = (self.level - self.offset).clip(min=(self.mean - self.zero) / 10)
        return (self.scan.voxels - self.offset) / blood
