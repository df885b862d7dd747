"""A surface with the topology of a sphere, from a label in which veins touch or holes are left."""

import numpy as np
from scipy import ndimage
from skimage import measure

from biatrial.measurement.surface import Surface, coarsened
from biatrial.volumes.morphology import Mask, distance_to
from biatrial.volumes.volume import Volume

#: The sizes of bridge or tunnel that are tried, smallest first.
_RADII_MM = (1.5, 2.6, 4, 6, 9)
_BLOCK = np.ones((3, 3, 3), bool)


def spherical_surface(field: Volume) -> Surface | None:
    """The largest piece of a softened mask's surface, with its handles cut or filled.

    A handle is left only where both it and its tunnel are wider than any vein.
    """
    field = coarsened(field)
    for radius in (0, *_RADII_MM):
        field = _mended(field, radius) if radius else field
        if (surface := Surface.of(field)) is None:
            return None
        if not (surface := surface.largest_piece()).handles:
            break
    return surface


def _mended(field: Volume, radius: float) -> Volume:
    """Cut each bridge and fill each tunnel up to this radius, where that removes a handle."""
    margin = np.ceil(radius / field.grid.spacing).astype(int)
    inner = tuple(slice(extra, -extra) for extra in margin)
    inside = field.voxels > 0.5
    padded = np.pad(inside, np.column_stack([margin, margin]))
    bridges, tunnels = ((side & ~_opened(side, field, radius))[inner] for side in (padded, ~padded))
    pieces, _ = ndimage.label(bridges, _BLOCK)
    pieces += np.where(tunnels, ndimage.label(tunnels, _BLOCK)[0] + pieces.max(), 0)
    boxes, mended = ndimage.find_objects(pieces), inside.copy()
    for index in np.bincount(pieces.ravel())[1:].argsort(kind="stable"):
        box = tuple(slice(max(along.start - 1, 0), along.stop + 1) for along in boxes[index])
        piece = pieces[box] == index + 1
        if _euler(mended[box] ^ piece) > _euler(mended[box]):
            trial = mended.copy()
            trial[box] ^= piece
            if ndimage.label(trial)[1] <= ndimage.label(mended)[1]:
                mended = trial
    return field.with_voxels(np.where(mended == inside, field.voxels, 0.1 + 0.8 * mended))


def _opened(mask: Mask, field: Volume, radius: float) -> Mask:
    return distance_to(distance_to(~mask, field.grid) > radius, field.grid) <= radius


def _euler(mask: Mask) -> int:
    """Marching cubes may join or part voxels that touch at an edge, so both ways count."""
    return sum(measure.euler_number(mask, connectivity) for connectivity in (1, 3))
