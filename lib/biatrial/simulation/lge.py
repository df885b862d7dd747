"""Making a bright-blood body look like an LGE scan, and labelling it as experts do.

In LGE the wall is about as bright as blood, so it is the outer 3 mm of what looks like the blood
pool. Every vessel gets the same kind of rim, or a network would learn that a rim means an atrium.
The signal keeps its sign until the noise is added, as in an inversion-recovery scan: fat is
negative, and that draws a dark line wherever it meets blood.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from biatrial.simulation.hearts import FAR_MM
from biatrial.simulation.posing import Body
from biatrial.simulation.rng import Rng
from biatrial.volumes.filters import blurred, mixed_with_neighbours, remapped
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap, Scan


@dataclass(frozen=True)
class Protocol:
    """How a site scans and labels. Intensities are shares of the blood's."""

    tissue: float
    fat: float
    enhancement: float
    noise: float
    #: The thickness that the RA's and the LA's walls are drawn with.
    wall_mm: tuple[float, float] = (3.3, 2.7)

    @classmethod
    def random(cls, rng: Rng) -> Self:
        """Anything from a crisp scan to one whose blood is hardly brighter than its muscle."""
        tissue = rng.between(0.25, 1.05)
        return cls(
            tissue=tissue,
            fat=rng.between(-0.8, 0.3),
            enhancement=rng.between(0, 0.3) + rng.between(0.1, 0.9) * tissue**2,
            noise=rng.between(0.04, 0.11) + rng.between(0, 0.13) * tissue,
        )


def simulate_lge(body: Body, protocol: Protocol, rng: Rng, name: str) -> tuple[Scan, LabelMap]:
    """A scan of the body, and its true label."""
    closed = body.sharpened(_closed(body))
    label, depth, beyond, septum = _label(body, closed > 0.5, protocol, rng)
    pixel_mm = float(body.grid.spacing[0])

    def patches(mm: float) -> Tensor:
        return rng.field(label.shape, (body.grid.spacing * body.grid.shape / mm)[::-1].tolist())

    # The visible edge of the atria is near the outside of the wall, but never just on it.
    edge = beyond + rng.between(-0.4, 0.5) + 0.45 * patches(12)
    atria = torch.sigmoid(edge * -3)
    source = blurred(body.signal, 0.6)
    source = body.sharpened(source + rng.between(0, 1.2) * (source - blurred(source, 2)))
    blood = torch.sigmoid((source - rng.between(0.56, 0.72)) * rng.between(8, 22))
    parting = (patches(18) * 0.35 + rng.between(0.1, 0.9)).clamp_(0, 1) * closed
    blood = torch.maximum(blood, atria) * (1 - parting * _bump(edge - 0.9, 0.9))
    blood = torch.maximum(blood, septum * (patches(25) * 0.5 + rng.between(0.6, 1.4)).clamp_(0, 1))

    rim = (1 - blurred(blood, 1.4 / pixel_mm)) * (1 + patches(20)).clamp_(min=0)
    scar = rng.between(-0.2, 0.5) + (patches(14) + rng.between(-1, 0.7)).clamp_(min=0)
    wall = _bump(depth - rng.between(1, 1.8), rng.between(0.9, 1.6)) * closed
    enhanced = (rim * rng.between(0.3, 2.5) + wall * scar) * protocol.enhancement
    tissue, solid = (body.sharpened(layer) for layer in _tissue(body, protocol, rng))
    # Pericardium, pleura and the gullet's wall run beside the blood as thin, bright layers.
    away = (blurred(blood, 3 / pixel_mm) + 0.003).log_() - blurred(1 - solid, 2 / pixel_mm) * 2
    layers = torch.sin(away * rng.between(3, 7) + patches(15) * 1.5)
    tissue += layers * solid * (rng.between(0, 0.25) * (1 + patches(16))).clamp_(min=0)
    tissue += solid * (1 - solid) * (patches(25) + rng.between(-0.5, 1.5)).clamp_(min=0)
    signal = torch.lerp(tissue, body.sharpened(_blood(body, rng)) + enhanced, blood)
    signal = torch.lerp(signal, torch.maximum(source, atria), rng.between(0, 0.6) ** 2)
    image = _acquired(signal * body.sharpened(body.gain), protocol, pixel_mm, rng)
    affine = body.grid.affine
    return Scan(image.numpy().T, affine, name), LabelMap(label.numpy().T, affine, name)


