"""A coil's shading, from the blood, which would be even without it."""

import itertools

import numpy as np
from numpy.typing import NDArray

from biatrial.volumes.morphology import Mask
from biatrial.volumes.volume import Scan

# Noise is correlated over a few voxels, but hardly at all between blocks of this size.
_BLOCK_MM = 9
_OUTLIER_SD = 3
_POWERS = sorted((p for p in itertools.product(range(3), repeat=3) if sum(p) <= 2), key=sum)
_DEGREES = (slice(1, 4), slice(4, 10))
# Beyond the pool, the level may leave the range that it has there by this share of it.
_EXTRAPOLATION = 0.25


def fitted_shading(scan: Scan, pool: Mask) -> NDArray[np.float32]:
    """What blood would measure at each voxel: a quadratic, fitted to the pool.

    Each degree is shrunk by the share of it that noise explains (James and Stein), or a noisy
    scan would get a shading that it does not have.
    """
    where, values = np.argwhere(pool), scan.voxels[pool].astype(float)
    middle, spread = where.mean(0), where.std(0) + 1
    cells = ((where - where.min(0)) * scan.grid.spacing / _BLOCK_MM + 1e-3).astype(int)
    block = np.unique(np.ravel_multi_index(cells.T, cells.max(0) + 1), return_inverse=True)[1]
    if block.max() < 2 * len(_POWERS):
        return np.full(pool.shape, values.mean(), np.float32)

    x, y, z = (np.vander(along, 3, increasing=True).T for along in ((where - middle) / spread).T)
    columns = [*(x[i] * y[j] * z[k] for i, j, k in _POWERS), values]
    counts = np.bincount(block)
    rows = np.column_stack([np.bincount(block, each) for each in columns]) / counts[:, None] ** 0.5
    kept = np.ones(len(rows), bool)
    for _ in range(3):  # without a thrombus, an inflow artefact, or a wall within the label
        weights = _shrunk_fit(rows[kept, :-1], rows[kept, -1])
        errors = abs(rows[:, -1] - rows[:, :-1] @ weights)
        kept = errors <= _OUTLIER_SD * 1.4826 * np.median(errors)

    table = np.zeros((3, 3, 3))
    table[*np.transpose(_POWERS)] = weights
    i, j, k = ((np.arange(n) - middle[axis]) / spread[axis] for axis, n in enumerate(pool.shape))
    level = np.polynomial.polynomial.polygrid3d(i, j, k, table).astype(np.float32)
    low, high = level[pool].min(), level[pool].max()
    return level.clip(low - _EXTRAPOLATION * (high - low), high + _EXTRAPOLATION * (high - low))


def _shrunk_fit(terms: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    basis, triangle = np.linalg.qr(terms)
    parts = basis.T @ values
    noise = np.square(values - basis @ parts).sum() / max(len(values) - len(parts), 1)
    for degree in _DEGREES:
        if power := np.square(parts[degree]).mean():
            parts[degree] *= max(1 - noise / power, 0)
    return np.linalg.lstsq(triangle, parts, rcond=1e-6)[0]
