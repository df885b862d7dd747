"""Moving values from one grid to another.

Tensors are indexed (channel, k, j, i): the transpose of a volume's voxels, which costs no copy.
"""

from typing import Any, Literal

import numpy as np
import torch
from nibabel import affines
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from biatrial.volumes.grid import Affine, Grid, as_shape
from biatrial.volumes.volume import Scan, Volume

Interpolation = Literal["bilinear", "nearest"]

_SLAB_VOXELS = 2**21  # bounds the memory that sampling positions take


def as_tensor(volume: Volume) -> Tensor:
    """A volume's values, shape (1, k, j, i)."""
    return torch.from_numpy(np.require(volume.voxels.T, requirements=["C", "W"]))[None]


def as_voxels(values: Tensor) -> NDArray[Any]:
    """Values of shape (k, j, i), on any device, as a volume holds them."""
    return values.cpu().numpy().T


def resample[V: Volume](volume: V, grid: Grid) -> V:
    """The volume on another grid.

    Scans are interpolated, averaged where the grid is coarser, and dark where they do not reach.
    Labels take the nearest voxel, and are zero there.
    """
    values = sampled(volume, grid, torch.device("cpu"))
    return type(volume)(as_voxels(values[0]), grid.affine, volume.name)


def sampled(volume: Volume, grid: Grid, device: torch.device) -> Tensor:
    """The values of `resample`, shape (1, k, j, i), worked out on a device."""
    turned = volume.reoriented(grid.axis_codes)
    near = turned.grid.box_around(grid.corners, max(*turned.grid.spacing, *grid.spacing))
    part = turned.cropped(near)
    values = as_tensor(part).to(device)
    if not isinstance(volume, Scan):
        return resample_tensor(values, part.grid, grid, "nearest")
    # MR has no fixed zero: in a signed scan it is grey, and in one with an offset far below black.
    return resample_tensor(values, part.grid, grid, "bilinear", float(volume.voxels.min()))


def resample_tensor(
    values: Tensor, source: Grid, target: Grid, mode: Interpolation, outside: float = 0
) -> Tensor:
    """Channels that lie on `source`, on `target`. Beyond `source`, they are `outside`."""
    shape = (len(values), *target.shape[::-1])
    if not values.numel():
        return values.new_full(shape, outside)
    if mode == "bilinear":
        values, source = _averaged(values, source, target)
    if (offset := target.offset_in(source)) is not None:
        result = values.new_full(shape, outside)
        start = offset.clip(0, source.shape)
        stop = (offset + target.shape).clip(start, source.shape)
        if (stop > start).all():
            into = map(slice, (start - offset)[::-1], (stop - offset)[::-1], strict=True)
            result[:, *into] = values[:, *map(slice, start[::-1], stop[::-1], strict=True)]
        return result

    onto_source = source.inverse @ target.affine
    if _is_parallel(onto_source):
        return (_picked if mode == "nearest" else _interpolated)(
            values, onto_source, target, outside
        )

    size = np.array(source.shape)
    to_unit_cube = affines.from_matvec(np.diag(2 / size), 1 / size - 1)
    mapping = to_unit_cube @ onto_source
    floats, result = values.float()[None], values.new_empty(shape)
    slices = max(_SLAB_VOXELS // (target.shape[0] * target.shape[1]), 1)
    for first in range(0, target.shape[2], slices):
        slab = target.cropped(np.s_[:, :, first : first + slices])
        shift = affines.from_matvec(np.eye(3), (0, 0, first))
        where = positions(Grid(slab.shape, mapping @ shift), values.device)
        # Each slice is one item of the batch, which is what torch spreads over the cores.
        planes = functional.grid_sample(
            floats.expand(len(where), -1, -1, -1, -1), where[:, None], mode, "border", False
        )
        inside = where.abs().amax(-1) <= 1
        result[:, first : first + slices] = planes[:, :, 0].transpose(0, 1).where(inside, outside)
    return result


def positions(grid: Grid, device: torch.device | None = None) -> Tensor:
    """The world position of every voxel, shape (k, j, i, 3)."""
    affine = torch.tensor(grid.affine[:3], dtype=torch.float32, device=device)
    steps = (torch.arange(n, device=device)[:, None] for n in grid.shape)
    i, j, k = (along * affine[:, axis] for axis, along in enumerate(steps))
    return (k[:, None, None] + j[:, None] + affine[:, 3]) + i


def _is_parallel(mapping: Affine) -> bool:
    return np.allclose(mapping[:3, :3], np.diag(mapping.diagonal()[:3]), atol=1e-6)


def _picked(values: Tensor, onto_source: Affine, target: Grid, outside: float) -> Tensor:
    """The nearest voxels, one axis at a time."""
    picked = np.pad(values.numpy(), [(0, 0), *[(1, 1)] * 3], constant_values=outside)
    for axis, size in enumerate(target.shape):
        nearest = np.rint(onto_source[axis, axis] * np.arange(size) + onto_source[axis, 3])
        picked = picked.take(nearest.astype(int) + 1, 3 - axis, mode="clip")
    return torch.from_numpy(picked)


def _interpolated(values: Tensor, onto_source: Affine, target: Grid, outside: float) -> Tensor:
    """One matrix product for each axis, the one that shrinks most first."""
    for axis in np.argsort(np.divide(target.shape, values.shape[:0:-1])):
        size = values.shape[3 - axis]
        at = onto_source[axis, axis] * np.arange(target.shape[axis])[:, None] + onto_source[axis, 3]
        weights = values.new_tensor((1 - abs(at.clip(0, size - 1) - np.arange(size))).clip(0))
        if axis == 0:
            values = values @ weights.T
        else:
            values = (weights @ values.flatten(4 - axis)).unflatten(-1, values.shape[4 - axis :])
        beyond = np.flatnonzero(abs(at - (size - 1) / 2) > size / 2)
        values.index_fill_(int(3 - axis), torch.as_tensor(beyond, device=values.device), outside)
    return values


def _averaged(values: Tensor, source: Grid, target: Grid) -> tuple[Tensor, Grid]:
    """Average whole blocks of voxels along axes where `target` is at least twice as coarse."""
    steps = abs(source.inverse @ target.affine)[:3, :3].max(axis=1)
    block = np.floor(steps + 0.01).clip(1, source.shape).astype(int)
    if (block == 1).all():
        return values, source
    pooled = functional.avg_pool3d(values[None], block[::-1].tolist(), ceil_mode=True)[0]
    affine = source.affine @ affines.from_matvec(np.diag(block).astype(float), (block - 1) / 2)
    return pooled, Grid(as_shape(pooled.shape[:0:-1]), affine)
