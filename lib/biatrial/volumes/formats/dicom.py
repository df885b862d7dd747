"""DICOM images: classic or enhanced multi-frame, compressed or not, in any order, by any name."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK
from nibabel import affines
from numpy.typing import NDArray

from biatrial.errors import VolumeFileError
from biatrial.volumes.formats.choosing import Summary, choose_series, is_magnitude
from biatrial.volumes.formats.frames import ERRORS, Frame, frames_of, read_dataset
from biatrial.volumes.formats.stored import Stored, check_size, for_itk, reading, visible_files
from biatrial.volumes.grid import FLIP_RAS_LPS, Grid

SAME_PLACE_MM = 0.05

_UNEVEN_SHARE = 0.04
_NEARLY_PARALLEL = np.cos(np.radians(10))
_MOST_LISTED = 12
_UID_TAGS = ("StudyInstanceUID", "SeriesInstanceUID")
_SERIES_TAGS = ("PatientID", "PatientName", "SeriesNumber", "SeriesDescription", "Modality")

#: Says which series was taken. A server silences it, since a description may name a patient.
choices = logging.getLogger("biatrial.choices")


class SeveralSeriesError(VolumeFileError):
    """It is not plain which series is the LGE."""

    def __init__(self, message: str, candidates: dict[str, Series] | None = None) -> None:
        super().__init__(message)
        #: By the name of a file of each.
        self.candidates = candidates or {}


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel frames of one series, size and kind."""

    frames: Sequence[Frame]

    def __str__(self) -> str:
        title = ("series", self.frames[0].text("SeriesNumber"), repr(self.summary.description))
        return f"{' '.join(filter(None, title))} ({self.facts})"

    @property
    def facts(self) -> str:
        """Its size and kind, which say nothing of the patient."""
        first, summary = self.frames[0], self.summary
        facts = (
            f"{summary.slices} slices",
            f"{summary.step_mm:.3g} mm apart" if summary.step_mm else "",
            " ".join(first.image_type[2:4]),
            f"echo {echo}" if (echo := first.text("EchoNumbers")) not in ("", "0", "1") else "",
        )
        return ", ".join(filter(None, facts))

    @cached_property
    def slices(self) -> list[list[Frame]]:
        """The frames at each position, in order along their normal."""
        if not self.frames[0].is_placed:
            return [[frame] for frame in self.frames]
        depths = np.array([frame.position for frame in self.frames]) @ self.frames[0].axes[:, 2]
        order = depths.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(depths[order]) > SAME_PLACE_MM) + 1
        return [[self.frames[n] for n in alike] for alike in np.split(order, starts)]

    @cached_property
    def positions(self) -> NDArray[np.float64]:
        """Of the slices, shape (n, 3)."""
        return np.array([alike[0].position for alike in self.slices])

    @property
    def gaps(self) -> NDArray[np.float64]:
        """Millimetres from each slice to the next."""
        return np.diff(self.positions, axis=0) @ self.frames[0].axes[:, 2]

    @cached_property
    def summary(self) -> Summary:
        """What it is chosen by."""
        step = float(self.gaps.min()) if len(self.gaps) and self.frames[0].is_placed else None
        return self.frames[0].summary(len(self.slices), step, min(map(len, self.slices)))

    def continues(self, other: Series) -> bool:
        """Whether it is more of the other's slices, which differ in size, tilt or spacing."""
        own, its = self.frames[0], other.frames[0]
        tags = ("SeriesInstanceUID", *_SERIES_TAGS)
        if own.contrast != its.contrast or any(own.text(tag) != its.text(tag) for tag in tags):
            return False
        if not (own.is_placed and its.is_placed):
            return its.is_placed
        normal = its.axes[:, 2]
        apart = abs(np.subtract.outer(self.positions @ normal, other.positions @ normal))
        return bool(abs(own.axes[:, 2] @ normal) > _NEARLY_PARALLEL and apart.min() > SAME_PLACE_MM)

    def require_placed(self, name: str) -> None:
        """Refuse frames that do not say where they lie."""
        if not self.frames[0].is_placed:
            raise VolumeFileError(
                f"{name}: its images lack ImagePositionPatient, ImageOrientationPatient or "
                "PixelSpacing, so they have no place in the patient. Export it again, and have "
                "the anonymiser keep those."
            )

    def grid(self, name: str) -> Grid:
        """Where the voxels lie.

        Raises:
            VolumeFileError: unless the slices are evenly spaced.
        """
        self.require_placed(name)
        if not len(gaps := self.gaps):
            raise VolumeFileError(f"{name}: it is a single slice. Give the whole series.")
        usual = float(np.quantile(gaps, 0.5, method="lower"))
        for number in np.flatnonzero(abs(gaps - usual) > _UNEVEN_SHARE * usual):
            missing = gaps[number] > usual and abs(gaps[number] / usual % 1 - 0.5) > 0.4
            raise VolumeFileError(
                f"{name}: {'a slice is missing' if missing else 'its spacing is uneven'} after "
                f"slice {number + 1}: the next is {gaps[number]:.3g} mm on, and the others are "
                f"{usual:.3g} mm apart. Export the whole series again."
            )
        return self.lattice(np.arange(len(self.slices)), usual, name)

    def lattice(self, numbers: NDArray[np.int64], step_mm: float, name: str) -> Grid:
        """The grid in which the slices have these indices. `step_mm` serves if there is one."""
        first, start = self.slices[0][0], self.positions[0]
        axes = first.axes * (1, 1, step_mm)
        if numbers[-1]:
            axes[:, 2] = (self.positions[-1] - start) / numbers[-1]
        places = np.array([frame.position for alike in self.slices for frame in alike])
        due = start + np.outer(np.repeat(numbers, list(map(len, self.slices))), axes[:, 2])
        if abs((places - due) @ np.linalg.pinv(axes).T).max() > 0.5:
            raise VolumeFileError(
                f"{name}: its slices are not lined up, as when two stacks are saved as one "
                "series. Export the 3D volume by itself."
            )
        shape = (first.header.Columns, first.header.Rows, int(numbers[-1]) + 1)
        return Grid(shape, FLIP_RAS_LPS @ affines.from_matvec(axes, start))


