"""How far one mask lies from another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, spatial

from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.morphology import Mask, distance_to, filled_in_plane
from biatrial.volumes.morphology import dice as dice

_GROSS_MM = 2.5
_SMOOTH_MM = 1.5
_IN_PLANE = ndimage.generate_binary_structure(2, 1)


@dataclass(frozen=True)
class Scores:
    """The agreement of a predicted mask with the true one."""

    dice: float
    #: The mean distance between the two surfaces, over the voxels of both.
    asd_mm: float
    #: The larger of the 95th percentiles of the distances from each surface to the other.
    hd95_mm: float


def compare(predicted: Mask, true: Mask, grid: Grid) -> Scores:
    """Score a prediction of a structure that is there.

    A prediction that misses it has no surface. It is given the length of the grid's diagonal for
    both distances, so that missing a structure can never improve a mean.
    """
    if not predicted.any():
        diagonal = float(np.linalg.norm(grid.spacing * grid.shape))
        return Scores(0.0, diagonal, diagonal)
    box = bounding_box(predicted | true)
    surfaces = [
        grid.to_world(np.argwhere(mask[box] & ~ndimage.binary_erosion(mask[box])))
        for mask in (predicted, true)
    ]
    there, back = (
        spatial.KDTree(target, balanced_tree=False).query(source, workers=-1)[0]
        for source, target in (surfaces, surfaces[::-1])
    )
    return Scores(
        dice=dice(predicted[box], true[box]),
        asd_mm=float(np.concatenate([there, back]).mean()),
        hd95_mm=float(max(np.percentile(there, 95), np.percentile(back, 95))),
    )


def added_path_mm(draft: Mask, corrected: Mask, grid: Grid) -> float:
    """The length of the corrected outlines, slice by slice, that is not on the draft's outlines.

    Slices are those across the grid's coarsest axis, in which people draw.
    """
    across = 2 - int(grid.spacing[::-1].round(3).argmax())
    box = bounding_box(draft | corrected)
    neighbours = np.expand_dims(_IN_PLANE, across)
    before, after = (
        m[box] & ~ndimage.binary_erosion(m[box], neighbours) for m in (draft, corrected)
    )
    return float(np.count_nonzero(after & ~before) * np.delete(grid.spacing, across).mean())


def gross_errors(predicted: Mask, true: Mask, grid: Grid) -> Mask:
    """The wrong voxels that lie more than 2.5 mm from the true surface: those worth correcting."""
    box, wrong = bounding_box(predicted | true, 1), predicted != true
    wrong[box] &= distance_to(true[box], grid) + distance_to(~true[box], grid) > _GROSS_MM
    return np.asarray(wrong)


def gross_error_ml(predicted: Mask, true: Mask, grid: Grid) -> float:
    """Their volume."""
    return float(np.count_nonzero(gross_errors(predicted, true, grid)) * grid.voxel_ml)


def slices_with_holes(mask: Mask) -> int:
    """How many slices of a mask enclose something else."""
    return int((filled_in_plane(mask) != mask).any(axis=(0, 1)).sum())


def roughness(mask: Mask, grid: Grid) -> float:
    """The length of a mask's outlines in its slices, over that of their own 1.5 mm smoothing."""
    part = mask[bounding_box(mask, 8)]
    smooth = ndimage.gaussian_filter(part.astype(np.float32), _SMOOTH_MM / grid.spacing * (1, 1, 0))
    own, smoothed = (
        sum(np.count_nonzero(np.diff(each, axis=axis)) for axis in (0, 1))
        for each in (part, smooth > 0.5)
    )
    return float(own / max(smoothed, 1))


def best_shift(one: Mask, other: Mask) -> tuple[float, NDArray[np.int64]]:
    """The highest Dice that moving one stack of masks reaches, and that move in voxels."""
    used = (one | other).any(0)
    if not one.any() or not other.any():
        return 0.0, np.zeros(3, np.int64)
    box = (slice(None), *bounding_box(used))
    first, second = one[box].astype(np.float32), other[box].astype(np.float32)
    # scipy.signal has this, but importing it would add 0.4 s to `biatrial evaluate`.
    size = [fft.next_fast_len(2 * n - 1, real=True) for n in first.shape[1:]]
    overlap = fft.irfftn(
        (fft.rfftn(first, size) * fft.rfftn(second[:, ::-1, ::-1, ::-1], size)).sum(0), size
    )
    peak = np.array(np.unravel_index(overlap.argmax(), overlap.shape))
    return float(2 * overlap.max() / (first.sum() + second.sum())), peak + 1 - first.shape[1:]
