"""TASSNet's network for the CPU, compiled by OpenVINO for images of one size.

The graph is put together from the layers, in a few milliseconds. Tracing takes seconds, which a
single `biatrial segment` would never earn back. A graph for any size runs half as fast, and meeting
a new size costs it more than compiling does.
"""

import sys
import threading
from functools import reduce
from typing import Any, cast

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


class Compiled:
    """A network's weights as they were when it was made, and the memory that it works in."""

    def __init__(self, network: UNet, shape: torch.Size, dtype: torch.dtype) -> None:
        self._turn = threading.Lock()
        image = ops.parameter(list(shape), np.float32)
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,
        }
        graph = openvino.Model([ops.softmax(_logits(network, image), 1)], [image])
        self._compiled = openvino.Core().compile_model(graph, "CPU", settings)

    def __call__(self, image: Tensor) -> Tensor:
        """Probabilities of shape (class, k, j, i), for an image of shape (1, 1, k, j, i)."""
        # NumPy asks for huge pages, which are much quicker to fill for the first time.
        result = np.empty(list(self._compiled.output().shape), np.float32)
        with self._turn:
            request = self._compiled.create_infer_request()
            request.set_output_tensor(openvino.Tensor(result, shared_memory=True))
            request.infer(image.contiguous().numpy(), share_inputs=True, share_outputs=True)
        return cut_to(torch.from_numpy(result), image)[0]


def _logits(network: UNet, image: Node) -> Node:
    """`UNet.forward`."""
    features, skips = _through(_pixel_unshuffled(image, network.spec.fold), network.stem), []
    for down in network.down:
        skips.append(features)
        features = _through(features, down)
    for up, merge, skip in zip(network.up, network.merge, reversed(skips), strict=True):
        enlarged = ops.slice(_through(features, up), [0] * 3, list(skip.shape)[2:], [1] * 3, _SPACE)
        features = _through(skip + enlarged, merge)
    return _unfolded(features, network)


def _pixel_unshuffled(image: Node, fold: int) -> Node:
    *_, slices, rows, columns = image.shape
    padded = ops.pad(image, [0] * 5, [0, 0, 0, -rows % fold, -columns % fold], "constant")
    rows, columns = -(-rows // fold), -(-columns // fold)
    blocks = ops.reshape(padded, [slices, rows, fold, columns, fold], False)
    return ops.reshape(
        ops.transpose(blocks, [2, 4, 0, 1, 3]), [1, -1, slices, rows, columns], False
    )


def _unfolded(features: Node, network: UNet) -> Node:
    """The head as a transposed convolution, which writes each pixel of a block to its place."""
    fold, (rows, columns) = network.spec.fold, list(features.shape)[3:]
    block = (network.classes, 1, fold, fold)
    weight = network.head.weight.flatten(1).T.unflatten(1, block)
    bias = cast(Tensor, network.head.bias).view(1, *block).tile(rows, columns)
    return ops.convolution_backprop_data(features, _constant(weight), block[1:]) + _constant(bias)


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
        case nn.ConvTranspose3d():
            return ops.convolution_backprop_data(features, _constant(layer.weight), layer.stride)
        case nn.Conv3d():
            convolve, weight, padding = ops.convolution, layer.weight, layer.padding
            if layer.groups > 1:
                convolve, weight = ops.group_convolution, weight.unflatten(0, (layer.groups, -1))
            return convolve(features, _constant(weight), layer.stride, padding, padding, [1] * 3)
    raise TypeError(f"{type(layer).__name__} cannot be compiled")


def _per_feature(values: Tensor) -> Node:
    return _constant(values.view(1, -1, 1, 1, 1))


def _constant(values: Tensor) -> Node:
    return ops.constant(values.detach().contiguous().numpy())
