"""Refining a label: a copy of a network learns the corrected slices of this one scan."""

import copy
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch

from biatrial.editing.canvas import Canvas
from biatrial.editing.slices import carry
from biatrial.segmentation.devices import with_cpu_fallback
from biatrial.segmentation.labelling import most_likely, on_scan_grid
from biatrial.segmentation.pipeline import Segmenter, network_input
from biatrial.segmentation.runtime import in_pytorch
from biatrial.training.cases import Case
from biatrial.training.progress import Budget
from biatrial.training.schedule import UNCHANGED, Cycles, Schedule
from biatrial.training.targets import ANYTHING, targets_of
from biatrial.training.trainer import Stage, Trainer
from biatrial.volumes.filters import blurred
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.resample import as_tensor, as_voxels, resample
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan

_MARGIN_MM = 6
_CONTEXT_MM = 12
_LEAST_VOXELS = 4
_STEPS = 6
_LARGE_NETWORK_STEPS, _LARGE_NETWORK_WEIGHTS = 2, 5e6  # a paper-size one takes seconds for each
_SCHEDULE = Schedule(
    share=1,
    learning_rate=1.2e-2,
    curve=Cycles(count=1, decay=1.5, lowest=1e-4),
    patches=((256, 256, 48),),
    augmentation=UNCHANGED,
)
# The outlines, moved as the person moved them, are a prior of this softness.
_OUTLINE_BLUR_MM = 2.5
# Where both are sure and disagree, the outlines win.
_OUTLINE_FLOOR, _NETWORK_FLOOR = 0.02, 0.08


@cache
def warm_up() -> None:
    """Spare the first person to refine the second that torch takes to load its optimisers."""
    torch.optim.SGD([torch.zeros(1)])


def refine(
    canvas: Canvas, before: LabelMap, scan: Scan, segmenter: Segmenter, scratch: Path
) -> LabelMap:
    """Redo the slices near those that a person corrected.

    Args:
        canvas: the label now.
        before: as it was before the corrections.
        scan: its scan.
        segmenter: the served model, which is left as it is.
        scratch: a folder that may hold a part of the scan for a moment.
    """
    moved, reach = carry(canvas, before)
    if not reach.any():
        return moved
    label, model = canvas.label, segmenter.model
    whole = scan.grid.axial(model.architecture.spacing_mm)
    near = whole.box_around(label.grid.cropped(bounding_box(reach)).corners, _CONTEXT_MM)
    atria = whole.box_around(moved.cropped(moved.box).grid.corners, _MARGIN_MM)
    bounds = zip(near, atria, strict=True)
    region = whole.cropped(
        tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in bounds)
    )
    if min(region.shape) < _LEAST_VOXELS:
        return moved
    targets = targets_of(label)
    targets.voxels[~canvas.right] = ANYTHING

    network = copy.deepcopy(
        max(model.members.values(), key=lambda m: (m.spec.votes, m.spec.dimensions))
    )
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        case = Case.write(Path(folder, "case"), scan, targets, region)
        stage = Stage("refining", {"network": network}, _SCHEDULE, [case])
        is_large = sum(map(torch.numel, network.parameters())) > _LARGE_NETWORK_WEIGHTS
        budget = Budget(steps=_LARGE_NETWORK_STEPS if is_large else _STEPS)
        Trainer(stage, segmenter.device, seed=0).run(budget, None, lambda state: None)

    outlines = as_tensor(resample(moved, region)) == torch.arange(len(Structure) + 1).view(
        -1, 1, 1, 1
    )
    prior = blurred(outlines.float(), _OUTLINE_BLUR_MM / region.spacing[0]) + _OUTLINE_FLOOR
    prediction = with_cpu_fallback(
        segmenter.device, lambda at: in_pytorch(network, network_input(scan, region, at)).cpu()
    )
    belief = (prediction + _NETWORK_FLOOR) * prior
    found = LabelMap(as_voxels(most_likely(belief)), region.affine)
    result = on_scan_grid(found, belief / belief.sum(0), label.grid)
    box = bounding_box(reach)
    return canvas.with_proposal(box, np.where(reach[box], result.voxels[box], label.voxels[box]))
