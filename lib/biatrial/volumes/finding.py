"""Finding the scans, and the labels, in a folder."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from biatrial.errors import VolumeFileError
from biatrial.volumes.files import image_files, stem_of, suffix_of
from biatrial.volumes.formats.choosing import LEAST_SLICES
from biatrial.volumes.formats.stored import is_dicom, reading, visible_files

if TYPE_CHECKING:
    from biatrial.volumes.formats.frames import Frame

_NO_SCANS = ("labels", "__MACOSX")


def is_scan_file(name: str) -> bool:
    """Whether a name is that of a scan in any format but DICOM."""
    return not name.startswith(".") and suffix_of(name) not in (None, ".seg.nrrd")


def may_hold_scans(folder: str) -> bool:
    """Whether a subfolder of this name is searched."""
    return not folder.startswith(".") and folder not in _NO_SCANS


def name_of(scan: Path) -> str:
    """What a scan's label is named after: its file less the suffix, or its folder."""
    if scan.name.upper() == "DICOMDIR":
        scan = scan.parent
    return scan.resolve().name if scan.is_dir() else stem_of(scan.name)


def scans_in(folder: Path, missing_ok: bool = False) -> dict[str, Path]:
    """By name: a folder's image files, its multi-frame DICOM files and its subfolders of DICOM.

    Slices that lie loose in it make the folder itself one more.
    """
    files = image_files(folder, missing_ok)
    found = {name: path for name, path in files.items() if is_scan_file(path.name)}
    for scan in _dicom_scans(folder) if folder.is_dir() else ():
        if (first := found.setdefault(name_of(scan), scan)) != scan:
            raise VolumeFileError(f"{scan}: {first.name} has the same name. Rename one.")
    return dict(sorted(found.items()))


def scans_at(path: Path) -> list[Path]:
    """The scans that a path on a command line means. One study's DICOM is one, however it lies."""
    scans = list(scans_in(path, missing_ok=True).values())
    if any(is_scan_file(scan.name) for scan in scans):
        return scans
    firsts = filter(None, map(first_frame, scans))
    studies = {(frame.text("PatientID"), frame.text("StudyInstanceUID")) for frame in firsts}
    return scans if len(studies) > 1 else [path]


def label_files(folder: Path) -> dict[str, Path]:
    """By name: the labels in a folder, which may be missing. DICOM-SEG files are among them."""
    segs = sorted(folder.glob("[!.]*.dcm", case_sensitive=False))
    return {stem_of(path.name): path for path in segs} | image_files(folder, missing_ok=True)


def first_frame(scan: Path) -> Frame | None:
    """One frame of a DICOM file or folder, for its patient and study; None for other formats."""
    return next(image_frames(visible_files(scan) if scan.is_dir() else [scan]), None)


def image_frames(files: Iterable[Path]) -> Iterator[Frame]:
    """The first frame of each DICOM image. What cannot be read is named when it is opened."""
    for file in files:
        with suppress(VolumeFileError), reading(file.name, "DICOM"):
            if not suffix_of(file.name) and is_dicom(file):
                from biatrial.volumes.formats import frames  # slow to import

                with reading(file.name, "DICOM", *frames.ERRORS):
                    yield from (f for f in frames.frames_of(file)[:1] if not f.is_segmentation)


def _dicom_scans(folder: Path) -> Iterator[Path]:
    entries = [path for path in sorted(folder.iterdir()) if may_hold_scans(path.name)]
    yield from (path for path in entries if path.is_dir() and first_frame(path))
    for frame in image_frames(entries):
        if frame.count < LEAST_SLICES:
            yield folder
            return
        yield frame.file
