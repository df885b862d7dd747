"""Carrying one surface onto another of the same atrium, by iterated closest points."""

import numpy as np
from scipy import interpolate, spatial
from scipy.spatial.transform import Rotation

from biatrial.measurement.surface import Floats, Surface

_SAMPLES = 500
_RIGID_STEPS = 30
# The spline begins all but affine, and is allowed to bend as the pairs become trustworthy.
_STIFFNESS = np.geomspace(3e3, 10, 12)
# A normal that is turned by a radian counts as this far away, so facing walls are not paired.
_NORMAL_MM = 6
# The farthest pairs are parts that one label has and the other lacks, such as a longer vein.
_OUTLIER_MEDIANS = 3
_ALWAYS_NEAR_MM = 3


def registered(moving: Surface, fixed: Surface) -> Surface:
    """`moving`, laid on `fixed`: rigidly, and then by a spline."""
    shift = np.subtract(*(np.average(s.vertices, 0, s.areas) for s in (fixed, moving)))
    moving = Surface(moving.vertices + shift, moving.triangles)
    tree = spatial.KDTree(_features(fixed))
    chosen = np.random.default_rng(0).permutation(len(moving.vertices))
    many, few = chosen[: 4 * _SAMPLES], chosen[:_SAMPLES]

    def pairs(now: Surface, which: np.ndarray) -> tuple[np.ndarray, Floats]:
        """Some vertices, and the places on the fixed surface that are nearest to them."""
        away, nearest = tree.query(_features(now)[which])
        normals, offsets = fixed.normals[nearest], fixed.vertices[nearest] - now.vertices[which]
        targets = now.vertices[which] + normals * (normals * offsets).sum(1, keepdims=True)
        near = away <= max(_OUTLIER_MEDIANS * np.median(away), _ALWAYS_NEAR_MM)
        return which[near], ((targets + fixed.vertices[nearest]) / 2)[near]

    for _ in range(_RIGID_STEPS):
        which, targets = pairs(moving, many)
        middle = moving.vertices[which].mean(0)
        turn = Rotation.align_vectors(targets - targets.mean(0), moving.vertices[which] - middle)[0]
        moving = Surface(turn.apply(moving.vertices - middle) + targets.mean(0), moving.triangles)

    warped = moving
    for stiffness in _STIFFNESS:
        which, targets = pairs(warped, few)
        spline = interpolate.RBFInterpolator(
            moving.vertices[which], targets, smoothing=stiffness, kernel="linear", degree=1
        )
        warped = Surface(spline(moving.vertices), moving.triangles)
    return warped


def _features(surface: Surface) -> Floats:
    return np.c_[surface.vertices, _NORMAL_MM * surface.normals]
