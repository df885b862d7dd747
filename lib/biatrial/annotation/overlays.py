"""Maps to lay over a scan while it is corrected. Each voxel is 0, 1 for some, or 2 for much."""

from typing import Literal

import numpy as np
import torch

from biatrial.annotation.loop import Loop
from biatrial.annotation.measuring import measurement_of
from biatrial.errors import BiatrialError
from biatrial.measurement.blood import BloodPool
from biatrial.measurement.thresholds import Thresholds
from biatrial.measurement.unsupported import UnsupportedError
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.resample import as_voxels, resample
from biatrial.volumes.volume import LabelMap

Overlay = Literal["enhancement", "uncertainty"]

_BESIDE_CAVITY_MM = 5
#: Of the likeliest class.
_UNSURE_BELOW = (0.75, 0.55)


def overlay_of(loop: Loop, scan_id: str, overlay: Overlay) -> LabelMap:
    """On the scan's grid."""
    return (_enhancement if overlay == "enhancement" else _uncertainty)(loop, scan_id)


def _enhancement(loop: Loop, scan_id: str) -> LabelMap:
    """What is above the report's two intensity ratios, around the stored label's cavities."""
    found = measurement_of(loop, scan_id, thresholds := Thresholds())
    blank = loop.studies.get(scan_id).blank.reoriented("LPS")
    levels = np.zeros(blank.grid.shape, np.uint8, order="F")
    for chamber in found.chambers.values():
        if found.scan and chamber.cavity.any():
            try:
                ratios = BloodPool.of(chamber, found.scan).corrected
            except UnsupportedError as error:
                raise BiatrialError(f"{scan_id}, {chamber.atrium.name}: {error}") from error
            near = distance_to(chamber.cavity, chamber.region.grid) <= _BESIDE_CAVITY_MM
            near &= np.isin(chamber.region.voxels, (0, chamber.atrium.wall))
            limits = thresholds.iir, thresholds.dense_iir
            levels[chamber.box][near] = np.digitize(ratios[near], limits, right=True)
    return blank.with_voxels(levels)


def _uncertainty(loop: Loop, scan_id: str) -> LabelMap:
    """Where the served model's members, on average, favour no class clearly."""
    record = loop.studies.get(scan_id)
    scan = loop.studies.read(record)
    with loop.drafter.segmenter(record.site) as segmenter:
        draft = segmenter.draft(scan)
    sureness = as_voxels(torch.stack(draft.predictions).mean(0).amax(0).float())
    levels = np.digitize(sureness, _UNSURE_BELOW).astype(np.uint8).repeat(2, 0).repeat(2, 1)
    columns, rows, _ = draft.region.shape
    return resample(LabelMap(levels[:columns, :rows], draft.region.affine), scan.grid)
