"""Real scans, made to look as other sequences and faults would show them. The grid stays."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.volumes.structures import CAVITIES
from biatrial.volumes.volume import LabelMap, Scan

type Image = NDArray[np.float32]


def _plain(image: Image, blood: Image, rng: np.random.Generator) -> Image:
    return image


def _psir(image: Image, blood: Image, rng: np.random.Generator) -> Image:
    """Signed: what is nulled turns dark, and air turns grey and noisy."""
    air = ndimage.gaussian_filter(
        np.float32(ndimage.gaussian_filter(image, (3, 3, 0)) < 0.3), (1, 1, 0)
    )
    return 2 + (image - 0.6) * (1 - air) + air * _noise(image, rng) * 0.6


def _dark_blood(image: Image, blood: Image, rng: np.random.Generator) -> Image:
    """Whatever has about the blood's brightness, and most of all the atria's own, is suppressed."""
    smooth = ndimage.gaussian_filter(image, (2, 2, 0))
    like_blood = np.maximum(blood, np.exp(-(((smooth - 1) / 0.15) ** 2)))
    return abs(image - 0.7 * like_blood)


def _shaded(image: Image, blood: Image, rng: np.random.Generator) -> Image:
    """A strong coil gradient, and a dark band of inflow across the atria."""
    across, back, _ = np.meshgrid(
        *(np.linspace(-1, 1, n) for n in image.shape), indexing="ij", sparse=True
    )
    band = np.exp(-(((across - rng.uniform(-0.4, 0.1)) / 0.12) ** 2))
    return image * np.exp(-rng.uniform(0.9, 1.2) * back) * (1 - 0.7 * band)


def _noisy(image: Image, blood: Image, rng: np.random.Generator) -> Image:
    """Thick slices, interpolated, at a low signal-to-noise ratio."""
    soft = ndimage.gaussian_filter(image, (1.5, 1.5, 1))
    return np.hypot(soft + 0.35 * _noise(image, rng), 0.35 * _noise(image, rng))


def _noise(like: Image, rng: np.random.Generator) -> Image:
    noise = ndimage.gaussian_filter(rng.normal(size=like.shape), (1, 1, 0))
    return noise / noise.std()


LOOKS: dict[str, Callable[[Image, Image, np.random.Generator], Image]] = {
    "plain": _plain,
    "PSIR": _psir,
    "dark blood": _dark_blood,
    "shaded": _shaded,
    "noisy": _noisy,
}


def with_look(look: str, scan: Scan, label: LabelMap, seed: int = 0) -> Scan:
    """A scan as a site with that look would have it."""
    cavities = np.isin(label.voxels, CAVITIES)
    image = scan.voxels / np.median(scan.voxels[cavities])
    blood = ndimage.gaussian_filter(np.float32(cavities), (1, 1, 0))
    return scan.with_voxels(np.float32(LOOKS[look](image, blood, np.random.default_rng(seed))))
