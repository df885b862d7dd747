"""Where a team's scans are. Here: a folder, whose files are only ever read."""

import hashlib
import os
import re
import shutil
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from biatrial.datasets.manifest import Entry
from biatrial.errors import BiatrialError, ConflictError, NotFoundError, VolumeFileError
from biatrial.storage import atomic, stamp_of
from biatrial.volumes.files import files_of, stem_of, suffix_of
from biatrial.volumes.finding import image_frames, is_scan_file, may_hold_scans
from biatrial.volumes.formats.choosing import ANOTHER_IS_LGE, LEAST_SLICES, Summary, doubts
from biatrial.volumes.formats.stored import is_dicom

if TYPE_CHECKING:
    from pydicom import Dataset

    from biatrial.volumes.formats.frames import Frame

_NEW_ID = re.compile(r"[^.\s].{0,99}")
_NOT_IN_FILE_NAMES = re.compile(r"[\x00-\x1f/\\:*?\"<>|]")
_SAMPLED_FILES = 4  # to tell whether a folder has one series, without reading every header


@dataclass(frozen=True)
class Found:
    """A scan as its source lists it."""

    #: Text that changes whenever the scan does.
    stamp: str
    #: What its DICOM tags say.
    tags: Entry
    #: Why it is not offered until a person has picked it.
    doubt: str = ""

    @classmethod
    def dicom(cls, stamp: str, header: Dataset, doubt: str) -> Self:
        """A series, with the columns by which people know it."""
        date = str(header.get("SeriesDate") or header.get("StudyDate") or "")
        columns = {
            "Date": re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", date),
            "Description": str(header.get("SeriesDescription") or ""),
        }
        return cls(stamp, replace(Entry.from_tags(header), columns=columns), doubt)


type _Series = tuple[Found, Summary]


class ScanSource(Protocol):
    """A folder or an archive. A scan's `path` names it within the source."""

    #: The folder with `scans.csv` and `labels/`.
    root: Path

    def listing(self) -> dict[str, Found]:
        """Every scan, by path."""

    def is_current(self, path: str, stamp: str | None) -> bool:
        """A quick check that a scan is as it was listed."""

    def file(self, path: str, stamp: str | None) -> Path:
        """The scan's file, or its folder of DICOM, on this machine."""

    def add(self, scan_id: str, upload: Path) -> None:
        """Take in a new scan."""


def id_of_upload(name: str) -> str:
    """The ID of a scan that a client calls `7: 3D LGE` or `hand.nii.gz`, and goes on calling so."""
    is_path = re.match(r"\S*[/\\]", name)  # and not a description, such as `7: LGE w/ nav`
    return name if is_path else _NOT_IN_FILE_NAMES.sub("_", stem_of(name)).strip()


class Folder:
    """Image files, and folders of DICOM, at any depth."""

    def __init__(self, root: Path, home: Path) -> None:
        if not root.is_dir():
            raise NotFoundError(f"{root}: there is no such folder. Give the folder of scans.")
        self.root = root.resolve()
        self._home = home.resolve()

    def listing(self) -> dict[str, Found]:
        """Every scan. Hidden files, labels and the workspace are passed over."""
        found: dict[str, Found] = {}
        series = self._gather(self.root, "", found)
        return found | _by_study(series)

    def is_current(self, path: str, stamp: str | None) -> bool:
        """Whether the sizes and times of its files are the same."""
        scan = self.root / path
        if suffix_of(path) and not scan.is_dir():
            return stamp == _stamp(scan)
        folder = scan if scan.is_dir() else scan.parent
        return scan.exists() and stamp == _joint_stamp(_visible(folder))

    def file(self, path: str, stamp: str | None) -> Path:
        """Where it is."""
        return self.root / path

    def add(self, scan_id: str, upload: Path) -> None:
        """Copy a file, or a flat folder of DICOM, in under a new name."""
        if (
            not _NEW_ID.fullmatch(scan_id)
            or _NOT_IN_FILE_NAMES.search(scan_id)
            or scan_id == "labels"
        ):
            raise BiatrialError(
                f"{scan_id!r} cannot name a file. Use up to 100 letters and digits."
            )
        target = self.root / f"{scan_id}{suffix_of(upload.name) or ''}"
        if target.exists():
            raise ConflictError(f"{target.name} is already in the folder. Rename this scan.")
        with atomic(target) as staged:
            (shutil.copytree if upload.is_dir() else shutil.copyfile)(upload, staged)

    def _gather(self, folder: Path, prefix: str, found: dict[str, Found]) -> dict[str, _Series]:
        """Add the scans below a folder to `found`, and return the series of its own files."""
        entries, below = _visible(folder), dict[str, _Series]()
        for entry in entries:
            if is_scan_file(entry.name) and (stamp := _stamp(Path(entry))):
                found[prefix + entry.name] = Found(stamp, Entry())
            elif entry.is_dir() and may_hold_scans(entry.name):
                real = Path(entry).resolve()
                loops = folder.resolve().is_relative_to(real)
                if real != self._home and not loops and os.access(real, os.R_OK | os.X_OK):
                    below |= self._gather(Path(entry), f"{prefix}{entry.name}/", found)
        found |= _by_study(below)
        own = _series_in(folder, _joint_stamp(entries))
        return {(prefix + file).rstrip("/") or ".": series for file, series in own.items()}


