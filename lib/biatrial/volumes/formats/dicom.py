"""DICOM images: classic or enhanced multi-frame, compressed or not, in any order, by any name."""

import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydicom
import SimpleITK
from nibabel import affines
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError

from biatrial.errors import VolumeFileError
from biatrial.volumes.formats.stored import Stored, check_size, reading
from biatrial.volumes.grid import FLIP_RAS_LPS, Grid

#: Fewer slices than this are a survey or a 2D series, and cannot hold the atria.
LEAST_SLICES = 12
ERRORS = (InvalidDicomError, BytesLengthException, struct.error)

_LGE_WORDS = re.compile(r"LGE|late|delay|PSIR|(?<![A-Z])M?DE(?![A-Z])", re.IGNORECASE)
_SAME_PLACE_MM = 0.05
_UNEVEN_SHARE = 0.04
_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}


@dataclass(frozen=True)
class Frame:
    """One slice: a classic file, or one of a multi-frame file's."""

    file: Path
    header: Dataset
    index: int = 0

    def get(self, group: str, keyword: str) -> Any:
        """An attribute from this frame's functional group, the shared one, or the file itself."""
        own = self.header.get("PerFrameFunctionalGroupsSequence", [])[self.index : self.index + 1]
        holders = (*own, *self.header.get("SharedFunctionalGroupsSequence", []))
        places = [holder[group][0] for holder in holders if holder.get(group)]
        return next((p.get(keyword) for p in (*places, self.header) if keyword in p), None)

    @cached_property
    def position(self) -> NDArray[np.float64]:
        """Of the first pixel, in LPS millimetres."""
        return np.array(self.get("PlanePositionSequence", "ImagePositionPatient"), float)

    @cached_property
    def axes(self) -> NDArray[np.float64]:
        """The steps along a row and down a column, and the unit normal, as columns."""
        cosines = self.get("PlaneOrientationSequence", "ImageOrientationPatient")
        across, down = np.array(cosines, float).reshape(2, 3)
        height, width = self.get("PixelMeasuresSequence", "PixelSpacing")
        return np.column_stack([across * width, down * height, np.cross(across, down)])

    @property
    def rescale(self) -> tuple[float, float]:
        """The slope and the intercept of its stored values."""
        group = "PixelValueTransformationSequence"
        return self.get(group, "RescaleSlope") or 1, self.get(group, "RescaleIntercept") or 0

    @property
    def is_magnitude(self) -> bool:
        """Whether it is not the phase, or a phase-sensitive reconstruction."""
        kinds = self.get("MRImageFrameTypeSequence", "ComplexImageComponent") or ""
        return not _NOT_MAGNITUDE & {kinds, *self.header.get("ImageType", [])}


@dataclass(frozen=True)
class Series:
    """Parallel frames of one series and size, in order along their normal."""

    frames: list[Frame]

    @classmethod
    def of(cls, frames: list[Frame]) -> Self:
        """Put parallel frames in order."""
        normal = frames[0].axes[:, 2]
        return cls(sorted(frames, key=lambda frame: frame.position @ normal))

    def __str__(self) -> str:
        first = self.frames[0]
        title = f"{first.header.get('SeriesNumber', '')} {self.description!r}"
        return f"series {title} ({len(self.frames)} slices, such as {first.file.name})"

    @property
    def description(self) -> str:
        """What the scanner called it."""
        return str(self.frames[0].header.get("SeriesDescription", ""))

    @property
    def gaps(self) -> NDArray[np.float64]:
        """Millimetres from each frame to the next."""
        return (
            np.diff([frame.position for frame in self.frames], axis=0) @ self.frames[0].axes[:, 2]
        )

    def grid(self, name: str) -> Grid:
        """Where the voxels lie.

        Raises:
            VolumeFileError: unless the frames are evenly spaced.
        """
        first, last, gaps = self.frames[0], self.frames[-1], self.gaps
        if not len(gaps):
            raise VolumeFileError(f"{name}: it is a single slice. Give the whole series.")
        if gaps.min() < _SAME_PLACE_MM:
            raise VolumeFileError(
                f"{name}: it has several images at one position, as a time series has. "
                "Export the LGE volume by itself."
            )
        usual = float(np.median(gaps))
        for number in np.flatnonzero(abs(gaps - usual) > _UNEVEN_SHARE * usual):
            missing = gaps[number] > usual and abs(gaps[number] / usual % 1 - 0.5) > 0.4
            raise VolumeFileError(
                f"{name}: {'a slice is missing' if missing else 'its spacing is uneven'} after "
                f"slice {number + 1}: the next is {gaps[number]:.3g} mm on, and the others are "
                f"{usual:.3g} mm apart. Export the whole series again."
            )
        axes = np.column_stack([first.axes[:, :2], (last.position - first.position) / len(gaps)])
        shape = (first.header.Columns, first.header.Rows, len(self.frames))
        return Grid(shape, FLIP_RAS_LPS @ affines.from_matvec(axes, first.position))


