"""What the editing tools save a simulated annotator, who always goes to the largest error.

python -m benchmarks.editing [--model M] [--cases biatrial/pool]
"""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray

from benchmarks import data
from biatrial.editing import clicks, slices, wall
from biatrial.editing.canvas import Canvas
from biatrial.editing.refine import refine
from biatrial.evaluation.metrics import added_path_mm
from biatrial.segmentation.batch import load_segmenter
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.structures import CAVITIES, Atrium
from biatrial.volumes.volume import LabelMap

Refining = Callable[[Canvas, LabelMap], LabelMap]

GOOD_ENOUGH = (0.75, 0.93, 0.93)
CLICKS = 10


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


def clicked(label: LabelMap, true: LabelMap) -> LabelMap:
    """After one click at the deepest point of the cavities' errors."""
    errors = [
        (distance_to(~wrong, true.grid), cavity, inside)
        for cavity in CAVITIES
        for inside in (True, False)
        for wrong in [((true.voxels == cavity) == inside) & ((label.voxels == cavity) != inside)]
    ]
    depth, cavity, inside = max(errors, key=lambda error: error[0].max())
    point = true.grid.to_world(np.unravel_index(depth.argmax(), depth.shape))
    return clicks.click(Canvas.of(label), point, cavity, inside)


def cavity_error(label: LabelMap, true: LabelMap) -> float:
    """1 less the cavities' mean Dice."""
    return float(1 - data.dices(label.voxels, true.voxels)[1:3].mean())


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


def main(model: Path | None = None, cases: str = "biatrial/test") -> None:
    """Correct a model's drafts."""
    draft, rows = data.drafting(model), []
    for scan, true in data.pairs(cases):
        segmenter, scratch = load_segmenter(model, "auto"), Path(tempfile.gettempdir())
        refining = partial(refine, scan=scan, segmenter=segmenter, scratch=scratch)
        true = true.reoriented("LPS")
        first = label = draft(scan).reoriented("LPS")
        for _ in range(CLICKS):
            label = clicked(label, true)
        rows.append(
            {
                f"every fifth slice corrected; the others {k}": v
                for k, v in every_fifth_slice(first, true, refining).items()
            }
            | {
                "the cavities' error before and after ten clicks": [
                    cavity_error(each, true) for each in (first, label)
                ],
                "metres drawn: brush; with refine; and with walls that follow": np.array(
                    [
                        outline_drawn(first, true, None),
                        outline_drawn(first, true, refining),
                        outline_drawn(first, true, refining, following=True),
                    ]
                )
                / 1000,
            }
        )
    for title in rows[0]:
        data.show(title, np.mean([row[title] for row in rows], axis=0))


if __name__ == "__main__":
    typer.run(main)
