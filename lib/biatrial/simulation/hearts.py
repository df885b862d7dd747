"""Hearts to simulate scans from: a bright-blood image, drawn or real, with its atria."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from biatrial.simulation.drawing import Chamber
from biatrial.volumes.grid import Grid, as_shape, bounding_box
from biatrial.volumes.morphology import Mask, distance_to, signed_distance
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import CAVITIES, Structure
from biatrial.volumes.volume import LabelMap, Scan, Volume

#: Distances from the atria are cut off here.
FAR_MM = 12

_ADULT_CHAMBERS_ML = 450
_VEIN_RADIUS_MM = 10
_SPACING = (1.25, 1.25, 2.5)


@dataclass(frozen=True)
class Heart:
    """Four layers on a grid whose world origin is the middle of the LA.

    They are the signal, with blood at 1; its opacity over a drawn chest; and the signed distances
    to the edges of the RA's and the LA's blood pools.
    """

    layers: Tensor
    grid: Grid

    @classmethod
    def from_scan(cls, scan: Scan, cavities: LabelMap) -> Self:
        """A real LPS scan, whose surroundings stay with it up to the edge of its field of view."""
        signal = scan.voxels / np.median(scan.voxels[cavities.voxels == Structure.LA_CAVITY])
        i, j, k = (
            np.minimum(np.arange(n), np.arange(n)[::-1]) * mm
            for n, mm in zip(scan.grid.shape, scan.grid.spacing, strict=True)
        )
        opacity = (np.minimum(np.minimum(i[:, None, None], j[:, None]), 4 * k) / 10).clip(0, 1)
        right, left = (cavities.voxels == cavity for cavity in CAVITIES)
        return cls._of(signal, opacity, right, _without_veins(left, scan.grid, 4.5), scan.grid)

    @classmethod
    def from_chambers(cls, source: Volume) -> Self:
        """A map of `Chamber` values, scaled to an adult's size and given muscle and fat."""
        held_ml = np.isin(source.voxels, range(1, 5)).sum() * source.grid.voxel_ml
        scale = (_ADULT_CHAMBERS_ML / held_ml) ** (1 / 3)
        adult = Volume(source.voxels.astype(np.uint8), np.diag([scale] * 3 + [1]) @ source.affine)
        whole = adult.grid.cropped(bounding_box(adult.voxels)).axial(_SPACING)
        padded = as_shape(np.add(whole.shape, (24, 24, 8)))
        grid = Grid.centred(padded, _SPACING, whole.corners.mean(0))
        chambers = resample(adult, grid).voxels

        from_blood = distance_to(chambers > 0, grid)
        signal = np.where(chambers > 0, 1, 0.4)
        signal[(chambers == 0) & (distance_to(chambers == Chamber.LV, grid) < 9)] = 0.3
        signal[_partitions(chambers)] = 0.3
        signal = ndimage.gaussian_filter(signal, (0.8, 0.8, 0.4))
        # Atria have a thin wall against the lung; ventricles lie in muscle and fat.
        ventricles = distance_to(np.isin(chambers, (Chamber.LV, Chamber.RV)), grid)
        opacity = (np.maximum(4 - from_blood, 12 - ventricles) / 2).clip(0, 1)
        right, left = _atria(chambers, grid)
        return cls._of(signal, opacity, right, _without_veins(left, grid, 2), grid)

    @classmethod
    def _of(
        cls,
        signal: NDArray[np.floating[Any]],
        opacity: NDArray[np.floating[Any]],
        right: Mask,
        left: Mask,
        grid: Grid,
    ) -> Self:
        layers = np.stack(
            [signal, opacity, _pool_distance(right, grid), _pool_distance(left, grid)]
        )
        affine = grid.affine.copy()
        affine[:3, 3] -= grid.to_world(np.argwhere(left).mean(0))
        tensor = torch.tensor(layers.transpose(0, 3, 2, 1), dtype=torch.float32).contiguous()
        return cls(tensor, Grid(grid.shape, affine))


def _atria(chambers: NDArray[np.uint8], grid: Grid) -> tuple[Mask, Mask]:
    """The RA, which as experts draw it takes in the mouths of the cavae, and the LA."""
    right, left = chambers == Chamber.RA, chambers == Chamber.LA
    below_roof = np.arange(grid.shape[2]) < bounding_box(left)[2].stop
    right |= (chambers == Chamber.IVC) & (distance_to(right, grid) < 14)
    return right | ((chambers == Chamber.SVC) & below_roof), left


def _without_veins(left: Mask, grid: Grid, stump_mm: float) -> Mask:
    """The LA with its veins cut to stumps. The appendage, at front left, stays."""
    body = distance_to(~left, grid) > _VEIN_RADIUS_MM
    i, j, _ = np.indices(grid.shape, sparse=True)
    middle = np.argwhere(body).mean(0)
    appendage = (i > middle[0]) & (j < middle[1] - 6 / grid.spacing[1])
    return np.asarray(left & (appendage | (distance_to(body, grid) < _VEIN_RADIUS_MM + stump_mm)))


def _partitions(chambers: NDArray[np.uint8]) -> Mask:
    """Voxels where two chambers touch although no blood flows between them."""
    flows = [
        (Chamber.LA, Chamber.LV), (Chamber.LV, Chamber.AORTA), (Chamber.RA, Chamber.RV),
        (Chamber.RV, Chamber.PULMONARY_ARTERY),
        (Chamber.RA, Chamber.SVC), (Chamber.RA, Chamber.IVC),
    ]  # fmt: skip
    apart = ~np.eye(len(Chamber) + 1, dtype=bool)
    apart[0] = apart[:, 0] = False
    for one, other in flows:
        apart[one, other] = apart[other, one] = False
    beside = [np.roll(chambers, step, axis) for step in (1, -1) for axis in (0, 1)]
    return np.asarray(np.any([apart[chambers, neighbour] for neighbour in beside], axis=0))


def _pool_distance(mask: Mask, grid: Grid) -> NDArray[np.float32]:
    # Slices count double, so that shrinking a pool thins its sides more than its roof.
    distance = signed_distance(mask, grid.spacing * (1, 1, 2), FAR_MM)
    return np.asarray(ndimage.gaussian_filter(distance, (1.5, 1.5, 1) / grid.spacing))
