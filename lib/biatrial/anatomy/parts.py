"""Dividing a label's cavities at their openings."""

import numpy as np
from numpy.typing import NDArray
from scipy import spatial
from scipy.sparse import csgraph

from biatrial.anatomy.description import BODIES, Anatomy, Part, Plane
from biatrial.anatomy.geodesics import voxel_graph
from biatrial.anatomy.openings import describe
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.morphology import Mask, best_piece
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap, Volume

# A plane cuts only this near to its disc, or it would take in other parts that it passes through.
_BEYOND_RIM_MM = 2
_WIDENING = 0.3


def parts_of(label: LabelMap, anatomy: Anatomy | None = None) -> Volume:
    """Each voxel of the cavities as a `Part`, on the label's grid. Walls are 0.

    Args:
        label: any label.
        anatomy: its openings, perhaps moved by hand. With none, they are found.
    """
    anatomy = anatomy or describe(label)
    voxels = np.zeros(label.grid.shape, np.uint8, order="F")
    labelled, result = label.cropped(label.box), voxels[label.box]
    for atrium in Atrium:
        box = bounding_box(cavity := labelled.voxels == atrium.cavity)
        if label.counts[atrium.cavity]:
            ostia = [
                (opening.part, plane)
                for opening, plane in (*anatomy.accessory.items(), *anatomy.openings.items())
                if opening.part and opening.atrium is atrium
            ]
            grid = labelled.grid.cropped(box)
            result[box][cavity[box]] = _divided(cavity[box], grid, BODIES[atrium], ostia)
    return Volume(voxels, label.affine, label.name)


def _divided(
    cavity: Mask, grid: Grid, body: Part, ostia: list[tuple[Part, Plane]]
) -> NDArray[np.uint8]:
    """The part of each of the cavity's voxels."""
    points = grid.to_world(np.argwhere(cavity))
    parts, beyond = np.zeros(len(points), np.uint8), np.zeros(len(points), bool)
    for part, plane in ostia:
        height, off_axis = plane.height(points), plane.off_axis(points)
        beyond |= (height > 0) & (off_axis < plane.radius_mm + _BEYOND_RIM_MM + _WIDENING * height)
        parts[(height > 0) & (height <= grid.spacing.max()) & (off_axis < plane.radius_mm)] = part
    within = np.zeros_like(cavity)
    within[cavity] = ~beyond
    is_body = best_piece(within, within)
    rest = np.flatnonzero(~is_body[cavity])
    parts[is_body[cavity]] = body

    # The rest goes to the ostium that it is nearest to through the blood.
    if (seeds := np.flatnonzero(parts[rest])).size:
        graph = voxel_graph(cavity & ~is_body, grid.spacing)
        *_, source = csgraph.dijkstra(graph, False, seeds, return_predecessors=True, min_only=True)
        parts[rest[source >= 0]] = parts[rest[source[source >= 0]]]
    joined = best_piece(cavity, is_body)[cavity]
    parts[joined & (parts == 0)] = body
    if (detached := parts == 0).any():
        _, nearest = spatial.KDTree(points[~detached]).query(points[detached])
        parts[detached] = parts[~detached][nearest]
    return parts
