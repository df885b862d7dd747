"""Unpacking gzip, a quarter of a draft's time in zlib. ISA-L halves that; the core does without."""

from typing import TYPE_CHECKING

try:
    from isal.igzip import open as open_gzip
    from isal.isal_zlib import error
except ImportError:
    if not TYPE_CHECKING:
        from gzip import open as open_gzip
        from zlib import error

InflateError: type[Exception] = error  # type: ignore[assignment]

__all__ = ["InflateError", "open_gzip"]
