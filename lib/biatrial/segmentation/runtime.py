"""Running one network on one image, in the fastest way that gives its answer."""

import contextlib
import importlib.util
import logging
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from biatrial.networks.unet import UNet
from biatrial.segmentation.devices import mixed_precision, working_dtype

#: From an image of shape (1, 1, k, j, i) to probabilities of shape (class, k, j, i), on the CPU.
Runner = Callable[[Tensor], Tensor]

_CPU = torch.device("cpu")
# A network's coarsest level must be left with some voxels to normalise over.
_PROBE_SLICES, _PROBE_COARSEST_PIXELS = 5, 3
_MEAN_LOG_ERROR = 0.25  # bfloat16 gives under a fifth of this

logger = logging.getLogger(__name__)


def runner(network: nn.Module, device: torch.device) -> Runner:
    """On a CPU, the compiled network if that agrees with PyTorch's; else PyTorch's."""
    if device == _CPU and isinstance(network, UNet) and importlib.util.find_spec("openvino"):
        from biatrial.networks.compiled import Compiled

        if _agrees(compiled := Compiled(network, working_dtype(device)), network):
            return compiled
        logger.warning("A compiled network differs from PyTorch's, which is used in its place.")
    return partial(in_pytorch, network, device)


def in_pytorch(network: nn.Module, device: torch.device, image: Tensor) -> Tensor:
    """A GPU's memory is given back afterwards. If it runs out, the CPU does the work."""
    try:
        with contextlib.suppress(torch.OutOfMemoryError):
            return _on(network, device, image)
        return _on(network, _CPU, image)
    finally:
        network.cpu()
        torch.cuda.empty_cache()


@torch.no_grad()
def _on(network: nn.Module, device: torch.device, image: Tensor) -> Tensor:
    with mixed_precision(device):
        logits: Tensor = network.to(device)(image.to(device))[0]
    return logits.softmax(0, dtype=torch.float32).cpu()


@torch.no_grad()
def _agrees(compiled: Runner, network: UNet) -> bool:
    """On noise of an odd size, against full precision. Logarithms, as noise is all background."""
    side = network.spec.fold * 2 ** len(network.down) * (_PROBE_COARSEST_PIXELS - 1) + 1
    noise = torch.randn(1, 1, _PROBE_SLICES, side, side, generator=torch.Generator().manual_seed(0))
    ratio = (compiled(noise) + 1e-6) / (network(noise)[0].softmax(0) + 1e-6)
    return bool(ratio.log().abs().mean() < _MEAN_LOG_ERROR)
