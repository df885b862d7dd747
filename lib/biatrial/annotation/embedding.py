"""What a scan looks like, in a few numbers that tell sequences apart more than people."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from biatrial.volumes.resample import resample
from biatrial.volumes.structures import CAVITIES
from biatrial.volumes.volume import LabelMap, Scan

type Embedding = NDArray[np.float32]

_SPACING_MM = (1.25, 1.25, 5)
_MARGIN_MM = 15
# Each feature's standard deviation among fifteen ordinary LGE scans; then that allowed of spacings.
_SPREADS = np.array([0.18, 0.04, 0.13, 0.41, 0.08, 0.59, 0.13, 0.12, 0.12, 0.12])
#: Two ordinary scans are seldom farther apart than this.
UNFAMILIAR_DISTANCE = 4


def embedding_of(scan: Scan, draft: LabelMap) -> Embedding:
    """It is measured around a draft's atria, against their blood, so it needs no network."""
    whole = scan.grid.axial(_SPACING_MM)
    grid = whole.cropped(whole.box_around(draft.grid.cropped(draft.box).corners, _MARGIN_MM))
    image, cavities = resample(scan, grid).voxels, np.isin(resample(draft, grid).voxels, CAVITIES)
    core = ndimage.binary_erosion(cavities, np.ones((3, 3, 1)), iterations=2)
    blood = core if core.sum() > 100 else np.ones_like(core)
    dark, bright = np.quantile(image, (0.02, 0.98))
    image = (image - dark) / max(bright - dark, 1e-30)

    fine, coarse = (ndimage.gaussian_filter(image, (sigma, sigma, 0)) for sigma in (1, 3))
    level = max(float(np.median(image[blood])), 0.02)
    grain, mottle, shading = (
        part[blood].std() + 1e-4 for part in (image - fine, fine - coarse, coarse)
    )
    features = [
        level,
        *np.quantile(coarse[~core], (0.2, 0.8)),
        np.log(grain / level),
        np.log(mottle / grain),
        np.log(shading / mottle),
        np.log(np.quantile(abs(image - fine), 0.9) / grain + 1e-3),  # the edges' sharpness
        *np.log(scan.reoriented("LPS").grid.spacing),
    ]
    return (features / _SPREADS).astype(np.float32)


def distance(embedding: Embedding, others: Embedding) -> float:
    """From the nearest of other embeddings, in standard deviations."""
    return float(np.linalg.norm(others - embedding, axis=1).min())
