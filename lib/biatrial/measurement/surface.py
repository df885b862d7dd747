"""A structure's surface, and what lies along its normals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from nibabel import affines
from numpy.typing import NDArray
from scipy import ndimage, sparse, spatial
from scipy.sparse import csgraph
from skimage import measure

from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import Mask
from biatrial.volumes.volume import Volume

Floats = NDArray[np.float64]
Indices = NDArray[np.integer]

_MESH_STEP_MM = 1.3


def softened(mask: Volume, mm: float) -> Volume:
    """A mask's surroundings under a Gaussian of `mm`, with nothing at their faces."""
    sigma = mm / mask.grid.spacing
    margin = np.ceil(3 * sigma).astype(int) + 3
    part = mask.cropped(bounding_box(mask.voxels))
    padded = np.pad(part.voxels.astype(np.float32), np.column_stack([margin, margin]))
    affine = part.affine @ affines.from_matvec(np.eye(3), -margin)
    return Volume(ndimage.gaussian_filter(padded, sigma, truncate=3), affine)


def as_lines(rows: NDArray[np.number], form: str, counted: bool = False) -> bytes:
    """A line of text for each row, as in mesh files, perhaps after the number of rows."""
    text = f"{form}\n" * len(rows) % tuple(rows.ravel().tolist())
    return (f"{len(rows)}\n{text}" if counted else text).encode()


