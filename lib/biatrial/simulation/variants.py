"""What the few source hearts lack: valves cut as experts cut them, large appendages, artefacts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import ndimage

from biatrial.anatomy.description import VALVES, Anatomy, Opening, Plane
from biatrial.anatomy.openings import describe
from biatrial.anatomy.valves import USUAL_NORMALS
from biatrial.simulation.drawing import solid, tube
from biatrial.simulation.hearts import FAR_MM, Heart
from biatrial.simulation.posing import Body
from biatrial.simulation.rng import Rng
from biatrial.volumes.filters import blurred
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.resample import as_voxels, positions
from biatrial.volumes.structures import CAVITIES, WALLS, Atrium
from biatrial.volumes.volume import LabelMap

# The source labels bulge into the ventricles; experts cut across the annulus.
_VALVE_DEPTH_MM = {Atrium.RA: (1, 4), Atrium.LA: (1, 3)}
# Experts follow the cavae farther than the source labels do: up or down, and their radius.
_CAVAE = {Opening.SVC: (1, 8.5), Opening.IVC: (-1, 11)}
_APPENDAGE_COURSE = np.array([-0.45, 0.45, 0.77])
_APPENDAGE_SHARE = 0.7
_ROOM_MM = 35
_DARK = 0.65


@dataclass(frozen=True)
class Template:
    """A heart with its openings, from which other hearts are made."""

    heart: Heart
    anatomy: Anatomy

    @classmethod
    def of(cls, heart: Heart) -> Self:
        """Find the openings of a heart's blood pools."""
        right, left = (as_voxels(pool) < 0 for pool in heart.layers[2:])
        dark = ndimage.minimum_filter(as_voxels(heart.layers[0]), (3, 3, 1)) < _DARK
        walls = [(as_voxels(pool) < 3) & dark for pool in heart.layers[2:]]
        values = np.select([left, right, *walls], [*CAVITIES[::-1], *WALLS])
        return cls(heart, describe(LabelMap(values.astype(np.uint8), heart.grid.affine)))

    def varied(self, rng: Rng) -> Heart:
        """The heart with longer cavae, flat valves, and often a larger left appendage."""
        grid, layers = self.heart.grid, self.heart.layers.clone()
        box = bounding_box(as_voxels(layers[2:].amin(0)) < 0, _ROOM_MM / grid.spacing)
        signal, opacity, *pools = layers[:, *box[::-1]]
        points = positions(grid.cropped(box))
        right, left = pools
        right -= rng.between(0, 0.8) * (right < FAR_MM / 2)
        for cava, (upward, radius) in _CAVAE.items():
            if end := self.anatomy.ends.get(cava):
                first = np.add(end.centre, (0, 0, -4 * upward))
                last = np.add(first, (0, 0, upward * rng.between(8, 15)))
                vein = tube(points.movedim(3, 0), [[*first, radius], [*last, radius]])
                right.clamp_(max=torch.maximum(vein, (points[..., 2] - last[2]) * upward * 2))
        for atrium, pool in zip(Atrium, pools, strict=True):
            if valve := self.anatomy.openings.get(VALVES[atrium]):
                normal = valve.normal + 1.5 * USUAL_NORMALS[atrium] + rng.numbers.normal(0, 0.12, 3)
                cut = Plane.at(valve.centre, normal, valve.radius_mm)
                cut = cut.moved(-rng.between(*_VALVE_DEPTH_MM[atrium]))
                offset = points - points.new_tensor(cut.centre)
                beyond = torch.minimum(
                    offset @ points.new_tensor(cut.normal),
                    valve.radius_mm + 22 - offset.norm(dim=3),
                )
                pool.clamp_(min=beyond.clamp_(max=FAR_MM))

        if rng.happens(_APPENDAGE_SHARE):
            appendage = tube(points.movedim(3, 0), self._appendage(points[left < -4], rng))
            around = solid(appendage - rng.between(1.5, 3)) * solid(2 - left)
            signal.lerp_(
                torch.lerp(signal.clamp(max=0.45), signal.new_ones(()), solid(appendage)), around
            )
            opacity.clamp_(min=around)
            left.clamp_(max=appendage)
        return replace(self.heart, layers=layers)

    def _appendage(self, body: torch.Tensor, rng: Rng) -> list[list[float]]:
        """A chain of balls that rises from the body's upper left front, and bends forward."""
        neck = body[(body @ body.new_tensor((-0.7, 0.35, 0.6))).argmax()].numpy()
        if own := self.anatomy.openings.get(Opening.LEFT_APPENDAGE):
            neck = (neck + own.centre) / 2
        course = _APPENDAGE_COURSE + rng.numbers.normal(0, 0.18, 3)
        bend = neck + course * rng.between(8, 18)
        tip = bend + (np.array([-0.35, 0.85, 0.2]) + rng.numbers.normal(0, 0.25, 3)) * rng.between(
            4, 16
        )
        radius = rng.between(6, 10)
        return [[*neck, radius], [*bend, radius * rng.between(0.85, 1.15)], [*tip, radius * 0.6]]


def with_artefacts(body: Body, rng: Rng) -> Body:
    """Shading: a side whose blood is darker, dark and bright bands, and slices that differ."""
    shape, extent = body.gain.shape, (body.grid.spacing * body.grid.shape)[::-1]
    k, j, i = (torch.linspace(-mm / 2, mm / 2, n) for mm, n in zip(extent, shape, strict=True))
    rightward = (-0.75 * i - 0.65 * j[:, None]) / rng.between(4, 20)
    gain = rng.field(shape, (4, 4, 4)) * rng.between(0, 0.12)
    gain += torch.sigmoid(rightward) * rng.between(-0.3, 0.1)
    gain += rng.field((shape[0], 1, 1), (shape[0] / 3, 1, 1)) * rng.between(0, 0.06)
    for _ in range(rng.pick([0, 0, 1, 1, 2])):
        across = rng.numbers.normal(0, (0.5, 1, 1))
        up, back, side = across / np.linalg.norm(across)
        distance = k[:, None, None] * up + j[:, None] * back + i * side + rng.between(-35, 35)
        band = (distance / rng.between(3, 12)).square_().clamp_(max=30).neg_().exp_()
        gain += band * (rng.between(-0.5, 0.3) + 0.15 * rng.field(shape, (2, 3, 3)))
    # All blood is alike, or the liver's gain on a ventricle would show where its valve is.
    blood = (blurred((body.signal > _DARK).float(), 1.5) * 2).clamp_(max=1)
    return replace(body, gain=torch.lerp(body.gain, torch.ones(()), blood) * gain.exp_())
