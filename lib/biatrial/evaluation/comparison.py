"""Several labels of one scan, over one another. All are on one grid, in LPS order."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image
from skimage.segmentation import find_boundaries

from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan

_WIDTH_PIXELS = 560
_COLOURS = np.array([(0, 0, 0), *(structure.colour for structure in Structure)], np.uint8)
_DASH_PIXELS = 4


def differing_slices(labels: Sequence[LabelMap]) -> list[tuple[int, float]]:
    """Each labelled slice, with the millilitres in which any other differs from the first."""
    first, *others = (label.voxels for label in labels)
    differs, labelled = np.zeros_like(first, bool), first.any((0, 1))
    for other in others:
        differs |= first != other
        labelled |= other.any((0, 1))
    ml = differs.sum((0, 1)) * labels[0].grid.voxel_ml
    return [(int(k), float(ml[k])) for k in np.argsort(-ml, kind="stable") if labelled[k]]


def comparison_png(plane: Scan, labels: Sequence[LabelMap]) -> bytes:
    """One slice, seen from the feet: the first label in its colours, the others dashed in white."""
    grey = plane.voxels[..., 0].T
    low, high = np.percentile(grey, (0.5, 99.8))
    height, width = grey.shape * plane.grid.spacing[1::-1]
    size = (_WIDTH_PIXELS, max(round(_WIDTH_PIXELS * height / width), 1))
    image = Image.fromarray(((grey - low) / (high - low or 1) * 255).clip(0, 255).astype(np.uint8))
    picture = np.array(image.resize(size, Image.Resampling.BICUBIC).convert("RGB"))
    first, *others = (
        np.array(Image.fromarray(label.voxels[..., 0].T).resize(size, Image.Resampling.NEAREST))
        for label in labels
    )
    dashes = (np.indices(first.shape) // _DASH_PIXELS).sum(0) % 2 == 0
    for other in others:
        picture[find_boundaries(other, mode="inner") & dashes] = 255
    edge = find_boundaries(first, mode="inner")
    picture[edge] = _COLOURS[first[edge]]
    Image.fromarray(picture).save(content := io.BytesIO(), "PNG")
    return content.getvalue()
