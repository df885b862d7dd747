"""Scans made ready for one stage, kept on disk so that memory does not grow with their number."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from biatrial.segmentation.intensity import windowed
from biatrial.storage import atomic
from biatrial.training.targets import ANYTHING, BACKGROUND, Targets
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import as_tensor, resample
from biatrial.volumes.volume import LabelMap, Scan

_FOCUS_POINTS = 512
_EDITED_SHARE = 0.6


@dataclass(frozen=True)
class Case:
    """A folder of arrays, indexed (k, j, i), on the grid that a stage works on."""

    folder: Path

    @classmethod
    def write(
        cls, folder: Path, scan: Scan, targets: Targets, grid: Grid, edited: LabelMap | None = None
    ) -> Self:
        """Store the part of a scan and of its targets that lies on `grid`, unless that is done.

        Where a mask of what a person `edited` is given, most patches will be centred in it.
        """
        if folder.exists():
            return cls(folder)
        image = windowed(as_tensor(resample(scan, grid)))[0].half().numpy()
        allowed = resample(targets, grid).voxels.T
        allowed[allowed == 0] = ANYTHING
        focus = np.argwhere((allowed[:, ::2, ::2] & BACKGROUND) == 0) * (1, 2, 2)
        if not len(focus):
            focus = np.array([allowed.shape]) // 2
        if edited and len(edits := np.argwhere(resample(edited, grid).voxels.T)):
            rest = round(_FOCUS_POINTS * (1 - _EDITED_SHARE))
            focus = np.concatenate([_evenly(edits, _FOCUS_POINTS - rest), _evenly(focus, rest)])
        arrays = {
            "image": image,
            "allowed": allowed,
            "focus": _evenly(focus, _FOCUS_POINTS),
            "spacing": grid.spacing[::-1],
        }
        with atomic(folder) as staged:
            staged.mkdir()
            for name, array in arrays.items():
                np.save(staged / name, array)
        return cls(folder)

    @property
    def image(self) -> NDArray[np.float16]:
        """Intensities from 0 to 1."""
        return self._mapped("image")

    @property
    def allowed(self) -> NDArray[np.uint8]:
        """The targets."""
        return self._mapped("allowed")

    @property
    def focus(self) -> NDArray[np.int64]:
        """Indices of some voxels in the atria, shape (n, 3)."""
        return self._mapped("focus")

    @property
    def spacing(self) -> NDArray[np.float64]:
        """Millimetres between voxels."""
        return self._mapped("spacing")

    def _mapped(self, name: str) -> NDArray[Any]:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))


def _evenly(points: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    return points[np.arange(count) * len(points) // count]