def read(path: Path, name: str) -> Stored:
    """Read the series that `find_series` finds."""
    series = find_series(path, name)
    with reading(name, "DICOM", *ERRORS):
        grid = series.grid(name)
        check_size(grid.shape, name)
        voxels = np.empty(grid.shape[::-1], np.float32)
        by_file = defaultdict(list)
        for k, frame in enumerate(series.frames):
            by_file[frame.file].append((k, frame))
        for file, frames in by_file.items():
            pixels = _pixels(file, frames[0][1].header, name)
            for k, frame in frames:
                voxels[k] = pixels[frame.index]
        return Stored(voxels.T[..., None], grid.affine)


def find_series(path: Path, name: str) -> Series:
    """The LGE volume in a folder and its subfolders; or, given one file, that file's series.

    Raises:
        VolumeFileError: if there is none, or several series could be the one.
    """
    with reading(name, "DICOM", *ERRORS):
        if path.is_file():
            found = _grouped(frames_in([path]))
            if found and len(found[0].frames) == 1:
                beside = _grouped(frames_in(sorted(path.parent.iterdir())))
                uid = found[0].frames[0].header.SOPInstanceUID
                found = [s for s in beside if any(f.header.SOPInstanceUID == uid for f in s.frames)]
        else:
            found = _grouped(frames_in(sorted(path.rglob("*"))))
        for is_likelier in (
            lambda series: len(series.frames) >= LEAST_SLICES,
            lambda series: series.frames[0].header.get("Modality") == "MR",
            lambda series: (series.gaps > _SAME_PLACE_MM).all(),
            lambda series: _LGE_WORDS.search(series.description),
            lambda series: series.frames[0].is_magnitude,
        ):
            found = list(filter(is_likelier, found)) or found
    if not found:
        raise VolumeFileError(f"{name}: it holds no NIfTI, NRRD or DICOM image. Check the path.")
    if len(found) > 1:
        raise VolumeFileError(
            f"{name}: several series could be the LGE volume: {'; '.join(map(str, found[:12]))}. "
            "Give one file of the right series in place of the folder, or move that series to a "
            "folder of its own."
        )
    return found[0]


def header_of(file: str | os.PathLike[str]) -> Dataset | None:
    """A file's attributes less its pixels; None if it is not DICOM."""
    try:
        return pydicom.dcmread(os.fspath(file), stop_before_pixels=True)
    except InvalidDicomError, IsADirectoryError:
        return None


def frames_in(files: Iterable[Path]) -> Iterator[Frame]:
    """The frames that have a place in the patient. Second copies and stray files are left out."""
    seen = set()
    for file in files:
        if (header := header_of(file)) is None or "Rows" not in header:
            continue
        if header.SOPInstanceUID not in seen:
            seen.add(header.SOPInstanceUID)
            count = len(header.get("PerFrameFunctionalGroupsSequence", [])) or 1
            frames = [Frame(file, header, index) for index in range(count)]
            yield from (frame for frame in frames if frame.position.shape == (3,))


def _grouped(frames: Iterable[Frame]) -> list[Series]:
    stacks: dict[tuple[object, ...], list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        header = frame.header
        if header.get("Modality") != "SEG":
            alike = stacks[
                header.SeriesInstanceUID, header.Rows, header.Columns, frame.is_magnitude
            ]
            parallel = [s for s in alike if np.allclose(s[0].axes, frame.axes, atol=1e-3)]
            if parallel:
                parallel[0].append(frame)
            else:
                alike.append([frame])
    return [Series.of(stack) for alike in stacks.values() for stack in alike]


def _pixels(file: Path, header: Dataset, name: str) -> NDArray[np.float32]:
    """A file's frames, rescaled. SimpleITK has every common decoder, which pydicom lacks."""
    shape = (int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns)
    check_size(shape, name)
    image = SimpleITK.ReadImage(file, SimpleITK.sitkFloat32, "GDCMImageIO")
    pixels = SimpleITK.GetArrayFromImage(image).reshape(shape)
    # It scales all the frames as it does the first, though each may have a scale of its own.
    scales = [Frame(file, header, index).rescale for index in range(shape[0])]
    slopes, intercepts = np.array(scales, np.float32).T[..., None, None]
    return (pixels - intercepts[0]) * (slopes / slopes[0]) + intercepts
