"""The one loss, for full labels and partial ones."""

import torch
from torch import Tensor


def allowed_set_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Cross-entropy of the allowed classes' summed probability, plus soft Dice over the batch.

    A class's Dice counts only the voxels where the targets say whether it is there.

    Args:
        logits: shape (batch, classes, voxels).
        allowed: the targets' bit sets, shape (batch, voxels).
    """
    probability = logits.float().softmax(1)
    bit = (1 << torch.arange(logits.shape[1], device=logits.device)).byte()[:, None]
    permitted = (allowed[:, None] & bit) > 0
    certain = allowed[:, None] == bit
    cross_entropy = -((probability * permitted).sum(1) + 1e-7).log().mean()

    overlap = (probability * certain).sum((0, 2))
    excess = (probability * ~permitted).sum((0, 2))
    smooth = 1e-4 * allowed.numel()
    dice = (2 * overlap + smooth) / (overlap + excess + certain.sum((0, 2)) + smooth)
    return cross_entropy + 1 - dice[1:].mean()
