"""Smoothing, upsampling and intensity curves, for tensors indexed (k, j, i)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def enlarged(values: Tensor, shape: Sequence[int]) -> Tensor:
    """A coarse lattice of values, interpolated so that its corners are those of `shape`."""
    slices, rows, columns = shape
    stack = functional.interpolate(
        values[None, None], (slices, *values.shape[1:]), mode="trilinear", align_corners=True
    )
    return functional.interpolate(stack[0], (rows, columns), mode="bilinear", align_corners=True)[0]


def blurred(image: Tensor, sigma: float) -> Tensor:
    """Each slice under a Gaussian of `sigma` pixels."""
    for _ in range(2):
        index = torch.arange(image.shape[-1], device=image.device)
        weights = torch.exp(-(((index[:, None] - index) / sigma) ** 2).clamp(max=60) / 2)
        image = (image @ (weights / weights.sum(0))).mT
    return image


def mixed_with_neighbours(image: Tensor, share: float) -> Tensor:
    """Each slice with a share of the mean of the slices on either side."""
    padded = torch.cat([image[:1], image, image[-1:]])
    return torch.lerp(image, (padded[2:] + padded[:-2]) / 2, share)


def remapped(image: Tensor, knots: Sequence[float]) -> Tensor:
    """Values from 0 to 1 through the curve that joins evenly spaced knots."""
    curve = np.interp(np.linspace(0, 1, 1024), np.linspace(0, 1, len(knots)), knots)
    table = torch.tensor(curve, dtype=torch.float32, device=image.device)
    index = (image * 1023).clamp_(0, 1023).int()
    return table.index_select(0, index.flatten()).view(image.shape)
