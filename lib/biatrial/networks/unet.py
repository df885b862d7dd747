"""TASSNet's network: a U-Net with a ResNeXt encoder and instance normalisation."""

import math
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from biatrial.networks.member import Member

Step = Literal[1, 2]
Width = Annotated[int, Field(ge=1, le=1024)]

EPSILON = 1e-5
_ONEDNN_THRESHOLD = 20480  # `use_mkldnn` in ATen's Convolution.cpp


class UNetSpec(Member):
    """The shape of one network."""

    #: 2 convolves within each slice, 3 across slices too.
    dimensions: Literal[2, 3]
    #: Features at each level, finest first.
    widths: tuple[Width, ...] = Field(min_length=2, max_length=8)
    #: The stride across slices on the way down to each level below the first. In-plane it is 2.
    slice_strides: tuple[Step, ...]
    #: Groups in the ResNeXt convolutions.
    cardinality: Width = 8
    #: With 2, each 2 x 2 pixels are folded into channels on the way in and unfolded on the way
    #: out: the network labels at full resolution for a quarter of the work.
    fold: Step = 1

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if len(self.slice_strides) != len(self.widths) - 1:
            raise ValueError("slice_strides needs one entry fewer than widths")
        if self.dimensions == 2 and max(self.slice_strides) > 1:
            raise ValueError("a 2D network cannot stride across slices")
        if any(width % self.cardinality for width in self.widths[1:]):
            raise ValueError("widths after the first must be multiples of the cardinality")
        return self


class InstanceNorm(nn.Module):
    """Normalises each feature over one scan's voxels, so no statistics carry between scans."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        """Features of shape (1, width, k, j, i), normalised."""
        # For one scan these are the same sums, by a kernel that is fast in channels-last.
        return torch.batch_norm(
            features, self.weight, self.bias, None, None, True, 0, EPSILON, True
        )


class FlatConv(nn.Conv3d):
    """A convolution within each slice. Taken as a batch, slices stay in the processor's cache."""

    def forward(self, features: Tensor) -> Tensor:
        """Of one scan. In channels-last, nothing is copied."""
        slices = features.movedim(1, 4).squeeze(0).movedim(3, 1)
        weight, stride, padding = self.weight.squeeze(2), self.stride[1:], self.padding[1:]
        result = functional.conv2d(slices, weight, None, stride, padding, groups=self.groups)
        return result.movedim(1, 3).unsqueeze(0).movedim(4, 1)


class DeepConv(nn.Conv3d):
    """A 3 x 3 x 3 convolution.

    For a small input in float32, PyTorch passes over oneDNN for a kernel of its own that learns
    up to eight times slower. There, three convolutions within slices are added up instead.
    """

    def forward(self, features: Tensor) -> Tensor:
        """Of one scan."""
        is_small = math.prod(features.shape[:4]) <= _ONEDNN_THRESHOLD and self.groups == 1
        if not (self.training and is_small and features.is_cpu) or torch.is_autocast_enabled("cpu"):
            return super().forward(features)
        slices = functional.pad(features.movedim(1, 4)[0], (0, 0, 0, 0, 0, 0, 1, 1)).movedim(3, 1)
        count, (across, *within) = features.shape[2], self.stride
        below, own, above = (
            functional.conv2d(slices[k : k + count : across], kernel, None, within, 1)
            for k, kernel in enumerate(self.weight.unbind(2))
        )
        return (below + own + above).movedim(1, 3).unsqueeze(0).movedim(4, 1)


class ConvUnit(nn.Sequential):
    """Convolution, normalisation and ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        dimensions: int,
        stride: tuple[int, int, int] = (1, 1, 1),
        groups: int = 1,
    ) -> None:
        kind, depth = (FlatConv, 1) if dimensions == 2 else (DeepConv, 3)
        super().__init__(
            kind(
                inputs,
                outputs,
                (depth, 3, 3),
                stride,
                (depth // 2, 1, 1),
                groups=groups,
                bias=False,
            ),
            InstanceNorm(outputs),
            nn.ReLU(inplace=True),
        )

    def forward(self, features: Tensor) -> Tensor:
        """The unit's output."""
        # oneDNN's bfloat16 weight gradients are garbage where an axis is shorter than the kernel.
        if features.requires_grad and min(features.shape[2:]) < 3:
            with torch.autocast(features.device.type, enabled=False):
                return super().forward(features.float())
        return super().forward(features)


