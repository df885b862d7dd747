"""Drawn anatomy, as distances in millimetres from each shape's surface: negative inside.

Points have shape (3, k, j, i) and run left, posterior, superior from the middle of the LA.
"""

import itertools
from collections.abc import Sequence
from enum import IntEnum

import torch
from torch import Tensor

from biatrial.simulation.rng import Rng
from biatrial.volumes.grid import FLIP_RAS_LPS, Grid
from biatrial.volumes.resample import positions
from biatrial.volumes.volume import Volume

Point = Sequence[float]


class Chamber(IntEnum):
    """The values of a whole-heart label map, as in HVSMR-2.0."""

    LV = 1
    RV = 2
    LA = 3
    RA = 4
    AORTA = 5
    PULMONARY_ARTERY = 6
    SVC = 7
    IVC = 8


# Each chamber is a chain of balls, or several: (left, posterior, superior, radius).
_HEART = {
    Chamber.PULMONARY_ARTERY: [
        [(16, -60, 2, 12), (24, -50, 24, 13), (22, -28, 42, 12), (42, 2, 42, 9)],
        [(20, -28, 40, 10), (-12, -10, 36, 9), (-58, -6, 30, 7)],
    ],
    Chamber.AORTA: [
        [(12, -36, -10, 9), (0, -36, 8, 15), (-6, -42, 36, 14), (0, -34, 70, 13)],
        [(20, 30, 70, 12), (20, 36, 10, 11), (12, 36, -110, 11)],
    ],
    Chamber.RV: [[(-14, -56, -26, 18), (8, -72, -30, 18), (32, -84, -36, 9)],
                 [(2, -66, -20, 15), (15, -61, 0, 12)]],
    Chamber.LV: [[(26, -24, -16, 16), (42, -40, -24, 20), (60, -62, -34, 10)]],
    Chamber.SVC: [[(-36, -30, 0, 11), (-34, -26, 30, 9), (-30, -28, 80, 9)]],
    Chamber.IVC: [[(-32, -14, -32, 13), (-28, -4, -52, 12), (-26, 0, -110, 11)]],
    Chamber.RA: [[(-33, -20, -20, 15), (-32, -38, -16, 20), (-32, -36, 0, 13), (-26, -54, 12, 6)]],
    Chamber.LA: [
        [(-14, 4, 2, 17), (2, 0, 0, 21), (16, -6, -4, 19)],
        [(20, -8, 10, 10), (34, -20, 16, 8), (38, -34, 12, 5)],
        [(-18, 0, 10, 8), (-40, -4, 16, 6), (-62, -8, 22, 4)],
        [(-18, 8, -4, 8), (-38, 16, -4, 6), (-60, 26, -8, 4)],
        [(18, 4, 12, 8), (38, 0, 24, 6), (58, -2, 30, 4)],
        [(18, 8, 0, 8), (38, 16, 2, 6), (58, 26, -2, 4)],
    ],
}  # fmt: skip


def draw_chambers(rng: Rng) -> Volume:
    """A heart made of tapering tubes, as a map of `Chamber` values."""
    grid = Grid.centred((104, 100, 76), (1.6, 1.6, 2.5), FLIP_RAS_LPS[:3, :3] @ (4, -26, -12))
    points = positions(Grid(grid.shape, FLIP_RAS_LPS @ grid.affine)).movedim(3, 0)
    rough = rng.field(points.shape[1:], (10, 9, 9)) * 0.8
    nearest = torch.zeros_like(rough)
    chambers = torch.zeros_like(rough, dtype=torch.uint8)
    for chamber, chains in _HEART.items():
        size = rng.factor(1.15)
        for chain in chains:
            balls = [(*(c + rng.between(-3, 3) for c in at), r * size) for *at, r in chain]
            distance = tube(points, balls) + rough
            chambers[distance < nearest] = chamber
            nearest = torch.minimum(nearest, distance)
    return Volume(chambers.numpy().T, grid.affine, "phantom")


def draw_chest(points: Tensor, rng: Rng) -> tuple[Tensor, Tensor]:
    """A chest with no heart in it.

    Returns:
        Its signal, with blood at 1, and the gain by which LGE brightens its fat and liver.
    """
    between, shape = rng.between, points.shape[1:]
    x, y, z = points + torch.stack([rng.field(shape, (3, 5, 5)) * 2.5 for _ in range(3)])
    middle, front, back = between(-15, 5), -between(112, 135), between(95, 125)
    half_width, half_depth = between(135, 185), (back - front) / 2
    across = ((x - middle) / half_width).abs() ** 2.6 + ((y - front) / half_depth - 1).abs() ** 2.6
    skin = (across ** (1 / 2.6) - 1) * half_depth
    arms = torch.hypot((x - middle).abs() - half_width - between(30, 60), y - between(20, 70))
    outline = torch.minimum(skin, arms - between(30, 48))
    wall = between(14, 36)
    spine = torch.hypot(x - middle, (y - between(50, 60)) * 1.1) - between(15, 20)
    mediastinum = torch.minimum(torch.hypot((x + 2) * 1.9, y + 18) - between(55, 72), spine - 3)
    behind = torch.maximum((x - middle).abs() - 0.6 * (y - 35), 60 - y)
    liver = torch.hypot(torch.hypot(x + 65, y + 25) * 0.8, z + between(95, 130)) - 85
    spleen = torch.hypot(torch.hypot(x - 70, y) * 0.8, z + between(110, 150)) - 75
    lungs = solid(skin + wall) * solid(-torch.minimum(mediastinum, behind))

    mottle = rng.field(shape, (12, 22, 22))
    vessels = (rng.field(shape, (16, 40, 40)) - 1.2 - x.abs() / 120).clamp_(0, 0.5) * 2
    signal = (between(0.25, 0.45) + 0.1 * mottle) * solid(outline)
    signal = torch.lerp(signal, 0.04 + vessels, lungs)
    for organ, level in ((liver, between(0.35, 0.6)), (spleen, between(0.3, 0.6))):
        signal = torch.lerp(signal, level + 0.02 * mottle, solid(organ) * solid(skin + wall))
    signal = torch.lerp(signal, between(0.1, 0.4) + 0.04 * mottle, solid(spine))

    fat = solid(-outline - wall * between(0.3, 0.8)) * solid(outline)
    near_coil = rng.field(shape, (1, 3, 3)).mul_(0.6).exp_()
    gain = 1 + fat * near_coil * between(0, 3) + solid(liver / 3) * between(-0.2, 1.8)
    return signal, gain


def tube(points: Tensor, balls: Sequence[Point]) -> Tensor:
    """The shape swept out by a ball that moves and changes size along a chain."""
    links = []
    for first, last in itertools.pairwise(torch.tensor(balls, dtype=torch.float32)):
        offset, along = points - first[:3, None, None, None], (last - first)[:3]
        part = (torch.tensordot(along, offset, 1) / along.dot(along)).clamp_(0, 1)
        away = (offset - along[:, None, None, None] * part).square_().sum(0).sqrt_()
        links.append(away - torch.lerp(first[3], last[3], part))
    return torch.stack(links).amin(0)


def solid(distance: Tensor) -> Tensor:
    """1 inside a shape and 0 outside, with a soft edge."""
    return (0.5 - distance / 2.5).clamp_(0, 1)
