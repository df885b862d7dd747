"""The headline figure: how much of a body's wall is enhanced, less shading and noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.measurement.blood import POOL_INSET_MM, BloodPool
from biatrial.measurement.chamber import ASSUMED_WALL_MM, Chamber
from biatrial.measurement.surface import Floats, Surface
from biatrial.measurement.unsupported import UnsupportedError
from biatrial.volumes.morphology import Mask

# Averaging loses small patches and thin lines, so it is no wider than the noise calls for.
_AVERAGING_MM = (1.0, 1.5)
_TOLERABLE_NOISE = 0.07

_LEAST_SNR = 3
# With more noise than this left in the averaged ratio, healthy wall is counted as fibrosis.
_MOST_NOISE = 0.17
# Where a drawn wall has a hole, the assumed one fills the map, and is outweighed anywhere else.
_ASSUMED_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Fibrosis:
    """The wall's intensity ratio, averaged within the wall so that no blood or fat is mixed in."""

    pool: BloodPool
    threshold: float
    #: The standard deviation of the Gaussian.
    averaging_mm: float

    @classmethod
    def of(cls, pool: BloodPool, threshold: float) -> Self:
        """Raises `UnsupportedError` if the figure would be noise."""
        least, most = _AVERAGING_MM
        fibrosis = cls(pool, threshold, most)
        if not pool.chamber.body_wall.any():
            raise UnsupportedError("Its body has no wall in the scan, so it has no fibrosis.")
        if pool.snr and (pool.snr < _LEAST_SNR or fibrosis.noise > _MOST_NOISE):
            raise UnsupportedError(
                f"At an SNR of {pool.snr:.1f}, fibrosis cannot be told from noise."
            )
        enough = round(most * fibrosis.noise / _TOLERABLE_NOISE, 1)
        return fibrosis if enough >= most else cls(pool, threshold, max(enough, least))

    @property
    def chamber(self) -> Chamber:
        """The atrium."""
        return self.pool.chamber

    @cached_property
    def ratios(self) -> Floats:
        """The averaged ratio at each voxel of the body's wall."""
        total, weight = self._sums
        return (total[self.chamber.body_wall] / weight[self.chamber.body_wall]).astype(float)

    @cached_property
    def noise(self) -> float:
        """The SD that averaging leaves, measured on a shell of blood as thick as a wall."""
        shell = self.pool.mask & (self.chamber.inside_mm <= POOL_INSET_MM + ASSUMED_WALL_MM + 0.5)
        shell = shell if shell.any() else self.pool.mask
        total, weight = self._averaged(shell.astype(np.float32))
        low, high = np.percentile(total[shell] / weight[shell], (15.87, 84.13))
        return float(high - low) / 2

    @property
    def percent(self) -> float:
        """The share of the body's wall that is above the threshold."""
        return self._percent_above(self.threshold)

    @property
    def interval(self) -> tuple[float, float]:
        """The share as the threshold rises, and falls, by the noise."""
        low, high = (self._percent_above(self.threshold + sign * self.noise) for sign in (1, -1))
        return low, high

    @property
    def mask(self) -> Mask:
        """The voxels that are counted, within the chamber's box."""
        mask = self.chamber.body_wall.copy()
        mask[self.chamber.body_wall] = self.ratios > self.threshold
        return mask

    def on(self, surface: Surface) -> Floats:
        """The averaged ratio of the wall behind each vertex; 1 where no wall is near."""
        middle = np.array([ASSUMED_WALL_MM / 2])
        total, weight = (
            surface.profiles(self.pool.scan.with_voxels(each), middle, order=1)[:, 0].astype(float)
            for each in self._sums
        )
        return (total + 1e-9) / (weight + 1e-9)

    def area_cm2(self, surface: Surface) -> float:
        """The area of the body's surface that is above the threshold."""
        on_body = self.chamber.body_on(surface)
        return float(surface.areas[on_body & (self.on(surface) > self.threshold)].sum() / 100)

    def _percent_above(self, threshold: float) -> float:
        return float(100 * np.mean(self.ratios > threshold))

    @cached_property
    def _sums(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        weights = self.chamber.assumed_wall * np.float32(_ASSUMED_WEIGHT)
        if self.chamber.has_wall:
            weights[self.chamber.wall] = 1
        return self._averaged(weights)

    def _averaged(
        self, weights: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The numerator and the denominator of a normalised convolution."""
        sigma = self.averaging_mm / self.pool.scan.grid.spacing
        total, weight = (
            ndimage.gaussian_filter(each, sigma, mode="constant", truncate=3)
            for each in (weights * self.pool.corrected, weights)
        )
        return total, weight
