"""Other hospitals, simulated from the real scans."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.data import Pair
from biatrial.datasets.folder import Example
from biatrial.volumes.files import write_volume
from biatrial.volumes.resample import resample
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.volume import LabelMap, Scan

SPACINGS = {"isotropic": (1.4, 1.4, 1.4), "thick": (1.3, 1.3, 4.0)}
SITES = ("plain", *SPACINGS, "biased")

_BIAS = 0.6  # the logarithm of the gain at the front, and of the loss at the back
_NOISE = 0.4  # of the scan's own spread


def as_at(site: str, scan: Scan, label: LabelMap) -> Pair:
    """A scan and its label as that site would have them."""
    if site in SPACINGS:
        grid = scan.grid.axial(SPACINGS[site])
        return resample(scan, grid), resample(label, grid)
    if site == "biased":
        gain = np.exp(np.linspace(_BIAS, -_BIAS, scan.grid.shape[1]))[:, None]
        noise = np.random.default_rng(0).normal(
            0, _NOISE * scan.voxels.std(), (2, *scan.grid.shape)
        )
        return scan.with_voxels(
            np.hypot(scan.voxels * gain + noise[0], noise[1]).astype("f4")
        ), label
    return scan, label


def written(examples: Sequence[Example], site: str, folder: Path) -> list[Example]:
    """Examples as that site would have them, in a data set."""
    result = []
    for example in examples:
        paths = [folder / part / example.scan.name for part in ("images", "labels")]
        for volume, path in zip(as_at(site, *example.read()), paths, strict=True):
            write_volume(volume, path)
        result.append(Example(*paths, Scheme.FOUR_CLASS))
    return result
