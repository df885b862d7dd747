"""The defaults and the presets' names. Nothing is imported, so that `--help` can show them."""

from enum import StrEnum

IIR = 1.2
DENSE_IIR = 1.32
SD = 3.3
INWARD_MM = 1.0
DEPTH_MM = 3.0
EDGE_MM = 1.0


class Preset(StrEnum):
    """A published method of counting enhancement."""

    KHURRAM = "khurram"
    BENITO = "benito"
    GUNTURIZ = "gunturiz"
    SD = "3.3sd"
    CEMRG = "cemrg"
