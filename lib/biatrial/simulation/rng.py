"""Seeded random numbers and smooth fields, for simulation and augmentation."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from biatrial.volumes.filters import blurred, enlarged


class Rng:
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

    def pick[Option](self, options: Sequence[Option]) -> Option:
        """One of the options."""
        return options[int(self.numbers.integers(len(options)))]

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
