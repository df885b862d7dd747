"""The part of a scan that the members see, once the localiser has found the atria."""

import numpy as np

from biatrial.segmentation.model import Architecture
from biatrial.volumes.grid import Grid
from biatrial.volumes.volume import LabelMap

_MARGIN_MM = 12


def region_around(atria: LabelMap, scan: Grid, architecture: Architecture) -> Grid:
    """The part of a scan that the members see.

    It is the architecture's region around the atria's centre of mass, moved to hold them and to
    stay within the scan. It grows only if they would not fit, as each size is compiled anew.
    """
    whole = scan.axial(architecture.spacing_mm)
    if architecture.localiser is None:
        return whole
    size = np.minimum(architecture.region, whole.shape)
    start = np.round(whole.to_indices(atria.centre()) - (size - 1) / 2).clip(0, whole.shape - size)
    needed = whole.box_around(atria.grid.cropped(atria.box).corners, _MARGIN_MM)
    first, last = np.transpose([(along.start, along.stop) for along in needed])
    size = np.maximum(size, last - first)
    start = start.clip(last - size, first).astype(int)
    return whole.cropped(tuple(map(slice, start, start + size, strict=True)))


def exceeds_region(scan: Grid, architecture: Architecture) -> bool:
    """Whether a scan's slices are larger than the region."""
    in_plane = np.array(scan.axial(architecture.spacing_mm).shape[:2])
    return bool((in_plane > architecture.region[:2]).any())
