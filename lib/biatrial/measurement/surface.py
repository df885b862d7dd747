"""A structure's surface, and what lies along its normals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from nibabel import affines
from numpy.typing import NDArray
from scipy import ndimage, spatial
from skimage import measure

from biatrial.volumes.grid import bounding_box
from biatrial.volumes.volume import Volume

Floats = NDArray[np.float64]

_MESH_STEP_MM = 1.3


def softened(mask: Volume, mm: float) -> Volume:
    """A mask's surroundings under a Gaussian of `mm`, with nothing at their faces."""
    sigma = mm / mask.grid.spacing
    margin = np.ceil(3 * sigma).astype(int) + 3
    part = mask.cropped(bounding_box(mask.voxels))
    padded = np.pad(part.voxels.astype(np.float32), np.column_stack([margin, margin]))
    affine = part.affine @ affines.from_matvec(np.eye(3), -margin)
    return Volume(ndimage.gaussian_filter(padded, sigma, truncate=3), affine)


@dataclass(frozen=True, eq=False)
class Surface:
    """A closed triangle mesh in RAS millimetres. Triangles turn anticlockwise seen from outside."""

    vertices: Floats
    triangles: NDArray[np.int32]

    @classmethod
    def of(cls, field: Volume) -> Self | None:
        """Where a softened mask crosses one half; None if it never does."""
        steps = np.maximum(_MESH_STEP_MM // field.grid.spacing, 1).astype(int)
        coarse = field.voxels[tuple(slice(None, None, step) for step in steps)]
        if coarse.max() <= 0.5:
            return None
        vertices, triangles, _, _ = measure.marching_cubes(coarse, 0.5, allow_degenerate=False)
        mirrored = np.linalg.det(field.affine) < 0
        return cls(field.grid.to_world(vertices * steps), triangles[:, :: 1 if mirrored else -1])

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
        centres = self.vertices[self.triangles].mean(1)
        radii = np.linalg.norm(centres - np.average(centres, 0, weights), axis=1)
        mean = np.average(radii, weights=weights)
        return float(100 * (1 - np.sqrt(np.average((radii - mean) ** 2, weights=weights)) / mean))

    def profiles(self, volume: Volume, depths: Floats, order: int) -> NDArray[Any]:
        """A volume's values at these millimetres along each normal, shape (vertex, depth)."""
        start = volume.grid.to_indices(self.vertices)
        step = volume.grid.to_indices(self.vertices + self.normals) - start
        where = start.T[..., None] + step.T[..., None] * depths
        return ndimage.map_coordinates(volume.voxels, where, order=order, mode="nearest")

    def _onto_vertices(self, values: Floats) -> Floats:
        sums = np.bincount(self.triangles.ravel(), values.repeat(3), len(self.vertices))
        return sums.astype(float)
