"""Finding and naming the openings of any label. No voxel changes."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from scipy import ndimage, optimize

from biatrial.anatomy.branches import Branch, Calibre, branches_of
from biatrial.anatomy.description import VALVES, Anatomy, Opening, Plane, Points
from biatrial.anatomy.valves import valve_of
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.morphology import Mask, best_piece
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap

_STEP_MM = 1.25
_LEAST_CAVITY_ML = 5
_CALIBRES = {Atrium.LA: Calibre(13, 20, 30), Atrium.RA: Calibre(16, 28, 36)}
_MOST_DEGREES = 50
_LONG_MM = 10
_BESIDE_MM = 30

#: The direction in which each branch usually leaves its body: right, anterior, superior.
USUAL = {
    Opening.LEFT_APPENDAGE: (-0.65, 0.35, 0.67),
    Opening.RIGHT_SUPERIOR_VEIN: (0.85, 0.0, 0.5),
    Opening.RIGHT_INFERIOR_VEIN: (0.75, -0.62, -0.15),
    Opening.LEFT_SUPERIOR_VEIN: (-0.5, -0.38, 0.78),
    Opening.LEFT_INFERIOR_VEIN: (-0.55, -0.8, 0.25),
    Opening.RIGHT_APPENDAGE: (0.0, 0.75, 0.65),
    Opening.SVC: (0.1, -0.25, 0.96),
    Opening.IVC: (0.1, -0.55, -0.83),
}
_TRUNK_RADIUS_MM = 11


def describe(
    label: LabelMap, atria: Iterable[Atrium] = Atrium, step_mm: float = _STEP_MM
) -> Anatomy:
    """The openings of a label's cavities. Walls help to find the valves, but are not needed."""
    openings: dict[Opening, Plane] = {}
    ends: dict[Opening, Plane] = {}
    accessory: dict[Opening, Plane] = {}
    part = label.cropped(bounding_box(label.voxels, 3 * step_mm / label.grid.spacing))
    for atrium in (each for each in atria if label.volume_ml(each.cavity) >= _LEAST_CAVITY_ML):
        own = part.voxels == atrium.cavity
        box = bounding_box(own, 3 * step_mm / part.grid.spacing)
        grid = part.grid.cropped(box).axial((step_mm,) * 3)
        cavity = _on_grid(own, part.grid, grid, 0.45)
        cavity = best_piece(cavity, cavity)
        wall = _on_grid(part.voxels == atrium.wall, part.grid, grid, 0.3)
        if valve := valve_of(cavity, ~ndimage.maximum_filter(wall, (3, 3, 1)), grid):
            openings[VALVES[atrium]] = valve
        named, unnamed = named_branches(cavity, grid, atrium)
        openings |= {name: branch.ostium for name, branch in named.items()}
        ends |= {name: branch.end for name, branch in named.items() if name.is_vein}
        accessory |= _accessory(unnamed, named)
    return Anatomy(openings=openings, ends=ends, accessory=accessory)


def named_branches(
    cavity: Mask, grid: Grid, atrium: Atrium
) -> tuple[dict[Opening, Branch], list[Branch]]:
    """The veins and the appendage of a cavity on a grid of cubes, and any other branches."""
    if cavity.all() or not cavity.any():
        return {}, []
    body, branches = branches_of(cavity, grid, _CALIBRES[atrium])
    named = _named(branches, body, atrium)
    return named, [branch for branch in branches if branch not in named.values()]


def _on_grid(mask: Mask, source: Grid, target: Grid, share: float) -> Mask:
    """A mask, interpolated. Beyond its grid it goes on as it was at the edge."""
    values = ndimage.affine_transform(
        mask.view(np.uint8),
        source.inverse @ target.affine,
        0,
        target.shape,
        np.float32,
        1,
        "nearest",
    )
    return np.asarray(values > share)


def _named(branches: list[Branch], body: Points, atrium: Atrium) -> dict[Opening, Branch]:
    """Pair names and branches by direction, preferring long branches. Either may be left over."""
    if not branches:
        return {}
    names = [opening for opening in USUAL if opening.atrium is atrium]
    usual = np.array([USUAL[name] for name in names])
    lengths = np.minimum([branch.length_mm for branch in branches], _LONG_MM)
    places = [b.ostium.moved(mm / 2).centre for b, mm in zip(branches, lengths, strict=True)]
    # A flat body is made rounder, so that front and back still differ.
    directions = (places - body.mean(0)) / np.sqrt(body.std(0) + 1)
    cosines = (
        usual @ directions.T / np.outer(*(np.linalg.norm(v, axis=1) for v in (usual, directions)))
    )
    closeness = (1 - (np.degrees(np.arccos(cosines.clip(-1, 1))) / _MOST_DEGREES) ** 2).clip(0)
    worth = closeness * np.sqrt(lengths)
    pairs = zip(*optimize.linear_sum_assignment(worth, maximize=True), strict=True)
    named = {names[row]: branches[column] for row, column in pairs if worth[row, column] > 0}

    lower = named.get(Opening.LEFT_INFERIOR_VEIN)
    if (
        lower
        and Opening.LEFT_SUPERIOR_VEIN not in named
        and lower.ostium.radius_mm > _TRUNK_RADIUS_MM
    ):
        named[Opening.LEFT_SUPERIOR_VEIN] = named.pop(Opening.LEFT_INFERIOR_VEIN)
    return named


def _accessory(unnamed: list[Branch], named: Mapping[Opening, Branch]) -> dict[Opening, Plane]:
    """Long branches beside a pulmonary vein, each by that vein's name."""
    veins = [name for name in named if name.is_vein and name.atrium is Atrium.LA]
    found = {}
    for branch in sorted(unnamed, key=lambda each: each.length_mm) if veins else ():
        apart, nearest = min(
            (math.dist(named[v].ostium.centre, branch.ostium.centre), v) for v in veins
        )
        if branch.length_mm >= _LONG_MM and apart < _BESIDE_MM:
            found[nearest] = branch.ostium
    return found
