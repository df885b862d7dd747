"""The real scans that benchmarks run on, and what they share."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from biatrial.datasets.folder import Example, examples_in
from biatrial.evaluation.metrics import added_path_mm, dice
from biatrial.segmentation.batch import load_segmenter
from biatrial.volumes.files import read_scan
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan

Pair = tuple[Scan, LabelMap]
Drafting = Callable[[Scan], LabelMap]

COLUMNS = ("wall", "RA", "LA", "RA wall", "LA wall")
#: Voxels of the whole scan that its README places.
LANDMARKS = {Structure.LA_CAVITY: (330, 355, 23), Structure.RA_CAVITY: (275, 295, 18)}

_MERGED = ((1, 2), (3,), (4,), (1,), (2,))


def real(path: str) -> Path:
    """A path among the real scans."""
    if not (folder := os.environ.get("BIATRIAL_REAL_DATA")):
        raise SystemExit(
            "Set BIATRIAL_REAL_DATA to the folder of real scans: see docs/benchmarks.md."
        )
    return Path(folder, path)


def examples(folder: str) -> list[Example]:
    """A data set such as "biatrial/pool". Each wall voxel goes to the nearer cavity."""
    scheme = Scheme.THREE_CLASS if folder.startswith("biatrial") else Scheme.LEFT_ATRIUM
    return examples_in(real(folder), scheme)


@cache
def pairs(folder: str) -> list[Pair]:
    """Its scans and labels."""
    return [example.read() for example in examples(folder)]


@cache
def whole_scan() -> Scan:
    """The 640 x 640 x 44 scan."""
    return read_scan(real("full-scan/lge.nii.gz"))


def drafting(model: Path | None) -> Drafting:
    """A model's drafts. A scan that it refuses gets an empty label, and so a Dice of 0."""
    return load_segmenter(model, "auto").segment_or_empty


def dices(label: NDArray[np.uint8], true: NDArray[np.uint8]) -> NDArray[np.float64]:
    """In the order of `COLUMNS`."""
    return np.array([dice(np.isin(label, values), np.isin(true, values)) for values in _MERGED])


def path_mm(label: LabelMap, true: LabelMap) -> float:
    """The outline that a person would have to draw, over all four structures."""
    return sum(added_path_mm(label.voxels == s, true.voxels == s, true.grid) for s in Structure)


def mean_dices(draft: Drafting, cases: Iterable[Pair]) -> NDArray[np.float64]:
    """Over some scans."""
    return np.mean([dices(draft(scan).voxels, true.voxels) for scan, true in cases], axis=0)


def has_landmarks(label: LabelMap, shift: tuple[int, int, int] = (0, 0, 0)) -> bool:
    """Whether a label of the whole scan, moved by some voxels, has both atria in their places."""
    return all(label.voxels[tuple(np.add(at, shift))] == value for value, at in LANDMARKS.items())


def is_right(label: LabelMap) -> bool:
    """Whether a label of the whole scan has the landmarks, and lies mostly in its README's box."""
    inside = label.cropped(np.s_[235:416, 230:401, 8:35])
    return has_landmarks(label) and bool((inside.counts[1:] > 0.8 * label.counts[1:]).all())


def show(title: str, values: Iterable[float] | float, digits: int = 3, goal: str = "") -> None:
    """Print one line of results."""
    text = " / ".join(f"{value:.{digits}f}" for value in np.atleast_1d(values))
    print(f"{title:<70} {text:<26} {goal}".rstrip(), flush=True)
