"""The branches of a cavity: whatever stands out from its body like a vein or an appendage.

The core is all that a ball can reach within the cavity. The rest is cut into sections by its height
above the core, and an ostium is the first section that has stopped tapering like a funnel. The
2013 left-atrium challenge set ostia by that taper too (doi:10.1109/TMI.2015.2398818). How far a
vein is drawn beyond its ostium does not move it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph

from biatrial.anatomy.description import Plane, Points
from biatrial.anatomy.geodesics import voxel_graph
from biatrial.volumes.grid import Grid
from biatrial.volumes.morphology import Mask, best_piece, distance_to

_BALL_PER_DEPTH = 0.8  # a flat atrium takes a smaller ball
_LOWEST_MM = 1.5
_BODY_MM = 10
_SHORTEST_MM = 2.5
_TAPER = 1.0  # the most that a tube's diameter falls in a millimetre
_TAPER_SPAN_MM = 5
# Two veins that part sooner than this are two, and share no trunk.
_TRUNK_MM = 12
_VEIN_MM = 6


@dataclass(frozen=True)
class Calibre:
    """How wide an atrium's branches are. Widths are the longest diameters of sections."""

    #: The radius of a ball that fits none of them.
    ball_mm: float
    #: Up to this width a section is no part of the body, whatever its shape.
    narrow_mm: float
    widest_mm: float


@dataclass(frozen=True)
class Branch:
    """A vein's stump or an appendage, not yet named."""

    ostium: Plane
    end: Plane
    length_mm: float


@dataclass
class _Piece:
    """A connected piece of all that lies above some height."""

    points: Points
    #: Above that height, for each point.
    heights: NDArray[np.float64]
    step: float
    #: The pieces that it holds one step higher, the longest first.
    above: list[_Piece] = field(default_factory=list)

    @cached_property
    def length_mm(self) -> float:
        return float(self.heights.max())

    @cached_property
    def width_mm(self) -> float:
        """The longest diameter of an ellipse that has the spread of its lowest section."""
        section = self.points[self.heights <= self.heights.min() + 1.5 * self.step]
        return 4 * float(np.sqrt(np.linalg.eigvalsh(_scatter(section))[-1])) + self.step / 2

    def onward(self, mm: float) -> Iterator[_Piece]:
        """It, and the pieces along its longest way out."""
        yield self
        if self.above and mm >= self.step:
            yield from self.above[0].onward(mm - self.step)

    def is_branch(self, calibre: Calibre) -> bool:
        if self.width_mm <= calibre.narrow_mm:
            return True
        *_, farther = self.onward(_TAPER_SPAN_MM)
        forks = any(p.length_mm >= _VEIN_MM for q in self.onward(_TRUNK_MM) for p in q.above[1:])
        is_tube = self.width_mm - farther.width_mm <= _TAPER * _TAPER_SPAN_MM
        return self.width_mm <= calibre.widest_mm and is_tube and not forks

    def branches(self, calibre: Calibre) -> list[Branch]:
        if self.length_mm < _SHORTEST_MM:
            return []
        if not self.is_branch(calibre):
            farther = [branch for piece in self.above for branch in piece.branches(calibre)]
            if farther or self.width_mm > calibre.widest_mm:
                return farther
        return [self._as_branch()]

    def _as_branch(self) -> Branch:
        base = self.heights <= max(2 * self.step, self.heights.min() + self.step)
        ostium = Plane.at(self.points[base].mean(0), self._rise(base), self.width_mm / 2)
        *_, last = self.onward(self.length_mm - 3 * self.step)
        from_tip = np.linalg.norm(self.points - last.points.mean(0), axis=1)
        tip = from_tip <= from_tip.min() + last.width_mm / 2 + self.step
        end = Plane.at(last.points.mean(0), self._rise(tip), last.width_mm / 2)
        return Branch(
            ostium.moved(-self.step), end.moved(end.height(last.points).max()), self.length_mm
        )

    def _rise(self, around: Mask) -> Points:
        """The direction in which the height rises fastest, at the heights of some points."""
        near = around | (abs(self.heights - self.heights[around].mean()) <= 3 * self.step)
        offsets = self.points[near] - self.points[near].mean(0)
        slope = offsets.T @ self.heights[near] + (0, 0, 1e-9)
        return np.asarray(np.linalg.pinv(_scatter(offsets) + np.eye(3)) @ slope)


def branches_of(cavity: Mask, grid: Grid, calibre: Calibre) -> tuple[Points, list[Branch]]:
    """The voxels in and near the core, and the branches, of a cavity on a grid of cubes."""
    step = float(grid.spacing[0])
    height = _above_core(cavity, grid, calibre.ball_mm)
    outside = height > _LOWEST_MM
    graph = voxel_graph(outside, grid.spacing)
    heights, points = height[outside], grid.to_world(np.argwhere(outside))

    root = _Piece(points, heights, step)
    holder = np.full(len(heights), root)
    for level in np.arange(_LOWEST_MM, height.max(), step):
        nodes = np.flatnonzero(heights > level)
        nodes = nodes[np.argsort(-heights[nodes], kind="stable")]
        count, numbers = csgraph.connected_components(graph[nodes][:, nodes], directed=False)
        for own in (nodes[numbers == number] for number in range(count)):
            piece = _Piece(points[own], heights[own] - level, step)
            holder[own[0]].above.append(piece)
            holder[own] = piece
    body = grid.to_world(np.argwhere(cavity & (height <= _BODY_MM)))
    return body, [branch for piece in root.above for branch in piece.branches(calibre)]


def _above_core(cavity: Mask, grid: Grid, ball_mm: float) -> NDArray[np.float64]:
    """Millimetres through the cavity from its core; 0 in the core and outside the cavity."""
    step, depth = grid.spacing[0], distance_to(~cavity, grid)
    ball_mm = min(ball_mm, _BALL_PER_DEPTH * depth.max())
    straight = distance_to(best_piece(depth >= ball_mm, cavity), grid) - ball_mm
    rim = cavity & (straight > -2 * step)
    height = np.zeros(cavity.shape)
    if (edge := np.flatnonzero(straight[rim] <= 0)).size:
        path = csgraph.dijkstra(voxel_graph(rim, grid.spacing), False, edge, min_only=True)
        # Paths through voxels are up to a tenth too long, so they count only where they must bend.
        height[rim] = np.maximum(straight[rim], np.nan_to_num(path, posinf=0) * 0.9 - step).clip(0)
    return height


def _scatter(points: Points) -> NDArray[np.float64]:
    offsets = points - points.mean(0)
    return np.asarray(offsets.T @ offsets / len(points))