def read(path: Path, name: str) -> Stored:
    """Read the series that `find_series` finds. Second copies of a slice are passed over."""
    series = find_series(path, name, announce=True)
    header = series.frames[0].header
    check_size(shape := (header.Columns, header.Rows, len(series.slices)), name)
    by_file = defaultdict(list)
    for k, alike in enumerate(series.slices):
        for frame in alike:
            by_file[frame.file].append((k, frame))
    voxels, filled = np.empty(shape[::-1], np.float32), set()
    for file, frames in by_file.items():
        pixels = _pixels(frames[0][1], name if file == path else f"{name}, {file.name}")
        for k, frame in frames:
            if k in filled and not np.array_equal(voxels[k], pixels[frame.index], equal_nan=True):
                raise VolumeFileError(
                    f"{name}: it has several images at one position, as a time series has: "
                    f"see slice {k + 1}, in {file.name}. Export the LGE volume by itself."
                )
            voxels[k] = pixels[frame.index]
            filled.add(k)
    return Stored(voxels.T[..., None], series.grid(name).affine)


def find_series(path: Path, name: str, announce: bool = False) -> Series:
    """The LGE volume in a folder and its subfolders, or a DICOMDIR's; or one file's series.

    Raises:
        VolumeFileError: if there is none.
        SeveralSeriesError: if it is not plain which it is.
    """
    folder = path if path.is_dir() else path.parent
    with reading(name, "DICOM", *ERRORS):
        if is_whole := path.is_dir() or path.name.upper() == "DICOMDIR":
            every = _series_among(visible_files(folder), name)
        elif len(own := frames_of(path)) > 1 and "ConcatenationUID" not in own[0].header:
            every = _grouped(own)
        else:
            beside = [file for file in folder.iterdir() if not file.name.startswith(".")]
            every = _series_among({*beside, path}, name)
        found = [s for s in every if is_whole or any(frame.file == path for frame in s.frames)]
        chosen, candidates = choose_series({series: series.summary for series in found})
    if not found:
        raise VolumeFileError(f"{name}: it holds no NIfTI, NRRD or DICOM image. Check the path.")
    if chosen is None:
        raise _several(candidates, folder, name)
    for rest in (series for series in every if series.continues(chosen)):
        raise VolumeFileError(
            f"{name}: some of its slices, such as {rest.frames[0].file.name}, have another size, "
            "orientation or pixel spacing than the rest, or no position. Export the series again."
        )
    if announce and len(found) > 1:
        choices.warning("%s: of %d series, %s is taken as the LGE.", name, len(found), chosen)
    return chosen


