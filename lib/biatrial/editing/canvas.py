"""A label under a person's hand."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from biatrial.anatomy.description import Plane
from biatrial.errors import BiatrialError, LabelError
from biatrial.volumes.grid import Box
from biatrial.volumes.morphology import Mask
from biatrial.volumes.volume import LabelMap, Volume

Voxels = NDArray[np.uint8]
#: Slices' indices along each of the three axes.
Slices = tuple[list[int], ...]

#: No tool looks farther than this from the label and the pointer, so the rest may be left out.
REACH_MM = 40

_PARALLEL = 0.999


@dataclass(frozen=True, eq=False)
class Canvas:
    """What every tool starts from. Its axes are LPS, so its slices are those people draw on."""

    label: LabelMap
    #: The voxels that the person painted or erased.
    drawn: Mask
    #: The scan, on a grid of which the label's is a part. Without it, tools go by shape alone.
    image: Volume | None = None
    #: The slices that the person has called right. A client that cannot say leaves this None.
    named: Slices | None = None

    @classmethod
    def of(cls, label: LabelMap, drawn: Mask | None = None) -> Self:
        """From a label and a mask on its grid, in any orientation.

        Raises:
            LabelError: if the label is empty.
        """
        if label.is_empty:
            raise LabelError(
                f"{label.name}: the label is empty. Start from a draft, or draw first."
            )
        marks = np.zeros_like(label.voxels) if drawn is None else drawn.view(np.uint8)
        return cls(label.reoriented("LPS"), label.with_voxels(marks).reoriented("LPS").voxels > 0)

    def with_planes(self, planes: Iterable[Plane]) -> Self:
        """With these, and no others, as the slices that are right all over.

        Raises:
            BiatrialError: if one is not a slice of the label's grid.
        """
        grid = self.label.grid
        normals = grid.inverse[:3, :3] / np.linalg.norm(grid.inverse[:3, :3], axis=1)[:, None]
        named: tuple[set[int], ...] = (set(), set(), set())
        for plane in planes:
            axis = int((cosines := abs(normals @ plane.normal)).argmax())
            if cosines[axis] < _PARALLEL:
                raise BiatrialError("A corrected plane must be axial, coronal or sagittal.")
            if 0 <= (index := round(grid.to_indices(plane.centre)[axis])) < grid.shape[axis]:
                named[axis].add(index)
        return replace(self, named=tuple(map(sorted, named)))

    @cached_property
    def slices(self) -> Slices:
        """Those that are right all over: the named ones, or else the axial ones with any paint."""
        return self.named or ([], [], np.flatnonzero(self.drawn.any((0, 1))).tolist())

    @cached_property
    def right(self) -> Mask:
        """The voxels of those slices."""
        mask = np.zeros_like(self.drawn)
        for axis, indices in enumerate(self.slices):
            np.moveaxis(mask, axis, 0)[indices] = True
        return mask

    def voxels_at(self, points: ArrayLike) -> NDArray[np.int64]:
        """The indices of world positions, shape (n, 3).

        Raises:
            BiatrialError: if any is outside the scan.
        """
        indices = np.rint(self.label.grid.to_indices(np.reshape(points, (-1, 3))))
        if not ((indices >= 0) & (indices < self.label.grid.shape)).all():
            raise BiatrialError("The point is outside the scan. Click on the image.")
        return indices.astype(np.int64)

    def strokes(self, points: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """World positions, grouped into those whose voxels touch."""
        indices = self.voxels_at(points)
        if not len(indices):
            return []
        within = tuple((indices - indices.min(0)).T)
        marked = np.zeros(np.ptp(indices, axis=0) + 1, bool)
        marked[within] = True
        pieces, count = ndimage.label(marked, np.ones((3, 3, 3)))
        return [points[pieces[within] == number + 1] for number in range(count)]

    def with_proposal(self, box: Box, proposal: Voxels) -> LabelMap:
        """The label with a tool's voxels in a box, but for those that the person drew."""
        voxels = self.label.voxels.copy(order="K")
        np.copyto(voxels[box], proposal, where=~self.drawn[box])
        return self.label.with_voxels(voxels)