def coarsened(field: Volume) -> Volume:
    """Every few voxels of a smooth field: enough for its surface."""
    steps = np.maximum(_MESH_STEP_MM // field.grid.spacing, 1).astype(int)
    voxels = field.voxels[tuple(slice(None, None, step) for step in steps)]
    return Volume(voxels, field.affine @ np.diag([*steps, 1]))


@dataclass(frozen=True, eq=False)
class Surface:
    """A triangle mesh in RAS millimetres. Triangles turn anticlockwise seen from outside."""

    vertices: Floats
    triangles: Indices

    @classmethod
    def of(cls, field: Volume) -> Self | None:
        """Where a softened mask crosses one half; None if it never does."""
        field = coarsened(field)
        if field.voxels.max() <= 0.5:
            return None
        vertices, triangles, *_ = measure.marching_cubes(field.voxels, 0.5, allow_degenerate=False)
        mirrored = np.linalg.det(field.affine) < 0
        return cls(field.grid.to_world(vertices), triangles[:, :: 1 if mirrored else -1])

    @cached_property
    def centres(self) -> Floats:
        """Each triangle's centroid."""
        return self.vertices[self.triangles].mean(1)

    @cached_property
    def sides(self) -> Indices:
        """The two ends of each side of each triangle, in turning order: shape (3 triangles, 2)."""
        return self.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)

    @cached_property
    def graph(self) -> sparse.csr_array:
        """The length of each edge, from both of its ends."""
        lengths = np.linalg.norm(np.subtract(*self.vertices[self.sides.T]), axis=1).clip(min=1e-9)
        one_way = sparse.csr_array((lengths, self.sides.T), shape=(len(self.vertices),) * 2)
        return one_way.maximum(one_way.T)

    @cached_property
    def twins(self) -> Indices:
        """For each of `sides`, the one that runs back along it; -1 on a boundary."""
        start, end = self.sides.T.astype(np.int64)
        forward, back = start * len(self.vertices) + end, end * len(self.vertices) + start
        order = forward.argsort()
        found = order[np.searchsorted(forward, back, sorter=order).clip(max=len(order) - 1)]
        return np.where(forward[found] == back, found, -1)

    @cached_property
    def rims(self) -> list[Indices]:
        """The vertices of each boundary loop."""
        on_rim = np.unique(self.sides[self.twins < 0])
        loops = self._pieces(self.sides[self.twins < 0])[on_rim]
        return [on_rim[loops == loop] for loop in np.unique(loops)]

    @property
    def handles(self) -> int:
        """The genus of a surface that is in one piece."""
        euler = len(self.vertices) - self.graph.nnz // 2 + len(self.triangles)
        return (2 - len(self.rims) - euler) // 2

    @property
    def smallest_angles(self) -> Floats:
        """Each triangle's, in degrees."""
        along = np.subtract(*self.vertices[self.sides.T]).reshape(-1, 3, 3)
        along /= np.linalg.norm(along, axis=2, keepdims=True).clip(min=1e-12)
        return np.degrees(np.arccos((-along * np.roll(along, 1, 1)).sum(2).max(1).clip(max=1)))

    def patches(self, chosen: Mask) -> Indices:
        """A number for each connected patch of the chosen vertices; -1 at the others."""
        return np.where(chosen, self._pieces(self.sides[chosen[self.sides].all(1)]), -1)

    def distance_to(self, chosen: Mask, limit: float = np.inf) -> Floats:
        """Millimetres along the edges to the nearest chosen vertex; infinite beyond the limit."""
        start = np.flatnonzero(chosen)
        return csgraph.dijkstra(self.graph, indices=start, limit=limit, min_only=True)

    def keeping(self, triangles: Mask) -> Self:
        """Some of the triangles, with only their own vertices."""
        used, renumbered = np.unique(self.triangles[triangles], return_inverse=True)
        return type(self)(self.vertices[used], renumbered.reshape(-1, 3))

    def largest_piece(self) -> Self:
        """The connected piece that has the most area."""
        pieces = self._pieces(self.sides)
        return self.keeping(
            pieces[self.triangles[:, 0]] == np.bincount(pieces, self.areas).argmax()
        )

    def clipped(self, level: Floats) -> Self:
        """The part where a value at the vertices is below 0, cut through the triangles."""
        beyond = (level >= 0)[self.triangles]
        crossed = beyond.any(1) & ~beyond.all(1)
        # Turn each crossed triangle so that `a` is the corner that is alone on its side.
        alone = (beyond == (beyond.sum(1, keepdims=True) == 1))[crossed].argmax(1)
        turns = (alone[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(self.triangles[crossed], turns, 1).T
        edges, number = np.unique(np.sort(np.c_[[*a, *a], [*b, *c]]), return_inverse=True, axis=0)
        start, end = edges.T.astype(int)
        share = (level[start] / (level[start] - level[end])).clip(0.02, 0.98)[:, None]
        cuts = self.vertices[start] * (1 - share) + self.vertices[end] * share
        ab, ac = number.reshape(2, -1) + len(self.vertices)
        stays = level[a] < 0
        triangles = np.r_[
            self.triangles[~beyond.any(1)],
            np.c_[a, ab, ac][stays],
            np.c_[ab, b, c][~stays],
            np.c_[ab, c, ac][~stays],
        ]
        whole = type(self)(np.r_[self.vertices, cuts], triangles)
        return whole.keeping(np.ones(len(triangles), bool))

    @cached_property
    def facets(self) -> Floats:
        """Each triangle's outward normal, as long as its area."""
        a, b, c = self.vertices[self.triangles.T]
        return np.cross(b - a, c - a) / 2

    @cached_property
    def normals(self) -> Floats:
        """The outward unit normal at each vertex."""
        sums = np.column_stack([self._onto_vertices(along) for along in self.facets.T])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)

    @cached_property
    def areas(self) -> Floats:
        """Each vertex's share of the surface, in square millimetres."""
        return self._onto_vertices(np.linalg.norm(self.facets, axis=1)) / 3

    def longest_diameter_mm(self) -> float:
        """The greatest distance between two vertices."""
        hull = self.vertices[spatial.ConvexHull(self.vertices, qhull_options="QJ").vertices]
        blocks = np.array_split(hull, len(hull) // 1000 + 1)
        return float(max(spatial.distance.cdist(block, hull).max() for block in blocks))

    def sphericity(self) -> float:
        """100 (1 - S / R), of the triangles' distances from the centroid, as in CemrgApp."""
        weights = np.linalg.norm(self.facets, axis=1)
        radii = np.linalg.norm(self.centres - np.average(self.centres, 0, weights), axis=1)
        mean = np.average(radii, weights=weights)
        return float(100 * (1 - np.sqrt(np.average((radii - mean) ** 2, weights=weights)) / mean))

    def profiles(self, volume: Volume, depths: Floats, order: int) -> NDArray[Any]:
        """A volume's values at these millimetres along each normal, shape (vertex, depth)."""
        start = volume.grid.to_indices(self.vertices)
        step = volume.grid.to_indices(self.vertices + self.normals) - start
        where = start.T[..., None] + step.T[..., None] * depths
        return ndimage.map_coordinates(volume.voxels, where, order=order, mode="nearest")

    def _pieces(self, edges: Indices) -> Indices:
        joined = sparse.coo_array((np.ones(len(edges)), edges.T), shape=(len(self.vertices),) * 2)
        return csgraph.connected_components(joined, directed=False)[1]

    def _onto_vertices(self, values: Floats) -> Floats:
        sums = np.bincount(self.triangles.ravel(), values.repeat(3), len(self.vertices))
        return sums.astype(float)
