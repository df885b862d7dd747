"""Files that come with a request."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from fastapi import UploadFile

from biatrial.annotation.loop import Loop
from biatrial.errors import VolumeFileError
from biatrial.volumes.files import SUFFIXES, is_dicom, suffix_of

MAX_UNZIPPED_BYTES = 2**31
MAX_ZIPPED_FILES = 10_000

_BEST_ZIP_RATIO = 200  # a series of real slices shrinks a few times


@dataclass(frozen=True)
class Received:
    """An upload on disk: an image file, or a flat folder of DICOM."""

    path: Path
    #: Its name on the client, less any folders.
    name: str


@contextmanager
def scratch(loop: Loop) -> Iterator[Path]:
    """A temporary folder in the workspace."""
    with tempfile.TemporaryDirectory(dir=loop.workspace.scratch) as folder:
        yield Path(folder)


def receive_file(upload: UploadFile, folder: Path, stem: str = "upload") -> Received:
    """Put one file in a folder. The client's name gives it nothing but its suffix."""
    name = PureWindowsPath(upload.filename or "").name or "The upload"
    path = folder / f"{stem}{suffix_of(name) or ''}"
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    if path.suffix == ".nhdr":
        raise VolumeFileError(f"{name}: it is a header without its data. Save it as .nrrd.")
    return Received(path, name)


def receive_scan(uploads: Sequence[UploadFile], folder: Path) -> Received:
    """Put a scan in a folder: an image file, the files of a DICOM series, or a zip of those."""
    if len(uploads) == 1 and suffix_of(uploads[0].filename or ""):
        return receive_file(uploads[0], folder)
    series = folder / "upload"
    series.mkdir()
    files = [receive_file(upload, series, str(n)) for n, upload in enumerate(uploads)]
    name = files[0].name
    if name.lower().endswith(".zip"):
        _unzip(files[0], series)
        name = name[: -len(".zip")]
    for stray in [path for path in series.iterdir() if not is_dicom(path)]:
        stray.unlink()
    if not any(series.iterdir()):
        raise VolumeFileError(
            f"{files[0].name}: not an image. Send DICOM, or one file that ends in "
            f"{', '.join(SUFFIXES)}."
        )
    return Received(series, name)


def _unzip(archive: Received, folder: Path) -> None:
    """Members get numbers for names, so none can land outside the folder."""
    most = min(MAX_UNZIPPED_BYTES, archive.path.stat().st_size * _BEST_ZIP_RATIO)
    try:
        with zipfile.ZipFile(archive.path) as zipped:
            members = zipped.infolist()
            if len(members) > MAX_ZIPPED_FILES or sum(m.file_size for m in members) > most:
                raise VolumeFileError(f"{archive.name}: it unpacks to too much. Zip one series.")
            for number, member in enumerate(members):
                with zipped.open(member) as source, (folder / f"{number}.dcm").open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise VolumeFileError(
            f"{archive.name}: it is damaged or has a password. Zip the series again."
        ) from error
