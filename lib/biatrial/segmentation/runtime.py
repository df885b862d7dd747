"""Running one network on one image, in the fastest way that gives its answer."""

import importlib.util
import logging
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from biatrial.networks.unet import UNet
from biatrial.segmentation.devices import CPU, mixed_precision, placed, working_dtype

if TYPE_CHECKING:
    from biatrial.networks.compiled import Compiled

# A compiled network holds its working memory. The process keeps one TASSNet's worth of them,
# however many models and sizes of scan it meets.
_KEPT_COMPILED = 3
# A network's coarsest level must be left with some voxels to normalise over.
_PROBE_SLICES, _PROBE_COARSEST_PIXELS = 5, 3
_MEAN_LOG_ERROR = 0.25  # bfloat16 gives under a fifth of this

logger = logging.getLogger(__name__)


class Runner:
    """Runs a network where the image is: compiled on a CPU, if that agrees with PyTorch."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network

    def __call__(self, image: Tensor) -> Tensor:
        """Probabilities of shape (class, k, j, i), for an image of shape (1, 1, k, j, i)."""
        if image.is_cpu and self._compiles:
            return _kept_compiled(self, image.shape)(image)
        return in_pytorch(self.network, image)

    def compiled(self, shape: torch.Size) -> Compiled:
        """A TASSNet network, compiled afresh."""
        from biatrial.networks.compiled import Compiled

        return Compiled(cast(UNet, self.network), shape, working_dtype(CPU))

    @cached_property
    @torch.no_grad()
    def _compiles(self) -> bool:
        """Tried on noise of an odd size, against full precision."""
        network = self.network
        if not isinstance(network, UNet) or not importlib.util.find_spec("openvino"):
            return False
        side = network.spec.fold * 2 ** len(network.down) * (_PROBE_COARSEST_PIXELS - 1) + 1
        shape = torch.Size((1, 1, _PROBE_SLICES, side, side))
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        ratio = (self.compiled(shape)(noise) + 1e-6) / (network(noise)[0].softmax(0) + 1e-6)
        # Logarithms, as noise is all background.
        if not (agrees := bool(ratio.log().abs().mean() < _MEAN_LOG_ERROR)):
            logger.warning("A compiled network differs from PyTorch's, which is used in its place.")
        return agrees


_kept_compiled = lru_cache(_KEPT_COMPILED)(Runner.compiled)


@torch.no_grad()
def in_pytorch(network: nn.Module, image: Tensor) -> Tensor:
    """Probabilities, in the mixed precision of the image's device."""
    with mixed_precision(image.device):
        logits: Tensor = placed(network, image.device)(image)[0]
    return logits.softmax(0, dtype=torch.float32)
