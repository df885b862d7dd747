"""The one loss, for full labels and partial ones."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from biatrial.training.schedule import Loss

_FOCUSING = 2
_FARTHEST_PIXELS = 50


def allowed_set_loss(logits: Tensor, allowed: Tensor, weights: Loss, voxels: slice) -> Tensor:
    """The loss of one patch. A voxel is right if its class is any of those allowed there.

    A class's Dice counts only the voxels where the targets say whether it is there.

    Args:
        logits: shape (classes, k, j, i).
        allowed: the targets' bit sets, shape (k, j, i).
        weights: of the terms.
        voxels: those of the flattened patch that are read.
    """
    probability = logits.flatten(1)[:, voxels].float().softmax(0)
    bit = (1 << torch.arange(len(logits), device=logits.device)).byte()[:, None]
    sets = allowed.flatten()[voxels]
    permitted, certain = (sets & bit) > 0, sets == bit
    right = (probability * permitted).sum(0)
    surprise = -(right + 1e-7).log()

    overlap = (probability * certain).sum(1)
    excess = (probability * ~permitted).sum(1)
    smooth = 1e-4 * len(sets)
    dice = (2 * overlap + smooth) / (overlap + excess + certain.sum(1) + smooth)
    loss = weights.cross_entropy * surprise.mean() + weights.dice * (1 - dice[1:].mean())
    if weights.focal:
        loss = loss + weights.focal * (surprise * (1 - right) ** _FOCUSING).mean()
    if weights.log_hausdorff:
        # Each mistake counts by its squared distance from the true outline.
        mistakes = probability * ~permitted + (1 - probability) * certain
        distances = _from_outlines(allowed, len(logits)).flatten(1)[:, voxels]
        loss = loss + weights.log_hausdorff * (mistakes[1:] ** 2 * distances**2).mean().log1p()
    return loss


def _from_outlines(allowed: Tensor, classes: int) -> Tensor:
    """Pixels from each class's outline, within the slice: shape (classes - 1, k, j, i)."""
    distances = np.full((classes - 1, *allowed.shape), _FARTHEST_PIXELS, np.float32)
    for k, plane in enumerate(allowed.cpu().numpy()):
        for value in range(1, classes):
            if (mask := plane == 1 << value).any():
                sides = map(ndimage.distance_transform_edt, (mask, ~mask))
                distances[value - 1, k] = np.minimum(sum(sides), _FARTHEST_PIXELS)
    return torch.from_numpy(distances).to(allowed.device)
