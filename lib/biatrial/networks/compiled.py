"""TASSNet's network for the CPU, compiled by OpenVINO, for images of any size.

The graph is put together from the layers, in a few milliseconds. Tracing takes seconds, which a
single `biatrial segment` would never earn back.
"""

import ctypes
import sys
import threading
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from biatrial.networks.unet import EPSILON, InstanceNorm, ResNeXtBlock, UNet, cut_to

# Importing OpenVINO reports its use, unless this package seems to be missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402
from openvino import opset13 as ops  # noqa: E402

Node = Any

_SPACE = [2, 3, 4]
# Working memory is kept between images of one size, which is faster, up to this many features.
_KEPT_FEATURES = 2**24


class Compiled:
    """A network's weights as they were when it was made."""

    def __init__(self, network: UNet, dtype: torch.dtype) -> None:
        self._network = network
        self._turn = threading.Lock()
        self._last_shape = torch.Size()
        image = ops.parameter([1, network.spec.fold**2, -1, -1, -1], np.float32)
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,
        }
        graph = openvino.Model([_probabilities(network, image)], [image])
        self._compiled = openvino.Core().compile_model(graph, "CPU", settings)

    def __call__(self, image: Tensor) -> Tensor:
        """Probabilities of shape (class, k, j, i), for an image of shape (1, 1, k, j, i)."""
        folded = self._network.folded(image).contiguous()
        is_large = folded[0, 0].numel() * self._network.spec.widths[0] > _KEPT_FEATURES
        with self._turn:
            request = self._compiled.create_infer_request()  # whose output is then the caller's own
            blocks = torch.from_numpy(request.infer(folded.numpy(), share_outputs=True)[0])
            if is_large or image.shape != self._last_shape:
                self._release_memory()
            self._last_shape = image.shape
        return cut_to(blocks.flatten(4).flatten(2, 3)[None], image)[0]

    def _release_memory(self) -> None:
        self._compiled.release_memory()
        # glibc would keep it, in pieces that an image of another size cannot use.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)


def _probabilities(network: UNet, image: Node) -> Node:
    """`UNet.forward` and a softmax, on a folded image: (class, k, row, fold, column, fold)."""
    features, skips = _through(image, network.stem), []
    for down in network.down:
        skips.append(features)
        features = _through(features, down)
    for up, merge, skip in zip(network.up, network.merge, reversed(skips), strict=True):
        size = ops.gather(ops.shape_of(skip), _SPACE, 0)
        features = _through(skip + _enlarged(features, up, size), merge)
    fold, size = network.spec.fold, ops.gather(ops.shape_of(image), _SPACE, 0)
    shape = ops.concat([ops.constant([network.classes, fold, fold]), size], 0)
    logits = ops.reshape(_through(features, network.head), shape, False)
    return ops.transpose(ops.softmax(logits, 0), [0, 3, 4, 1, 5, 2])


def _enlarged(features: Node, up: Any, size: Node) -> Node:
    whole = ops.convolution_backprop_data(features, _constant(up.weight), up.stride)
    return ops.slice(whole, [0, 0, 0], size, [1, 1, 1], _SPACE)


def _through(features: Node, layer: nn.Module) -> Node:
    match layer:
        case nn.Sequential():
            return reduce(_through, layer, features)
        case ResNeXtBlock():
            parts = (layer.grouped, layer.mix, layer.norm)
            return ops.relu(features + reduce(_through, parts, features))
        case InstanceNorm():
            standard = ops.mvn(features, _SPACE, True, EPSILON, "inside_sqrt")
            return standard * _per_feature(layer.weight) + _per_feature(layer.bias)
        case nn.ReLU():
            return ops.relu(features)
        case nn.Conv3d():
            padding = [size // 2 for size in layer.kernel_size]
            convolve, weight = ops.convolution, layer.weight
            if layer.groups > 1:
                convolve, weight = ops.group_convolution, weight.unflatten(0, (layer.groups, -1))
            result = convolve(features, _constant(weight), layer.stride, padding, padding, [1] * 3)
            return result if layer.bias is None else result + _per_feature(layer.bias)
    raise TypeError(f"{type(layer).__name__} cannot be compiled")


def _per_feature(values: Tensor) -> Node:
    return _constant(values.view(1, -1, 1, 1, 1))


def _constant(values: Tensor) -> Node:
    return ops.constant(values.detach().contiguous().numpy())
