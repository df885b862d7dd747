"""The wall as experts draw it: a ring around the cavity in each slice, open at valves and veins."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.anatomy.openings import USUAL
from biatrial.anatomy.protocol import Protocol
from biatrial.anatomy.valves import VALVE_PLACE, usualness
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.morphology import Mask, grown_in_plane
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap

#: No wall is drawn thicker.
THICKEST_MM = 8

_LEAST_OPENING_MM2 = 25
_NEAR_MM = 3
_SLIVER_MM = 1.5
_LEAST_USUAL = 0.1
# The cavae end across the slices, so the RA's rings are open at the valve alone.
_PLACES = {
    Atrium.RA: [VALVE_PLACE],
    Atrium.LA: [
        VALVE_PLACE,
        *(
            np.array(way)
            for name, way in USUAL.items()
            if name.is_vein and name.atrium is Atrium.LA
        ),
    ],
}


def with_walls(
    cavities: Mapping[Atrium, Mask],
    bare: Mask,
    valves: Mask,
    grid: Grid,
    protocol: Protocol,
    drawn: LabelMap,
) -> LabelMap:
    """A label of the cavities and their walls, on an LPS grid.

    Args:
        cavities: which do not touch within a slice.
        bare: where the networks see no wall. A patch of it is an opening, if it is large enough
            and lies where a valve or a vein can. Any other is a gap, and is closed.
        valves: where there is no wall in any case.
        grid: of all those.
        protocol: which may set the walls' thickness.
        drawn: the networks' own label, whose walls' volumes are kept where it does not.
    """
    right, left = cavities[Atrium.RA], cavities[Atrium.LA]
    outside = ~(right | left)
    near = {a: grown_in_plane(cavity, grid, _NEAR_MM) for a, cavity in cavities.items()}
    walls = {}
    for atrium, other in (tuple(Atrium), tuple(Atrium)[::-1]):
        trial_ml = np.count_nonzero(near[atrium] & outside & ~bare & ~valves) * grid.voxel_ml
        seen_mm = min(_NEAR_MM * drawn.volume_ml(atrium.wall) / max(trial_ml, 1), THICKEST_MM)
        mm = seen_mm if (asked := protocol[atrium].wall_mm) is None else asked
        ring = grown_by(cavities[atrium], grid, mm) & outside
        unseen = ~grown_in_plane(~bare, grid, max(mm - seen_mm, protocol[atrium].inset_mm))
        patches = ring & (unseen | valves) & ~near[other]
        openings = _openings(patches, cavities[atrium], atrium, grid, mm) | valves
        walls[atrium] = ring & ~openings & (mm > 0.5)

    voxels = np.zeros(grid.shape, np.uint8, order="F")
    voxels[walls[Atrium.RA]], voxels[walls[Atrium.LA]] = Atrium.RA.wall, Atrium.LA.wall
    if all(wall.any() for wall in walls.values()):
        # One septum, with no sliver of background in it. Each side has the half nearer to it.
        between = near[Atrium.LA] & grown_in_plane(near[Atrium.RA], grid, _SLIVER_MM) & ~valves
        _share_out(
            voxels, outside & (between | walls[Atrium.RA] & walls[Atrium.LA]), cavities, grid
        )
    voxels[right], voxels[left] = Atrium.RA.cavity, Atrium.LA.cavity
    return LabelMap(voxels, grid.affine, drawn.name)


def thickness_of(label: LabelMap, atrium: Atrium) -> float:
    """The thickness of the ring that best matches a wall, on an LPS grid."""
    part = label.cropped(label.box)
    cavity, wall, free = part.voxels == atrium.cavity, part.voxels == atrium.wall, part.voxels == 0
    discs = _discs(*part.grid.spacing[:2].round(6))
    rings = (grown_in_plane(cavity, part.grid, radius) for radius in discs)
    gains = [np.count_nonzero(ring & wall) - np.count_nonzero(ring & free) for ring in rings]
    return min(list(discs.values())[np.argmax(gains)], THICKEST_MM)


def grown_by(mask: Mask, grid: Grid, mm: float) -> Mask:
    """The mask with a ring in each slice, as near to `mm` thick as pixels allow, and never none."""
    discs = _discs(*grid.spacing[:2].round(6))
    return grown_in_plane(mask, grid, min(discs, key=lambda radius: abs(discs[radius] - mm)))


@lru_cache(16)
def _discs(along: float, across: float) -> dict[float, float]:
    """For each radius of a disc of pixels, the mean thickness of the ring that it draws.

    That is less than the radius, and by up to half a pixel.
    """
    pixel = max(along, across)
    x, y = np.meshgrid(*(np.arange(0, THICKEST_MM + pixel, step) for step in (along, across)))
    radii = np.unique(np.hypot(x, y).round(4)) + 1e-4
    radii = radii[(radii >= pixel) & (radii < THICKEST_MM + pixel)]
    angles = np.linspace(0, np.pi / 2, 32)
    reach = np.outer(x, np.cos(angles)) + np.outer(y, np.sin(angles))
    means = [reach[np.hypot(x, y).ravel() <= radius].max(0).mean() for radius in radii]
    thicknesses, first = np.unique(means, return_index=True)
    return dict(zip(radii[first].tolist(), thicknesses.tolist(), strict=True))


def _share_out(
    voxels: NDArray[np.uint8], septum: Mask, cavities: Mapping[Atrium, Mask], grid: Grid
) -> None:
    box = bounding_box(septum, THICKEST_MM / grid.spacing * (1, 1, 0))
    undecided, step = septum[box].copy(order="K"), grid.spacing[:2].min()
    for mm in np.arange(step, THICKEST_MM + step, step):
        for atrium, cavity in reversed(list(cavities.items())) if undecided.any() else ():
            reached = undecided & grown_in_plane(cavity[box], grid, mm)
            voxels[box][reached], undecided[reached] = atrium.wall, False


def _openings(patches: Mask, cavity: Mask, atrium: Atrium, grid: Grid, thickness_mm: float) -> Mask:
    """Those bare patches of a ring that have the size and the place of a valve or a vein's end."""
    box = bounding_box(patches)
    if not patches[box].size:
        return patches
    numbers = ndimage.label(patches[box].T)[0].T
    where = np.nonzero(numbers)
    own = numbers[where] - 1
    sizes = np.bincount(own)
    centres = np.stack([np.bincount(own, along) / sizes for along in where], 1)
    middle = (
        np.argwhere(cavity[::2, ::2]).mean(0) * (2, 2, 1) if cavity[::2, ::2].any() else centres[0]
    )
    directions = grid.cropped(box).to_world(centres) - grid.to_world(middle)
    placed = (
        np.max([usualness(directions, place) for place in _PLACES[atrium]], axis=0) > _LEAST_USUAL
    )
    large = sizes * grid.voxel_ml * 1000 / max(thickness_mm, 1) >= _LEAST_OPENING_MM2
    patches[box][where] = (placed & large)[own]
    return patches
