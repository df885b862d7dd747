"""What the editing tools save a simulated annotator, who always goes to the largest error.

python -m benchmarks.editing [--model M] [--cases biatrial/pool] [--no-outlines]
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.distance import cdist

from benchmarks import data
from biatrial.anatomy.description import VALVES, Opening, Plane
from biatrial.anatomy.openings import describe
from biatrial.editing import clicks, openings, slices, wall
from biatrial.editing.canvas import Canvas
from biatrial.editing.problems import most_doubtful
from biatrial.editing.refine import refine
from biatrial.evaluation.metrics import added_path_mm, gross_errors
from biatrial.segmentation.batch import load_segmenter
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.structures import CAVITIES, Atrium
from biatrial.volumes.volume import LabelMap, Scan

Refining = Callable[[Canvas, LabelMap], LabelMap]

GOOD_ENOUGH = (0.75, 0.93, 0.93)
CLICKS, PROBLEMS = 10, 5
NEAR_MM = 15
AIM_MM, AIM_DEGREES = 1.5, 10


def every_fifth_slice(
    draft: LabelMap, true: LabelMap, refining: Refining
) -> dict[str, NDArray[np.float64]]:
    """Dice on the other slices, by what is done with them."""
    corrected = np.arange(true.grid.shape[2]) % 5 == 0
    label = draft.with_voxels(np.where(corrected, true.voxels, draft.voxels))
    canvas = Canvas.of(label, np.broadcast_to(corrected, true.grid.shape).copy())
    results = {
        "left as drafted": draft,
        "interpolated": slices.interpolate(canvas),
        "refined": refining(canvas, draft),
    }
    rest = true.voxels[..., ~corrected]
    return {name: data.dices(r.voxels[..., ~corrected], rest)[:3] for name, r in results.items()}


class Annotator:
    """Simulated. It goes to the deepest error of the cavities, and its aim is a little off."""

    def __init__(self, scan: Scan, true: LabelMap) -> None:
        self.scan, self.true, self.rng = scan, true, np.random.default_rng(0)
        self._far = {
            c: gross_errors(true.voxels != c, true.voxels == c, true.grid) for c in CAVITIES
        }

    def canvas(self, label: LabelMap) -> Canvas:
        """With nothing painted."""
        return replace(Canvas.of(label), image=self.scan)

    def gross(self, label: LabelMap) -> NDArray[np.int64]:
        """The indices of the cavities' wrong voxels that are far from the expert's surface."""
        wrong = {c: (label.voxels == c) != (self.true.voxels == c) for c in CAVITIES}
        return np.concatenate([np.argwhere(wrong[c] & self._far[c]) for c in CAVITIES])

    def gross_ml(self, label: LabelMap) -> float:
        """Their volume."""
        return len(self.gross(label)) * label.grid.voxel_ml

    def clicked(self, label: LabelMap) -> LabelMap:
        """After one Push, in the middle of the thickest error that is gross."""
        true, grid, errors = self.true.voxels, label.grid, []
        for cavity, inside in product(CAVITIES, (True, False)):
            wrong = ((true == cavity) == inside) & ((label.voxels == cavity) != inside)
            box = bounding_box(wrong & self._far[cavity], 5 / grid.spacing)
            if wrong[box].any():
                depth = distance_to(~wrong[box], grid) * self._far[cavity][box]
                index = np.unravel_index(depth.argmax(), depth.shape)
                errors.append((depth.max(), grid.cropped(box).to_world(index), cavity, inside))
        if not errors:
            return label
        _, point, cavity, inside = max(errors, key=lambda error: error[0])
        aimed = grid.to_indices(point + self._off(AIM_MM)).clip(0, np.subtract(grid.shape, 1))
        return clicks.click(self.canvas(label), grid.to_world(aimed), cavity, inside)

    def corrected(self, label: LabelMap) -> LabelMap:
        """After ten actions. It drags an opening, once at most, where that beats a Push."""
        found = describe(label)
        handles = {
            o: found.openings[o] for o in VALVES.values() if o in found.openings
        } | found.ends
        moves = {o: (start, self._aimed(label, o, start)) for o, start in handles.items()}
        for _ in range(CLICKS):
            tried = {o: openings.move(self.canvas(label), o.atrium, *m) for o, m in moves.items()}
            used, label = min(
                (tried | {None: self.clicked(label)}).items(), key=lambda t: self.gross_ml(t[1])
            )
            moves.pop(used, None)
        return label

    def share_found(self, label: LabelMap) -> list[float]:
        """Of the gross error: near the first five next problems, and near five random places."""
        grid, seen = label.grid, np.empty((0, 3))
        while len(seen) < PROBLEMS and (found := most_doubtful(self.canvas(label), seen)):
            seen = np.vstack([seen, found[0]])
        cavities = np.isin(label.voxels, CAVITIES)
        surface = grid.to_world(np.argwhere(cavities & ~ndimage.binary_erosion(cavities)))
        gross = grid.to_world(self.gross(label))
        random = [self.rng.choice(surface, PROBLEMS) for _ in range(20)]
        shares = [(cdist(gross, places).min(1) <= NEAR_MM).mean() for places in (seen, *random)]
        return [shares[0], np.mean(shares[1:])]

    def _off(self, length: float) -> NDArray[np.float64]:
        direction = self.rng.normal(size=3)
        return direction / np.linalg.norm(direction) * length

    def _aimed(self, label: LabelMap, opening: Opening, start: Plane) -> Plane:
        """The slide and tilt that best part the expert's cavity from the rest; and then, off."""
        cavity = opening.atrium.cavity
        either = (label.voxels == cavity) | (self.true.voxels == cavity)
        points, is_in = label.grid.to_world(np.argwhere(either)), self.true.voxels[either] == cavity
        near = (start.off_axis(points) < 1.5 * start.radius_mm) & (abs(start.height(points)) < 15)
        points, is_in = points[near][::5], is_in[near][::5]
        normals = [start.normal, *(start.normal + self._off(0.5) for _ in range(40))]
        tried = [
            Plane.at(start.moved(mm).centre, normal, start.radius_mm)
            for normal, mm in product(normals, range(-12, 13, 2))
        ]
        best = max(tried, key=lambda plane: np.count_nonzero((plane.height(points) < 0) == is_in))
        aside = np.cross(best.normal, self._off(1))
        normal = best.normal + aside / np.linalg.norm(aside) * np.tan(np.radians(AIM_DEGREES))
        centre = best.moved(self.rng.choice([-AIM_MM, AIM_MM])).centre
        return Plane.at(centre, normal, start.radius_mm)


