"""Gaps in the scar around a pair of pulmonary veins (Nuñez-Garcia et al., arXiv:1806.06387).

The encircling path is the loop around the pair that crosses the least healthy tissue. To find it,
the surface is doubled, and the two sheets swap along a seam from the veins outwards. A path from
a vertex to its own copy then has to go once around.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from biatrial.anatomy.description import Opening
from biatrial.measurement.chamber import Chamber
from biatrial.measurement.surface import Floats, Indices, Surface
from biatrial.volumes.morphology import Mask

PAIRS = {
    "right": (Opening.RIGHT_SUPERIOR_VEIN, Opening.RIGHT_INFERIOR_VEIN),
    "left": (Opening.LEFT_SUPERIOR_VEIN, Opening.LEFT_INFERIOR_VEIN),
}

# The path is sought from this far into the veins to this far from there, along the surface.
_SLEEVE_MM = 3
_ANTRUM_MM = 30
# It may be this many times nearer to the other pair, as a wide ring on a small atrium is.
_NEARER = 2
# Of two paths with the same gaps, the shorter is taken.
_COST_OF_SCAR = 0.02
# A lesion's peak is sought within this many edges, each of about a millimetre.
_PEAK_EDGES = 3
_CLEAR_SD = 3


@dataclass(frozen=True)
class Gaps:
    """The healthy stretches of an encircling path."""

    count: int
    length_mm: float
    #: Their share of the path: 0 for a closed ring, 1 for no scar.
    relative: float


@dataclass(frozen=True, eq=False)
class Encirclement:
    """A closed path, whose last point is its first."""

    points: Floats
    #: The ratio less its threshold at each point: above 0 in scar.
    excess: Floats

    @property
    def gaps(self) -> Gaps:
        """Its measures."""
        steps = np.linalg.norm(np.diff(self.points, axis=0), axis=1)
        length = float(steps @ _healthy_share(self.excess[:-1], self.excess[1:]))
        scar = self.excess > 0
        count = np.count_nonzero(scar[:-1] & ~scar[1:]) if scar.any() else 1
        return Gaps(int(count), length, min(length / float(steps.sum()), 1))

    def traced(self) -> tuple[Floats, Mask]:
        """Close-set points along it, and whether each is in a gap."""
        at = np.arange(0, len(self.points) - 1, 0.125)
        *axes, excess = (
            np.interp(at, np.arange(len(each)), each) for each in (*self.points.T, self.excess)
        )
        return np.column_stack(axes), excess <= 0


def scar_excess(mesh: Surface, ratios: Floats, threshold: float, noise: float) -> Floats:
    """How far each vertex's ratio is above the level at which scar ends there.

    Averaging narrows a faint line, which would lengthen its gaps. So a lesion whose peak is above
    the threshold reaches as far as halfway down to the healthy wall, if that is farther and
    still clear of the noise.
    """
    healthy = np.median(ratios[ratios <= threshold]) if ratios.min() <= threshold else threshold
    peaks = ratios.copy()
    for _ in range(_PEAK_EDGES):
        np.maximum.at(peaks, mesh.sides[:, 0], peaks[mesh.sides[:, 1]])
    halfway = np.minimum(healthy + ((peaks - healthy) / 2).clip(_CLEAR_SD * noise), threshold)
    return ratios - np.where(peaks > threshold, halfway, threshold)


def encirclements(chamber: Chamber, mesh: Surface, excess: Floats) -> dict[str, Encirclement]:
    """The path on each side that has a vein. `excess` is above 0 at the vertices in scar."""
    parts = chamber.parts_on(mesh)
    veins: dict[str, list[Mask]] = {}
    for side, pair in PAIRS.items():
        for name in pair:
            if (ostium := chamber.anatomy.openings.get(name)) and (parts == name.part).any():
                height = np.where(parts == name.part, ostium.height(mesh.vertices), -np.inf)
                veins.setdefault(side, []).append(height >= min(_SLEEVE_MM, height.max() - 1))
    cores = {side: _joined(mesh, each) for side, each in veins.items()}
    distances = {side: mesh.distance_to(core) for side, core in cores.items()}
    found = {}
    for side, core in cores.items():
        reach = (_NEARER * np.min([*distances.values()], 0)).clip(max=_ANTRUM_MM)
        if (loop := _cheapest_loop(mesh, core, distances[side], reach, excess)) is not None:
            found[side] = Encirclement(mesh.vertices[loop], excess[loop])
    return found


def _healthy_share(start: Floats, end: Floats) -> Floats:
    """How much of a step is not in scar, if the excess changes evenly along it."""
    in_scar = (start.clip(0) + end.clip(0)) / (abs(start) + abs(end)).clip(min=1e-12)
    return 1 - in_scar


def _route(graph: sparse.csr_array, start: Indices, goal: Indices) -> Indices:
    """The shortest path from any of some nodes to any of others, from its end."""
    costs, previous, _ = csgraph.dijkstra(graph, True, start, True, min_only=True)
    path = [goal[costs[goal].argmin()]]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return np.array(path)


def _joined(mesh: Surface, veins: list[Mask]) -> Mask:
    """What the path must go around, as one patch: the veins, their rims and the carina."""
    core = np.any(veins, 0)
    for rim in mesh.rims:
        if core[rim].any():
            core[rim] = True
    patches = mesh.patches(core)
    for one, other in itertools.pairwise(np.unique(patches[core])):
        core[_route(mesh.graph, *(np.flatnonzero(patches == n) for n in (one, other)))] = True
    return core


def _seam(mesh: Surface, core: Mask, far: int) -> Mask:
    """The sides that are crossed on a walk over the triangles, from the core to a far vertex."""
    inner = np.flatnonzero(mesh.twins >= 0)
    here, there = inner // 3, mesh.twins[inner] // 3
    beside = sparse.csr_array((np.ones(len(inner)), (here, there)))
    start, goal = (np.flatnonzero(c.any(1)) for c in (core[mesh.triangles], mesh.triangles == far))
    order = np.full(len(mesh.triangles), -9)
    walk = _route(beside, start, goal)
    order[walk] = np.arange(len(walk))
    crossed = np.zeros(len(mesh.sides), bool)
    crossed[inner] = abs(order[here] - order[there]) == 1
    return crossed


def _cheapest_loop(
    mesh: Surface, core: Mask, distance: Floats, reach: Floats, excess: Floats
) -> Indices | None:
    """The loop around the core, within reach of it, that has the least healthy length."""
    count, far = len(mesh.vertices), int(distance.argmax())
    allowed = (distance <= reach) & ~core
    allowed[far] = False
    usable = allowed[mesh.sides].all(1)
    (start, end), swaps = mesh.sides[usable].T, _seam(mesh, core, far)[usable]
    ends = np.r_[start, start + count], np.r_[end + count * swaps, end + count * ~swaps]
    edges = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(2 * count,) * 2)
    edges += edges.T
    # Steps to the neighbours' neighbours keep a path from zigzagging along the edges.
    start, end = (edges + edges @ edges).nonzero()
    lengths = np.linalg.norm(mesh.vertices[start % count] - mesh.vertices[end % count], axis=1)
    costs = lengths * (_healthy_share(excess[start % count], excess[end % count]) + _COST_OF_SCAR)
    graph = sparse.csr_array((costs, (start, end)), shape=edges.shape)
    seeds = np.unique(mesh.sides[usable][swaps])
    totals = csgraph.dijkstra(graph, indices=seeds)[np.arange(len(seeds)), seeds + count]
    if not np.isfinite(totals).any():
        return None
    best = seeds[[totals.argmin()]]
    return _route(graph, best, best + count) % count