def _several(candidates: list[Series], folder: Path, name: str) -> SeveralSeriesError:
    files = [min(f.file for f in series.frames).relative_to(folder) for series in candidates]
    # An archive's series may be several stacks, and its description must not reach the log.
    is_one = (
        len({(s.frames[0].text("SeriesInstanceUID"), s.summary.description) for s in candidates})
        == 1
    )
    titles = [series.facts if is_one else str(series) for series in candidates]
    listed = [f"{title}, such as {file}" for title, file in zip(titles, files, strict=True)]
    patients = len({series.summary.patient for series in candidates})
    studies = len({series.summary.study for series in candidates})
    whose = (
        f", of {patients} patients" if patients > 1 else f", of {studies} studies" * (studies > 1)
    )
    more = f"; and {len(listed) - _MOST_LISTED} more" * (len(listed) > _MOST_LISTED)
    return SeveralSeriesError(
        f"{name}: several series could be the LGE volume{whose}: "
        f"{'; '.join(listed[:_MOST_LISTED])}{more}. Give one file of the right series in place "
        "of the folder, or move that series to a folder of its own.",
        {file.as_posix(): series for series, file in zip(candidates, files, strict=True)},
    )


def _series_among(files: Iterable[Path], name: str) -> list[Series]:
    """A file that cannot be read does not stop the rest. If it is a slice, that is missed."""
    frames, failure = [], None
    for file in sorted(files):
        try:
            with reading(f"{name}, {file.name}", "DICOM", *ERRORS):
                frames += frames_of(file)
        except VolumeFileError as error:
            choices.warning("%s", failure := error)
    if failure and not frames:
        raise failure
    return _grouped(frames)


def _grouped(frames: Sequence[Frame]) -> list[Series]:
    """An anonymiser may give every series one UID, or every slice a UID of its own."""
    frames = [frame for frame in frames if not frame.is_segmentation]
    counts = Counter((tag, frame.text(tag)) for frame in frames for tag in _UID_TAGS)

    def identity(frame: Frame) -> Hashable:
        uids = tuple(frame.text(tag) * (counts[tag, frame.text(tag)] > 1) for tag in _UID_TAGS)
        kind = frame.header.Rows, frame.header.Columns, is_magnitude(frame.image_type)
        return uids, *map(frame.text, _SERIES_TAGS), *kind, frame.is_placed

    found: list[Series] = []
    for alike in _split(frames, identity):
        for stack in map(Series, _parallel(alike)):
            repeats = len(stack.frames) > len(stack.slices)
            found += map(Series, _split(stack.frames, lambda f: f.contrast)) if repeats else [stack]
    return found


def _split(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _parallel(frames: list[Frame]) -> Iterable[list[Frame]]:
    axes = np.nan_to_num([frame.axes for frame in frames], posinf=0, neginf=0)
    left = np.arange(len(frames))
    while len(left):
        alike = abs(axes[left] - axes[left[0]]).max(axis=(1, 2)) < 1e-3
        yield [frames[n] for n in left[alike]]
        left = left[~alike]


def decoded(frame: Frame, name: str) -> NDArray[np.float32]:
    """All the frames of its file. SimpleITK has every common decoder, which pydicom lacks."""
    header = frame.header
    if header.get("SamplesPerPixel", 1) != 1:
        raise VolumeFileError(f"{name}: its pixels are colours. Export the original series.")
    shape = (frame.count, header.Rows, header.Columns)
    check_size(shape, name)
    try:
        with for_itk(frame.file) as file:
            image = SimpleITK.ReadImage(file, SimpleITK.sitkFloat32, "GDCMImageIO")
    except RuntimeError:  # it also refuses a file for tags that are not needed, as a spacing of 0
        slope, intercept = Frame(frame.file, header).rescale
        stored = read_dataset(frame.file, pixels=True).pixel_array.reshape(shape)
        return (stored * float(slope) + intercept).astype(np.float32)
    return SimpleITK.GetArrayFromImage(image).reshape(shape)


def _pixels(frame: Frame, name: str) -> NDArray[np.float32]:
    with reading(name, "DICOM", *ERRORS):
        pixels = decoded(frame, name)
        # SimpleITK scales all the frames as it does the first, though each may have its own scale.
        scales = [Frame(frame.file, frame.header, index).rescale for index in range(len(pixels))]
        slopes, intercepts = np.array(scales, np.float32).T[..., None, None]
        return (pixels - intercepts[0]) * (slopes / slopes[0]) + intercepts