def _closed(body: Body) -> Tensor:
    """Near 0 at valves and veins, where blood goes on past the pool's edge with no dark line."""
    right, left = body.pools
    smooth = blurred(body.signal, 0.6)
    right_level, left_level = (smooth[pool < -2].median().nan_to_num(1) for pool in body.pools)
    reach = max(round(2.5 / body.pixel_mm), 1)
    darkest = -functional.max_pool2d(-smooth, 2 * reach + 1, 1, reach)
    share = blurred(darkest / torch.where(right < left, right_level, left_level), 1.5)
    septum = torch.maximum(right, left) < 5
    return torch.maximum(torch.sigmoid((0.87 - share) * 30), septum)


def _label(
    body: Body, closed: Tensor, protocol: Protocol, rng: Rng
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The label; in-plane millimetres from the nearer cavity, and from the outside of its wall; and
    1 in the septum.
    """
    inset, gap = rng.between(0.6, 1.8), rng.between(2, 3.5)
    right, left = (body.sharpened(pool) for pool in body.pools)
    cavities = (
        (right < -inset + _bump(left, 5) * inset) & (left > gap),
        (left < -inset + _bump(right, 5) * inset) & (right > gap),
    )
    depths = [_distance_in_plane(cavity, body.grid) for cavity in cavities]
    outside = [
        depth - mm * rng.factor(1.06) for depth, mm in zip(depths, protocol.wall_mm, strict=True)
    ]
    septum = torch.sigmoid((7 - depths[0] - depths[1]) * 2)
    label = torch.zeros_like(closed, dtype=torch.uint8)
    for atrium, own, other, beyond in zip(Atrium, depths, depths[::-1], outside, strict=True):
        label.masked_fill_(((beyond <= 0) & closed | (septum > 0.5)) & (own <= other), atrium.wall)
        label.masked_fill_(own == 0, atrium.cavity)
    return label, torch.minimum(*depths), torch.minimum(*outside), septum


def _distance_in_plane(mask: Tensor, grid: Grid) -> Tensor:
    distance = np.full(mask.shape, FAR_MM, np.float32)
    for k, plane in enumerate(mask.numpy()):
        if plane.any():
            box = bounding_box(plane[..., None], FAR_MM / 1.5 / grid.spacing[0])[:2]
            distance[k][box] = ndimage.distance_transform_edt(~plane[box], grid.spacing[1::-1])
    return torch.from_numpy(distance)


def _blood(body: Body, rng: Rng) -> Tensor:
    """The brightness of blood, with some of the source's unevenness."""
    pool = (body.signal > 0.7).float()
    level = (blurred(body.signal * pool, 3) + 0.01) / (blurred(pool, 3) + 0.01)
    return 1 + (level - 1) * rng.between(0, 0.8)


def _tissue(body: Body, protocol: Protocol, rng: Rng) -> tuple[Tensor, Tensor]:
    """The signed signal of all but blood, and 1 where that is not lung.

    Its shapes follow the source's; its greys do not.
    """
    shape, source = body.signal.shape, blurred(body.signal, rng.between(0.6, 1.2))
    extent = (body.grid.spacing * body.grid.shape)[::-1]

    def regions(mm: float) -> Tensor:
        by_grey = remapped(source, rng.numbers.normal(0, 1, 9).tolist())
        return rng.field(shape, (extent / mm).tolist()) + by_grey * rng.between(0.3, 1.2)

    grey = protocol.tissue + regions(30) * rng.between(0.05, 0.2)
    grey += (body.signal - 0.45) * rng.between(0, 0.8)
    fat = torch.sigmoid((regions(rng.between(12, 25)) - rng.between(0, 1.6)) * 5)
    solid = torch.sigmoid((source - rng.between(0.1, 0.27)) * 35)
    tissue = torch.lerp(grey, torch.tensor(protocol.fat), fat)
    return torch.lerp(body.signal * 0.6, tissue, solid), solid


def _acquired(signal: Tensor, protocol: Protocol, pixel_mm: float, rng: Rng) -> Tensor:
    """The magnitude image: partial volume, blur, the coils' bias and Rician noise."""
    signal = mixed_with_neighbours(signal, rng.between(0, 0.35))
    signal = blurred(signal, rng.between(0.3, 0.75) / pixel_mm)
    signal *= rng.field(signal.shape, (2, 3, 3)).mul_(rng.between(0, 0.2)).exp_()
    speck = rng.between(0.4, 0.75) / pixel_mm
    level = protocol.noise * min(1, 1.25 / pixel_mm)
    real, imaginary = (rng.grain(signal.shape, speck) * level for _ in range(2))
    return torch.hypot(signal + real, imaginary * 0.7)


def _bump(distance: Tensor, width: float) -> Tensor:
    return (distance / width).square_().clamp_(max=30).neg_().exp_()
