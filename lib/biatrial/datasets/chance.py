"""Seeded random numbers and smooth fields, for simulation and augmentation."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Option = TypeVar("Option")


class Chance:
    """A source of randomness that depends on its seeds alone. Tensors are indexed (k, j, i)."""

    def __init__(self, *seeds: int, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.numbers = np.random.default_rng(seeds)
        self.seed = int(self.numbers.integers(2**62))
        self._tensors = torch.Generator(device).manual_seed(self.seed)

    def between(self, low: float, high: float) -> float:
        """A number, uniformly."""
        return low + (high - low) * self.numbers.random()

    def factor(self, most: float) -> float:
        """A multiplier between `1 / most` and `most`."""
        return math.exp(self.between(-1, 1) * math.log(most))

    def happens(self, probability: float) -> bool:
        """True, this often."""
        return self.numbers.random() < probability

    def pick(self, options: Sequence[Option]) -> Option:
        """One of the options."""
        return options[self.numbers.integers(len(options))]

    def normal(self, *shape: int) -> Tensor:
        """Independent standard normal values."""
        return torch.randn(shape, generator=self._tensors, device=self.device)

    def field(self, shape: Sequence[int], cells: Sequence[float]) -> Tensor:
        """Values of about unit variance that change smoothly, `cells` times along each axis."""
        coarse = self.normal(*(max(round(n), 1) + 1 for n in cells))
        return enlarged(1.6 * coarse, shape)

    def grain(self, shape: Sequence[int], sigma: float) -> Tensor:
        """Noise of unit variance, correlated over `sigma` pixels within each slice."""
        noise = blurred(self.normal(*shape), sigma)
        return noise / noise[0].std()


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


def remapped(image: Tensor, knots: Sequence[float]) -> Tensor:
    """Values from 0 to 1 through the curve that joins evenly spaced knots."""
    curve = np.interp(np.linspace(0, 1, 1024), np.linspace(0, 1, len(knots)), knots)
    table = torch.tensor(curve, dtype=torch.float32, device=image.device)
    index = (image * 1023).clamp_(0, 1023).int()
    return table.index_select(0, index.flatten()).view(image.shape)
