"""Refining a label: a copy of a network learns the corrected slices of this one scan."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import torch

from biatrial.datasets.chance import blurred
from biatrial.segmentation.anatomy import tidied
from biatrial.segmentation.editing.canvas import Canvas
from biatrial.segmentation.editing.slices import carry
from biatrial.segmentation.pipeline import Segmenter, most_likely, network_input, on_scan_grid
from biatrial.training.cases import Case
from biatrial.training.progress import Budget
from biatrial.training.schedule import UNCHANGED, Cycles, Schedule
from biatrial.training.targets import ANYTHING, targets_of
from biatrial.training.trainer import Stage, Trainer
from biatrial.volumes.resample import as_tensor, resample
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan

_MARGIN_MM = 8
_BUDGET = Budget(steps=6, seconds=20)  # the time bounds a paper-size network
_SCHEDULE = Schedule(
    share=1,
    learning_rate=1.2e-2,
    curve=Cycles(count=1, decay=1.5, lowest=1e-4),
    patches=((256, 256, 48),),
    augmentation=UNCHANGED,
)
# The outlines, moved as the person moved them, are a second opinion of this softness.
_OUTLINE_BLUR_MM = 2.5
# Where both are sure and disagree, the outlines win.
_OUTLINE_DOUBT, _NETWORK_DOUBT = 0.02, 0.08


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
    label, model = canvas.label, segmenter.model
    whole = scan.grid.axial(model.architecture.spacing_mm)
    region = whole.cropped(whole.box_around(moved.cropped(moved.box).grid.corners, _MARGIN_MM))
    targets = targets_of(label)
    targets.voxels[:, :, ~canvas.drawn.any((0, 1))] = ANYTHING

    network = copy.deepcopy(
        max(model.members.values(), key=lambda m: (m.spec.votes, m.spec.dimensions))
    )
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        case = Case.write(Path(folder, "case"), scan, targets, region)
        stage = Stage("refining", {"network": network}, _SCHEDULE, [case])
        Trainer(stage, segmenter.device, seed=0).run(_BUDGET, None, lambda spent: None)

    outlines = as_tensor(resample(moved, region)) == torch.arange(len(Structure) + 1).view(
        -1, 1, 1, 1
    )
    prior = blurred(outlines.float(), _OUTLINE_BLUR_MM / region.spacing[0]) + _OUTLINE_DOUBT
    belief = (
        segmenter.probabilities(network, network_input(scan, region)) + _NETWORK_DOUBT
    ) * prior
    found = LabelMap(most_likely(belief).numpy().T, region.affine)
    result = on_scan_grid(
        tidied(found, resample(moved, region)), belief / belief.sum(0), label.grid
    )
    return canvas.with_proposal(np.s_[:, :, :], np.where(reach, result.voxels, label.voxels))
