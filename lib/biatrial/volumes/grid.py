"""Where voxels lie in the patient. World coordinates are RAS millimetres, as in NIfTI."""

import itertools
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from nibabel import affines, orientations
from numpy.typing import ArrayLike, NDArray

Affine = NDArray[np.float64]
Box = tuple[slice, ...]
Shape = tuple[int, int, int]
Spacing = tuple[float, float, float]

#: Turns RAS coordinates into LPS coordinates, and back.
FLIP_RAS_LPS: Affine = np.diag([-1.0, -1.0, 1.0, 1.0])

# Headers hold single-precision numbers, so two files of one grid differ by a little.
_TOLERANCE_VOXELS = 0.05
# Up to this tilt, and this error in spacing, a scan's own slices beat interpolated ones.
_KEPT_TILT_RADIANS = np.radians(20)
_KEPT_SPACING_ERROR = 0.03


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxels; `affine` maps the indices (i, j, k) to the world."""

    shape: Shape
    affine: Affine

    @classmethod
    def centred(cls, shape: Shape, spacing: Spacing, centre: ArrayLike = (0, 0, 0)) -> Self:
        """An axial LPS grid whose middle is at a point of the world."""
        axes = FLIP_RAS_LPS[:3, :3] * spacing
        origin = np.asarray(centre) - axes @ (np.array(shape) - 1) / 2
        return cls(shape, affines.from_matvec(axes, origin))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """The grid that `to_json` wrote."""
        shape, affine = json.loads(text)
        return cls(as_shape(shape), np.array(affine, float))

    def to_json(self) -> str:
        """The shape and the affine."""
        return json.dumps([self.shape, (self.affine + 0.0).tolist()])

    def __str__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        spacing = " x ".join(f"{mm:.4g}" for mm in self.spacing)
        origin = ", ".join(f"{mm:.1f}" for mm in self.affine[:3, 3])
        return f"{shape} voxels of {spacing} mm, {self.axis_codes}, from ({origin})"

    @property
    def spacing(self) -> NDArray[np.float64]:
        """Millimetres between voxels along each axis."""
        return np.asarray(affines.voxel_sizes(self.affine))

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel."""
        return float(abs(np.linalg.det(self.affine[:3, :3])) / 1000)

    @property
    def axis_codes(self) -> str:
        """The directions in which the axes run, such as "LPS"."""
        return "".join(orientations.aff2axcodes(self.affine))

    @property
    def corners(self) -> NDArray[np.float64]:
        """The world positions of the eight outer corners, shape (8, 3)."""
        return self.to_world(list(itertools.product(*[(-0.5, n - 0.5) for n in self.shape])))

    @cached_property
    def inverse(self) -> Affine:
        """The affine from the world to indices."""
        # `inv` wakes OpenBLAS's threads, which then spin on the cores that the networks need.
        axes = np.linalg.pinv(self.affine[:3, :3])
        return np.asarray(affines.from_matvec(axes, -axes @ self.affine[:3, 3]))

    def to_world(self, indices: ArrayLike) -> NDArray[np.float64]:
        """World positions of voxel indices, shape (..., 3)."""
        return np.asarray(affines.apply_affine(self.affine, indices))

    def to_indices(self, points: ArrayLike) -> NDArray[np.float64]:
        """Fractional voxel indices of world positions, shape (..., 3)."""
        return np.asarray(affines.apply_affine(self.inverse, points))

    def cropped(self, box: Box) -> Grid:
        """The part of this grid that the slices select."""
        start, stop, _ = np.transpose([s.indices(n) for s, n in zip(box, self.shape, strict=True)])
        return Grid(as_shape(stop - start), self.affine @ affines.from_matvec(np.eye(3), start))

    def box_around(self, points: ArrayLike, margin_mm: float = 0) -> Box:
        """The slices that hold the world positions and a margin, cut to this grid."""
        indices = self.to_indices(points).reshape(-1, 3)
        margin = margin_mm / self.spacing - _TOLERANCE_VOXELS
        start = np.floor(indices.min(0) - margin + 0.5).clip(0, self.shape)
        stop = np.ceil(indices.max(0) + margin + 0.5).clip(0, self.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(start, stop, strict=True))

    def offset_in(self, other: Grid) -> NDArray[np.int64] | None:
        """The index of this grid's first voxel in `other`, if both are parts of one lattice."""
        moved = other.to_indices(self.corners) - self.to_indices(self.corners)
        offset = np.round(moved[0])
        return offset.astype(np.int64) if abs(moved - offset).max() < _TOLERANCE_VOXELS else None

    def matches(self, other: Grid) -> bool:
        """Whether both grids have the same voxels in the same order."""
        offset = self.offset_in(other)
        return self.shape == other.shape and offset is not None and not offset.any()

    def axial(self, spacing: Spacing) -> Grid:
        """The LPS grid of about this spacing that covers the same space.

        It keeps this grid's own axes and spacing where they are close enough.
        """
        axis_of, sign = orientations.ornt_transform(
            orientations.io_orientation(self.affine), orientations.axcodes2ornt("LPS")
        ).T
        order = np.argsort(axis_of)
        own = self.spacing[order]
        directions = (self.affine[:3, :3] / self.spacing * sign)[:, order]
        if abs(directions.diagonal()).min() < np.cos(_KEPT_TILT_RADIANS):
            directions = FLIP_RAS_LPS[:3, :3]
        axes = directions * np.where(abs(own / spacing - 1) < _KEPT_SPACING_ERROR, own, spacing)
        corners = Grid(self.shape, affines.from_matvec(axes)).to_indices(self.corners)
        shape = np.ceil(np.ptp(corners, axis=0) - _TOLERANCE_VOXELS).clip(min=1)
        return Grid(as_shape(shape), affines.from_matvec(axes, axes @ (corners.min(0) + 0.5)))


def as_shape(sizes: ArrayLike) -> Shape:
    """Three numbers as a tuple of plain integers."""
    i, j, k = np.asarray(sizes).astype(int).tolist()
    return i, j, k


def bounding_box(mask: NDArray[Any], margin: ArrayLike = 0) -> Box:
    """The slices around the non-zero voxels, with a margin in voxels; empty if there are none."""
    plane = mask.any(axis=2)
    filled = (plane.any(axis=1), plane.any(axis=0), mask.any(axis=(0, 1)))
    box = []
    for along, extra in zip(filled, np.broadcast_to(np.ceil(margin), 3).astype(int), strict=True):
        if not len(found := np.flatnonzero(along)):
            return (slice(0, 0),) * 3
        box.append(slice(max(found[0] - extra, 0), min(found[-1] + extra + 1, len(along))))
    return tuple(box)
