"""Where a team's scans are. Here: a folder, whose files are only ever read."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from biatrial.datasets.manifest import Entry
from biatrial.errors import BiatrialError, ConflictError, NotFoundError, VolumeFileError
from biatrial.storage import atomic, stamp_of
from biatrial.volumes.files import is_dicom, suffix_of
from biatrial.volumes.formats.stored import reading

_NEW_ID = re.compile(r"\w[^\x00-\x1f/\\:*?\"<>|]{0,99}")


@dataclass(frozen=True)
class Found:
    """A scan as its source lists it."""

    #: Text that changes whenever the scan does.
    stamp: str
    #: What its DICOM tags say.
    tags: Entry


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


class Folder:
    """Image files, and folders of DICOM, at any depth."""

    def __init__(self, root: Path, home: Path) -> None:
        if not root.is_dir():
            raise NotFoundError(f"{root}: there is no such folder. Give the folder of scans.")
        self.root = root.resolve()
        self._home = home.resolve()

    def listing(self) -> dict[str, Found]:
        """Every scan. Hidden files, labels and the workspace are passed over."""
        return dict(self._scans_in(self.root, ""))

    def is_current(self, path: str, stamp: str | None) -> bool:
        """Whether the sizes and times of its files are the same."""
        scan = self.root / path
        return stamp == (_joint_stamp(_visible(scan)) if scan.is_dir() else stamp_of(scan))

    def file(self, path: str, stamp: str | None) -> Path:
        """Where it is."""
        return self.root / path

    def add(self, scan_id: str, upload: Path) -> None:
        """Copy a file, or a flat folder of DICOM, in under a new name."""
        if not _NEW_ID.fullmatch(scan_id) or scan_id == "labels":
            raise BiatrialError(
                f"{scan_id!r} cannot name a file. Use up to 100 letters and digits."
            )
        target = self.root / f"{scan_id}{suffix_of(upload.name) or ''}"
        if target.exists():
            raise ConflictError(f"{target.name} is already in the folder. Rename this scan.")
        with atomic(target) as staged:
            (shutil.copytree if upload.is_dir() else shutil.copyfile)(upload, staged)

    def _scans_in(self, folder: Path, prefix: str) -> Iterator[tuple[str, Found]]:
        entries = _visible(folder)
        for entry in entries:
            if suffix_of(entry.name) not in (None, ".seg.nrrd") and (stamp := stamp_of(entry)):
                yield prefix + entry.name, Found(stamp, Entry())
            elif entry.is_dir() and entry.name not in ("labels", "__MACOSX"):
                real = Path(entry).resolve()
                loops = folder.resolve().is_relative_to(real)
                if real != self._home and not loops and os.access(real, os.R_OK | os.X_OK):
                    yield from self._scans_in(Path(entry), f"{prefix}{entry.name}/")
        stamp = _joint_stamp(entries)
        if tags := _volume_tags(folder, stamp):
            yield prefix.rstrip("/") or ".", Found(stamp, tags)


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    return sorted((e for e in os.scandir(folder) if e.name[0] != "."), key=lambda e: e.name)


def _joint_stamp(entries: list[os.DirEntry[str]]) -> str:
    """One stamp for the files of a folder that may be DICOM."""
    stamps = [stamp_of(entry) for entry in entries if not suffix_of(entry.name)]
    return hashlib.sha256(str(list(filter(None, stamps))).encode()).hexdigest()[:24]


@lru_cache(2**15)
def _volume_tags(folder: Path, stamp: str) -> Entry | None:
    """The patient and the site, if the folder's own files have MR slices enough for a volume."""
    files = [Path(entry) for entry in _visible(folder) if not suffix_of(entry.name)]
    for file in files:
        with suppress(OSError, VolumeFileError):  # it is named if the scan is opened
            if is_dicom(file) and (tags := _mr_tags(file, len(files))):
                return tags
    return None


def _mr_tags(file: Path, neighbours: int) -> Entry | None:
    from biatrial.volumes.formats import dicom  # slow to import

    with reading(file.name, "DICOM", *dicom.ERRORS):
        header = dicom.header_of(file)
        if header is None or header.get("Modality") != "MR":
            return None
        slices = max(neighbours, int(header.get("NumberOfFrames") or 1))
        return Entry.from_tags(header) if slices >= dicom.LEAST_SLICES else None
