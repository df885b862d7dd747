"""Pictures of a label on its scan."""

import io

import numpy as np
from PIL import Image
from skimage.segmentation import find_boundaries

from biatrial.volumes.grid import bounding_box
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan

_MARGIN_MM = 15
_WIDTH_PIXELS = 440
_COLOURS = np.array([(0, 0, 0), *(structure.colour for structure in Structure)], np.uint8)


def slices_through(label: LabelMap, count: int) -> list[int]:
    """Some axial slices, spread evenly over the atria from head to feet; none if it is empty."""
    span = label.reoriented("LPS").box[2]
    spread = np.linspace(span.stop, span.start, 2 * count + 1)[1::2].astype(int)
    return list(dict.fromkeys(spread.tolist())) if span.stop else []


def overlay_png(
    scan: Scan | None, label: LabelMap, k: int, around: LabelMap | None = None
) -> bytes:
    """The label's outlines on an axial slice, seen from the feet.

    It shows the surroundings of the label, or of the label `around`.
    """
    label = label.reoriented("LPS")
    spacing = label.grid.spacing
    i, j, _ = bounding_box((around or label).reoriented("LPS").voxels, _MARGIN_MM / spacing)
    plane = label.voxels[i, j, k].T
    grey = scan.reoriented("LPS").voxels[i, j, k].T if scan else np.zeros(plane.shape)
    low, high = np.percentile(grey, (0.5, 99.8))
    grey = ((grey - low) / (high - low or 1) * 255).clip(0, 255).astype(np.uint8)
    height, width = plane.shape * spacing[1::-1]
    size = (_WIDTH_PIXELS, max(round(_WIDTH_PIXELS * height / width), 1))
    picture = np.array(Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC).convert("RGB"))
    values = np.array(Image.fromarray(plane).resize(size, Image.Resampling.NEAREST))
    edge = find_boundaries(values, mode="inner") if scan else values > 0
    picture[edge] = _COLOURS[values[edge]]
    Image.fromarray(picture).save(content := io.BytesIO(), "PNG")
    return content.getvalue()
