"""The intensity scale that networks see, in training and in use. MR has no fixed units."""

import torch
from torch import Tensor

_SAMPLES = 50_000
_QUANTILES = (0.005, 0.995)


def windowed(image: Tensor) -> Tensor:
    """The image from 0 to 1, with the darkest and brightest half percent cut off."""
    flat = image.flatten()
    sample = flat[:: (len(flat) // _SAMPLES) | 1]
    low, high = torch.quantile(sample, sample.new_tensor(_QUANTILES))
    return ((image - low) / (high - low).clamp(min=1e-30)).clamp_(0, 1)


def standardised(image: Tensor) -> Tensor:
    """The image with mean 0 and variance 1."""
    spread, mean = torch.std_mean(image[..., ::3, ::3], correction=0)
    return (image - mean) / (spread + 1e-6)
