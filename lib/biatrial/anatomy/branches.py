"""The branches of a cavity: whatever stands out from its body like a vein or an appendage.

The core is all that a ball can reach within the cavity. Each branch is followed from its tip
towards the core, and its ostium is where its cross-section flares, as in the 2013 left-atrium
challenge (Tobon-Gomez et al., doi:10.1109/TMI.2015.2398818).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph

from biatrial.anatomy.description import Plane, Points
from biatrial.anatomy.geodesics import voxel_graph
from biatrial.volumes.grid import Grid
from biatrial.volumes.morphology import Mask, best_piece, distance_to

_BALL_PER_DEPTH = 0.8  # a flat atrium takes a smaller ball
_SHORTEST_MM = 3
_LOWEST_MM = 1.5
_NARROW_MM = 16
_FLARE = 1.2


@dataclass(frozen=True)
class Calibre:
    """How wide an atrium's branches can be."""

    #: The radius of a ball that fits none of them.
    ball_mm: float
    #: The longest diameter of an ostium.
    widest_mm: float


@dataclass(frozen=True)
class Branch:
    """A vein's stump or an appendage, not yet named."""

    ostium: Plane
    end: Plane
    length_mm: float
    #: The centres of its voxels.
    points: Points


def branches_of(cavity: Mask, grid: Grid, calibre: Calibre) -> tuple[Points, list[Branch]]:
    """The voxels of the core, and the branches, of a cavity in one piece on a grid of cubes."""
    step = float(grid.spacing[0])
    depth = distance_to(~cavity, grid)
    ball = min(calibre.ball_mm, _BALL_PER_DEPTH * depth.max())
    centres = best_piece(depth >= ball, cavity)
    beyond_core = distance_to(centres, grid) - ball
    rim = cavity & (beyond_core > -step)
    core = grid.to_world(np.argwhere(cavity & (beyond_core <= 0)))
    if not rim.any():
        return core, []

    # Paths through voxels are up to a tenth too long, so they count only where they must bend.
    graph, straight = voxel_graph(rim, grid.spacing), beyond_core[rim]
    path = csgraph.dijkstra(graph, False, np.flatnonzero(straight <= 0), min_only=True)
    height = np.zeros(cavity.shape)
    height[rim] = np.maximum(straight, np.nan_to_num(path, posinf=0) * 0.9 - step)
    where = np.argwhere(height > _LOWEST_MM)
    heights, points = height[*where.T], grid.to_world(where)
    graph = voxel_graph(height > _LOWEST_MM, grid.spacing)

    followed: list[_Followed] = []
    for level in np.arange(_LOWEST_MM, height.max(), step / 2)[::-1]:
        above = np.flatnonzero(heights > level)
        count, piece = csgraph.connected_components(graph[above][:, above], directed=False)
        piece_of = np.full(len(heights), -1)
        piece_of[above] = piece
        within: list[list[_Followed]] = [[] for _ in range(count)]
        for each in followed:
            within[piece_of[each.tip]].append(each)
        followed = []
        for number, met in enumerate(within):
            nodes = above[piece == number]
            followed += _extended(met, nodes, level, heights, points, step, calibre)
    return core, [
        each.as_branch(heights, points, grid) for each in followed if each.length_mm >= _SHORTEST_MM
    ]


@dataclass
class _Followed:
    """A branch, as far as it has been followed from its tip."""

    tip: int
    top: float
    level: float
    nodes: NDArray[np.intp]
    widths: list[float]
    ended: bool = False

    @property
    def length_mm(self) -> float:
        return self.top - self.level

    def as_branch(self, heights: NDArray[np.float64], points: Points, grid: Grid) -> Branch:
        step = float(grid.spacing[0])
        own, height = points[self.nodes], heights[self.nodes] - self.level

        def section(chosen: Mask, thickness: float) -> Plane:
            # The direction in which the height rises fastest.
            near = abs(height - height[chosen].mean()) < 3 * step
            offsets = own[near] - own[near].mean(0)
            scatter = offsets.T @ offsets + np.eye(3)
            normal = np.linalg.pinv(scatter) @ offsets.T @ height[near]
            area = chosen.sum() * step**3 / thickness
            return Plane.at(own[chosen].mean(0), normal, np.sqrt(area / np.pi))

        ostium = section(height <= 2 * step, 2 * step)
        end = section(height >= self.length_mm - 3 * step, 3 * step)
        width = _width(own[height <= 2 * step])
        return Branch(
            Plane.at(ostium.centre, ostium.normal, width / 2).moved(-step),
            end.moved(float(end.height(own[height >= self.length_mm - 3 * step]).max())),
            self.length_mm,
            own,
        )


def _extended(
    met: list[_Followed],
    nodes: NDArray[np.intp],
    level: float,
    heights: NDArray[np.float64],
    points: Points,
    step: float,
    calibre: Calibre,
) -> list[_Followed]:
    """What becomes of the branches that are one piece above a level."""
    if not met:
        tip = int(nodes[heights[nodes].argmax()])
        return [_Followed(tip, heights[tip], level, nodes, [])]
    longest = max(met, key=lambda each: each.top)
    met = [each for each in met if each is longest or each.length_mm >= _SHORTEST_MM]
    if not any(each.ended for each in met):
        width = _width(points[nodes[heights[nodes] <= level + 1.5 * step]])
        earlier = longest.widths[-4] if len(longest.widths) >= 4 else width
        flares = width > _NARROW_MM and width - earlier > _FLARE * 2 * step * 2
        if width <= calibre.widest_mm and not (flares and longest.length_mm > 6):
            longest.level, longest.nodes = level, nodes
            longest.widths.append(width)
            return [longest]
    for each in met:
        each.ended = True
    return met


def _width(section: Points) -> float:
    """The longest diameter of an ellipse that has the spread of these points."""
    if len(section) < 2:
        return 1.0
    return 4 * float(np.sqrt(np.linalg.eigvalsh(np.cov(section.T, bias=True))[-1]))
