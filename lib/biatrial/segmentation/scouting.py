"""Sparing an ensemble of slice networks the parts of a scan that are far from the atria.

It has no localiser. But a network with batch normalisation says the same of a place whatever lies
far from it, so one member can look at a few whole slices, and all of them at what it found there.
"""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from biatrial.anatomy.postprocessing import largest_pair
from biatrial.networks.sliced import COARSEST_PIXELS, SliceNet
from biatrial.segmentation.labelling import sampled_label
from biatrial.segmentation.model import Model
from biatrial.volumes.grid import Box, Grid
from biatrial.volumes.volume import LabelMap

SLICE_STEP = 4
_MARGIN_MM = np.array([14, 14, 10])
_LEAST_WORTHWHILE_MM = 250


def is_worth_scouting(model: Model, whole: Grid) -> bool:
    """Whether the model is such an ensemble, and the scan shows much more than the heart."""
    is_wide = (whole.spacing * whole.shape)[:2].max() > _LEAST_WORTHWHILE_MM
    is_sliced = all(isinstance(member, SliceNet) for member in model.members.values())
    return bool(is_wide and is_sliced and len(model.members) > 1 and model.localiser is None)


def scouted(member: Callable[[Tensor], Tensor], image: Tensor, whole: Grid) -> Box | None:
    """A box of `whole` around the atria that one member finds in its image, if it finds any."""
    probabilities = member(image[:, :, ::SLICE_STEP])
    sparse = Grid((*whole.shape[:2], probabilities.shape[1]), whole.affine * (1, 1, SLICE_STEP, 1))
    atria = largest_pair(sampled_label(probabilities, sparse, "", step=2))
    if atria.is_empty:
        return None
    corners = whole.to_indices(atria.grid.cropped(atria.box).corners)
    margin = _MARGIN_MM / whole.spacing
    # A network's strides must fall where they would in the whole slice.
    step = np.array([COARSEST_PIXELS, COARSEST_PIXELS, 1])
    first = ((corners.min(0) - margin) // step * step).clip(0).astype(int)
    last = np.minimum(np.ceil((corners.max(0) + margin) / step) * step, whole.shape).astype(int)
    return tuple(map(slice, first, last, strict=True))


def is_cut_off(label: LabelMap, box: Box, whole: Grid) -> bool:
    """Whether a label, on any grid, reaches a side of the box that is not a side of the scan."""
    corners = whole.to_indices(label.grid.cropped(label.box).corners)
    first, last = np.transpose([(along.start, along.stop) for along in box])
    is_low = (corners.min(0) < first + 0.25) & (first > 0)
    is_high = (corners.max(0) > last - 1.25) & (last < whole.shape)
    return bool((is_low | is_high).any())