def mended(scan: Scan, draft: LabelMap, true: LabelMap) -> dict[str, Sequence[float]]:
    """What clicks, openings and Next problem do about a draft's gross error."""
    annotator, label = Annotator(scan, true), draft
    for _ in range(CLICKS):
        label = annotator.clicked(label)
    labels = draft, label, annotator.corrected(draft)
    return {
        "gross error, ml: the draft; after ten clicks; after ten actions": [
            annotator.gross_ml(each) for each in labels
        ],
        "wall Dice of the same": [data.dices(each.voxels, true.voxels)[0] for each in labels],
        "gross error near five next problems; near five random places": annotator.share_found(
            draft
        ),
    }


def contour_mm(before: LabelMap, after: LabelMap, parts: Sequence[Sequence[int]]) -> float:
    """The new outline around some groups of structures."""
    masks = ([np.isin(label.voxels, part) for label in (before, after)] for part in parts)
    return sum(added_path_mm(*pair, after.grid) for pair in masks)


def outline_drawn(
    label: LabelMap, true: LabelMap, refining: Refining | None, following: bool = False
) -> float:
    """Millimetres drawn to reach `GOOD_ENOUGH`, redrawing the worst slice each time.

    A slice has two lines for each atrium: the cavity's edge, and the outside of its wall. When
    `following`, a first visit draws only the cavities, and the walls follow; a second draws those.
    """
    total, drawn = 0.0, np.zeros(true.grid.shape, bool)
    cavities, wholes = [[cavity] for cavity in CAVITIES], [atrium.value for atrium in Atrium]
    while (data.dices(label.voxels, true.voxels)[:3] < GOOD_ENOUGH).any():
        k = int((label.voxels != true.voxels).sum((0, 1)).argmax())
        plane, before = np.s_[:, :, k : k + 1], label
        only_cavities = following and not drawn[plane].any()
        pair = label.cropped(plane), true.cropped(plane)
        total += contour_mm(*pair, cavities if only_cavities else cavities + wholes)
        label = label.with_voxels(label.voxels.copy())
        if only_cavities:
            now, right = label.voxels[plane], true.voxels[plane]
            now[np.isin(now, CAVITIES)] = 0
            np.copyto(now, right, where=np.isin(right, CAVITIES))
            label = wall.follow(Canvas.of(label), before)
        else:
            label.voxels[plane] = true.voxels[plane]
        drawn[plane] = True
        if refining and (label.voxels != before.voxels).any():
            label = refining(Canvas.of(label, drawn), before)
    return total


def main(model: Path | None = None, cases: str = "biatrial/test", outlines: bool = True) -> None:
    """Correct a model's drafts. Drawing `outlines` takes the most time."""
    drafting, rows = data.drafting(model), []
    for scan, true in data.pairs(cases):
        segmenter, scratch = load_segmenter(model, "auto"), Path(tempfile.gettempdir())
        refining = partial(refine, scan=scan, segmenter=segmenter, scratch=scratch)
        draft, true = drafting(scan).reoriented("LPS"), true.reoriented("LPS")
        rows.append(row := mended(scan.reoriented("LPS"), draft, true))
        for name, dices in every_fifth_slice(draft, true, refining).items():
            row[f"every fifth slice corrected; the others {name}"] = dices
        if outlines:
            row["metres drawn: brush; with refine; and with walls that follow"] = [
                outline_drawn(draft, true, *how) / 1000
                for how in ((None,), (refining,), (refining, True))
            ]
    for title in rows[0]:
        data.show(title, np.mean([row[title] for row in rows], axis=0))


if __name__ == "__main__":
    typer.run(main)
