"""Finding and naming the openings of any label. No voxel changes."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy import ndimage, optimize

from biatrial.anatomy.branches import Branch, Calibre, branches_of
from biatrial.anatomy.description import VALVES, Anatomy, Opening, Points
from biatrial.anatomy.valves import valve_of
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.morphology import Mask, best_piece
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap

_STEP_MM = 1.25
_LEAST_CAVITY_ML = 5
_CALIBRES = {Atrium.LA: Calibre(11, 26), Atrium.RA: Calibre(14, 34)}
_MOST_DEGREES = 50
_LONG_MM = 10

# Where each branch usually leaves a body that has been made a ball: right, anterior, superior.
_USUAL = {
    Opening.LEFT_APPENDAGE: (-0.65, 0.35, 0.67),
    Opening.RIGHT_SUPERIOR_VEIN: (0.85, 0.0, 0.5),
    Opening.RIGHT_INFERIOR_VEIN: (0.75, -0.62, -0.15),
    Opening.LEFT_SUPERIOR_VEIN: (-0.5, -0.38, 0.78),
    Opening.LEFT_INFERIOR_VEIN: (-0.55, -0.8, 0.25),
    Opening.RIGHT_APPENDAGE: (0.0, 0.6, 0.8),
    Opening.SVC: (0.1, -0.35, 0.93),
    Opening.IVC: (0.1, -0.55, -0.83),
}


def describe(label: LabelMap, atria: Iterable[Atrium] = Atrium) -> Anatomy:
    """The openings of a label's cavities. Walls help to find the valves, but are not needed."""
    openings, ends = {}, {}
    part = label.cropped(bounding_box(label.voxels, 2))
    for atrium in atria:
        if label.volume_ml(atrium.cavity) < _LEAST_CAVITY_ML:
            continue
        cavity, grid = _on_cubes(part, atrium)
        if cavity.all():
            continue
        core, branches = branches_of(cavity, grid, _CALIBRES[atrium])
        walled = _on_grid(part, part.voxels == atrium.wall, grid) > 0.3
        if valve := valve_of(cavity, ~ndimage.maximum_filter(walled, (3, 3, 1)), grid):
            openings[VALVES[atrium]] = valve
        for opening, branch in _named(branches, core, atrium).items():
            openings[opening] = branch.ostium
            if opening.is_vein:
                ends[opening] = branch.end
    return Anatomy(openings=openings, ends=ends)


def _on_cubes(label: LabelMap, atrium: Atrium) -> tuple[Mask, Grid]:
    """A cavity's largest piece, on a coarse LPS grid that stops where the scan does."""
    own = label.voxels == atrium.cavity
    near = label.grid.cropped(bounding_box(own, 3 * _STEP_MM / label.grid.spacing))
    grid = near.axial((_STEP_MM,) * 3)
    cavity = _on_grid(label, own, grid) > 0.45
    return best_piece(cavity, cavity), grid


def _on_grid(label: LabelMap, mask: Mask, grid: Grid) -> np.ndarray:
    """A mask of the label, interpolated. Beyond the scan, it goes on as it was at the edge."""
    onto_label = label.grid.inverse @ grid.affine
    return np.asarray(
        ndimage.affine_transform(
            mask.view(np.uint8), onto_label, 0, grid.shape, np.float32, 1, "nearest"
        )
    )


def _named(branches: list[Branch], core: Points, atrium: Atrium) -> Mapping[Opening, Branch]:
    """Pair names and branches by direction, preferring long branches. Either may be left over."""
    names = [opening for opening in _USUAL if opening.atrium is atrium]
    if not branches:
        return {}
    usual = np.array([_USUAL[name] for name in names])
    places = np.array(
        [branch.ostium.moved(min(branch.length_mm, _LONG_MM) / 2).centre for branch in branches]
    )
    places = (places - core.mean(0)) / np.sqrt(core.std(0))
    cosines = usual @ places.T / np.outer(*(np.linalg.norm(v, axis=1) for v in (usual, places)))
    closeness = (1 - (np.degrees(np.arccos(cosines.clip(-1, 1))) / _MOST_DEGREES) ** 2).clip(0)
    worth = closeness * np.sqrt([min(branch.length_mm / _LONG_MM, 1) for branch in branches])
    pairs = zip(*optimize.linear_sum_assignment(worth, maximize=True), strict=True)
    return {names[row]: branches[column] for row, column in pairs if worth[row, column] > 0}
