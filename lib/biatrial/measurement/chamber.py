"""One atrium's shape: its cavity's surface, and the wall on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biatrial.measurement.surface import Floats, Surface, softened
from biatrial.volumes.structures import Atrium, Structure
from biatrial.volumes.volume import LabelMap, Volume

# Smoothing by this share of a slice takes the steps out of the surface.
_SMOOTHING_SLICES = 0.6
_LEAST_SMOOTHING_MM = 1.0
_DEPTH_STEP_MM = 0.5
_DEEPEST_WALL_MM = 15
_THINNEST_WALL_MM = 0.5


@dataclass(frozen=True, eq=False)
class Chamber:
    """An atrium in a label whose axes are LPS, so that no result depends on the file's order."""

    label: LabelMap
    atrium: Atrium

    def mask(self, structure: Structure) -> Volume:
        """A structure, within the box around all four."""
        part = self.label.cropped(self.label.box)
        return Volume(part.voxels == structure, part.affine)

    @cached_property
    def surface(self) -> Surface | None:
        """The cavity's surface, if it has one."""
        return Surface.of(softened(self.mask(self.atrium.cavity), self._smoothing_mm))

    @cached_property
    def wall_surface(self) -> Surface | None:
        """The wall's own surface, inside and out. It is smoothed less, or it would have holes."""
        return Surface.of(softened(self.mask(self.atrium.wall), 0.5))

    @cached_property
    def thickness_mm(self) -> Floats:
        """The length of wall along the normal at each vertex of `surface`; 0 where it is open."""
        if self.surface is None:
            return np.zeros(0)
        blur = self._smoothing_mm
        depths = np.arange(-2.5 * blur, _DEEPEST_WALL_MM, _DEPTH_STEP_MM)
        wall = self.surface.profiles(softened(self.mask(self.atrium.wall), blur), depths, order=1)
        # Once a normal has left the wall, any that it meets is another part's.
        has_left = np.logical_or.accumulate((wall < 0.02) & (depths > 0), axis=1)
        thickness = (wall * ~has_left).sum(1, float) * _DEPTH_STEP_MM
        return np.where(thickness < _THINNEST_WALL_MM, 0, thickness)

    @property
    def _smoothing_mm(self) -> float:
        return max(_SMOOTHING_SLICES * self.label.grid.spacing.max(), _LEAST_SMOOTHING_MM)
