"""An ensemble of slice networks labels the box around the atria as it would the whole scan."""

import numpy as np
import pytest
import torch

from biatrial.networks.sliced import SliceNet, SliceNetSpec
from biatrial.segmentation import pipeline
from biatrial.segmentation.devices import CPU
from biatrial.segmentation.model import Architecture, Model
from biatrial.volumes.grid import Grid
from biatrial.volumes.volume import Scan

GRID = Grid.centred((200, 200, 40), (1.5, 1.5, 2.5))


class ByBrightness(SliceNet):
    """Bright is the LA. It notes how much it is shown, and may overlook all but some rows."""

    def __init__(self, spec, shown, rows=slice(None)):
        super().__init__(spec, 5)
        self.shown, self.rows = shown, rows

    def forward(self, image):
        self.shown.append(image.numel())
        logits = torch.zeros(1, 5, *image.shape[2:])
        logits[:, 0] = 5
        logits[:, 4, :, self.rows] = 10.0 * (image[:, 0, :, self.rows] > 3)
        return logits


def drafted(scan, scouts_rows=slice(None)):
    spec, shown, shares = SliceNetSpec(encoder="plain", width=4), [], []
    members = {"a": ByBrightness(spec, shown, scouts_rows)}
    members |= {name: ByBrightness(spec, shown) for name in "bc"}
    architecture = Architecture(
        members=dict.fromkeys(members, spec),
        spacing_mm=(1.5, 1.5, 2.5),
        postprocessing="components",
    )
    model = Model.untrained(architecture)
    model.members.update(members)
    label = pipeline.Segmenter(model, CPU).draft(scan, shares.append).label
    assert shares[-3:] == [1 / 3, 2 / 3, 1]
    return label.voxels == 4, sum(shown) / 3 / scan.voxels.size


@pytest.mark.parametrize("corner", [(0, 0, 0), (70, 66, 13), (170, 140, 28)])
def test_most_of_a_whole_scan_is_spared(corner):
    bright = np.zeros(GRID.shape, bool)
    bright[tuple(slice(at, at + n) for at, n in zip(corner, (30, 60, 12), strict=True))] = True
    found, work = drafted(Scan(bright.astype(np.float32), GRID.affine))
    assert (found == bright).all()
    assert work < 0.25


@pytest.mark.parametrize("rows", [slice(0, 70), slice(0, 0)])
def test_what_the_first_member_overlooks_is_not_lost(rows):
    bright = np.zeros(GRID.shape, bool)
    bright[70:100, 60:130, 13:25] = True
    found, _ = drafted(Scan(bright.astype(np.float32), GRID.affine), rows)
    assert (found == bright).all()
