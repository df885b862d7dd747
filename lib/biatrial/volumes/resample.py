"""Moving values from one grid to another.

Tensors are indexed (channel, k, j, i): the transpose of a volume's voxels, which costs no copy.
"""

from typing import Literal, TypeVar

import numpy as np
import torch
from nibabel import affines
from torch import Tensor
from torch.nn import functional

from biatrial.volumes.grid import Affine, Grid, as_shape
from biatrial.volumes.volume import Scan, Volume

AnyVolume = TypeVar("AnyVolume", bound=Volume)
Interpolation = Literal["bilinear", "nearest"]

_SLAB_VOXELS = 2**21  # bounds the memory that sampling positions take


def as_tensor(volume: Volume) -> Tensor:
    """A volume's values, shape (1, k, j, i)."""
    return torch.from_numpy(np.require(volume.voxels.T, requirements=["C", "W"]))[None]


def resample(volume: AnyVolume, grid: Grid) -> AnyVolume:
    """The volume on another grid, and zero where it does not reach.

    Scans are interpolated, and averaged where the grid is coarser. Labels take the nearest voxel.
    """
    turned = volume.reoriented(grid.axis_codes)
    near = turned.grid.box_around(grid.corners, max(*turned.grid.spacing, *grid.spacing))
    part = turned.cropped(near)
    mode: Interpolation = "bilinear" if isinstance(volume, Scan) else "nearest"
    values = resample_tensor(as_tensor(part), part.grid, grid, mode)
    return type(volume)(values[0].numpy().T, grid.affine, volume.name)


def resample_tensor(values: Tensor, source: Grid, target: Grid, mode: Interpolation) -> Tensor:
    """Channels that lie on `source`, on `target`."""
    result = values.new_zeros(len(values), *target.shape[::-1])
    if not values.numel():
        return result
    if mode == "bilinear":
        values, source = _averaged(values, source, target)
    if (offset := target.offset_in(source)) is not None:
        start = offset.clip(0, source.shape)
        stop = (offset + target.shape).clip(start, source.shape)
        if (stop > start).all():
            into = map(slice, (start - offset)[::-1], (stop - offset)[::-1])
            result[:, *into] = values[:, *map(slice, start[::-1], stop[::-1])]
        return result

    onto_source = np.linalg.inv(source.affine) @ target.affine
    if mode == "nearest" and _is_parallel(onto_source):
        return _picked(values, onto_source, target)

    size = np.array(source.shape)
    to_unit_cube = affines.from_matvec(np.diag(2 / size), 1 / size - 1)
    mapping = to_unit_cube @ onto_source
    floats = values.float()[None]
    slices = max(_SLAB_VOXELS // (target.shape[0] * target.shape[1]), 1)
    for first in range(0, target.shape[2], slices):
        slab = target.cropped(np.s_[:, :, first : first + slices])
        shift = affines.from_matvec(np.eye(3), (0, 0, first))
        where = positions(Grid(slab.shape, mapping @ shift))
        # Each slice is one item of the batch, which is what torch spreads over the cores.
        sampled = functional.grid_sample(
            floats.expand(len(where), -1, -1, -1, -1), where[:, None], mode, "border", False
        )
        inside = where.abs().amax(-1) <= 1
        result[:, first : first + slices] = sampled[:, :, 0].transpose(0, 1) * inside
    return result


def positions(grid: Grid) -> Tensor:
    """The world position of every voxel, shape (k, j, i, 3)."""
    affine = torch.tensor(grid.affine[:3], dtype=torch.float32)
    i, j, k = (torch.arange(n)[:, None] * affine[:, axis] for axis, n in enumerate(grid.shape))
    return (k[:, None, None] + j[:, None] + affine[:, 3]) + i


def _is_parallel(mapping: Affine) -> bool:
    return np.allclose(mapping[:3, :3], np.diag(mapping.diagonal()[:3]), atol=1e-6)


def _picked(values: Tensor, onto_source: Affine, target: Grid) -> Tensor:
    """The nearest voxels, one axis at a time."""
    picked = np.pad(values.numpy(), [(0, 0), *[(1, 1)] * 3])
    for axis, size in enumerate(target.shape):
        nearest = np.rint(onto_source[axis, axis] * np.arange(size) + onto_source[axis, 3])
        picked = picked.take(nearest.astype(int) + 1, 3 - axis, mode="clip")
    return torch.from_numpy(picked)


def _averaged(values: Tensor, source: Grid, target: Grid) -> tuple[Tensor, Grid]:
    """Average whole blocks of voxels along axes where `target` is at least twice as coarse."""
    steps = abs(np.linalg.inv(source.affine) @ target.affine)[:3, :3].max(axis=1)
    block = np.floor(steps + 0.01).clip(1, source.shape).astype(int)
    if (block == 1).all():
        return values, source
    pooled = functional.avg_pool3d(values[None], block[::-1].tolist(), ceil_mode=True)[0]
    affine = source.affine @ affines.from_matvec(np.diag(block).astype(float), (block - 1) / 2)
    return pooled, Grid(as_shape(pooled.shape[:0:-1]), affine)
