"""Our resampling and augmentation beside MONAI's transforms, which is why ours exist.

python -m benchmarks.transforms
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from monai import transforms
from monai.data import MetaTensor

from benchmarks import data
from biatrial.simulation.rng import Rng
from biatrial.training.cases import Case
from biatrial.training.patches import draw_patch
from biatrial.training.schedule import Augmentation
from biatrial.training.targets import targets_of
from biatrial.volumes.grid import Grid, Shape
from biatrial.volumes.resample import resample
from biatrial.volumes.volume import Scan, Volume

_PATCH = (32, 128, 160)


def resampled_by_monai(volume: Volume, grid: Grid) -> np.ndarray:
    """What `resample` gives, where the grid is less than twice as coarse."""
    image = MetaTensor(np.float32(volume.voxels)[None], affine=torch.tensor(volume.affine))
    mode = "bilinear" if isinstance(volume, Scan) else "nearest"
    transform = transforms.SpatialResample(mode, "border", dtype=torch.float32)
    return transform(image, torch.tensor(grid.affine), grid.shape)[0].numpy()


def patches_by_monai(shape: Shape, most: Augmentation) -> transforms.Compose:
    """The nearest that MONAI has to `draw_patch`. It takes `image` and `allowed`, by key."""
    keys, strength = ["image", "allowed"], most.intensity
    return transforms.Compose(
        [
            transforms.Rand3DElasticd(
                keys,
                sigma_range=(8, 8),
                magnitude_range=(0, 100 * most.bend_mm),
                spatial_size=shape,
                prob=1,
                rotate_range=(np.radians(most.rotation_degrees), 0, 0),
                scale_range=(most.zoom - 1,) * 3,
                mode=("bilinear", "nearest"),
            ),
            transforms.RandBiasFieldd("image", prob=strength),
            transforms.RandAdjustContrastd("image", prob=strength),
            transforms.RandGaussianSmoothd("image", prob=0.3 * strength),
            transforms.RandRicianNoised("image", prob=0.5 * strength, std=0.05),
            transforms.NormalizeIntensityd("image"),
        ]
    )


def times_faster(ours: Callable[[], object], theirs: Callable[[], object]) -> float:
    """The median over rounds that take turns."""
    rounds = []
    for _ in range(5):
        marks = [time.perf_counter(), ours(), time.perf_counter(), theirs(), time.perf_counter()]
        rounds.append((marks[4] - marks[2]) / (marks[2] - marks[0]))
    return float(np.median(rounds))


def importing(module: str) -> Callable[[], object]:
    """In a new process."""
    return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)


def main() -> None:
    """Print how many times faster ours are."""
    scan, (crop, label) = data.whole_scan(), data.pairs("biatrial/pool")[0]
    grid = scan.grid.axial((0.9, 0.9, 2))
    data.show(
        "Resampling the whole scan",
        times_faster(lambda: resample(scan, grid), lambda: resampled_by_monai(scan, grid)),
        1,
    )
    with tempfile.TemporaryDirectory() as folder:
        case = Case.write(Path(folder, "case"), crop, targets_of(label), crop.grid)
        arrays = {name: np.float32(getattr(case, name))[None] for name in ("image", "allowed")}
        theirs, rng = patches_by_monai(_PATCH, Augmentation()), Rng(0)
        ratio = times_faster(
            lambda: draw_patch(case, _PATCH, Augmentation(), rng), lambda: theirs(arrays)
        )
    data.show("Drawing an augmented patch", ratio, 1)
    ours = importing("biatrial.training.patches")
    data.show("Importing, with torch", times_faster(ours, importing("monai.transforms")), 1)


if __name__ == "__main__":
    main()
