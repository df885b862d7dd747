"""Where a label is most likely to be grossly wrong.

A draft is seldom far out where the scan shows an edge under its outline. It is where blood goes on
past the outline, where dark tissue lies within it, and where it has no wall.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from biatrial.anatomy.description import Points
from biatrial.editing.blood import greys_in
from biatrial.editing.canvas import Canvas
from biatrial.editing.outlines import Floats
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.structures import Atrium

_STEP_MM = 2.5
_SURROUNDINGS_MM = 6
_APART_MM = 25
_REASONS = (
    "The {} ends here in what may be more blood.",
    "The {} is dark here.",
    "The {} is open here. Check where it should end.",
    "The {} bulges here.",
)
_WEIGHTS = np.array([0.01, 0.08, 0.65, 0.24], np.float32)  # least squares, on the pool's drafts


def most_doubtful(canvas: Canvas, seen: Points) -> tuple[Points, str] | None:
    """A world position on a cavity's surface, away from those `seen` and from paint; and why."""
    best = None
    for atrium in Atrium:
        places, signs = _signs(canvas, atrium)
        scores = signs @ _WEIGHTS
        if len(seen):
            scores[KDTree(seen).query(places)[0] < _APART_MM] = 0
        if len(scores) and scores.max() > (best[0] if best else 0):
            reason = _REASONS[(signs[scores.argmax()] * _WEIGHTS).argmax()]
            best = scores.max(), places[scores.argmax()], reason.format(atrium.cavity.title)
    return best and best[1:]


def _signs(canvas: Canvas, atrium: Atrium) -> tuple[Points, Floats]:
    """Points of a cavity's surface, and how much of each sign of error there is around them."""
    spacing = canvas.label.grid.spacing
    box = bounding_box(canvas.label.voxels == atrium.cavity, 2 * _SURROUNDINGS_MM / spacing)
    steps = np.maximum(np.rint(_STEP_MM / spacing), 1).astype(int)
    every, mm = tuple(slice(None, None, step) for step in steps), spacing * steps
    voxels, drawn = canvas.label.voxels[box][every], canvas.drawn[box][every]
    if not (cavity := voxels == atrium.cavity).any() or (greys := greys_in(canvas, box)) is None:
        return np.empty((0, 3)), np.empty((0, len(_REASONS)), np.float32)
    greys = greys[every]
    dark, blood = np.percentile(greys, 2), np.median(greys[cavity])
    level = (greys - dark) / (blood - dark or 1)
    outside, inside = (ndimage.distance_transform_edt(side, mm) for side in (~cavity, cavity))
    surface = cavity & (inside <= 1.01 * mm.max())
    free = np.isin(voxels, (0, atrium.wall))
    signs = (
        free & (outside < 6) & (level > 0.8),
        cavity & (inside < 6) & (level < 0.7),
        surface & ndimage.binary_dilation(voxels == 0, np.ones((3, 3, 1))),
        surface & (ndimage.gaussian_filter(np.float32(cavity), 5 / mm) < 0.45),
    )
    unpainted = ~ndimage.binary_dilation(drawn, iterations=2)
    surface &= unpainted
    around = [
        ndimage.gaussian_filter(np.float32(s & unpainted), _SURROUNDINGS_MM / mm) for s in signs
    ]
    places = canvas.label.grid.cropped(box).to_world(np.argwhere(surface) * steps)
    return places, np.stack(around, -1)[surface]
