"""How unsure a draft is, and what its scan looks like to a network."""

import numpy as np
import torch
from numpy.typing import NDArray

from biatrial.segmentation.model import Model
from biatrial.segmentation.pipeline import Draft, network_input
from biatrial.volumes.grid import Grid
from biatrial.volumes.structures import WALLS
from biatrial.volumes.volume import Scan


def doubt_of(draft: Draft) -> tuple[float, NDArray[np.float64]]:
    """The members' entropy and disagreement, counting double on walls, per voxel of wall.

    Returns:
        That score, and a world position in the slice that adds most to it.
    """
    opinions = torch.stack([opinion[..., ::2, ::2] for opinion in draft.opinions])
    mean = opinions.mean(0)
    wall = mean[list(WALLS)].sum(0)
    entropy = -(mean * (mean + 1e-6).log()).sum(0)
    disagreement = (opinions - mean).abs().mean(0).sum(0)
    by_slice = ((entropy + disagreement) * (1 + wall)).sum((1, 2))
    columns, rows, _ = draft.region.shape
    where = draft.region.to_world((columns / 2, rows / 2, int(by_slice.argmax())))
    return float(by_slice.sum() / (wall > 0.5).sum().clamp(min=1)), where


@torch.no_grad()
def appearance_of(scan: Scan, region: Grid, model: Model) -> NDArray[np.float32]:
    """How strongly each of a network's first filters answers around the atria, as logarithms.

    It is what instance normalisation takes out: the scanner's noise, sharpness and contrast.
    """
    network = next(iter(model.members.values())).cpu()
    return np.asarray(network.responses(network_input(scan, region)[:, :, ::2]).log().numpy())
