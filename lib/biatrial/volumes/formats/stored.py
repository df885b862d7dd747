"""What every reader returns, and the limits that every reader keeps."""

import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isal import isal_zlib
from numpy.typing import NDArray

from biatrial.errors import VolumeFileError
from biatrial.volumes.grid import Affine

#: A 640 x 640 x 640 volume fits; an atrial scan is about a fifteenth of that.
MAX_VOXELS = 2**28

UNORIENTED = (
    "its header gives no orientation, so it is taken as axial LPS. If the heart is mirrored or "
    "upside down, convert it from DICOM again"
)

_BEST_COMPRESSION = 1100  # deflate cannot exceed 1032 to 1
_UNREADABLE: tuple[Any, ...] = (
    OSError, EOFError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError,
    RuntimeError, StopIteration, zlib.error, isal_zlib.error,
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


class MalformedError(ValueError):
    """A reader's own finding. Unlike a library's message, it is safe to show."""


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
    except failures as error:
        cause = f" ({error})" if isinstance(error, MalformedError) else ""
        raise VolumeFileError(
            f"{name}: it cannot be read as {kind}{cause}. It may be damaged or incomplete: copy "
            "or export it again."
        ) from None
