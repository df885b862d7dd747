"""The one loss, for full labels and partial ones."""

import numpy as np
import torch
from torch import Tensor, nn

from biatrial.networks.unet import UNet
from biatrial.segmentation.devices import mixed_precision
from biatrial.simulation.rng import Rng
from biatrial.training.schedule import Loss
from biatrial.volumes.morphology import signed_distance

# Neighbouring voxels teach the same thing, so the loss reads every third one. So do neighbouring
# slices, of which TASSNet's 2D network sees every other.
_STRIDE = 3
_FOCUSING = 2
_FARTHEST_PIXELS = 50


def patch_loss(
    network: nn.Module, image: Tensor, allowed: Tensor, weights: Loss, rng: Rng
) -> Tensor:
    """A network's loss on one patch: an image and its targets' bit sets, both (k, j, i)."""
    sample = slice(rng.pick(range(_STRIDE)), None, _STRIDE)
    if isinstance(network, UNet) and not weights.log_hausdorff:
        if network.spec.dimensions == 2:
            slices = slice(rng.pick(range(2)), None, 2)
            image, allowed = image[slices], allowed[slices]
        with mixed_precision(image.device):
            logits, sets = network.sampled(image[None, None], allowed, sample)
        return marginal_loss(logits, sets, weights)

    with mixed_precision(image.device):
        logits = network(image[None, None])[0].flatten(1)[:, sample]
    distances = None
    if weights.log_hausdorff:
        distances = _from_outlines(allowed, len(logits)).flatten(1)[:, sample]
    return marginal_loss(logits, allowed.flatten()[sample], weights, distances)


def marginal_loss(
    logits: Tensor, sets: Tensor, weights: Loss, distances: Tensor | None = None
) -> Tensor:
    """The loss of some voxels. A voxel is right if its class is any of those allowed there.

    A class's Dice counts only the voxels where the targets say whether it is there.

    Args:
        logits: shape (classes, n).
        sets: the targets' bit sets, shape (n,).
        weights: of the terms.
        distances: from each true outline, shape (classes - 1, n), for the Hausdorff term.
    """
    probability = logits.softmax(0, dtype=torch.float32)
    bit = (1 << torch.arange(len(logits), device=logits.device)).byte()[:, None]
    permitted, certain = (sets & bit).clamp_(max=1).float(), (sets == bit).byte().float()
    allowed = probability * permitted
    right = allowed.sum(0)
    surprise = -(right + 1e-7).log()

    overlap = (probability * certain).sum(1)
    excess = probability.sum(1) - allowed.sum(1)
    smooth = 1e-4 * len(sets)
    dice = (2 * overlap + smooth) / (overlap + excess + certain.sum(1) + smooth)
    loss = weights.cross_entropy * surprise.mean() + weights.dice * (1 - dice[1:].mean())
    if weights.focal:
        loss = loss + weights.focal * (surprise * (1 - right) ** _FOCUSING).mean()
    if distances is not None:
        # Each mistake counts by its squared distance from the true outline.
        mistakes = probability - allowed + (1 - probability) * certain
        loss = loss + weights.log_hausdorff * (mistakes[1:] ** 2 * distances**2).mean().log1p()
    return loss


def _from_outlines(allowed: Tensor, classes: int) -> Tensor:
    """Pixels from each class's outline, within the slice: shape (classes - 1, k, j, i)."""
    planes, pixel = allowed.cpu().numpy(), np.ones(2)
    signed = [
        [signed_distance(plane == 1 << value, pixel, _FARTHEST_PIXELS) for plane in planes]
        for value in range(1, classes)
    ]
    distances = np.abs(signed)
    return torch.from_numpy(distances).to(allowed.device)
