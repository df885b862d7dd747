"""What every reader returns, and the limits that every reader keeps."""

import math
import re
import struct
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isal import isal_zlib
from numpy.typing import NDArray

from biatrial.errors import VolumeFileError
from biatrial.volumes.grid import Affine, Grid, as_shape
from biatrial.volumes.origin import Origin

#: A 640 x 640 x 640 volume fits; an atrial scan is about a fifteenth of that.
MAX_VOXELS = 2**28

#: The headers whose voxels are in a second file.
DETACHED = (".nhdr", ".mhd")

UNORIENTED = (
    "its header gives no orientation, so it is taken as axial LPS. If the heart is mirrored or "
    "upside down, convert it from DICOM again"
)

_BEST_COMPRESSION = 1100  # deflate cannot exceed 1032 to 1
#: A file with no preamble begins with a low tag of group 2 or 8, and then a type or a short length.
_FIRST_TAG = re.compile(
    rb"DICM|[\x02\x08]\0[\0-\x60]\0([A-Z]{2}|.\0\0\0)|\0\x08\0[\0-\x60][A-Z]{2}", re.DOTALL
)
_UNDECODED = re.compile("[\udc80-\udcff]")
_UNREADABLE: tuple[Any, ...] = (
    OSError, EOFError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError,
    RuntimeError, StopIteration, struct.error, zlib.error, isal_zlib.error,
)  # fmt: skip


@dataclass(frozen=True)
class Segment:
    """A named value in one layer of a file."""

    name: str
    value: int
    layer: int = 0


@dataclass(frozen=True)
class Stored:
    """What a file holds. `layers` has shape (i, j, k, layer); most files have one layer."""

    layers: NDArray[Any]
    affine: Affine
    segments: list[Segment] = field(default_factory=list)
    #: The header's free text.
    note: str = ""
    #: What had to be assumed about its geometry.
    caution: str | None = None
    #: Whose work it is, in a format that has no room for a seal.
    origin: Origin = Origin.UNKNOWN

    @property
    def grid(self) -> Grid:
        """Where the voxels lie."""
        return Grid(as_shape(self.layers.shape[:3]), self.affine)


class MalformedError(ValueError):
    """A reader's own finding. Unlike a library's message, it is safe to show."""


def is_dicom(path: Path) -> bool:
    """Whether a file begins as DICOM files do."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or bool(_FIRST_TAG.match(start))


def visible_files(folder: Path) -> list[Path]:
    """The files in a folder and its subfolders, but for hidden ones."""
    found, seen = list[Path](), set[Path]()
    for parent, folders, files in folder.walk(follow_symlinks=True):
        seen.add(parent.resolve())
        visible = (name for name in folders if name[0] != "." and name != "__MACOSX")
        folders[:] = [name for name in visible if (parent / name).resolve() not in seen]
        found += [parent / name for name in files if name[0] != "."]
    return sorted(found)


def beside_header(header: Path, data: str, name: str) -> Path:
    """The file of voxels that a detached header names, which may lie nowhere but beside it."""
    data = data.removeprefix("./")
    if header.suffix.lower() not in DETACHED or Path(data).name != data or "%" in data:
        raise VolumeFileError(
            f"{name}: its data is not in the file, or in one file beside a "
            f"{' or '.join(DETACHED)} header. Save it as .nrrd or .mha."
        )
    if not (path := header.parent / data).is_file():
        raise VolumeFileError(f"{name}: its voxels are in {data}, which is missing. Copy both.")
    return path


@contextmanager
def for_itk(file: Path, *beside: Path) -> Iterator[Path]:
    """A path that SimpleITK can take: a link, if the file's own is not UTF-8."""
    if not _UNDECODED.search(str(file)):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        links = {Path(folder, _UNDECODED.sub("_", f"_{file.name}")): file}
        for link, target in (links | {Path(folder, path.name): path for path in beside}).items():
            link.symlink_to(target.absolute())
        yield next(iter(links))


def check_size(shape: Sequence[int], name: str) -> None:
    """Refuse a header's shape before anything is allocated for it."""
    described = " x ".join(map(str, shape))
    if len(shape) < 3 or min(shape) < 1:
        raise VolumeFileError(f"{name}: it is {described} voxels, not 3D. Give the whole volume.")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise VolumeFileError(
            f"{name}: it is {described} voxels, and the limit is {MAX_VOXELS:,}. "
            "Crop it to the chest."
        )


def check_room(path: Path, shape: Sequence[int]) -> None:
    """Refuse a file that is too small to hold its voxels, however well they were compressed."""
    if math.prod(map(int, shape)) > path.stat().st_size * _BEST_COMPRESSION:
        raise MalformedError("it is far too small for the size in its header")


@contextmanager
def reading(name: str, kind: str, *own_errors: type[Exception]) -> Iterator[None]:
    """Turn a library's failure into a message. Its own may quote paths and patients' details."""
    failures: tuple[type[Exception], ...] = (*_UNREADABLE, *own_errors)
    try:
        yield
    except PermissionError:
        raise VolumeFileError(f"{name}: you may not read it. Change its permissions.") from None
    except failures as error:
        cause = f" ({error})" if isinstance(error, MalformedError) else ""
        raise VolumeFileError(
            f"{name}: it cannot be read as {kind}{cause}. It may be damaged or incomplete: copy "
            "or export it again."
        ) from None
