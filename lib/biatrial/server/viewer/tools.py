"""The editor's tools. The browser knows what was drawn by hand, and sends that with the label."""

from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Body
from numpy.typing import NDArray
from pydantic import Base64Bytes, Field, FiniteFloat

from biatrial.editing import clicks, cuts, slices, wall
from biatrial.editing.canvas import Canvas
from biatrial.errors import BiatrialError
from biatrial.parsing import Strict
from biatrial.server.context import TheLoop
from biatrial.server.viewer.dicomweb import TheStacks
from biatrial.volumes.rle import extent_of, from_rle
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap

Tool = Literal["refine", "interpolate", "follow", "click", "close", "island", "cut"]
Index = Annotated[FiniteFloat, Field(ge=-1e5, le=1e5)]

# No tool looks farther than this from the label and the pointer, so the rest is left out.
_REACH_MM = 40

router = APIRouter(prefix="/api")


class Stroke(Strict):
    """Labels and masks are runs, and points are voxel indices in their order."""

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


@router.put("/tools/{tool}")
def use_tool(
    loop: TheLoop, stacks: TheStacks, scan: str, tool: Tool, stroke: Annotated[Stroke, Body()]
) -> list[int]:
    """The voxels that a tool changes, each as its index times 8 plus its new value."""
    volume = stacks.of(loop.workspace.scans.consenting(scan)).volume
    packed = (stroke.label, stroke.drawn, stroke.before)
    points = volume.grid.to_world(np.reshape(stroke.points, (-1, 3)))
    used = np.concatenate([points, *(extent_of(runs, volume) for runs in packed)])
    box = volume.grid.box_around(used if len(used) else volume.grid.corners, _REACH_MM)
    label, drawn, before = (from_rle(runs, volume, box) for runs in packed)
    canvas = Canvas.of(label, drawn.voxels > 0)
    result = (
        loop.refine(scan, canvas, before)
        if tool == "refine"
        else _by_geometry(tool, canvas, before, points, stroke)
    )
    changed = np.nonzero((result.voxels != label.voxels).T)[::-1]
    places = [along + part.start for along, part in zip(changed, box, strict=True)]
    indices = np.ravel_multi_index(places, volume.grid.shape, order="F")
    return (indices * 8 + result.voxels[changed]).tolist()


def _by_geometry(
    tool: Tool, canvas: Canvas, before: LabelMap, points: NDArray[np.float64], stroke: Stroke
) -> LabelMap:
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
