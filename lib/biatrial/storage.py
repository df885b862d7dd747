"""Writing files so that a crash or a full disk never leaves half of one."""

import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from biatrial.errors import ConflictError


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or a flat folder at, which then becomes `target`.

    The content is on disk before the rename. On an error, `target` is left as it was.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".{uuid.uuid4().hex[:12]}{''.join(target.suffixes[-2:])}")
    try:
        yield staged
        for path in (*staged.glob("*"), staged):
            _flush(path)
        staged.replace(target)
        _flush(target.parent)
    finally:
        if staged.is_dir():
            shutil.rmtree(staged)
        staged.unlink(missing_ok=True)


def require_vacant(folder: Path) -> None:
    """Refuse a place for a new folder where something would be overwritten."""
    if folder.is_file() or any(folder.glob("*")):
        raise ConflictError(f"{folder}: it already exists. Choose a new folder.")


def write_bytes(target: Path, content: bytes) -> None:
    """Replace `target` in one step."""
    with atomic(target) as staged:
        staged.write_bytes(content)


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp_of(path: str | os.PathLike[str]) -> str | None:
    """A file's size and time, which change when it does; None if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116  (it is called for every file of a listing)
    except OSError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}" if stat.S_ISREG(status.st_mode) else None


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
