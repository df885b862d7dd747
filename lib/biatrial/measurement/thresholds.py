"""The settings of a measurement."""

from pydantic import Field

from biatrial.measurement.choices import DENSE_IIR, DEPTH_MM, EDGE_MM, IIR, INWARD_MM, SD, Preset
from biatrial.parsing import Strict


class Thresholds(Strict):
    """What counts as enhanced."""

    #: The image intensity ratio: a multiple of the blood pool's mean.
    iir: float = Field(default=IIR, gt=0)
    #: The ratio above which it is dense scar, as ablation leaves.
    dense_iir: float = Field(default=DENSE_IIR, gt=0)
    #: Standard deviations above the blood pool's mean.
    sd: float = Field(default=SD, ge=0)
    #: How far a projection looks along the normal, into the cavity and out of it.
    inward_mm: float = Field(default=INWARD_MM, ge=0, le=20)
    depth_mm: float = Field(default=DEPTH_MM, gt=0, le=20)
    #: The published methods to run as well, each with its own thresholds.
    presets: tuple[Preset, ...] = ()


class Meshing(Strict):
    """How a surface to simulate on is made."""

    edge_mm: float = Field(default=EDGE_MM, ge=0.2, le=3)
