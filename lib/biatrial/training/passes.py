"""A network's forward and backward pass over one patch.

The networks are so small that a GPU finishes their kernels sooner than Python can launch them. So
there, a pass that keeps coming up is recorded as a CUDA graph and replayed, and each network has a
stream of its own, which runs while the next patch is drawn.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

#: From an image, its targets and a phase to the loss. It adds to the gradients.
type Pass = Callable[[Tensor, Tensor, int], Tensor]

_WORTH_RECORDING = 12


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    image: Tensor
    allowed: Tensor
    loss: Tensor


class Replayed:
    """A pass that reads no value back from the GPU, and whose gradients stay where they are."""

    def __init__(self, work: Pass, device: torch.device) -> None:
        self._work = work
        self._stream = torch.cuda.Stream(device)
        self._memory = torch.cuda.graph_pool_handle()  # shared, as one graph runs at a time
        self._met: Counter[tuple[torch.Size, int]] = Counter()
        self._recordings: dict[tuple[torch.Size, int], _Recording] = {}

    def __call__(self, image: Tensor, allowed: Tensor, phase: int) -> Tensor:
        """Start the pass. Its loss and gradients may be used after `join`."""
        self._stream.wait_stream(torch.cuda.current_stream(image.device))
        for tensor in (image, allowed):
            tensor.record_stream(self._stream)
        key = (image.shape, phase)
        self._met[key] += 1
        with torch.cuda.stream(self._stream):
            if self._met[key] < _WORTH_RECORDING:
                return self._work(image, allowed, phase)
            if key not in self._recordings:
                self._recordings[key] = self._recorded(image.clone(), allowed.clone(), phase)
            recording = self._recordings[key]
            recording.image.copy_(image)
            recording.allowed.copy_(allowed)
            recording.graph.replay()
            return recording.loss.clone()

    def join(self) -> None:
        """Make what comes next wait for the passes that have been started."""
        torch.cuda.current_stream(self._stream.device).wait_stream(self._stream)

    def _recorded(self, image: Tensor, allowed: Tensor, phase: int) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._memory, self._stream, "thread_local"):
            loss = self._work(image, allowed, phase)
        return _Recording(graph, image, allowed, loss)
