"""Whether a person's label looks like a mistake."""

import numpy as np

from biatrial.anatomy.plausibility import sides_swapped, walls_swapped
from biatrial.evaluation.metrics import best_shift, dice
from biatrial.volumes.labels import has_thick_wall
from biatrial.volumes.morphology import Mask
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import CAVITIES
from biatrial.volumes.volume import LabelMap

_COARSE_MM = 2.5
_SHIFT_MM = 6.5
_CLEARLY_BETTER = 0.05
_FAR_OFF_DICE = 0.4


def label_flag(label: LabelMap, draft: LabelMap | None) -> str | None:
    """Why a person's label looks like a mistake, if it does. `draft` shows where the anatomy is."""
    if has_thick_wall(label):
        return "a wall is as thick as a cavity, so walls and cavities may be mixed up"
    if sides_swapped(label):
        return "the RA is on the patient's left of the LA, so the sides may be swapped"
    if walls_swapped(label):
        return "a wall lies on the other side's cavity, so the walls may be swapped"
    cavities = [cavity for cavity in CAVITIES if label.counts[cavity]]
    if draft is None or not cavities:
        return None

    coarse = label.grid.axial((_COARSE_MM,) * 3)

    def stacked(source: LabelMap) -> Mask:
        voxels = resample(source, coarse).voxels
        return np.stack([voxels == cavity for cavity in cavities])

    drawn, drafted = stacked(label), stacked(draft)
    agreement = dice(drawn, drafted)
    for axis in (1, 2, 3):
        if dice(np.flip(drawn, axis), drafted) > max(agreement + _CLEARLY_BETTER, 0.7):
            return "it fits the scan better when mirrored, so its slices may be in reverse order"
    best, shift = best_shift(drawn, drafted)
    if (
        mm := np.linalg.norm(shift) * _COARSE_MM
    ) > _SHIFT_MM and best > agreement + _CLEARLY_BETTER:
        return f"it fits the scan better when moved by {mm:.0f} mm, so it may be displaced"
    return "it lies far from the atria that the model sees" if agreement < _FAR_OFF_DICE else None
