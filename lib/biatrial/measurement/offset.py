"""Finding what was added to a scan's intensities, since a ratio needs the true zero.

A magnitude scan has a hard floor at zero, with its lungs and suppressed fat just above it. Storing
it unsigned, standardising it or adding a ramp moves that floor with everything else. PSIR has no
such floor: signed, it needs no help, and unsigned, its zero cannot be found.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize

from biatrial.measurement.chamber import MARGIN_MM, Chamber
from biatrial.measurement.unsupported import UnsupportedError
from biatrial.volumes.morphology import Mask

type Field = NDArray[np.float32]

# These are shares of the blood's level. A floor that is less far off than this is left alone.
_LEAST_OFFSET = 0.05
_LEAST_OFFSET_IF_BLANK = 0.6
_FLOOR_TO_TISSUE = 0.25

# A stored offset is far above the noise, where the dark tissues of a poor scan are not.
_PSIR_OFFSET_SD = 6
_BLOCKS = 6
_TISSUE_MM = 2.4


def offset_of(chamber: Chamber, voxels: Field, pool: Mask, blood: Field, noise: float) -> Field:
    """The offset at each voxel of a chamber's box.

    Args:
        chamber: the atrium.
        voxels: the scan.
        pool: the blood pool.
        blood: what blood would measure at each voxel.
        noise: the blood's standard deviation.

    Raises:
        UnsupportedError: if there is a large offset and no floor to measure it by.
    """
    none, cavity = np.zeros_like(voxels), chamber.cavity
    around = (chamber.outside_mm > MARGIN_MM / 2) & (chamber.outside_mm < MARGIN_MM)
    window = np.ceil(_TISSUE_MM / chamber.region.grid.spacing).astype(int)
    if not (around := around & (ndimage.maximum_filter(chamber.region.voxels, window) == 0)).any():
        return none
    smooth = ndimage.uniform_filter(voxels, window)
    tissue, shortfall = smooth[around], blood - smooth
    floor = _floor(voxels)
    level, mean = float(floor[cavity].mean()), float(blood[cavity].mean())
    span = mean - level

    deepest = np.percentile(shortfall[around], 97)
    if deepest < max(1.5 * noise, span / 2 - 2.5 * noise):  # nothing is darker than the blood
        return none
    contrast, grain = (np.ptp(np.percentile(shortfall[at], (10, 90))) for at in (around, pool))
    if contrast < max(1.5 * grain, deepest / 3):  # the surroundings are blank, as if masked out
        return none + (level if level > _LEAST_OFFSET_IF_BLANK * mean else 0)
    if np.percentile(tissue - floor[around], 3) > max(_FLOOR_TO_TISSUE * span, 2 * noise):
        if mean - deepest > max(mean / 2, _PSIR_OFFSET_SD * noise):
            raise UnsupportedError(
                "Even its dark tissues are over half as bright as its blood, as in unsigned PSIR, "
                "so its zero is unknown. Use the magnitude image, or subtract the stored offset."
            )
        return none
    # Noise that is not a magnitude's dips below zero too, but no tissue does.
    shifted = level > _LEAST_OFFSET * mean or np.percentile(tissue, 10) < -_LEAST_OFFSET * span
    tilted = np.ptp(floor[cavity]) > 2 * _LEAST_OFFSET * span
    return none + tilted * (floor - level) + shifted * level


def _floor(voxels: Field) -> Field:
    """The highest plane that lies under the darkest voxel of every block."""
    edges = [np.unique(np.linspace(0, n, _BLOCKS + 1).astype(int)) for n in voxels.shape]
    darkest = []
    for index in np.ndindex(*(len(each) - 1 for each in edges)):
        start = [each[n] for each, n in zip(edges, index, strict=True)]
        block = voxels[*(slice(*each[n : n + 2]) for each, n in zip(edges, index, strict=True))]
        darkest.append(np.add(start, np.unravel_index(block.argmin(), block.shape)))
    where, shape = np.array(darkest), np.array(voxels.shape)
    values = voxels[*where.T].astype(float)
    least, scale = values.min(), np.ptp(values) or 1
    terms = np.column_stack([np.ones(len(where)), (where + 0.5) / shape - 0.5])
    limits = [(None, None), *[(-2, 2)] * 3]
    height, *slopes = optimize.linprog(
        [-1, 0, 0, 0], terms, (values - least) / scale, bounds=limits
    ).x
    axes = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in shape), indexing="ij", sparse=True)
    plane = height + sum(slope * axis for slope, axis in zip(slopes, axes, strict=True))
    return (least + scale * plane).astype(np.float32)
