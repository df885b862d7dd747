"""The tools, for an editor that knows what was painted by hand and sends that with the label."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Base64Bytes, Field, FiniteFloat

from biatrial.editing import clicks, cuts, slices, wall
from biatrial.editing.canvas import Canvas
from biatrial.editing.history import Points, Refiner
from biatrial.errors import BiatrialError
from biatrial.parsing import Strict
from biatrial.volumes.rle import cropped_from_rle
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Volume

Tool = Literal["refine", "interpolate", "follow", "click", "close", "island", "cut"]
Index = Annotated[FiniteFloat, Field(ge=-1e5, le=1e5)]

# No tool looks farther than this from the label and the pointer, so the rest is left out.
_REACH_MM = 40


class Stroke(Strict):
    """Labels and masks are run-length encoded, and points are voxel indices in their order."""

    label: Base64Bytes
    #: 1 where a person has painted or erased.
    drawn: Base64Bytes
    #: The label before the edits that `refine` or `follow` should carry on.
    before: Base64Bytes
    points: list[tuple[Index, Index, Index]] = Field([], max_length=10_000)
    structure: Structure = Structure.RA_WALL
    inside: bool = True
    walls_follow: bool = True
    tilt_degrees: float = Field(0, ge=-90, le=90)


def changes_by(tool: Tool, stroke: Stroke, scan: Volume, refine: Refiner) -> NDArray[np.int64]:
    """The voxels that a tool changes, each as its index times 8 plus its new value."""
    grid = scan.reoriented("LPS").grid
    points = grid.to_world(np.reshape(stroke.points, (-1, 3)))
    encoded = (stroke.label, stroke.drawn, stroke.before)
    box, (label, drawn, before) = cropped_from_rle(encoded, scan, points, _REACH_MM)
    canvas = Canvas.of(label, drawn.voxels > 0)
    result = (
        refine(canvas, before) if tool == "refine" else _used(tool, canvas, before, points, stroke)
    )
    changed = np.nonzero((result.voxels != label.voxels).T)[::-1]
    places = [along + part.start for along, part in zip(changed, box, strict=True)]
    return np.ravel_multi_index(places, grid.shape, order="F") * 8 + result.voxels[changed]


def _used(tool: Tool, canvas: Canvas, before: LabelMap, points: Points, stroke: Stroke) -> LabelMap:
    match tool:
        case "interpolate":
            return slices.interpolate(canvas)
        case "follow":
            return wall.follow(canvas, before)
    if not stroke.points:
        raise BiatrialError("This tool needs a point. Click on the image.")
    match tool:
        case "click":
            return clicks.click(
                canvas, points, stroke.structure, stroke.inside, stroke.walls_follow
            )
        case "close":
            return wall.close_gap(canvas, points[-1])
        case "island":
            return cuts.remove_island(canvas, points[-1])
        case _:
            return cuts.cut(canvas, points[[0, -1]], stroke.tilt_degrees)
