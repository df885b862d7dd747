"""Whether a label can be the atria of a person."""

import numpy as np

from biatrial.volumes.morphology import grown
from biatrial.volumes.structures import CAVITIES, Atrium
from biatrial.volumes.volume import LabelMap

_CAVITY_ML = (20, 400)
_LEAST_WALL_PER_CAVITY = 0.08
_BESIDE_MM = 4


def implausibility(draft: LabelMap) -> str | None:
    """Why a draft is anatomically implausible, if it is."""
    for atrium in Atrium:
        held = draft.volume_ml(atrium.cavity)
        if not held:
            return f"it has no {atrium.cavity.title}"
        if held > _CAVITY_ML[1] or (held < _CAVITY_ML[0] and not draft.is_cut_off(atrium.cavity)):
            return f"its {atrium.cavity.title} holds {held:.0f} ml"
        if draft.volume_ml(atrium.wall) < _LEAST_WALL_PER_CAVITY * held:
            return f"most of its {atrium.wall.title} is missing"
    if sides_swapped(draft):
        return "its RA is on the patient's left of its LA"
    return "each wall lies on the other side's cavity" if walls_swapped(draft) else None


def sides_swapped(label: LabelMap) -> bool:
    """Whether the RA cavity is on the patient's left of the LA cavity."""
    part = label.cropped(label.box)
    if any(cavity in label.missing for cavity in CAVITIES):
        return False
    right, left = (part.with_voxels(part.voxels == cavity).centre()[0] for cavity in CAVITIES)
    return bool(right < left)


def walls_swapped(label: LabelMap) -> bool:
    """Whether a wall lies more on the other side's cavity than on its own."""
    part = label.cropped(label.box)
    near = {a: grown(part.voxels == a.cavity, part.grid, _BESIDE_MM) for a in Atrium}
    return any(
        np.count_nonzero(wall & near[other]) > 2 * np.count_nonzero(wall & near[own])
        for own, other in (tuple(Atrium), tuple(Atrium)[::-1])
        if label.counts[own.cavity] or not label.counts[other.wall]
        for wall in [part.voxels == own.wall]
    )
