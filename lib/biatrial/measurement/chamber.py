"""One atrium's shape: its cavity's parts and surfaces, and the wall on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.anatomy.description import BODIES, VALVES, Anatomy, Opening, Plane
from biatrial.measurement.choices import EDGE_MM
from biatrial.measurement.clipping import opened
from biatrial.measurement.remeshing import remeshed
from biatrial.measurement.surface import Floats, Surface, softened
from biatrial.measurement.topology import spherical_surface
from biatrial.volumes.grid import Box, bounding_box
from biatrial.volumes.morphology import Mask, distance_to
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap, Volume

#: The wall that is assumed where none is drawn: this much, outside the cavity.
ASSUMED_WALL_MM = 2.0
#: How much of its surroundings a chamber takes in.
MARGIN_MM = 10

# Smoothing by this share of a slice takes the steps out of the surface.
_SMOOTHING_SLICES = 0.6
_LEAST_SMOOTHING_MM = 1.0
_DEPTH_STEP_MM = 0.5
_DEEPEST_WALL_MM = 15
_THINNEST_WALL_MM = 0.5
_AROUND_VALVE_MM = 3
# A wall that covers less of the body than this is a sketch, and no sample of it.
_LEAST_WALLED_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Chamber:
    """An atrium in a label whose axes are LPS, so that no result depends on the file's order.

    Its masks are within `box`.
    """

    label: LabelMap
    atrium: Atrium
    anatomy: Anatomy
    #: Each voxel of the cavities as a `Part`, on the label's grid.
    parts: Volume

    @cached_property
    def box(self) -> Box:
        """The slices around the cavity and its surroundings."""
        cavity = self.label.voxels == self.atrium.cavity
        return bounding_box(cavity, MARGIN_MM / self.label.grid.spacing)

    @cached_property
    def region(self) -> LabelMap:
        """The label within `box`."""
        return self.label.cropped(self.box)

    @cached_property
    def cavity(self) -> Mask:
        """The blood of the body, the veins and the appendage."""
        return self.region.voxels == self.atrium.cavity

    @cached_property
    def body(self) -> Mask:
        """The blood of the body."""
        return self.parts.voxels[self.box] == BODIES[self.atrium]

    @cached_property
    def wall(self) -> Mask:
        """The wall that the label has."""
        return self.region.voxels == self.atrium.wall

    @cached_property
    def inside_mm(self) -> Floats:
        """How deep in the cavity each voxel lies."""
        depth, box = np.zeros(self.cavity.shape), bounding_box(self.cavity, 1)
        depth[box] = distance_to(~self.cavity[box], self.region.grid)
        return depth

    @property
    def outside_mm(self) -> Floats:
        """How far from the cavity each voxel lies."""
        return self._nearest_blood[0]

    @property
    def territory(self) -> Volume:
        """The part that each voxel is in, or is nearest to."""
        return Volume(self._nearest_blood[1], self.region.affine)

    @cached_property
    def assumed_wall(self) -> Mask:
        """A shell on the cavity, open at the valve."""
        reach = max(ASSUMED_WALL_MM, self.region.grid.spacing.max()) + 1e-3
        shell = (self.outside_mm <= reach) & ~self.cavity
        # A whole slice is taken only on the roof and the floor, where there is nothing nearer.
        beside = ndimage.maximum_filter(self.cavity, (1, 1, 3))
        shell &= beside | (self.outside_mm <= ASSUMED_WALL_MM)
        if valve := self.anatomy.openings.get(VALVES[self.atrium]):
            points = self.region.grid.to_world(np.argwhere(shell))
            shell[shell] = (valve.height(points) < -_AROUND_VALVE_MM) | (
                valve.off_axis(points) > valve.radius_mm + _AROUND_VALVE_MM
            )
        return shell

    @cached_property
    def has_wall(self) -> bool:
        """Whether the label has enough of a wall to sample."""
        if self.surface is None:
            return False
        share = np.average(self.thickness_mm > 0, weights=self.surface.areas)
        return bool(share > _LEAST_WALLED_SHARE)

    @cached_property
    def body_wall(self) -> Mask:
        """The wall of the body: the label's, or else the assumed one."""
        wall = self.wall if self.has_wall else self.assumed_wall
        return wall & (self.territory.voxels == BODIES[self.atrium])

    @cached_property
    def surface(self) -> Surface | None:
        """The cavity's surface, if it has one."""
        return Surface.of(self._soft_cavity) if self.cavity.any() else None

    @cached_property
    def body_surface(self) -> Surface | None:
        """The body's surface, closed at the ostia and the appendage's neck."""
        return Surface.of(self._softened(self.body, self._smoothing_mm))

    @cached_property
    def wall_surface(self) -> Surface | None:
        """The wall's own surface, inside and out. It is smoothed less, or it would have holes."""
        return Surface.of(self._softened(self.wall, 0.5))

    @cached_property
    def outlets(self) -> dict[Opening, Plane]:
        """Where blood comes and goes: the valve, then the end of each vein."""
        valve = {name: at for name, at in self.anatomy.openings.items() if name.part is None}
        ostia = {name: at for name, at in self.anatomy.openings.items() if name.is_vein}
        planes = valve | ostia | self.anatomy.ends
        return {name: plane for name, plane in planes.items() if name.atrium is self.atrium}

    @cached_property
    def mesh(self) -> Surface | None:
        """The endocardium: in one piece, open at the outlets, in even triangles."""
        closed = self.surface and spherical_surface(self._soft_cavity)
        return closed and remeshed(opened(closed, self.outlets.values()), EDGE_MM)

    def parts_on(self, surface: Surface) -> NDArray[np.uint8]:
        """The `Part` nearest to each vertex."""
        return surface.profiles(self.territory, np.zeros(1), order=0)[:, 0]

    def body_on(self, surface: Surface) -> Mask:
        """Which vertices are the body's."""
        return self.parts_on(surface) == BODIES[self.atrium]

    @cached_property
    def thickness_mm(self) -> Floats:
        """The length of wall along the normal at each vertex of `surface`; 0 where it is open."""
        return self.thickness_on(self.surface) if self.surface else np.zeros(0)

    def thickness_on(self, surface: Surface) -> Floats:
        """The length of wall along the normal at each vertex; 0 where it is open."""
        depths = np.arange(-2.5 * self._smoothing_mm, _DEEPEST_WALL_MM, _DEPTH_STEP_MM)
        wall = surface.profiles(self._soft_wall, depths, order=1)
        # Once a normal has left the wall, any that it meets is another part's.
        has_left = np.logical_or.accumulate((wall < 0.02) & (depths > 0), axis=1)
        thickness = (wall * ~has_left).sum(1, float) * _DEPTH_STEP_MM
        return np.where(thickness < _THINNEST_WALL_MM, 0, thickness)

    @cached_property
    def _nearest_blood(self) -> tuple[Floats, NDArray[np.uint8]]:
        spacing = self.region.grid.spacing
        mm, nearest = ndimage.distance_transform_edt(~self.cavity, spacing, return_indices=True)
        return mm, self.parts.voxels[self.box][*nearest]

    @cached_property
    def _soft_cavity(self) -> Volume:
        return self._softened(self.cavity, self._smoothing_mm)

    @cached_property
    def _soft_wall(self) -> Volume:
        return self._softened(self.wall, self._smoothing_mm)

    def _softened(self, mask: Mask, mm: float) -> Volume:
        return softened(Volume(mask, self.region.affine), mm)

    @property
    def _smoothing_mm(self) -> float:
        return max(_SMOOTHING_SLICES * self.label.grid.spacing.max(), _LEAST_SMOOTHING_MM)
