"""From the members' probabilities to a label on the scan's own grid."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from biatrial.anatomy.shaping import Evidence
from biatrial.anatomy.walls import THICKEST_MM
from biatrial.volumes.filters import blurred, mixed_with_neighbours
from biatrial.volumes.grid import Grid, as_shape, bounding_box
from biatrial.volumes.resample import as_tensor, as_voxels, resample, resample_tensor
from biatrial.volumes.structures import CAVITIES, WALLS, Atrium
from biatrial.volumes.volume import LabelMap

_SLAB_VOXELS = 2**22
_HALVED = np.array([[2, 0, 0, 0.5], [0, 2, 0, 0.5], [0, 0, 1, 0], [0, 0, 0, 1]])
_SMOOTHING_MM = 1.15
_NEIGHBOURS = 0.15
# Where the members hesitate between blood and background, in a cava or a vein, it is mostly blood.
_BACKGROUND_WEIGHT = 0.6
_VEIN_ROOM_MM = 15


def evidence_of(
    probabilities: Tensor, image: Tensor, region: Grid, tidy: LabelMap, scan: Grid, roomy: bool
) -> Evidence:
    """What a draft is shaped from, on the part of a scan's grid that is near the atria.

    Args:
        probabilities: shape (class, k, j, i).
        image: as the members saw it, shape (k, j, i).
        region: the grid of those.
        tidy: the members' label with no stray pieces, on any grid.
        scan: an LPS grid.
        roomy: whether veins may be taken farther than the members draw them.
    """
    corners = tidy.grid.cropped(tidy.box).corners
    box = region.box_around(corners, _VEIN_ROOM_MM if roomy else THICKEST_MM / 2)
    near = region.cropped(box)
    # What is about to be smoothed loses nothing at half the resolution.
    half = Grid(as_shape(np.ceil(np.divide(near.shape, (2, 2, 1)))), near.affine @ _HALVED)
    part = functional.avg_pool2d(probabilities[:, *box[::-1]], 2, ceil_mode=True)
    right, left = (part[cavity] for cavity in CAVITIES)
    outside = part[0] * _BACKGROUND_WEIGHT
    fields = [right - left - outside, left - right - outside, part[WALLS[0]] + part[WALLS[1]]]
    if roomy:
        fields.append(functional.avg_pool2d(image[box[::-1]], 2, ceil_mode=True))
    sigma = _SMOOTHING_MM / half.spacing[0]
    smooth = torch.stack([mixed_with_neighbours(blurred(f, sigma), _NEIGHBOURS) for f in fields])
    grid = scan.cropped(scan.box_around(near.corners))
    smooth = resample_tensor(smooth, half, grid, "bilinear")
    *leads, wall = map(as_voxels, smooth[:3])
    return Evidence(grid, dict(zip(Atrium, leads, strict=True)), wall, as_voxels(smooth[-1]), tidy)


def sampled_label(probabilities: Tensor, region: Grid, name: str, step: int) -> LabelMap:
    """The likeliest class of every `step`th row and column."""
    voxels = as_voxels(most_likely(probabilities[..., ::step, ::step].contiguous()))
    return LabelMap(voxels, region.affine @ np.diag([step, step, 1, 1]), name)


def most_likely(probabilities: Tensor) -> Tensor:
    """Each voxel's class. The walls vote together, or the septum would lose to the cavities."""
    right, left = (probabilities[wall] for wall in WALLS)
    best, label = right + left, torch.where(right > left, *WALLS).byte()
    for value in (0, *CAVITIES):
        label.masked_fill_(probabilities[value] >= best, value)
        best = torch.maximum(best, probabilities[value])
    return label


def on_scan_grid(label: LabelMap, probabilities: Tensor, scan: Grid) -> LabelMap:
    """Carry a tidied label to the scan's grid: by its probabilities, unless voxels coincide."""
    if label.reoriented(scan.axis_codes).grid.offset_in(scan) is not None:
        return resample(label, scan)

    near = bounding_box(label.voxels, 2)
    label, probabilities = label.cropped(near), probabilities[:, *near[::-1]]
    tidy = as_tensor(label).to(probabilities.device)
    certain = torch.zeros_like(probabilities).scatter_(0, tidy.long(), 1)
    probabilities = torch.where(most_likely(probabilities) == tidy, probabilities, certain)

    voxels = np.zeros(scan.shape, np.uint8, order="F")
    i, j, k = scan.box_around(label.grid.corners)
    slices = max(_SLAB_VOXELS // ((i.stop - i.start) * (j.stop - j.start)), 1)
    for first in range(k.start, k.stop, slices):
        slab = (i, j, slice(first, min(first + slices, k.stop)))
        moved = resample_tensor(probabilities, label.grid, scan.cropped(slab), "bilinear")
        moved[0] += 1e-6  # beyond the region every class is 0, and background must win
        voxels[slab] = as_voxels(most_likely(moved))
    return LabelMap(voxels, scan.affine, label.name)
