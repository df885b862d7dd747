"""The tools, for an editor that knows what was painted by hand and sends that with the label."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Base64Bytes, Field, FiniteFloat

from biatrial.anatomy.description import Anatomy, Opening, Plane
from biatrial.anatomy.openings import describe
from biatrial.anatomy.walls import THICKEST_MM
from biatrial.editing import clicks, cuts, openings, problems, slices, smoothing, wall
from biatrial.editing.canvas import REACH_MM, Canvas
from biatrial.editing.history import Points, Refiner
from biatrial.errors import BiatrialError
from biatrial.parsing import Strict
from biatrial.volumes.grid import Box
from biatrial.volumes.rle import cropped_from_rle
from biatrial.volumes.structures import Atrium, Structure
from biatrial.volumes.volume import LabelMap, Volume

Tool = Literal[
    "refine",
    "interpolate",
    "follow",
    "click",
    "close",
    "island",
    "cut",
    "opening",
    "smooth",
    "rebuild",
]
Index = Annotated[FiniteFloat, Field(ge=-1e5, le=1e5)]

_FARTHEST_MM = 1e5


def _within_reach(plane: Plane) -> Plane:
    if max(plane.radius_mm, *map(abs, plane.centre)) > _FARTHEST_MM:
        raise ValueError("the plane is far from any patient")
    return plane


Disc = Annotated[Plane, AfterValidator(_within_reach)]


class Move(Strict):
    """A valve or the end of a vein, dragged or, with no `end`, closed."""

    opening: Opening
    start: Disc
    end: Disc | None


class Problem(Strict):
    """A place to look at, as voxel indices, and why."""

    place: tuple[int, int, int]
    reason: str


class Stroke(Strict):
    """Labels and masks are run-length encoded, and points are voxel indices in their order."""

    label: Base64Bytes
    #: 1 where a person has painted or erased.
    drawn: Base64Bytes
    #: The label before the edits that `refine` or `follow` should carry on.
    before: Base64Bytes
    points: list[tuple[Index, Index, Index]] = Field([], max_length=10_000)
    #: The slices that the person has called right all over. Left out: axial ones with paint.
    planes: list[Disc] | None = Field(None, max_length=10_000)
    #: The axis that the slice of the points is normal to.
    axis: Literal[0, 1, 2] = 2
    move: Move | None = None
    #: An opening that the label lacks, to be placed at the last point.
    adding: Opening | None = None
    wall_mm: float = Field(3, ge=0.6, le=THICKEST_MM)
    structure: Structure = Structure.RA_WALL
    inside: bool = True
    walls_follow: bool = True
    tilt_degrees: float = Field(0, ge=-90, le=90)


def changes_by(tool: Tool, stroke: Stroke, scan: Volume, refine: Refiner) -> NDArray[np.int64]:
    """The voxels that a tool changes, each as its index times 8 plus its new value."""
    box, canvas, before, points = _unpacked(stroke, scan)
    result = (
        refine(canvas, before) if tool == "refine" else _used(tool, canvas, before, points, stroke)
    )
    changed = np.nonzero((result.voxels != canvas.label.voxels).T)[::-1]
    places = [along + part.start for along, part in zip(changed, box, strict=True)]
    shape = scan.reoriented("LPS").grid.shape
    return np.ravel_multi_index(places, shape, order="F") * 8 + result.voxels[changed]


def openings_in(stroke: Stroke, scan: Volume) -> Anatomy:
    """Where the label's openings are; or only the one that is being added."""
    _, canvas, _, points = _unpacked(stroke, scan)
    if stroke.adding and len(points):
        return openings.towards(canvas.label, stroke.adding, points[-1])
    return describe(canvas.label)


def next_problem(stroke: Stroke, scan: Volume) -> Problem | None:
    """The most doubtful place, away from the points, which have been looked at."""
    _, canvas, _, points = _unpacked(stroke, scan)
    if (found := problems.most_doubtful(canvas, points)) is None:
        return None
    i, j, k = np.rint(scan.reoriented("LPS").grid.to_indices(found[0])).astype(int).tolist()
    return Problem(place=(i, j, k), reason=found[1])


def _unpacked(stroke: Stroke, scan: Volume) -> tuple[Box, Canvas, LabelMap, Points]:
    """The part of the scan that a tool can bear on, and the stroke's points in the world."""
    image = scan.reoriented("LPS")
    points = image.grid.to_world(np.reshape(stroke.points, (-1, 3)))
    encoded = (stroke.label, stroke.drawn, stroke.before)
    box, (label, drawn, before) = cropped_from_rle(encoded, scan, points, REACH_MM)
    canvas = replace(Canvas.of(label, drawn.voxels > 0), image=image)
    return (
        box,
        canvas if stroke.planes is None else canvas.with_planes(stroke.planes),
        before,
        points,
    )


def _used(tool: Tool, canvas: Canvas, before: LabelMap, points: Points, stroke: Stroke) -> LabelMap:
    atrium = next(each for each in Atrium if stroke.structure in each.value)
    if tool in ("smooth", "rebuild") and atrium.cavity in canvas.label.missing:
        raise BiatrialError(f"There is no {atrium.cavity.title}. Select the other atrium.")
    match tool:
        case "interpolate":
            return slices.interpolate(canvas)
        case "follow":
            return wall.follow(canvas, before)
        case "smooth":
            return smoothing.smooth(canvas, atrium, stroke.walls_follow)
        case "rebuild":
            return wall.rebuild(canvas, atrium, stroke.wall_mm)
        case "opening" if move := stroke.move:
            if move.end is None:
                return openings.close(canvas, move.opening.atrium, move.start)
            return openings.move(canvas, move.opening.atrium, move.start, move.end)
        case "opening":
            raise BiatrialError("This tool needs an opening. Drag one.")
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
            return cuts.cut(canvas, points[[0, -1]], stroke.tilt_degrees, stroke.axis)
