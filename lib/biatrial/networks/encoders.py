"""Image encoders from timm, for one-channel slices."""

import logging
import os
from types import ModuleType
from typing import Any, Literal

from torch import nn

from biatrial.errors import BiatrialError

TimmName = Literal["resnet18", "resnet34", "efficientnet_b0", "vgg16_bn"]

_LEVELS = 5


def timm_encoder(name: TimmName) -> tuple[nn.Module, list[int]]:
    """An encoder with random weights that returns each level's features, and the widths at
    full resolution and at each halving. Where it begins by halving, the first is the image's.
    """
    encoder = _created(name, pretrained=False)
    levels = encoder.feature_info
    return encoder, levels.channels() if levels.reduction()[0] == 1 else [1, *levels.channels()]


def load_imagenet(encoder: nn.Module, name: TimmName) -> None:
    """Give an encoder timm's weights, from huggingface.co unless they are in its cache."""
    try:
        encoder.load_state_dict(_created(name, pretrained=True).state_dict())
    except Exception as error:  # the hub's client, its HTTP library and timm each have their own
        raise BiatrialError(
            f"{name}: its pretrained weights could not be downloaded ({type(error).__name__}). "
            "Connect to huggingface.co, copy its cache from a machine that can, or leave "
            "`pretrained` out of the recipe."
        ) from error


def _created(name: TimmName, pretrained: bool) -> Any:
    levels = tuple(range(_LEVELS))
    return _timm().create_model(
        name, pretrained, features_only=True, in_chans=1, out_indices=levels
    )


def _timm() -> ModuleType:
    """It takes seconds to import."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import timm

    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the classifier goes unused
    return timm
