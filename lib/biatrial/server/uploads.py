"""Files that come with a request."""

import itertools
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from fastapi import UploadFile

from biatrial.errors import VolumeFileError
from biatrial.volumes.files import SUFFIXES, only_volume, read_stored, suffix_of, write_volume
from biatrial.volumes.formats.stored import DETACHED, is_dicom

MAX_UNZIPPED_BYTES = 2**31
MAX_ZIPPED_FILES = 10_000

_BEST_ZIP_RATIO = 200  # a series of real slices shrinks a few times
_PLAIN_NAME = re.compile(r"[^.\0][^\0]{0,79}")


class PickSeriesError(VolumeFileError):
    """An upload has several series that could be the LGE."""

    def __init__(self, message: str, series: dict[str, str]) -> None:
        super().__init__(message)
        #: What each is, by the key that picks it.
        self.series = series


@dataclass(frozen=True)
class Received:
    """An upload on disk: an image file, or a flat folder of DICOM."""

    path: Path
    #: Its name on the client, less any folders.
    name: str


def receive_file(upload: UploadFile, folder: Path) -> Received:
    """Put one file in a folder. The client's name gives it nothing but its suffix."""
    name = _name_of(upload)
    if suffix_of(name) in DETACHED:
        raise VolumeFileError(
            f"{name}: it is a header without its data. Send both files, or save it as .nrrd."
        )
    # 3D Slicer gives every file the suffix in its settings, even a scan.
    suffix = (suffix_of(name) or "").removeprefix(".seg")
    return Received(_copied(upload.file, folder / f"upload{suffix}"), name)


def receive_scan(
    uploads: Sequence[UploadFile], folder: Path, series: str | None = None
) -> Received:
    """Put a scan in a folder: an image file, a header with its data, or DICOM, which may be zipped.

    Of DICOM, only the LGE series is kept.

    Raises:
        PickSeriesError: if it is not plain which that is. Give one of its keys as `series`.
    """
    names = list(map(_name_of, uploads))
    images = [name for name in names if suffix_of(name)]
    if images and len(uploads) == 1:
        return receive_file(uploads[0], folder)
    if len(images) == 1 and len(uploads) == 2 and suffix_of(images[0]) in DETACHED:
        return _joined(uploads, images[0], folder)
    if images:
        raise VolumeFileError(f"{images[0]}: it came with other files. Send one scan at a time.")

    (dicom := folder / "upload").mkdir()
    on_client = dict(_unpacked(uploads, dicom))
    if not any(map(is_dicom, on_client)):
        raise VolumeFileError(
            f"{names[0]}: not an image. Send DICOM, or one file that ends in {', '.join(SUFFIXES)}."
        )
    kept = _series_in(dicom, on_client, names[0], series)
    for stray in on_client.keys() - kept:
        stray.unlink()
    is_zip = names[0].lower().endswith(".zip")
    return Received(
        dicom, names[0][: -len(".zip")] if is_zip else PurePosixPath(on_client[min(kept)]).name
    )


def _series_in(folder: Path, on_client: dict[Path, str], name: str, key: str | None) -> set[Path]:
    from biatrial.volumes.formats.dicom import SeveralSeriesError, find_series  # slow to import

    if key and folder / key not in on_client:
        raise VolumeFileError(f"{name}: it has no series {key!r}. Send it again, and pick one.")
    try:
        found = find_series(folder / key if key else folder, name)
    except SeveralSeriesError as error:
        titles = {k: f"{t}, such as {on_client[folder / k]}" for k, t in error.candidates.items()}
        raise PickSeriesError(
            f"{name}: several series could be the LGE volume: {'; '.join(titles.values())}. "
            "Pick one, or send its files alone.",
            titles,
        ) from None
    return {frame.file for frame in found.frames}


def _joined(uploads: Sequence[UploadFile], header: str, folder: Path) -> Received:
    """A header and its data, as one NRRD."""
    (pair := folder / "pair").mkdir()
    for upload in uploads:
        if not _PLAIN_NAME.fullmatch(name := _name_of(upload)):
            raise VolumeFileError(f"{header}: {name!r} cannot name a file. Save it as .nrrd.")
        _copied(upload.file, pair / name)
    write_volume(only_volume(read_stored(pair / header, header), header), folder / "upload.nrrd")
    shutil.rmtree(pair)
    return Received(folder / "upload.nrrd", header)


def _unpacked(uploads: Sequence[UploadFile], folder: Path) -> Iterator[tuple[Path, str]]:
    """Each file or member of a zip, and its name. It is stored under a number, so within folder."""
    paths = (folder / f"{number}.dcm" for number in itertools.count())
    room, places = MAX_UNZIPPED_BYTES, MAX_ZIPPED_FILES
    for upload in uploads:
        if not (name := _name_of(upload)).lower().endswith(".zip"):
            yield _copied(upload.file, next(paths)), name
            continue
        try:
            with zipfile.ZipFile(upload.file) as zipped:
                members = [m for m in zipped.infolist() if not m.is_dir()]
                size = sum(member.file_size for member in members)
                room, places = room - size, places - len(members)
                if min(room, places) < 0 or size > (upload.size or 0) * _BEST_ZIP_RATIO:
                    raise VolumeFileError(f"{name}: it unpacks to too much. Zip one series.")
                for member in members:
                    with zipped.open(member) as content:
                        yield _copied(content, next(paths)), member.filename
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise VolumeFileError(
                f"{name}: it is damaged or has a password. Zip the series again."
            ) from error


def _name_of(upload: UploadFile) -> str:
    return PureWindowsPath(upload.filename or "").name or "The upload"


def _copied(content: IO[bytes], path: Path) -> Path:
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
    return path
