"""The twelve-model ensemble's networks: 2D U-Nets with batch normalisation, on four encoders."""

import itertools
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from biatrial.networks.encoders import TimmName, load_imagenet, timm_encoder
from biatrial.networks.member import Member

#: The side of a pixel at the deepest level.
COARSEST_PIXELS = 32

_DROPOUT = 0.2
_SLICES_AT_A_TIME = 4


class SliceNetSpec(Member):
    """The shape of one network."""

    encoder: Literal["plain"] | TimmName
    #: Whether training starts from timm's ImageNet weights, which means a download.
    pretrained: bool = False
    #: Features at the first level of the decoder and of the plain encoder; 64 as published.
    width: int = Field(64, ge=4, le=256, multiple_of=4)
    dimensions: Literal[2] = 2

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.pretrained and self.encoder == "plain":
            raise ValueError("the plain encoder has no pretrained weights")
        return self


class SliceNet(nn.Module):
    """Maps images of shape (batch, 1, k, j, i) to a logit per class and voxel, slice by slice."""

    def __init__(self, spec: SliceNetSpec, classes: int) -> None:
        super().__init__()
        self.spec = spec
        self.encoder, widths = _encoder(spec)
        self.up, self.merge = nn.ModuleList(), nn.ModuleList()
        features = widths[-1]
        for level, skip in reversed(list(enumerate(widths[:-1]))):
            width = spec.width * 2 ** min(level, 3) // (1 if spec.encoder == "plain" else 2)
            up, merge = _decoder_level(spec, features, skip, width)
            self.up.append(up)
            self.merge.append(merge)
            features = width
        self.head = nn.Conv2d(features, classes, 1)
        for weight in self.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> Tensor:
        """Logits of shape (batch, classes, k, j, i)."""
        batch, _, slices, rows, columns = image.shape
        padding = (0, -columns % COARSEST_PIXELS, 0, -rows % COARSEST_PIXELS)
        planes = functional.pad(image, padding).flatten(0, 2)[:, None]
        groups = [planes] if self.training else planes.split(_SLICES_AT_A_TIME)
        logits = torch.cat([self._planes(group) for group in groups])[..., :rows, :columns]
        return logits.unflatten(0, (batch, slices)).transpose(1, 2)

    def pretrain(self) -> None:
        """Load the pretrained encoder, if the description asks for one."""
        if self.spec.pretrained and self.spec.encoder != "plain":
            load_imagenet(self.encoder, self.spec.encoder)

    def _planes(self, planes: Tensor) -> Tensor:
        *skips, features = self.encoder(planes)
        if len(skips) < len(self.up):  # the encoder began by halving the image
            skips.insert(0, planes)
        for up, merge, skip in zip(self.up, self.merge, reversed(skips), strict=True):
            features = merge(torch.cat([up(features), skip.to(features.dtype)], 1))
        return self.head(features)


class Stages(nn.ModuleList):
    """An encoder that returns the output of each of its stages."""

    def forward(self, planes: Tensor) -> list[Tensor]:
        """Finest first."""
        return list(itertools.accumulate(self, lambda x, stage: stage(x), initial=planes))[1:]


def _encoder(spec: SliceNetSpec) -> tuple[nn.Module, list[int]]:
    """An encoder, and its features at full resolution and at each halving."""
    if spec.encoder != "plain":
        return timm_encoder(spec.encoder)
    widths = [1, *(spec.width * 2**level for level in range(4))]
    *downs, last = (
        _unit(nn.Conv2d(fine, coarse, 4, 2, 1, bias=False), nn.LeakyReLU(0.2))
        for fine, coarse in itertools.pairwise(widths)
    )
    bottleneck = _unit(_convolution(widths[-1], widths[-1]), nn.LeakyReLU(0.2))
    return Stages([*downs, nn.Sequential(last, bottleneck)]), widths


def _decoder_level(
    spec: SliceNetSpec, coarse: int, skip: int, width: int
) -> tuple[nn.Module, nn.Module]:
    """What enlarges the features, and what then merges them with the skip."""
    match spec.encoder:
        case "plain":
            up = _unit(nn.ConvTranspose2d(coarse, width, 4, 2, 1, bias=False), nn.LeakyReLU(0.2))
            return up, nn.Conv2d(width + skip, width, 1)
        case "vgg16_bn":
            merge = _unit(_convolution(width + skip, width), nn.ReLU(), dropout=0)
            return nn.ConvTranspose2d(coarse, width, 2, 2), merge
        case _:
            return nn.Upsample(scale_factor=2), _unit(_convolution(coarse + skip, width), nn.ReLU())


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


def _unit(
    convolution: nn.Conv2d | nn.ConvTranspose2d, activation: nn.Module, dropout: float = _DROPOUT
) -> nn.Module:
    norm = nn.BatchNorm2d(convolution.out_channels)
    return nn.Sequential(convolution, norm, nn.Dropout(dropout), activation)
