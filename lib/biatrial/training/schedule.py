"""How one stage learns."""

import math
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from biatrial.parsing import Strict

Share = Annotated[float, Field(ge=0, le=1)]

_WARM_UP_STEPS = 30
#: With no `curve`, the learning rate is at its highest until this part of the budget is spent.
STEADY_PART = 0.3
_WARM_UP_PART = 0.06
_RISING_PART = 0.3


class Augmentation(Strict):
    """The most that a training patch differs from its scan."""

    rotation_degrees: NonNegativeFloat = 20
    #: Patches are enlarged or shrunk by up to this factor, and stretched by its square root.
    zoom: float = Field(1.25, ge=1)
    #: The spread of the smooth, random displacement.
    bend_mm: NonNegativeFloat = 3
    #: The strength of changes of contrast, gamma, bias and noise; 1 spans what scanners differ by.
    intensity: NonNegativeFloat = 1
    #: The strength of changes to the wall's enhancement and to the tissue around the atria.
    tissue: NonNegativeFloat = 0
    #: How often dark and bright are inverted.
    invert: Share = 0
    #: How often each in-plane axis is mirrored, and how often slices are turned by an odd multiple
    #: of 45 degrees. A patch gets one of the three at most.
    flip: float = Field(0, ge=0, le=1 / 3)
    turn: float = Field(0, ge=0, le=1 / 3)
    #: How often a patch is taken from anywhere in the scan, and not from around the atria.
    anywhere: Share = 0


UNCHANGED = Augmentation(rotation_degrees=0, zoom=1, bend_mm=0, intensity=0)


class Loss(Strict):
    """The weight of each term."""

    cross_entropy: NonNegativeFloat = 1
    dice: NonNegativeFloat = 1
    focal: NonNegativeFloat = 0
    #: The logarithm of a differentiable stand-in for the Hausdorff distance.
    log_hausdorff: NonNegativeFloat = 0


class Cycles(Strict):
    """Each cycle starts at the learning rate, and falls exponentially towards `lowest`."""

    count: PositiveInt
    decay: PositiveFloat
    lowest: PositiveFloat


class OneCycle(Strict):
    """From `first` up to the learning rate and down to `last`, along half cosines."""

    first: PositiveFloat
    last: PositiveFloat


class Schedule(Strict):
    """A stage's settings."""

    #: Its part of a budget in minutes or steps, in proportion to the other stages'.
    share: PositiveFloat
    #: Its length when no budget is given.
    epochs: PositiveInt | None = None
    steps_per_epoch: PositiveInt = 250
    #: Stop after this many epochs without a better validation loss, and keep the best weights.
    patience: PositiveInt | None = None

    optimiser: Literal["muon", "adamw"] = "muon"
    betas: tuple[Share, Share] = (0.9, 0.99)
    weight_decay: NonNegativeFloat = 0.05
    #: The highest. With no `curve`, it is reached after a short warm-up and later falls to 0.
    learning_rate: PositiveFloat
    curve: Cycles | OneCycle | None = None
    loss: Loss = Loss()

    #: Patch sizes in voxels; each step draws one. Networks normalise over what they see, so they
    #: must meet small fields of view and large ones.
    patches: tuple[tuple[PositiveInt, PositiveInt, PositiveInt], ...] = Field(min_length=1)
    batch: PositiveInt = 1
    #: The part of the starting weights that is averaged back into the result of one scan.
    keep_parent: Share = 0
    augmentation: Augmentation = Augmentation()

    def parents_part(self, scans: int) -> float:
        """`keep_parent`, or less with more scans, which overfit less."""
        return self.keep_parent / math.sqrt(scans)

    def rate_at(self, step: int, part: float) -> float:
        """The learning rate when `part` of the budget is spent. Any budget holds all the curve."""
        highest = self.learning_rate
        match self.curve:
            case Cycles(count=count, decay=decay, lowest=lowest):
                epochs = self.epochs or 1000
                period = epochs / count
                t = math.floor(part * epochs + 1e-9) % period
                return lowest + (highest - lowest) * math.exp(-decay * t / period)
            case OneCycle(first=first, last=last):
                end, span = (
                    (first, _RISING_PART) if part < _RISING_PART else (last, 1 - _RISING_PART)
                )
                return (
                    end
                    + (highest - end) * (1 + math.cos(math.pi * (part - _RISING_PART) / span)) / 2
                )
            case _:
                rising = max((step + 1) / _WARM_UP_STEPS, part / _WARM_UP_PART)
                return highest * min(rising, (1 - part) / (1 - STEADY_PART), 1)
