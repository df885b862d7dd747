"""Where a team's scans are. Here: a folder, whose files are only ever read."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from biatrial.datasets.manifest import Entry
from biatrial.errors import BiatrialError, ConflictError, NotFoundError
from biatrial.storage import atomic, stamp_of
from biatrial.volumes.files import files_of, suffix_of
from biatrial.volumes.finding import image_frames, is_scan_file, may_hold_scans
from biatrial.volumes.formats.choosing import LEAST_SLICES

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
        return stamp == (_joint_stamp(_visible(scan)) if scan.is_dir() else _stamp(scan))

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
            if is_scan_file(entry.name) and (stamp := _stamp(Path(entry))):
                yield prefix + entry.name, Found(stamp, Entry())
            elif entry.is_dir() and may_hold_scans(entry.name):
                real = Path(entry).resolve()
                loops = folder.resolve().is_relative_to(real)
                if real != self._home and not loops and os.access(real, os.R_OK | os.X_OK):
                    yield from self._scans_in(Path(entry), f"{prefix}{entry.name}/")
        stamp = _joint_stamp(entries)
        if tags := _volume_tags(folder, stamp):
            yield prefix.rstrip("/") or ".", Found(stamp, tags)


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
def _volume_tags(folder: Path, stamp: str) -> Entry | None:
    """The patient and the site, if the folder's own files have MR slices enough for a volume."""
    files = [Path(entry) for entry in _visible(folder) if not suffix_of(entry.name)]
    for frame in image_frames(files):
        if frame.text("Modality") in ("MR", "") and max(len(files), frame.count) >= LEAST_SLICES:
            return Entry.from_tags(frame.header)
    return None
