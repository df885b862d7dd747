"""Finding the RA in scans where only the LA is labelled.

A small network learns the RA from whole-heart shapes, and what real scans look like from the scans
themselves. The RAs that it finds are model-labelled.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.networks.unet import UNet, UNetSpec
from biatrial.segmentation.pipeline import Segmenter, network_input
from biatrial.simulation.hearts import Heart
from biatrial.simulation.posing import ATRIA_CENTRE, pose
from biatrial.simulation.rng import Rng
from biatrial.training.cases import Case
from biatrial.training.run import Run
from biatrial.training.schedule import Schedule
from biatrial.training.targets import BACKGROUND, Targets, bits, by_atrium, targets_of
from biatrial.training.trainer import Stage
from biatrial.volumes.filters import blurred
from biatrial.volumes.grid import Grid
from biatrial.volumes.morphology import best_piece, distance_to, grown
from biatrial.volumes.resample import positions, resample
from biatrial.volumes.structures import Atrium, Structure
from biatrial.volumes.volume import LabelMap, Scan

_SPEC = UNetSpec(dimensions=3, widths=(16, 32, 64, 96, 128), slice_strides=(1, 2, 2, 2), fold=2)
_SCHEDULE = Schedule(share=1, learning_rate=6e-3, patches=((112, 112, 40), (96, 96, 48)), batch=1)
_SHAPE, _SPACING = (128, 128, 56), (1.25, 1.25, 2.5)
_SHARE = 0.15
_STEPS_PER_POSE = 50
_DIMMEST_BLOOD = 0.55
_LA_TO_RA = (32, 28, -18)  # RAS millimetres, about as in the whole-heart shapes


def label_right_atria(
    scans: Sequence[tuple[Scan, LabelMap]], shapes: Sequence[Heart], run: Run, work: Path
) -> list[LabelMap]:
    """Each scan's label with an RA cavity added. It takes some steps on top of the run's budget."""
    rendered = [
        _rendered(shapes[n % len(shapes)], work / f"shape-{n}", Rng(run.seed, n))
        for n in range(int(run.budget.steps) // _STEPS_PER_POSE + 1)
    ]
    real = [_partly_labelled(*pair, work / f"scan-{n}") for n, pair in enumerate(scans)]
    torch.manual_seed(run.seed)
    network = UNet(_SPEC, classes=len(Atrium) + 1)
    cases = rendered + real * max(len(rendered) // len(real) // 2, 1)
    extra = replace(run, budget=run.budget * _SHARE)
    extra.train_stage(Stage("teacher", {"teacher": network}, _SCHEDULE, cases), (0, 1), work)
    return [_with_right_atrium(network, *pair) for pair in scans]


def draft_right_atria(scans: Sequence[tuple[Scan, LabelMap]], teacher: Segmenter) -> list[LabelMap]:
    """The same from an earlier starter. In bright blood, its RA's wall is the edge of the pool."""
    return [
        _with_pool(label, np.isin(teacher.segment(scan).voxels, Atrium.RA.value).astype(np.float32))
        for scan, label in scans
    ]


def _rendered(heart: Heart, folder: Path, rng: Rng) -> Case:
    grid = Grid.centred(_SHAPE, _SPACING, ATRIA_CENTRE)
    body = pose(heart, grid, rng, rng.between(0.85, 1.1))
    right, left = (pool < 0 for pool in body.pools)
    dimmed = 1 - torch.sigmoid((body.pools[1] - body.pools[0]) / 3) * rng.between(0, 0.3)
    tissue = (1 - body.signal).clamp(0, 0.6) * (body.signal > 0.2)
    signal = body.signal * dimmed + tissue * (0.1 + 0.2 * rng.field(tissue.shape, (8, 8, 8)))
    image = blurred(signal, rng.between(0.6, 1.5)) + rng.grain(signal.shape, 1) * 0.04
    cavities = (right & ~left) * Structure.RA_CAVITY + left * Structure.LA_CAVITY
    targets = by_atrium(targets_of(LabelMap(cavities.byte().numpy().T, grid.affine)))
    return Case.write(folder, Scan(image.abs().numpy().T, grid.affine), targets, grid)


def _partly_labelled(scan: Scan, label: LabelMap, folder: Path) -> Case:
    """What anatomy alone says. Without a core of certain RA, the network learns that real scans
    have none.
    """
    grid, left = scan.grid, label.voxels == Structure.LA_CAVITY
    smooth = ndimage.gaussian_filter(scan.voxels, (1.2, 1.2, 0) / grid.spacing)
    blood = ~left & (smooth > _DIMMEST_BLOOD * np.median(smooth[left]))
    from_left = distance_to(left, grid)
    from_right = (positions(grid) - torch.tensor(label.centre() + _LA_TO_RA)).norm(dim=3).numpy().T

    possible = grown(blood, grid, 2) & ~left & (from_right < 62)
    possible[:, :, label.box[2].stop :] = False
    allowed = targets_of(label).voxels
    allowed[possible] = BACKGROUND | bits(Structure.RA_CAVITY)
    allowed[blood & (from_right < 11) & (from_left > 5)] = bits(Structure.RA_CAVITY)
    return Case.write(folder, scan, by_atrium(Targets(allowed, label.affine)), _around(scan, label))


def _around(scan: Scan, label: LabelMap) -> Grid:
    whole = scan.grid.axial(_SPACING)
    region = Grid.centred(_SHAPE, _SPACING, label.centre() + ATRIA_CENTRE)
    return whole.cropped(whole.box_around(region.corners))


@torch.inference_mode()
def _with_right_atrium(network: UNet, scan: Scan, label: LabelMap) -> LabelMap:
    grid = _around(scan, label)
    likelihood = Scan(network(network_input(scan, grid))[0].softmax(0)[1].numpy().T, grid.affine)
    return _with_pool(label, resample(likelihood, scan.grid).voxels)


def _with_pool(label: LabelMap, likelihood: NDArray[np.float32]) -> LabelMap:
    found = likelihood * (label.voxels == 0)
    right = ndimage.gaussian_filter(found, 2.5 / label.grid.spacing) > 0.55
    right = best_piece(right, right) & (label.voxels == 0)
    return label.with_voxels(np.where(right, np.uint8(Structure.RA_CAVITY), label.voxels))
