"""The settings of a measurement. Nothing heavy is imported, so `--help` can show them."""

from enum import StrEnum

from pydantic import Field

from biatrial.parsing import Strict


class Preset(StrEnum):
    """A published method of counting enhancement."""

    KHURRAM = "khurram"
    BENITO = "benito"
    GUNTURIZ = "gunturiz"
    SD = "3.3sd"
    CEMRG = "cemrg"


class Thresholds(Strict):
    """What counts as enhanced."""

    #: The image intensity ratio: a multiple of the blood pool's mean.
    iir: float = Field(default=1.2, gt=0)
    #: The ratio above which it is dense scar, as ablation leaves.
    dense_iir: float = Field(default=1.32, gt=0)
    #: Standard deviations above the blood pool's mean.
    sd: float = Field(default=3.3, ge=0)
    #: How far a projection looks along the normal, into the cavity and out of it.
    inward_mm: float = Field(default=1, ge=0, le=20)
    depth_mm: float = Field(default=3, gt=0, le=20)
    #: The published methods to run as well, each with its own thresholds.
    presets: tuple[Preset, ...] = ()


class Meshing(Strict):
    """How a surface to simulate on is made."""

    edge_mm: float = Field(default=1, ge=0.2, le=3)
