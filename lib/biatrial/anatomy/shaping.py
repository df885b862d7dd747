"""Making a draft from anatomy: smooth cavities in one piece, flat valves, and a wall on them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.anatomy.description import Plane
from biatrial.anatomy.openings import named_branches
from biatrial.anatomy.protocol import Convention, Protocol
from biatrial.anatomy.valves import valve_of
from biatrial.anatomy.walls import grown_by, with_walls
from biatrial.volumes.grid import Box, Grid, bounding_box
from biatrial.volumes.morphology import Mask, best_piece, filled_in_plane, grown_in_plane
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap, Volume

Field = NDArray[np.float32]

#: Valves and veins are looked for on cubes of this size.
COARSE_MM = 2.5

_LIKELY_WALL = 0.3
_BESIDE_VALVE_MM = 15
_USUAL_NORMAL_WEIGHT = 3
_DENT_MM = 3
_DISC_SHARE = 0.75
_LEAST_SEPTUM_MM = 2
_MOST_ADDED_MM = 15
_MOST_SVC_SHARE = 0.1
_BLOOD_SPREADS = 2.5


@dataclass(frozen=True)
class Evidence:
    """What the networks say, smoothed, on an LPS grid around the atria."""

    grid: Grid
    #: By how much each cavity is likelier than the background and the other cavity.
    lead: Mapping[Atrium, Field]
    #: The probability of either wall.
    wall: Field
    image: Field
    #: The networks' own label with its stray pieces dropped, on any grid.
    label: LabelMap


def shaped(evidence: Evidence, protocol: Protocol) -> LabelMap:
    """The label that the evidence supports, drawn by a protocol."""
    grid, cavities = evidence.grid, {}
    chosen = resample(evidence.label, grid).voxels
    bare = evidence.wall < _LIKELY_WALL
    valves = np.zeros_like(bare)
    for atrium in Atrium:
        convention = protocol[atrium]
        likely = evidence.lead[atrium] > convention.wall_odds * evidence.wall
        if convention.inset_mm > grid.spacing[:2].max() / 2:
            likely &= ~grown_by(~likely, grid, convention.inset_mm)
        cavity = best_piece(likely, chosen == atrium.cavity)
        if cavity.any():
            coarse = _coarse(cavity, grid)
            walled = resample(Volume((~bare).view(np.uint8), grid.affine), coarse.grid).voxels
            open_ = ndimage.maximum_filter(walled, (3, 3, 1)) == 0
            if valve := valve_of(coarse.voxels, open_, coarse.grid):
                _flatten(cavity, valves, grid, valve, convention)
            if convention.reach_mm is not None:
                _set_reach(cavity, coarse, evidence, atrium, convention.reach_mm)
        cavities[atrium] = cavity

    right, left = cavities[Atrium.RA], cavities[Atrium.LA]
    left = filled_in_plane(best_piece(left, left))
    right = filled_in_plane(right) & ~grown_in_plane(left, grid, _LEAST_SEPTUM_MM)
    if protocol.svc_mm is not None and left.any():
        _end_svc(right, bounding_box(left)[2].stop + round(protocol.svc_mm / grid.spacing[2]))
    whole = {Atrium.RA: best_piece(right, right), Atrium.LA: left}
    return with_walls(whole, bare, valves, grid, protocol, evidence.label)


def _coarse(cavity: Mask, grid: Grid) -> Volume:
    near = grid.cropped(bounding_box(cavity, 2 * COARSE_MM / grid.spacing))
    coarse = resample(Volume(cavity.view(np.uint8), grid.affine), near.axial((COARSE_MM,) * 3))
    return coarse.with_voxels(coarse.voxels > 0)


def _flatten(cavity: Mask, valves: Mask, grid: Grid, found: Plane, convention: Convention) -> None:
    """End a cavity in a plane, and mark in `valves` where no wall may cover it."""
    usual = np.multiply(convention.valve_normal or 0, _USUAL_NORMAL_WEIGHT)
    valve = Plane.at(found.centre, found.normal + usual, found.radius_mm).moved(
        -convention.valve_mm
    )
    reach = valve.radius_mm + _BESIDE_VALVE_MM
    box, height, off_axis = _around(valve, grid, reach)
    cavity[box] &= (height <= 0) | (np.hypot(height, off_axis) > reach)
    disc = off_axis < _DISC_SHARE * valve.radius_mm
    cavity[box] |= disc & (height <= 0) & (height > min(convention.valve_mm, 0) - _DENT_MM)
    valves[box] |= disc & (height > 0)


def _end_svc(right: Mask, top: int) -> None:
    """Drop the slices from `top` on, unless they hold more of the RA than a vein can."""
    above = right[:, :, max(top, 0) :]
    above &= np.count_nonzero(above) > _MOST_SVC_SHARE * np.count_nonzero(right)


def _set_reach(
    cavity: Mask, coarse: Volume, evidence: Evidence, atrium: Atrium, reach_mm: float
) -> None:
    """Cut each vein at a length, or take it on to there through what looks like blood."""
    blood = evidence.image[cavity][::7]
    level, spread = blood.mean(), _BLOOD_SPREADS * blood.std()
    named, _ = named_branches(coarse.voxels, coarse.grid, atrium)
    for vein in (branch for name, branch in named.items() if name.is_vein):
        excess = vein.length_mm - reach_mm
        if excess > 0:
            cut = vein.ostium.moved(reach_mm)
            box, height, off_axis = _around(cut, evidence.grid, excess + cut.radius_mm)
            cavity[box] &= (height <= 0) | (off_axis > cut.radius_mm + height / 2)
        else:
            added = min(-excess, _MOST_ADDED_MM)
            end = Plane.at(vein.end.centre, vein.ostium.normal, 0.7 * vein.ostium.radius_mm)
            box, height, off_axis = _around(end, evidence.grid, added + end.radius_mm)
            tube = (off_axis < end.radius_mm) & (height > -_DENT_MM) & (height <= added)
            cavity[box] |= tube & (abs(evidence.image[box] - level) < spread)


def _around(plane: Plane, grid: Grid, mm: float) -> tuple[Box, Field, Field]:
    """The voxels within `mm` of a disc's centre along each axis: their heights and off-axis."""
    box = grid.box_around(plane.centre, mm)
    middle = grid.to_indices(plane.centre)
    k, j, i = np.ix_(
        *(np.arange(box[a].start, box[a].stop, dtype="f4") - float(middle[a]) for a in (2, 1, 0))
    )
    rise, step = (plane.normal @ grid.affine[:3, :3]).tolist(), grid.spacing.tolist()
    height = k * rise[2] + j * rise[1] + i * rise[0]
    squared = (k * step[2]) ** 2 + (j * step[1]) ** 2 + (i * step[0]) ** 2
    return box, height.T, np.sqrt((squared - height**2).clip(0)).T
