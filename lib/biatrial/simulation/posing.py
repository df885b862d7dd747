"""Putting a heart in a chest, at a random size and angle."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from biatrial.simulation.drawing import draw_chest
from biatrial.simulation.hearts import FAR_MM, Heart
from biatrial.simulation.rng import Rng
from biatrial.volumes.filters import enlarged
from biatrial.volumes.grid import FLIP_RAS_LPS, Grid

#: The middle of the two atria together, in RAS millimetres from the middle of the LA.
ATRIA_CENTRE = (14.0, 16.0, -6.0)

_FINEST_MM = 1.25  # no source is sharper
_BEND_CELL_MM = 28


@dataclass(frozen=True)
class Body:
    """A posed heart in a chest. Layers are indexed (k, j, i), and may be coarser than the grid."""

    grid: Grid
    #: Bright-blood signal, with blood at 1.
    signal: Tensor
    #: How much brighter LGE shows the chest's fat and liver.
    gain: Tensor
    #: Signed millimetres to the edge of the RA's blood pool and of the LA's.
    pools: tuple[Tensor, Tensor]

    @property
    def pixel_mm(self) -> float:
        """The in-plane spacing of the layers."""
        return float(self.grid.spacing[0] * self.grid.shape[0] / self.signal.shape[2])

    def sharpened(self, layer: Tensor) -> Tensor:
        """A layer at the grid's own resolution."""
        size = self.grid.shape[1::-1]
        return functional.interpolate(layer[None], size, mode="bilinear", align_corners=True)[0]


def pose(heart: Heart, grid: Grid, rng: Rng, size: float) -> Body:
    """The heart, enlarged by `size`, turned and bent, in a chest that is drawn around it."""
    extent = grid.spacing * grid.shape
    shape = np.minimum(grid.shape, np.ceil(extent / _FINEST_MM)).astype(int)[::-1].tolist()
    knots = [
        np.linspace(0, n - 1, round(mm / _BEND_CELL_MM) + 2)
        for n, mm in zip(grid.shape, extent, strict=True)
    ]
    world = grid.to_world(np.stack(np.meshgrid(*knots, indexing="ij"), -1))

    numbers = rng.numbers
    turn = Rotation.from_rotvec(numbers.normal(0, (7, 7, 10)), degrees=True).as_matrix()
    stretch = size * np.exp(numbers.normal(0, 0.09, 3))
    # Fibrillation dilates the LA more than the rest of the heart.
    nearness = np.exp(-(world**2).sum(-1, keepdims=True) / (2 * 36**2))
    source = world * (1 - nearness * rng.between(0, 0.2)) @ turn / stretch
    source += numbers.normal(0, rng.between(1, 3.5), source.shape)

    def spread(points: NDArray[np.float64]) -> Tensor:
        return torch.stack([enlarged(axis, shape) for axis in torch.tensor(points.T).float()])

    unit = spread((2 * heart.grid.to_indices(source) + 1) / heart.grid.shape - 1).movedim(0, 3)
    layers = heart.layers[None].expand(len(unit), -1, -1, -1, -1)
    sampled = functional.grid_sample(layers, unit[:, None], "bilinear", "border", False)[:, :, 0]
    signal, opacity, right, left = sampled.unbind(1)
    beyond = unit.abs().amax(3) > 1
    right, left = (pool.mul(size).masked_fill_(beyond, FAR_MM) for pool in (right, left))

    chest, gain = draw_chest(spread(source @ FLIP_RAS_LPS[:3, :3] * size**0.5), rng)
    gain = torch.lerp(torch.ones(()), gain, (torch.minimum(right, left) / 6).clamp_(0, 1))
    return Body(grid, torch.lerp(chest, signal, opacity * ~beyond), gain, (right, left))
