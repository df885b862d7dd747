"""Taking pieces away."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from biatrial.editing.canvas import Canvas
from biatrial.errors import BiatrialError
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.structures import Atrium, Structure
from biatrial.volumes.volume import LabelMap

_TOUCHING = np.ones((3, 3, 3))
_CUT_DEPTH_MM = 30


def remove_island(canvas: Canvas, point: ArrayLike) -> LabelMap:
    """Erase the piece of a structure under a point, unless it is that structure's main body."""
    (index,) = canvas.voxels_at(point)
    voxels = canvas.label.voxels
    if not (value := voxels[tuple(index)]):
        raise BiatrialError("Nothing is labelled here. Click on the island.")
    box = bounding_box(voxels == value)
    pieces, _ = ndimage.label(voxels[box] == value, _TOUCHING)
    piece = pieces[tuple(index - [part.start for part in box])]
    if piece == np.bincount(pieces.ravel())[1:].argmax() + 1:
        raise BiatrialError(
            f"This is joined to the main body of the {Structure(value).title}, perhaps in another "
            "slice. Use the eraser, or cut it off."
        )
    return canvas.with_proposal(box, voxels[box] * (pieces != piece))


def cut(canvas: Canvas, ends: ArrayLike, tilt_degrees: float = 0, axis: int = 2) -> LabelMap:
    """Cut a valve or a vein off the atrium that a line crosses, and leave it open.

    The blade is a disc with the line as its diameter. What lies behind it, seen from the middle of
    the atrium, is erased.

    Args:
        canvas: the label.
        ends: two world positions in one slice.
        tilt_degrees: how far the top of the blade leans away from the atrium.
        axis: the one that the slice is normal to, towards whose end the top is.
    """
    label, (start, end) = canvas.label, np.asarray(ends, float)
    on_line = np.rint(label.grid.to_indices(np.linspace(start, end, 200))).astype(int)
    on_line = on_line[((on_line >= 0) & (on_line < label.grid.shape)).all(1)]
    crossed = np.bincount(label.voxels[tuple(on_line.T)], minlength=len(Structure) + 1)
    atrium = max(Atrium, key=lambda atrium: crossed[atrium.cavity])
    middle, radius = (start + end) / 2, np.linalg.norm(end - start) / 2
    if not crossed[atrium.cavity] or not radius:
        raise BiatrialError("The line crosses no cavity. Drag it across the valve or the vein.")

    up = label.affine[:3, axis] / label.grid.spacing[axis]
    outward = np.cross(end - start, up) / (2 * radius)
    centre = label.with_voxels(label.voxels == atrium.cavity).centre()
    outward *= -1 if outward @ (middle - centre) < 0 else 1
    tilt = np.radians(tilt_degrees)
    normal = outward * np.cos(tilt) - up * np.sin(tilt)

    part = label.cropped(label.box)
    places = np.argwhere((part.voxels == atrium.wall) | (part.voxels == atrium.cavity))
    offsets = part.grid.to_world(places) - middle
    behind = offsets @ normal
    in_shadow = (offsets**2).sum(1) - behind**2 <= radius**2
    proposal = part.voxels.copy("K")
    proposal[tuple(places[(behind > 0) & (behind < _CUT_DEPTH_MM) & in_shadow].T)] = 0
    return canvas.with_proposal(label.box, proposal)
