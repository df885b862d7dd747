"""Whether a draft should be trusted, judged on what the networks said."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from biatrial.anatomy.plausibility import implausibility
from biatrial.segmentation.runtime import in_pytorch
from biatrial.volumes.morphology import dice
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap

_SURE = 0.85
_UNSURE = 0.6
_LEAST_KEPT = 0.75
_CLEARLY_LIKELIER = 1.15
_MIRRORINGS = ("left and right swapped", "front and back swapped", "slices in reverse order")


def draft_warning(
    raw: LabelMap,
    label: LabelMap,
    predictions: Sequence[Tensor],
    mirrored: Callable[[], int | None],
) -> str | None:
    """Why a draft should not be trusted, if there is a reason.

    Args:
        raw: the members' label before anything was mended, on any grid.
        label: the draft.
        predictions: each member's probabilities.
        mirrored: gives `mirrored_axis`. It takes time, so it is asked only of a doubtful draft.
    """
    confidence = confidence_of(predictions)
    kept = _kept(raw, label)
    reason = implausibility(raw)
    if (reason or min(confidence.values()) < _SURE) and (axis := mirrored()) is not None:
        return (
            f"the scan would look more like a heart with its {_MIRRORINGS[axis]}, so its header "
            "may give the wrong orientation"
        )
    for atrium in Atrium:
        if confidence[atrium] < _UNSURE:
            reason = reason or f"the networks are unsure of its {atrium.cavity.title}"
        if kept[atrium] < _LEAST_KEPT:
            reason = reason or f"much of its {atrium.cavity.title} had to be mended"
    return reason


def confidence_of(predictions: Sequence[Tensor]) -> dict[Atrium, float]:
    """For each cavity, the members' mean probability where they put it: 1 if all are certain."""
    means = {a: torch.stack([each[a.cavity] for each in predictions]).mean(0) for a in Atrium}
    return {a: float(p.square().sum() / p.sum().clamp(min=1)) for a, p in means.items()}


def mirrored_axis(localiser: nn.Module, image: Tensor) -> int | None:
    """The axis along which an LPS image is plainly likelier to show atria when it is reversed."""
    likelihoods = []
    for axes in ((), (-1,), (-2,), (-3,)):
        atria = in_pytorch(localiser, image.flip(axes))[1:]
        found = float(atria.square().sum())
        likelihoods.append(found * (found / max(float(atria.sum()), 1)) ** 4)
    own, *mirrors = likelihoods
    return int(np.argmax(mirrors)) if max(mirrors) > _CLEARLY_LIKELIER * own else None


def _kept(raw: LabelMap, label: LabelMap) -> dict[Atrium, float]:
    """The Dice of each cavity with what the members drew."""
    before, after = raw.voxels, resample(label, raw.grid).voxels
    return {a: dice(before == a.cavity, after == a.cavity) for a in Atrium}
