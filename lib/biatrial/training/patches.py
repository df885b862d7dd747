"""Drawing augmented training patches from a case.

Slices are moved within their plane and never mixed: they are four times as thick as a pixel is
wide, and a wall interpolated between two of them is no longer where its label says.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from biatrial.segmentation.intensity import standardised
from biatrial.simulation.rng import Rng
from biatrial.training.cases import Case
from biatrial.training.schedule import Augmentation
from biatrial.training.targets import ANYTHING, BACKGROUND, bits
from biatrial.volumes.filters import blurred, enlarged, remapped
from biatrial.volumes.grid import Shape, as_shape
from biatrial.volumes.structures import WALLS

_SIZE_STEPS = np.array([4, 16, 16])  # few distinct sizes, since each compiles its own kernels
_BEND_CELL_MM = 22


def fitted(size: Shape, case: Case) -> Shape:
    """A patch size (i, j, k) as a tensor's shape, cut down to about the size of a small case."""
    room = np.maximum(np.round(case.image.shape / _SIZE_STEPS - 0.25), 2) * _SIZE_STEPS
    return as_shape(np.minimum(size[::-1], room))


def draw_patch(case: Case, shape: Shape, most: Augmentation, rng: Rng) -> tuple[Tensor, Tensor]:
    """A standardised image and its targets, both of `shape`, from around a point of the atria."""
    extent = np.array(case.image.shape)
    zoom = rng.factor(most.zoom) * np.array([rng.factor(most.zoom**0.5) for _ in shape])
    reach = np.minimum(np.array(shape) / zoom, extent) / 2
    centre = case.focus[rng.numbers.integers(len(case.focus))].astype(float)
    if most.anywhere and rng.happens(most.anywhere):
        centre = rng.numbers.random(3) * extent
    centre += rng.numbers.uniform(-0.5, 0.5, 3) * reach
    centre = centre.clip(0.9 * reach, extent - 0.9 * reach)

    wanted = np.round(centre[0] + (np.arange(shape[0]) - shape[0] / 2) / zoom[0]).astype(int)
    slices = wanted[(wanted >= 0) & (wanted < extent[0])]
    slices = np.pad(slices, (0, shape[0] - len(slices)), "reflect")
    where = _positions(case, shape, centre, zoom, most, rng)

    def sampled(array: NDArray[np.generic], mode: str, padding: str) -> Tensor:
        stack = torch.from_numpy(array[slices]).to(rng.device).float()
        return functional.grid_sample(stack[:, None], where, mode, padding, False)[:, 0]

    image = sampled(case.image, "bilinear", "reflection")
    allowed = sampled(case.allowed, "nearest", "zeros").byte()
    allowed.masked_fill_(allowed == 0, ANYTHING)
    if most.tissue:
        image = _other_patient(image, allowed, most.tissue, rng)
    if most.intensity:
        image = _other_scanner(image, most.intensity, rng)
    return standardised(-image if most.invert and rng.happens(most.invert) else image), allowed


def _positions(
    case: Case,
    shape: Shape,
    centre: NDArray[np.float64],
    zoom: NDArray[np.float64],
    most: Augmentation,
    rng: Rng,
) -> Tensor:
    """Where each pixel is taken from, as `grid_sample` wants it: shape (k, j, i, 2)."""
    spacing = case.spacing
    size_mm = np.array(shape) * spacing / zoom
    knots = [np.linspace(-mm / 2, mm / 2, round(mm / _BEND_CELL_MM) + 2) for mm in size_mm]
    z, y, x = np.meshgrid(*knots, indexing="ij")
    most_turn = math.radians(most.rotation_degrees)
    turn = rng.between(-most_turn, most_turn)
    if most.flip or most.turn:
        odds = (most.flip, most.flip, most.turn, 1 - 2 * most.flip - most.turn)
        across, down, diagonal, _ = rng.numbers.multinomial(1, odds)
        x, y = -x if across else x, -y if down else y
        turn += diagonal * math.radians(rng.pick((45, 135, 225, 315)))
    bend = rng.between(0, most.bend_mm)
    turned = {
        2: x * math.cos(turn) - y * math.sin(turn),
        1: x * math.sin(turn) + y * math.cos(turn),
    }
    planes = []
    for axis, mm in turned.items():
        lean = rng.between(-most_turn, most_turn) / 2 * z
        index = centre[axis] + (mm + lean + rng.numbers.normal(0, bend, z.shape)) / spacing[axis]
        unit = 2 * index / case.image.shape[axis] - 1
        planes.append(enlarged(torch.tensor(unit, dtype=torch.float32, device=rng.device), shape))
    return torch.stack(planes, -1)


def _other_patient(image: Tensor, allowed: Tensor, strength: float, rng: Rng) -> Tensor:
    """Give the wall other patches of scar, and the surroundings another brightness."""
    shape = image.shape
    if rng.happens(0.5):
        wall = blurred(((allowed & ~bits(*WALLS)) == 0).float(), rng.between(1, 2))
        scar = (rng.field(shape, (6, 7, 8)) + rng.between(-1, 1)).clamp_(min=-0.3)
        image = image * (1 + wall.square_() * scar * (rng.between(0, 0.4) * strength))
    if rng.happens(0.5):
        outside = blurred(((allowed & BACKGROUND) > 0).float(), rng.between(1, 4)).square_()
        level = image[(allowed & BACKGROUND) == 0][::16].mean().nan_to_num(0.5)
        grey = outside * (level - image).clamp_(min=0) * (image / level * 3).clamp_(max=1)
        uptake = rng.field(shape, (4, 5, 6)) * 0.35 + rng.between(-0.2, 0.6)
        image = (image + grey * uptake * strength).abs_()
    return image


def _other_scanner(image: Tensor, strength: float, rng: Rng) -> Tensor:
    """Change the bias field, contrast, sharpness and noise."""
    shape = image.shape
    if rng.happens(0.3):
        curve = np.linspace(0, 1, 7) + rng.numbers.normal(0, 0.05 * strength, 7)
        image = remapped(image / image.max().clamp(min=1), curve.tolist())
    bias = rng.field(shape, (2, 3, 3)) * rng.between(0, 0.2 * strength)
    image = torch.exp(image.clamp(min=1e-3).log_() * rng.factor(1 + 0.5 * strength) + bias)
    if rng.happens(0.3):
        soft = blurred(image, rng.between(0.6, 1.5))
        image = torch.lerp(image, soft, rng.between(-1, 1) * min(strength, 1))
    if rng.happens(0.5):
        level = rng.between(0, 0.2 * strength) * image.mean()
        image = (image + rng.grain(shape, rng.between(0.4, 1)) * level).abs_()
    return image