def _by_study(neighbours: dict[str, _Series]) -> dict[str, Found]:
    """Every series, since any may have a label already. All but a study's LGE must be picked."""
    studies: dict[tuple[str, str], dict[str, Summary]] = defaultdict(dict)
    for path, (_, summary) in neighbours.items():
        studies[summary.patient, summary.study][path] = summary
    known = {path: doubt for study in studies.values() for path, doubt in doubts(study).items()}
    return {
        path: replace(found, doubt=known.get(path, ANOTHER_IS_LGE))
        for path, (found, _) in neighbours.items()
    }


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    return sorted((e for e in os.scandir(folder) if e.name[0] != "."), key=lambda e: e.name)


def _stamp(image: Path) -> str | None:
    """A detached header stays the same when its voxels are replaced."""
    return " ".join(filter(None, map(stamp_of, files_of(image)))) or None


def _joint_stamp(entries: list[os.DirEntry[str]]) -> str:
    """One stamp for the files of a folder that may be DICOM."""
    stamps = [stamp_of(entry) for entry in entries if not suffix_of(entry.name)]
    return hashlib.sha256(str(list(filter(None, stamps))).encode()).hexdigest()[:24]


@lru_cache(2**15)
def _series_in(folder: Path, stamp: str) -> dict[str, _Series]:
    """The volume that a folder's own files make, under "". If it is not plain which of several
    that is, each is under the name of one of its files.
    """
    entries = list(map(Path, _visible(folder)))
    files = list(filter(_is_readable_dicom, entries))
    sample = list(image_frames({*files[:: len(files) // _SAMPLED_FILES + 1], *files[-1:]}))
    kinds = {(frame.text("SeriesInstanceUID"), frame.image_type) for frame in sample}
    if len(kinds) == 1 and not any(map(Path.is_dir, entries)):
        volumes = {"": (sample[0], sample[0].summary(max(len(files), sample[0].count)))}
    else:
        volumes = _volumes_among(folder) if sample else {}
    return {
        name: (Found.dicom(stamp, frame.header, ""), summary)
        for name, (frame, summary) in volumes.items()
        if summary.modality in ("MR", "") and summary.slices >= LEAST_SLICES
    }


def _is_readable_dicom(path: Path) -> bool:
    return not suffix_of(path.name) and os.access(path, os.R_OK) and is_dicom(path)


def _volumes_among(folder: Path) -> dict[str, tuple[Frame, Summary]]:
    from biatrial.volumes.formats import dicom  # slow to import

    try:
        found = {"": dicom.find_series(folder, folder.name)}
    except dicom.SeveralSeriesError as error:
        found = error.candidates
    except VolumeFileError:
        return {}
    return {
        name: (series.frames[0], series.summary)
        for name, series in found.items()
        if series.frames[0].file.parent == folder
    }
