"""How unsure a draft is."""

import numpy as np
import torch
from numpy.typing import NDArray

from biatrial.segmentation.pipeline import Draft
from biatrial.volumes.structures import WALLS

_ENTROPY_WEIGHT = 0.25


def uncertainty_of(draft: Draft) -> tuple[float, NDArray[np.float64]]:
    """The members' entropy and disagreement, counting double on walls, per voxel of atrium.

    Returns:
        That score, and a world position in the slice that adds most to it.
    """
    predictions = torch.stack(draft.predictions)
    mean = predictions.mean(0)
    wall = mean[list(WALLS)].sum(0)
    entropy = -(mean * (mean + 1e-6).log()).sum(0)
    disagreement = (predictions - mean).abs().mean(0).sum(0)
    by_slice = ((_ENTROPY_WEIGHT * entropy + disagreement) * (1 + wall)).sum((1, 2))
    columns, rows, _ = draft.region.shape
    where = draft.region.to_world((columns / 2, rows / 2, int(by_slice.argmax())))
    return float(by_slice.sum() / (1 - mean[0]).sum().clamp(min=1)), where