class ResNeXtBlock(nn.Module):
    """A residual block of a grouped convolution and a pointwise one that mixes the groups."""

    def __init__(self, width: int, dimensions: int, cardinality: int) -> None:
        super().__init__()
        self.grouped = ConvUnit(width, width, dimensions, groups=cardinality)
        self.mix = nn.Conv3d(width, width, 1, bias=False)
        self.norm = InstanceNorm(width)

    def forward(self, features: Tensor) -> Tensor:
        """Features of the same shape."""
        return torch.relu_(features + self.norm(self.mix(self.grouped(features))))


class UNet(nn.Module):
    """Maps an image of shape (1, 1, k, j, i), of any size, to a logit per class and voxel."""

    def __init__(self, spec: UNetSpec, classes: int) -> None:
        super().__init__()
        self.spec = spec
        self.classes = classes
        first, dimensions = spec.widths[0], spec.dimensions
        self.stem = nn.Sequential(
            ConvUnit(spec.fold**2, first, dimensions), ConvUnit(first, first, dimensions)
        )
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for fine, coarse, across in zip(
            spec.widths, spec.widths[1:], spec.slice_strides, strict=False
        ):
            stride = (across, 2, 2)
            self.down.append(
                nn.Sequential(
                    ConvUnit(fine, coarse, dimensions, stride),
                    ResNeXtBlock(coarse, dimensions, spec.cardinality),
                )
            )
            self.up.insert(0, nn.ConvTranspose3d(coarse, fine, stride, stride, bias=False))
            self.merge.insert(0, ConvUnit(fine, fine, dimensions))
        self.head = nn.Conv3d(first, classes * spec.fold**2, 1)
        for weight in self.parameters():
            if weight.ndim == 5:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last_3d)

    def forward(self, image: Tensor) -> Tensor:
        """Logits of shape (1, classes, k, j, i)."""
        return cut_to(self._unfolded(self.head(self._features(image))), image)

    def sampled(self, image: Tensor, beside: Tensor, blocks: slice) -> tuple[Tensor, Tensor]:
        """The logits of some blocks of pixels, for much less work than picking them from all.

        Args:
            image: shape (1, 1, k, j, i), in whole blocks.
            beside: any values of shape (k, j, i).
            blocks: which of the flattened blocks.

        Returns:
            Logits of shape (classes, n), and the values of `beside` at those n voxels.
        """
        features = self._features(image).movedim(1, 4).flatten(0, 3)[blocks]
        logits = functional.linear(features, self.head.weight.flatten(1), self.head.bias).T
        values = self.pixel_unshuffled(beside[None, None])[0].flatten(1)[:, blocks]
        return logits.reshape(self.classes, -1), values.flatten()

    def _features(self, image: Tensor) -> Tensor:
        features = self.stem(self.pixel_unshuffled(image))
        skips = []
        for down in self.down:
            skips.append(features)
            features = down(features)
        for up, merge, skip in zip(self.up, self.merge, reversed(skips), strict=True):
            features = merge(skip + cut_to(up(features), skip))
        return features

    def pixel_unshuffled(self, image: Tensor) -> Tensor:
        """An image with each block of pixels as channels."""
        fold = self.spec.fold
        image = functional.pad(
            image[:, 0], (0, -image.shape[-1] % fold, 0, -image.shape[-2] % fold)
        )
        blocks = image.unflatten(3, (-1, fold)).unflatten(2, (-1, fold))
        return blocks.transpose(3, 4).flatten(4).movedim(4, 1)

    def _unfolded(self, logits: Tensor) -> Tensor:
        blocks = logits.unflatten(1, (self.classes, self.spec.fold, self.spec.fold))
        return blocks.permute(0, 1, 4, 5, 2, 6, 3).flatten(5).flatten(3, 4)


def cut_to(features: Tensor, like: Tensor) -> Tensor:
    """Drop the voxels that rounding up an odd size added."""
    if features.shape[2:] == like.shape[2:]:
        return features
    return features[:, :, *map(slice, like.shape[2:])]
