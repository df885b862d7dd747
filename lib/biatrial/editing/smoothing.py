"""Taking the steps and spurs off a cavity."""

import numpy as np
from scipy import ndimage

from biatrial.editing.canvas import Canvas
from biatrial.editing.wall import with_walls_moved
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap

_SIGMA_MM = 1.5
_MARGIN_MM = 10


def smooth(canvas: Canvas, atrium: Atrium, walls_follow: bool = True) -> LabelMap:
    """Smooth a cavity in 3D. It takes nothing from the other atrium."""
    label, spacing = canvas.label, canvas.label.grid.spacing
    box = bounding_box(label.voxels == atrium.cavity, _MARGIN_MM / spacing)
    before = label.voxels[box]
    cavity = before == atrium.cavity
    smoothed = ndimage.gaussian_filter(np.float32(cavity), _SIGMA_MM / spacing) > 0.5
    changed = (smoothed != cavity) & ~canvas.drawn[box] & np.isin(before, (0, *atrium.value))
    after = np.where(changed, np.uint8(atrium.cavity) * smoothed, before)
    if walls_follow:
        after = with_walls_moved(before, after, spacing)
    return canvas.with_proposal(box, after)
