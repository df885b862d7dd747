"""Voxels that travel with their geometry."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from biatrial.errors import GridMismatchError
from biatrial.volumes.grid import Affine, Box, Grid, as_shape, bounding_box
from biatrial.volumes.structures import Structure


@dataclass(frozen=True, eq=False)
class Volume:
    """Values on a grid, indexed (i, j, k); `name` is what messages call it."""

    voxels: NDArray[Any]
    affine: Affine
    name: str = "volume"

    @cached_property
    def grid(self) -> Grid:
        """Where the voxels lie."""
        return Grid(as_shape(self.voxels.shape), self.affine)

    def with_voxels(self, voxels: NDArray[Any]) -> Self:
        """Other values on the same grid."""
        return replace(self, voxels=voxels)

    def cropped(self, box: Box) -> Self:
        """A view of the part that the slices select."""
        return replace(self, voxels=self.voxels[box], affine=self.grid.cropped(box).affine)

    def reoriented(self, axis_codes: str) -> Self:
        """A view whose axes run in other directions, such as "LPS". No voxel moves."""
        turn = orientations.ornt_transform(
            orientations.io_orientation(self.affine), orientations.axcodes2ornt(axis_codes)
        )
        return replace(
            self,
            voxels=orientations.apply_orientation(self.voxels, turn),
            affine=self.affine @ orientations.inv_ornt_aff(turn, self.voxels.shape),
        )

    def digest(self) -> str:
        """A SHA-256 of the values that does not depend on the file's format or orientation."""
        ordered = np.ascontiguousarray(self.reoriented("LPS").voxels.T)
        content = hashlib.sha256(str(ordered.shape).encode())
        content.update(ordered.data)
        return content.hexdigest()


@dataclass(frozen=True, eq=False)
class Scan(Volume):
    """An image, in whatever intensity scale the scanner gave it."""

    voxels: NDArray[np.float32]
    #: What had to be assumed about its file's geometry.
    caution: str | None = None


@dataclass(frozen=True, eq=False)
class LabelMap(Volume):
    """Atrial structures on a grid. Each voxel is 0 or the value of a `Structure`."""

    voxels: NDArray[np.uint8]

    @cached_property
    def box(self) -> Box:
        """The slices around everything that is labelled."""
        return bounding_box(self.voxels)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The number of voxels of each non-zero value, indexed by value."""
        part = self.voxels[self.box]
        return np.array([0, *(np.count_nonzero(part == int(value)) for value in sorted(Structure))])

    @property
    def is_empty(self) -> bool:
        """Whether nothing is labelled."""
        return not self.voxels[self.box].size

    @property
    def missing(self) -> list[Structure]:
        """The structures that have no voxel."""
        return [structure for structure in Structure if not self.counts[structure]]

    def volume_ml(self, *structures: Structure) -> float:
        """The volume of the structures together."""
        return float(self.counts[list(structures)].sum() * self.grid.voxel_ml)

    def is_cut_off(self, structure: Structure) -> bool:
        """Whether a structure reaches the edge of the grid."""
        faces = (np.moveaxis(self.voxels, axis, 0)[[0, -1]] for axis in range(3))
        return any((face == structure).any() for face in faces)

    def centre(self) -> NDArray[np.float64]:
        """The world position of the centre of mass of everything that is labelled."""
        part = self.cropped(self.box)
        return part.grid.to_world([along.mean() for along in np.nonzero(part.voxels)])

    def placed_on(self, grid: Grid) -> Self:
        """This label on a scan's grid, of which it may be a cropped or reoriented part.

        Raises:
            GridMismatchError: if its voxels are not voxels of that grid.
        """
        turned = self.reoriented(grid.axis_codes)
        start = turned.grid.offset_in(grid)
        if start is None or (start < 0).any() or (start + turned.grid.shape > grid.shape).any():
            raise GridMismatchError(
                f"{self.name}: the label's grid is {self.grid}, but its scan's is {grid}. "
                "Export the segmentation again with the scan as its reference volume."
            )
        if turned.grid.shape == grid.shape:
            return replace(turned, affine=grid.affine)
        voxels = np.zeros(grid.shape, np.uint8, order="F")
        voxels[tuple(map(slice, start, start + turned.grid.shape, strict=True))] = turned.voxels
        return replace(self, voxels=voxels, affine=grid.affine)
