"""Telling blood from what is darker: lung, and muscle that the scan has nulled."""

import numpy as np
from scipy import ndimage

from biatrial.editing.canvas import Canvas
from biatrial.editing.outlines import Floats
from biatrial.volumes.grid import Box
from biatrial.volumes.morphology import Mask

_SMOOTHING_MM = 1
_DARK_PERCENTILE = 2
#: On a scale from the darkest thing nearby to the blood.
_LEAST_BRIGHTNESS = 0.7


def greys_in(canvas: Canvas, box: Box) -> Floats | None:
    """The scan's values in a box of the label's grid, with less noise."""
    if canvas.image is None:
        return None
    grid = canvas.label.grid.cropped(box)
    part = canvas.image.cropped(canvas.image.grid.box_around(grid.corners))
    return np.asarray(
        ndimage.gaussian_filter(part.voxels, _SMOOTHING_MM / grid.spacing, 0, np.float32)
    )


def blood_like(canvas: Canvas, box: Box, *samples: Mask) -> Mask:
    """Where a box is about as bright as the darkest of some samples of blood in it."""
    greys = greys_in(canvas, box)
    levels = [np.median(greys[each]) for each in samples if each.any()] if greys is not None else []
    if greys is None or not levels:
        return np.ones(canvas.label.grid.cropped(box).shape, bool)
    dark = min(np.percentile(greys[::2, ::2], _DARK_PERCENTILE), *levels)
    return np.asarray(greys >= dark + _LEAST_BRIGHTNESS * (min(levels) - dark))
